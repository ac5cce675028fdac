"""Rows that the search never sees."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import DataError
from torchgp.problems.labels import encoded
from torchgp.problems.problem import TableProblem


def split(
    problem: TableProblem,
    share: float,
    seed: int,
    groups: ArrayLike | None = None,
    extrapolate: ArrayLike | None = None,
) -> tuple[TableProblem, TableProblem]:
    """The training rows and the held-out rows, each in their order and neither empty.

    The held-out rows are random, or whole `groups`, or those highest in `extrapolate`. Both have a
    value for each row that the problem was given, whatever its weight.
    """
    rng = np.random.default_rng(seed)
    # Rows are held out in turns. Those that must stay together share a turn.
    if extrapolate is not None:
        ranks = _ranks(extrapolate, problem)
        turns, units = ranks.max() - ranks, "different values in the column to extrapolate"
    elif groups is not None:
        ranks = _ranks(groups, problem)
        turns, units = rng.permutation(ranks.max() + 1)[ranks], "groups"
    else:
        turns, units = rng.permutation(len(problem)), "rows"
    held_after = np.bincount(turns).cumsum()[:-1]
    if not len(held_after):
        raise DataError(f"validation needs at least two {units}")
    held = torch.from_numpy(turns <= np.abs(held_after - share * len(problem)).argmin())
    training = problem.subset(~held)
    training.box = problem.box  # shapes hold on the held-out rows too
    return training, problem.subset(held)


def _ranks(labels: ArrayLike, problem: TableProblem) -> NDArray[np.int64]:
    values, kept = np.asarray(labels), problem.kept
    sortable = values.astype(str) if values.dtype == object else values
    rows = len(problem if kept is None else kept)
    return encoded(sortable, "the column that holds rows out", rows, kept)[1].long().numpy()
