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


def fit_thresholds(
    programs: Population,
    data: Data,
    backend: Backend,
    errors: Callable[[Population], Tensor],
    rounds: int,
) -> Population:
    """Moves one such constant of each program a round, to where the loss is least.

    `errors` gives the weighted loss (programs, rows) on `data`. No program gets worse.
    """
    signs = sum(sign * (programs.codes == CODE[name]) for name, sign in COMPARISONS.items())
    assert isinstance(signs, Tensor)
    free = (programs.codes == CONSTANT) & (programs.inherited(signs != 0) > 0)
    (owners,) = free.any(1).nonzero().T
    if len(owners) == 0 or len(data) < 2:
        return programs
    some, free, signs = programs[owners], free[owners], signs[owners]
    order, counts = free.cumsum(1) - 1, free.sum(1, keepdim=True)
    for turn in range(min(rounds, int(counts.max()))):
        node = (free & (order == turn % counts)).long().argmax(1, keepdim=True)
        above = (signs != 0) & (some.starts <= node) & (some.positions > node)
        test = above.long().argmax(1, keepdim=True)
        moved = _scanned(some, node, test, signs.gather(1, test), data, backend, errors)
        some = moved.where(errors(moved).sum(1) < errors(some).sum(1), some)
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
