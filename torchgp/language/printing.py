"""Infix text that parses back to the same tree."""

import json
import keyword
import math
from collections.abc import Sequence
from typing import NamedTuple

from torchgp.language.nodes import Node, fold_each
from torchgp.language.operators import OPERATORS, Operator

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)
BINDING = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}
BINDING |= dict.fromkeys(("<", "<=", ">", ">=", "=="), COMPARISON)
#: `x**2` is the operator square, so `pow` writes these exponents with a decimal point.
POWERS = {str(op.exponent): op for op in OPERATORS.values() if op.exponent is not None}


class _Text(NamedTuple):
    text: str
    binding: int
    is_number: bool = False

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def quote(name: str) -> str:
    """A variable's name as a formula spells it: bare where that is unambiguous."""
    reserved = name in OPERATORS or name == "pi" or keyword.iskeyword(name)
    if name.isidentifier() and name.replace("_", "a").isalnum() and not reserved:
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())


def infix(nodes: Sequence[Node], variables: Sequence[str], digits: int | None = None) -> str:
    """The formula as text. Constants are exact, or rounded to `digits` significant digits."""
    pi_is_free = "pi" not in (*variables, *(n.name for n in nodes if isinstance(n, Operator)))

    def constant(value: float) -> _Text:
        size = abs(value)
        if size == math.pi and pi_is_free:
            text = "pi"
        else:
            text = (repr(size) if digits is None else f"{size:.{digits}g}").removesuffix(".0")
        return _Text(f"-{text}", SIGN, True) if value < 0 else _Text(text, ATOM, True)

    members = fold_each(nodes, constant, lambda i: _Text(quote(variables[i]), ATOM), _apply)
    return "; ".join(each.text for each in members)


def _apply(op: Operator, *arguments: _Text) -> _Text:
    if not arguments:
        return _Text(op.name, ATOM)
    left, right = arguments[0], arguments[-1]
    if op.exponent is not None:
        return _Text(f"{left.within(ATOM)}**{op.exponent}", POWER)
    if op.symbol is None:
        return _Text(f"{op.name}({', '.join(each.text for each in arguments)})", ATOM)
    if op.symbol == "not":
        return _Text(f"not {left.within(SUM)}", NOT)
    if op.arity == 1:
        return _Text(f"-({left.text})" if left.is_number else f"-{left.within(POWER)}", SIGN)
    binding = BINDING[op.symbol]
    if binding == POWER:
        exponent = f"{right.text}.0" if right.text in POWERS else right.within(SIGN)
        return _Text(f"{left.within(ATOM)}**{exponent}", POWER)
    if binding <= SUM:
        first = left.within(binding + (binding == COMPARISON))
        return _Text(f"{first} {op.symbol} {right.within(binding + 1)}", binding)
    return _Text(f"{left.within(PRODUCT)}{op.symbol}{right.within(POWER)}", PRODUCT)
