"""A formula's form: what is left with its constants blanked, whatever the order of its terms."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from torchgp.export.printer import Printer, Text
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.printing import ATOM, POWER, PRODUCT


class _Factor(NamedTuple):
    text: str
    binding: int
    #: Two that look alike may then differ, as in exp(c*t) + exp(c*t), so they are never merged.
    has_blank: bool


class _Term(NamedTuple):
    sign: int  # 0 where a constant multiplies it, whose sign is blanked too
    factors: tuple[tuple[_Factor, int], ...] = ()  # sorted, each with its exponent

    @property
    def is_plain(self) -> bool:
        return not any(factor.has_blank for factor, _ in self.factors)


class _Sum(NamedTuple):
    terms: tuple[_Term, ...]
    number: float | None = None  # of a lone constant

    @property
    def has_blank(self) -> bool:
        return any(term.sign == 0 or not term.is_plain for term in self.terms)


_CONSTANT = (_Term(0),)
_SYMMETRIC = ("min", "max", "and", "or", "eq")


def form_of(expression: Expression, columns: int) -> str:
    """Such as `c*exp(c*t) + c`. Variables past the table's `columns` are groups' constants."""
    return _Form(expression, columns).text()


class _Form(Printer):
    def __init__(self, expression: Expression, columns: int) -> None:
        super().__init__(expression)
        taken = {*expression.variables, *(op.name for op in expression.operators)}
        taken.update(name for op in expression.functions if op.body for name in op.body.variables)
        self.blank = next(name for n in count() if (name := "c" + "_" * n) not in taken)
        self.group_blank = f"{self.blank}[group]"
        self.names = [
            self.name(name) if index < columns else self.group_blank
            for index, name in enumerate(expression.variables)
        ]

    def symbol(self, symbol: str) -> str:
        return "not " if symbol == "not" else symbol

    def text(self) -> str:
        definitions = []
        for op in self.expression.functions:
            assert op.body is not None
            names = list(map(self.name, op.body.variables))
            head = self.call(op.name, *map(Text, names)).text
            definitions.append(f"{head} = {self._form(op.body, names)}")
        members = "; ".join(self._form(each, self.names) for each in self.expression.members)
        return f"{members} where {'; '.join(definitions)}" if definitions else members

    def _form(self, formula: Expression, names: list[str]) -> str:
        def variable(index: int) -> _Sum:
            return _single(Text(names[index]), names[index] == self.group_blank)

        total = formula.fold(lambda value: _Sum(_CONSTANT, value), variable, self._operate)
        return self._written(total).text

    def _operate(self, op: Operator, *arguments: _Sum) -> _Sum:
        if arguments and all(each.terms == _CONSTANT for each in arguments):
            return _Sum(_CONSTANT)
        match op.name, arguments:
            case "add", (a, b):
                return _added(a, b)
            case "sub", (a, b):
                return _added(a, _scaled(b, -1))
            case "neg", (a,):
                return _scaled(a, -1)
            case "mul", (a, b):
                return self._product(a, b)
            case "div", (a, b):
                return self._product(a, self._power(b, -1))
            case "pow", (a, _Sum(number=float() as exponent)) if exponent.is_integer():
                return self._power(a, int(exponent))
            case _, (a,) if op.exponent is not None:
                return self._power(a, op.exponent)
        texts = list(map(self._written, arguments))
        text = self.apply(op, *(sorted(texts) if op.name in _SYMMETRIC else texts))
        return _single(text, any(each.has_blank for each in arguments))

    def _as_term(self, total: _Sum) -> _Term:
        if len(total.terms) > 1:
            total = _single(self._written(total), total.has_blank)
        return total.terms[0]

    def _product(self, a: _Sum, b: _Sum) -> _Sum:
        if _CONSTANT in (a.terms, b.terms):
            return _scaled(b if a.terms == _CONSTANT else a, 0)
        first, second = self._as_term(a), self._as_term(b)
        both, exponents = (*first.factors, *second.factors), Counter[_Factor]()
        for factor, exponent in both:
            exponents[factor] += 0 if factor.has_blank else exponent
        merged = (item for item in exponents.items() if item[1])
        factors = sorted([*merged, *(item for item in both if item[0].has_blank)])
        return _Sum((_Term(first.sign * second.sign, tuple(factors)),))

    def _power(self, total: _Sum, exponent: int) -> _Sum:
        sign, factors = self._as_term(total)
        raised = tuple((factor, own * exponent) for factor, own in factors if exponent)
        return _Sum((_Term(sign if exponent % 2 else abs(sign), raised),))

    def _written(self, total: _Sum) -> Text:
        first, *others = sorted(total.terms, key=lambda term: (not term.factors, term[::-1]))
        text = self._unsigned(first)
        if first.sign < 0:
            text = Text(f"-{self.within(text, PRODUCT)}", PRODUCT)
        for term in others:
            text = self.apply(
                OPERATORS["sub" if term.sign < 0 else "add"], text, self._unsigned(term)
            )
        return text

    def _unsigned(self, term: _Term) -> Text:
        def raised(factor: _Factor, exponent: int) -> Text:
            base = Text(factor.text, factor.binding)
            return base if exponent == 1 else Text(f"{self.within(base, ATOM)}**{exponent}", POWER)

        factors = sorted(term.factors, key=lambda each: "(" in each[0].text)  # variables first
        above = [Text(self.blank)] * (term.sign == 0)
        above += [raised(factor, exponent) for factor, exponent in factors if exponent > 0]
        text, *others = above or [Text("1")]
        for each in others:
            text = self.apply(OPERATORS["mul"], text, each)
        for factor, exponent in factors:
            if exponent < 0:
                text = self.apply(OPERATORS["div"], text, raised(factor, -exponent))
        return text


def _single(text: Text, has_blank: bool) -> _Sum:
    return _Sum((_Term(1, ((_Factor(text.text, text.binding, has_blank), 1),)),))


def _added(a: _Sum, b: _Sum) -> _Sum:
    """Like terms become one, with a constant."""
    terms = (*a.terms, *b.terms)
    alike = Counter(term.factors for term in terms if term.is_plain)
    merged = (_Term(0, factors) for factors, count in alike.items() if count > 1)
    return _Sum((*merged, *(term for term in terms if alike[term.factors] < 2)))


def _scaled(total: _Sum, sign: int) -> _Sum:
    return _Sum(tuple(term._replace(sign=term.sign * sign) for term in total.terms))
