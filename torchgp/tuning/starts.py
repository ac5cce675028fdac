"""Starting points, drawn on the scales that the formula and the data suggest."""

import numpy as np

from torchgp.engine.data import Data
from torchgp.tuning.covariance import Array
from torchgp.tuning.naming import Unknowns
from torchgp.tuning.structure import size_rule

#: How far a draw strays from the size that suits a row, in decades. Each start takes one of these
#: for each constant: the first keeps a peak or a threshold among the rows.
SPREADS = (0.0, 0.5, 1.0, 2.0)
NEGATIVE = 0.25  # the chance of a minus sign: formulas are mostly written for positive constants


@np.errstate(all="ignore")
def draw_starts(unknowns: Unknowns, data: Data, count: int, rng: np.random.Generator) -> Array:
    """(count, parameters). In the first half, a constant that was given a start has it; where all
    were, they are near it.
    """
    shape, used = (count, len(unknowns.free)), list(unknowns.form.expression.used_columns)
    table = np.column_stack([data.X[:, used].numpy(force=True), data.target.numpy(force=True)])
    rule, spread = size_rule(unknowns.form, shape[1]), rng.choice(SPREADS, shape)
    inputs = np.abs(table.astype(float))
    # A column far from zero, such as a date, has two sizes: its own and that of its changes.
    changes = np.abs(inputs - inputs[rng.permutation(len(inputs))])
    sizes = np.vstack([inputs, changes])
    sizes = np.where(sizes > 0, sizes, np.where(inputs.any(0), inputs.mean(0), 1))
    suited = np.column_stack([np.log(sizes), np.ones(len(sizes))]) @ rule.T
    rows = rng.integers(len(table), size=shape) + len(table) * (rng.random(shape) < spread / 2)
    logs = np.take_along_axis(suited, rows, 0) + np.log(10) * spread * rng.normal(size=shape)
    negative = 0.5 if (table[:, :-1] < 0).any() else NEGATIVE
    starts = np.exp(logs.clip(-600, 600)) * np.where(rng.random(shape) < negative, -1, 1)

    given, kept = ~np.isnan(unknowns.start), starts[: -(count // -2)]
    scatter = np.exp(rng.normal(size=kept.shape)) if given.all() else 1.0
    kept[:] = np.where(given, unknowns.start * scatter, kept)
    return _within(starts, unknowns.low, unknowns.high, rng)


def _within(starts: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
    """A draw that is out of bounds is mirrored, or else replaced."""
    boxed, sizes = np.isfinite(high - low), np.abs(starts)
    open_ended = np.where(np.isfinite(low), low + sizes, high - sizes)
    other = np.where(boxed, low + (high - low) * rng.random(starts.shape), open_ended)
    for each in (-starts, starts):
        other = np.where((low <= each) & (each <= high), each, other)
    return other
