"""Infix text that parses back to the same tree."""

import json
import keyword
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from torchgp.language.nodes import Node, fold_each
from torchgp.language.operators import OPERATORS, Operator

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)
BINDING = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}
BINDING |= dict.fromkeys(("<", "<=", ">", ">=", "=="), COMPARISON)
#: `x**2` is the operator square, so `pow` writes these exponents with a decimal point.
POWERS = {str(op.exponent): op for op in OPERATORS.values() if op.exponent is not None}


#: Text, or pieces in order. They are joined once, so a long formula is not copied at each node.
_Pieces = str | tuple["_Pieces", ...]


class _Text(NamedTuple):
    pieces: _Pieces
    binding: int
    is_number: bool = False

    def within(self, binding: int) -> _Pieces:
        return self.pieces if self.binding >= binding else ("(", self.pieces, ")")


def quote(name: str) -> str:
    """A variable's name as a formula spells it: bare where that is unambiguous."""
    stem = name.rstrip("'")  # primes mark a derivative
    reserved = stem in OPERATORS or stem in ("pi", "where") or keyword.iskeyword(stem)
    if stem.isidentifier() and stem.replace("_", "a").isalnum() and not reserved:
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())


def infix(
    nodes: Sequence[Node],
    variables: Sequence[str],
    digits: int | None = None,
    named: Collection[str] = (),
) -> str:
    """The formula as text. Constants are exact, or rounded to `digits` significant digits.

    `named` are the operators of the text around it.
    """
    columns = set(variables)
    pi_is_free = not any(
        "pi" in names
        for names in (columns, named, (n.name for n in nodes if isinstance(n, Operator)))
    )

    def constant(value: float) -> _Text:
        size = abs(value)
        if size == math.pi and pi_is_free:
            text = "pi"
        else:
            text = (repr(size) if digits is None else f"{size:.{digits}g}").removesuffix(".0")
        negative = math.copysign(1, value) < 0
        return _Text(f"-{text}", SIGN, True) if negative else _Text(text, ATOM, True)

    def operator(op: Operator, *arguments: _Text) -> _Text:
        if not arguments:  # a bare name would mean the variable
            return _Text(op.name + "()" * (op.name in columns), ATOM)
        if op.symbol == "not":  # and so would "not" before a sign
            return _Text(("not ", arguments[0].within(ATOM if "not" in columns else SUM)), NOT)
        return _apply(op, *arguments)

    members = fold_each(nodes, constant, lambda i: _Text(quote(variables[i]), ATOM), operator)
    return "; ".join(_joined(each.pieces) for each in members)


def _apply(op: Operator, *arguments: _Text) -> _Text:
    left, right = arguments[0], arguments[-1]
    if op.exponent is not None:
        return _Text((left.within(ATOM), f"**{op.exponent}"), POWER)
    if op.symbol is None:
        others = ((", ", each.pieces) for each in arguments[1:])
        return _Text((op.name, "(", left.pieces, *others, ")"), ATOM)
    if op.arity == 1:
        return _Text(("-", ("(", left.pieces, ")") if left.is_number else left.within(POWER)), SIGN)
    binding = BINDING[op.symbol]
    if binding == POWER:
        point = ".0" * (right.is_number and right.pieces in POWERS)
        return _Text((left.within(ATOM), "**", right.within(SIGN), point), POWER)
    if binding <= SUM:
        first = left.within(binding + (binding == COMPARISON))
        return _Text((first, f" {op.symbol} ", right.within(binding + 1)), binding)
    return _Text((left.within(PRODUCT), op.symbol, right.within(POWER)), PRODUCT)


def _joined(pieces: _Pieces) -> str:
    words, pending = [], [pieces]
    while pending:
        if isinstance(piece := pending.pop(), str):
            words.append(piece)
        else:
            pending += piece[::-1]
    return "".join(words)
