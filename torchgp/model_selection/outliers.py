"""Tells a few gross errors from a heavy tail, and from a rare regime that a formula could learn."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from torchgp.engine.data import Data
from torchgp.language.noise import Floats, Noise
from torchgp.model_selection.likelihood import GROSS_SHARE, KNEE, gross_limit
from torchgp.problems.weighting import host, row_weights

LEAST_ROWS = 10
GAP = 5.0  # times the next smaller error, at which one stands apart
CHANCE = 0.003  # rows that lie together with less than this probability are a regime
_COMPARED_ROWS, _COMPARED_CELLS = 4096, 1 << 20


class Errors(NamedTuple):
    """The rows that a formula misses by more than the knee, among `rows` in all."""

    rows: int
    sizes: Floats  # (missed,), in standard deviations
    inputs: Floats  # (some of the gross ones, columns)
    others: Floats  # (some rows of any kind, columns)

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, noise: Noise, pieces: Iterable[tuple[Data, Floats]]) -> Self:
        """From pieces of a table, each with the formula's predictions."""
        rows, sizes, inputs, others = 0, [], [], []
        for data, predictions in pieces:
            errors = noise.errors(host(data.target), predictions) - noise.offset
            z = np.abs(errors) * np.sqrt(row_weights(data)) / noise.scale
            rows += len(data)
            sizes.append(z[z > KNEE])
            if len(gross := np.flatnonzero(z > gross_limit(len(data)))):
                most = min(_COMPARED_ROWS, _COMPARED_CELLS // data.X.shape[1] + 1)
                inputs.append(host(data.X[gross[:: len(gross) // most + 1]]))
                others.append(host(data.sampled(most).X))
        found = (np.concatenate(each or [np.empty((0, 0))]) for each in (inputs, others))
        return cls(rows, np.concatenate(sizes), *found)


def gross_errors(errors: Errors, misfit: bool) -> float:
    """The standard deviations beyond which rows are set aside, or infinity if none are.

    With `misfit`, the errors are known to be largely the formula's own.
    """
    limit = gross_limit(errors.rows)
    gross = int((errors.sizes > limit).sum())
    if errors.rows < LEAST_ROWS or not 0 < gross <= GROSS_SHARE * errors.rows:
        return math.inf
    # A heavy tail thins out gradually, so it has more rows short of the limit than past it.
    expected = errors.rows * math.erfc(KNEE / math.sqrt(2))
    shoulder = len(errors.sizes) - gross - expected - 3 * math.sqrt(expected)
    if _lie_together(errors.inputs, errors.others):
        return math.inf
    if shoulder <= gross / 2 and not misfit:
        return limit
    # Then only a row that stands apart, and outweighs all the ordinary ones together, is gross.
    ordered = np.sort(np.append(errors.sizes, KNEE))
    gaps = (ordered[1:] > GAP * ordered[:-1]) & (ordered[1:] > max(limit, math.sqrt(errors.rows)))
    return math.sqrt(GAP) * ordered[gaps.argmax()] if gaps.any() else math.inf


def _lie_together(inputs: Floats, others: Floats) -> bool:
    """Whether most of `inputs` share a narrow range of some column, or both of its tails."""
    count, middle = len(inputs), np.median(others, 0)
    most = max(math.ceil(0.6 * count), 2)
    if count < most:
        return False
    inputs, others = (
        np.sort(np.hstack([each, np.abs(each - middle)]), 0) for each in (inputs, others)
    )
    narrowest = min(
        (
            np.searchsorted(column, own[most - 1 :], "right")
            - np.searchsorted(column, own[: count - most + 1])
        ).min()
        for own, column in zip(inputs.T, others.T, strict=True)
    )
    ways = math.log(inputs.shape[1] * most) + math.log(math.comb(count, most))
    return ways + (most - 1) * math.log((narrowest + 1) / len(others)) < math.log(CHANCE)
