"""A search's best distinct formulas."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.language.expression import Expression
from torchgp.language.front import Result
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import Operator

COMPARED_ROWS = 4096
LEAST_SPREAD = 1e-9  # of a formula's largest value; with less, it is constant but for rounding


def distinct_formulas(
    result: Result, X: NDArray[Any], count: int, max_correlation: float
) -> list[Expression]:
    """Up to `count` that are finite on `X`, none like an earlier one; the pick if none varies."""
    sample = X[:: max(len(X) // COMPARED_ROWS, 1)]
    chosen: list[Expression] = []
    shapes = np.empty((0, len(sample)))
    for formula in _candidates(result):
        shape = _standardised(formula(sample))
        if shape is None or (abs(shapes @ shape) >= max_correlation - LEAST_SPREAD).any():
            continue
        if len(sample) == len(X) or np.isfinite(formula(X)).all():
            chosen.append(formula)
            shapes = np.vstack([shapes, shape])
        if len(chosen) == count:
            break
    return chosen or list(result.best.expression.members[:1])


def _candidates(result: Result) -> Iterator[Expression]:
    """The pick, then the rest of the front by loss, and then the parts of those, largest first."""
    ranked = sorted(result.front, key=lambda member: (member is not result.best, member.loss))
    whole = [_inlined(formula) for member in ranked for formula in member.expression.members]
    yield from whole
    seen = {formula.nodes for formula in whole}
    for formula in whole:
        for nodes in sorted(_subtrees(formula.nodes), key=len, reverse=True):
            if nodes not in seen:
                seen.add(nodes)
                yield replace(formula, nodes=nodes)


def _inlined(formula: Expression) -> Expression:
    """Without functions, whose names mean something else in each member of a front."""

    def operator(op: Operator, *arguments: tuple[Node, ...]) -> tuple[Node, ...]:
        if op.body is not None and op in formula.functions:
            return op.body.fold(_leaf, arguments.__getitem__, operator)
        return (*sum(arguments, ()), op)

    nodes = formula.fold(_leaf, lambda i: _leaf(Variable(i)), operator)
    return Expression(nodes, formula.variables)


def _leaf(node: Node) -> tuple[Node, ...]:
    return (node,)


def _subtrees(nodes: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
    starts: list[int] = []
    for end, node in enumerate(nodes):
        first = len(starts) - (node.arity if isinstance(node, Operator) else 0)
        starts[first:] = starts[first : first + 1] or [end]
        yield tuple(nodes[starts[-1] : end + 1])


def _standardised(values: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """With a mean of 0 and a length of 1, if they are finite and vary."""
    if not 0 < (largest := abs(values).max()) < np.inf:
        return None
    centred = values / largest - (values / largest).mean()
    return centred / np.linalg.norm(centred) if np.ptp(centred) > LEAST_SPREAD else None
