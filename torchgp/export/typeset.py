"""Mathematical layout, which LaTeX and MathML each spell in their own way."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from torchgp.export.printer import Printer, Rule, Text, filled
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.printing import ATOM, POWER, PRODUCT, SUM

_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
GREEK = dict(zip(_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
_LETTER = re.compile(
    rf"([A-Za-z{''.join(GREEK.values())}]|{'|'.join(GREEK)})(?:_?([0-9]+)|_([A-Za-z]+))?"
)
_FUNCTIONS = {"asin": "arcsin", "acos": "arccos", "atan": "arctan"}
#: A fraction needs brackets only where it is raised to a power.
FRACTION = POWER


class _Letter(NamedTuple):
    letter: str
    subscript: str | None


def _as_letter(name: str) -> _Letter | None:
    match = _LETTER.fullmatch(name)
    letter = match and _Letter(GREEK.get(match[1], match[1]), match[2] or match[3])
    return None if letter == ("π", None) else letter  # which is the number


class Typeset(Printer):
    subscript: str
    primed = "#1#2"
    superscript_e: Rule

    def __init__(
        self,
        expression: Expression,
        digits: int | None = None,
        *,
        abbreviate: bool = False,
        beside: Sequence[str] = (),
    ) -> None:
        """To `abbreviate` is to write a repeated part once. `beside` are other names in use."""
        self.beside = beside
        expression, self.parts = expression.abbreviated(beside) if abbreviate else (expression, {})
        super().__init__(expression, digits)

    def formulas(self) -> list[Expression]:
        return [self.expression, *self.parts.values()]

    def letter(self, letter: str) -> str:
        raise NotImplementedError

    def word(self, word: str) -> str:
        """Upright text, escaped."""
        raise NotImplementedError

    def operator(self, name: str) -> str:
        """A function's name."""
        raise NotImplementedError

    def numeral(self, digits: str) -> str:
        return digits

    def times(self, left: str, right: str) -> str:
        raise NotImplementedError

    def text(
        self, groups: Mapping[str, Mapping[str, float]] | None = None, heads: Sequence[str] = ()
    ) -> str:
        """The formula, and under it its definitions and each of the `groups`' constants.

        `heads` are what stands before each member's equals sign.
        """
        members, equals = self.members(self.expression), self.symbol("=")
        rows = [each.text for each in members]
        rows[: len(heads)] = map(f"{{}} {equals} {{}}".format, heads, rows)
        for name, part in self.parts.items():
            lead = self.word("where\N{NO-BREAK SPACE}") + self.name(name)
            rows.append(f"{lead} {equals} {self.members(part)[0].text}")
        for op, body in self.definitions().items():
            head = self.apply(op, *(Text(self.name(name)) for name in body.variables))
            rows.append(f"{head.text} {equals} {self.members(body)[0].text}")
        for label, constants in (groups or {}).items():
            values = (
                f"{self.name(name)} {equals} {self.constant(value).text}"
                for name, value in constants.items()
            )
            rows.append(f"{self.word(label)} {self.symbol(':')} {self.comma.join(values)}")
        return rows[0] if len(rows) == 1 else self.stacked(rows)

    def stacked(self, lines: list[str]) -> str:
        """Lines one under the other, flush left."""
        raise NotImplementedError

    @cached_property
    def _letters(self) -> Counter[_Letter | None]:
        names = {*self.beside, *(f.variables[i] for f in self.formulas() for i in f.used_columns)}
        for op, body in self.definitions().items():
            names |= {op.name, *body.variables}
        return Counter(map(_as_letter, names))

    def name(self, name: str) -> str:
        if primes := len(name) - len(name.rstrip("'") or name):  # a derivative
            return filled(self.primed, self.name(name[:-primes]), self.symbol("'" * primes))
        letter = _as_letter(name)
        if letter is None or self._letters[letter] > 1:  # x1 beside x_1 must look different
            return self.word(name)
        if letter.subscript is None:
            return self.letter(letter.letter)
        letters = self.letter if len(letter.subscript) == 1 else self.word
        written = self.numeral if letter.subscript.isdigit() else letters
        return filled(self.subscript, self.letter(letter.letter), written(letter.subscript))

    def function(self, op: Operator) -> str:
        if op.arity == 0 or _as_letter(op.name):
            return self.name(op.name)
        return self.operator(_FUNCTIONS.get(op.name, op.name))

    def number(self, digits: str) -> Text:
        mantissa, _, exponent = digits.removesuffix(".0").partition("e")
        text = Text(self.numeral(mantissa))
        if not exponent:
            return text
        power = self.apply(OPERATORS["pow"], self.number("10"), self.exponent(int(exponent)))
        return power if mantissa == "1" else Text(self.times(text.text, power.text), PRODUCT)

    def exponent(self, exponent: int) -> Text:
        size = self.number(str(abs(exponent)))  # never rounded
        return self.negated(size) if exponent < 0 else size

    def negated(self, text: Text) -> Text:
        if text.magnitude:
            return text.magnitude
        magnitude = text if text.binding >= PRODUCT else Text(self.within(text, PRODUCT))
        return Text(f"{self.symbol('-')}{magnitude.text}", SUM, magnitude=magnitude)

    def apply(self, op: Operator, *arguments: Text) -> Text:
        match op.name, arguments:
            case "neg", (a,):
                return self.negated(a)
            case "inv", (a,):
                return self.apply(OPERATORS["div"], self.number("1"), a)
            case "add", (a, Text(magnitude=Text() as b)):
                return self.apply(OPERATORS["sub"], a, b)
            case "sub", (a, Text(magnitude=Text() as b)):
                return self.apply(OPERATORS["add"], a, b)
            case (("mul" | "div"), (a, Text(magnitude=Text() as b))):
                return self.negated(self.apply(op, a, b))
            case (("mul" | "div"), (Text(magnitude=Text() as a), b)):
                return self.negated(self.apply(op, a, b))
            case "mul", (a, b):
                return Text(self.times(self.within(a, PRODUCT), self.within(b, PRODUCT)), PRODUCT)
            case "exp", (a,) if _Letter("e", None) not in self._letters:
                return self.by_rule(self.superscript_e, a)
        text = super().apply(op, *arguments)
        # The square of sin(x) is not to be read as the sine of a square.
        is_call = arguments and text.binding == ATOM and op.name not in self.rules
        return text._replace(binding=POWER) if is_call else text
