"""The printer behind every notation. A notation states only where it departs from the records."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from torchgp.errors import SettingsError
from torchgp.language.expression import Expression
from torchgp.language.nodes import fold_each
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.printing import ATOM, BINDING, COMPARISON, OR, POWER, PRODUCT, SIGN, quote

MAX_DIGITS = 17  # enough to name any float64


class Text(NamedTuple):
    text: str
    binding: int = ATOM
    is_mask: bool = False  # true or false, where a formula means 1 or 0
    is_literal: bool = False  # a number as the language reads it
    magnitude: "Text | None" = None  # what follows its leading minus


class Rule(NamedTuple):
    template: str  # #1, #2 and #3 stand for the arguments
    binding: int = ATOM
    #: How tightly each argument must bind to go without brackets.
    floors: tuple[int, ...] = (OR, OR, OR)


def filled(template: str, *parts: str) -> str:
    return re.sub(r"#(\d)", lambda match: parts[int(match[1]) - 1], template)


def checked_digits(digits: int | None) -> int | None:
    if digits is not None and digits < 1:
        raise SettingsError(f"digits: must be at least 1, not {digits}")
    return digits and min(digits, MAX_DIGITS)


class Printer:
    #: By operator name. One that has none is written as its record says.
    rules: ClassVar[dict[str, Rule]] = {}
    brackets = "(#1)"
    comma = ", "
    pi: str | None = None

    def __init__(self, expression: Expression, digits: int | None = None) -> None:
        self.expression, self.digits = expression, checked_digits(digits)

    def members(self, formula: Expression, names: Sequence[str] | None = None) -> list[Text]:
        """Each formula of a team. `names` are its variables as they are to be written."""

        def variable(index: int) -> Text:
            return Text(names[index] if names else self.name(formula.variables[index]))

        return fold_each(formula.nodes, self.constant, variable, self.apply)

    def definitions(self) -> dict[Operator, Expression]:
        """What the formula calls that the notation lacks, each after those that it calls."""
        found: dict[Operator, Expression] = {}

        def visit(formula: Expression) -> None:
            for op in dict.fromkeys(formula.nodes):
                if isinstance(op, Operator) and op not in found and (body := self.body(op)):
                    visit(body)
                    found[op] = body

        for formula in self.formulas():
            visit(formula)
        return found

    def formulas(self) -> list[Expression]:
        """All that is printed, definitions aside."""
        return [self.expression]

    def body(self, op: Operator) -> Expression | None:
        return op.body

    def name(self, name: str) -> str:
        return quote(name)

    def function(self, op: Operator) -> str:
        return op.name

    def symbol(self, symbol: str) -> str:
        return symbol

    def number(self, digits: str) -> Text:
        """A number that is not negative, from Python's spelling."""
        return Text(digits.removesuffix(".0"))

    def constant(self, value: float) -> Text:
        size = abs(value)
        if self.pi and size == math.pi:
            text = Text(self.pi)
        else:
            rounded = size if self.digits is None else float(f"{size:.{self.digits}g}")
            text = self.number(repr(rounded if math.isfinite(rounded) else size))
        return self.negated(text) if math.copysign(1, value) < 0 else text

    def exponent(self, exponent: int) -> Text:
        return self.constant(float(exponent))

    def negated(self, text: Text) -> Text:
        return Text(f"-{text.text}", SIGN)

    def apply(self, op: Operator, *arguments: Text) -> Text:
        if op.name in self.rules:
            return self.by_rule(self.rules[op.name], *arguments)
        if op.exponent is not None:
            return self.apply(OPERATORS["pow"], *arguments, self.exponent(op.exponent))
        if op.symbol is not None:
            return self.by_rule(self._symbolic(op.symbol, op.arity), *arguments)
        return self.call(self.function(op), *arguments)

    def call(self, function: str, *arguments: Text) -> Text:
        listed = self.comma.join(each.text for each in arguments)
        return Text(function + filled(self.brackets, listed) * bool(arguments))

    def by_rule(self, rule: Rule, *arguments: Text) -> Text:
        return Text(filled(rule.template, *map(self.within, arguments, rule.floors)), rule.binding)

    def within(self, text: Text, floor: int) -> str:
        return text.text if text.binding >= floor else filled(self.brackets, text.text)

    def _symbolic(self, symbol: str, arity: int) -> Rule:
        written = self.symbol(symbol)
        if arity == 1:
            return Rule(f"{written}#1", SIGN, (POWER,))
        binding = BINDING[symbol]
        if binding >= PRODUCT:
            floors = (ATOM, SIGN) if binding == POWER else (PRODUCT, POWER)
            return Rule(f"#1{written}#2", binding, floors)
        return Rule(f"#1 {written} #2", binding, (binding + (binding == COMPARISON), binding + 1))
