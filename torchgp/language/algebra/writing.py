"""From the normal form back to a tree, in the operators that are allowed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from torchgp.language.algebra.normal import BRACKET, CALL, Atom, Monomial, Sum, remembered
from torchgp.language.algebra.numbers import BASES, nats, ratio_near
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator

Nodes = tuple[Node, ...]

_ADD, _SUB, _MUL, _DIV, _POW, _NEG = (
    OPERATORS[n] for n in ("add", "sub", "mul", "div", "pow", "neg")
)
_LONGEST_DECIMAL = len("0.125")
_NAMED_POWERS = {2.0: "square", 3.0: "cube", 0.5: "sqrt", -1.0: "inv"}


class Writer:
    """With `spell_numbers`, 2/3 and 4*pi are written so, though one constant has fewer nodes."""

    def __init__(self, operators: Mapping[str, Operator], spell_numbers: bool = False) -> None:
        self.operators, self.spell_numbers = operators, spell_numbers
        self._term, self._atom = remembered(self._new_term), remembered(self._new_atom)

    def sum(self, s: Sum) -> Nodes:
        if not s:
            return (0.0,)
        terms = sorted(s, key=_reading_order)
        terms.insert(0, terms.pop(next((i for i, (_, c) in enumerate(terms) if c > 0), 0)))
        nodes = self._term(*terms[0])
        for monomial, c in terms[1:]:
            subtract = "sub" in self.operators and (c < 0 or "add" not in self.operators)
            nodes += (*self._term(monomial, -c if subtract else c), _SUB if subtract else _ADD)
        return nodes

    def _new_term(self, monomial: Monomial, coefficient: float) -> Nodes:
        groups: dict[float, tuple[list[Nodes], list[Nodes]]] = defaultdict(lambda: ([], []))
        size = abs(coefficient)
        above: list[Nodes] = [] if size == 1 and monomial else [(size,)]
        below: list[Nodes] = []
        if spelt := self._spelt(size):
            above, below = spelt
        elif (
            "sqrt" in self.operators
            and math.isinf(nats(size))
            and not ratio_near(size)
            and (root := self._spelt(size * size, True))
        ):
            above, groups[0.5] = [], root
        for atom, exponent in monomial:
            if exponent < 0 and "div" in self.operators:
                groups[-exponent][1].append(self._atom(atom))
            else:
                groups[exponent][0].append(self._atom(atom))
        for exponent, (up, down) in groups.items():
            if exponent == 1:
                above, below = above + up, below + down
            else:  # factors with one exponent share it
                base = _quotient(up, down) if up else _product(down)
                (above if up else below).append(self._power(base, exponent))
        above = above or [(1.0,)]
        for factors in (above, below):
            if len(factors) > 1:
                factors.sort(key=_factor_order)
        if coefficient < 0:
            first = above[0][0]
            if len(above[0]) == 1 and isinstance(first, float):
                above[0] = (-first,)
            elif "neg" in self.operators:
                above[0] += (_NEG,)
            else:
                above.insert(0, (-1.0,))
        return _quotient(above, below)

    def _spelt(self, size: float, always: bool = False) -> tuple[list[Nodes], list[Nodes]] | None:
        """The factors above and below the line, for a number that reads better so, or `always`."""
        allowed = self.spell_numbers and "div" in self.operators and "mul" in self.operators
        if not (allowed and (ratio := ratio_near(size))):
            return None
        if not (always or ratio.pi_power or len(repr(ratio.value)) > _LONGEST_DECIMAL):
            return None
        sides: tuple[list[Nodes], list[Nodes]] = ([], [])
        for side, whole in zip(sides, ratio[:2], strict=True):
            side += [(float(whole),)] * (whole > 1)
        if ratio.pi_power:
            sides[ratio.pi_power < 0].append(self._power((math.pi,), abs(ratio.pi_power)))
        return sides

    def _new_atom(self, atom: Atom) -> Nodes:
        if atom[0] == BRACKET:
            return self.sum(atom[1])
        if atom[:2] == (CALL, "exp") and "pow" in self.operators:
            sizes = {abs(c) for _, c in atom[2]}
            if (size := sizes.pop()) in BASES and not sizes:
                return (BASES[size], *self.sum(tuple((m, c / size) for m, c in atom[2])), _POW)
        if atom[0] == CALL:
            op = self.operators.get(atom[1]) or OPERATORS[atom[1]]
            return (*(node for each in atom[2:] for node in self.sum(each)), op)
        return (Variable(atom[1]),)

    def _power(self, base: Nodes, exponent: float) -> Nodes:
        if exponent == 1:
            return base
        if _NAMED_POWERS.get(exponent) in self.operators:
            return (*base, OPERATORS[_NAMED_POWERS[exponent]])
        if "pow" not in self.operators and 1 < exponent <= 8 and exponent % 0.5 == 0:
            if exponent % 2 == 0 and "square" in self.operators:
                return self._power(self._power(base, 2), exponent / 2)
            return (*base, *self._power(base, exponent - 1), _MUL)
        return (*base, float(exponent), _POW)


def _reading_order(term: tuple[Monomial, float]) -> tuple[int, float]:
    """A 1 comes first, any other number last, and between them the higher degree."""
    monomial, coefficient = term
    if not monomial:
        return (0 if coefficient == 1 else 2), 0
    return 1, -sum(exponent for atom, exponent in monomial if atom[0] < BRACKET)


def _factor_order(nodes: Nodes) -> int:
    """Numbers, then variables, then their powers, then the rest."""
    if not any(isinstance(node, Variable) for node in nodes):
        return 0
    return min(len(nodes), 2) + (getattr(nodes[-1], "exponent", None) is None and len(nodes) > 1)


def _product(factors: Sequence[Nodes]) -> Nodes:
    return (*factors[0], *(node for each in factors[1:] for node in (*each, _MUL)))


def _quotient(above: Sequence[Nodes], below: Sequence[Nodes]) -> Nodes:
    return (*_product(above), *_product(below), _DIV) if below else _product(above)
