"""A formula's form: what is left with its constants blanked, whatever the order of its terms."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from torchgp.export.printer import Printer, Text
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.printing import ATOM, POWER, PRODUCT

_Factor = tuple[str, int]  # its text, and how tightly that binds


class _Term(NamedTuple):
    sign: int  # 0 where a constant multiplies it, whose sign is blanked too
    factors: tuple[tuple[_Factor, int], ...] = ()  # sorted, each with its exponent


class _Sum(NamedTuple):
    terms: tuple[_Term, ...]
    number: float | None = None  # of a lone constant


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
        self.names = [
            self.name(name) if index < columns else f"{self.blank}[group]"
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
        total = formula.fold(
            lambda value: _Sum(_CONSTANT, value), lambda i: _single(Text(names[i])), self._operate
        )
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
        return _single(self.apply(op, *(sorted(texts) if op.name in _SYMMETRIC else texts)))

    def _as_term(self, total: _Sum) -> _Term:
        return total.terms[0] if len(total.terms) == 1 else _single(self._written(total)).terms[0]

    def _product(self, a: _Sum, b: _Sum) -> _Sum:
        if _CONSTANT in (a.terms, b.terms):
            return _scaled(b if a.terms == _CONSTANT else a, 0)
        first, second = self._as_term(a), self._as_term(b)
        exponents = Counter(dict(first.factors))
        exponents.update(dict(second.factors))
        factors = sorted(item for item in exponents.items() if item[1])
        return _Sum((_Term(first.sign * second.sign, tuple(factors)),))

    def _power(self, total: _Sum, exponent: int) -> _Sum:
        sign, factors = self._as_term(total)
        raised = tuple((factor, own * exponent) for factor, own in factors if exponent)
        return _Sum((_Term(sign if exponent % 2 else abs(sign), raised),))

    def _written(self, total: _Sum) -> Text:
        first, *others = sorted(total.terms, key=lambda term: (not term.factors, term.factors))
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
            base = Text(*factor)
            return base if exponent == 1 else Text(f"{self.within(base, ATOM)}**{exponent}", POWER)

        above = [Text(self.blank)] * (term.sign == 0)
        above += [raised(factor, exponent) for factor, exponent in term.factors if exponent > 0]
        text, *others = above or [Text("1")]
        for each in others:
            text = self.apply(OPERATORS["mul"], text, each)
        for factor, exponent in term.factors:
            if exponent < 0:
                text = self.apply(OPERATORS["div"], text, raised(factor, -exponent))
        return text


def _single(text: Text) -> _Sum:
    return _Sum((_Term(1, (((text.text, text.binding), 1),)),))


def _added(a: _Sum, b: _Sum) -> _Sum:
    """Like terms become one, with a constant."""
    signs = {term.factors: term.sign for term in a.terms}
    signs |= {term.factors: 0 if term.factors in signs else term.sign for term in b.terms}
    return _Sum(tuple(_Term(sign, factors) for factors, sign in signs.items()))


def _scaled(total: _Sum, sign: int) -> _Sum:
    return _Sum(tuple(term._replace(sign=term.sign * sign) for term in total.terms))
