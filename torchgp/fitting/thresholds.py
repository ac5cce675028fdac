"""Fits the constants in comparisons, which have no gradient, by scanning where each row flips."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE, CONSTANT, FIXED, SUB
from torchgp.engine.data import Data
from torchgp.engine.editing import splice, subtree
from torchgp.engine.linking import link
from torchgp.engine.population import Population

COMPARISONS = {"lt": -1, "le": -1, "gt": 1, "ge": 1}  # the sign of a - b where each holds
THRESHOLD_ROWS = 4096  # that are scanned; of more, a sample
_PIECE_ROWS = 1 << 15  # whose errors are held at once


def fit_thresholds(
    programs: Population,
    data: Data,
    backend: Backend,
    errors: Callable[[Population, Data], Tensor],
    rounds: int,
    inputs: Callable[[Data], Data] = lambda rows: rows,
) -> Population:
    """Moves one such constant of each program a round, to where the loss is least.

    `errors` gives the weighted loss (programs, rows) on some rows of `data`, and `inputs` gives
    those rows as a subtree reads them. No program gets worse on `data`.
    """
    signs = sum(sign * (programs.codes == CODE[name]) for name, sign in COMPARISONS.items())
    assert isinstance(signs, Tensor)
    free = (programs.codes == CONSTANT) & (programs.inherited(signs != 0) > 0)
    (owners,) = free.any(1).nonzero().T
    if len(owners) == 0 or len(data) < 2:
        return programs
    some, free, signs = programs[owners], free[owners], signs[owners]
    order, counts = free.cumsum(1) - 1, free.sum(1, keepdim=True)
    sample = data.sampled(THRESHOLD_ROWS)
    pieces = [data[start : start + _PIECE_ROWS] for start in range(0, len(data), _PIECE_ROWS)]

    def loss(each: Population) -> Tensor:
        rows = pieces if len(pieces) > 1 else [data]
        return torch.stack([errors(each, piece).sum(1) for piece in rows]).sum(0)

    least, rows = loss(some), inputs(sample)
    for turn in range(min(rounds, int(counts.max()))):
        node = (free & (order == turn % counts)).long().argmax(1, keepdim=True)
        above = (signs != 0) & (some.starts <= node) & (some.positions > node)
        test = above.long().argmax(1, keepdim=True)
        sign = signs.gather(1, test)
        moved = _scanned(some, node, test, sign, rows, backend, lambda each: errors(each, sample))
        reached = loss(moved)
        some, least = moved.where(reached < least, some), reached.minimum(least)
    return programs.with_constants(programs.constants.index_copy(0, owners, some.constants))


def _scanned(
    programs: Population,
    node: Tensor,  # (programs, 1), as are `test` and `sign`
    test: Tensor,
    sign: Tensor,
    data: Data,
    backend: Backend,
    errors: Callable[[Population], Tensor],
) -> Population:
    margins = subtree(
        programs.with_nodes(programs.codes.scatter(1, test, SUB), programs.constants), test[:, 0]
    )
    tuned = margins.positions == node - programs.starts.gather(1, test)
    margin, slope = backend.jacobian(link(margins, tuned), data).double().unbind(1)

    def forced(truth: float) -> Tensor:
        leaf = programs.with_nodes(
            torch.full_like(test, FIXED), torch.full_like(test, truth).double()
        )
        return errors(splice(programs, test[:, 0], leaf))

    # What a row adds to the loss once the constant has risen past the place where it flips.
    change = (forced(1) - forced(0)) * (sign * slope).sign()
    finite = change.nan_to_num(0.0, 0.0, 0.0)
    change = change.clamp(min=-(huge := 1e3 * finite.abs().sum(1, keepdim=True) + 1), max=huge)
    places, order = (-margin / slope).nan_to_num(0.0, 0.0, 0.0).sort(dim=1, stable=True)
    totals = change.nan_to_num(0.0).gather(1, order).cumsum(1)[:, :-1]
    gap = totals.masked_fill(places.diff(dim=1) == 0, torch.inf).argmin(1, keepdim=True)
    shift = (places.gather(1, gap) + places.gather(1, gap + 1)) / 2
    return programs.with_constants(programs.constants.scatter_add(1, node, shift))
