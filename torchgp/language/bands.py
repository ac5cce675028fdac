"""Standard errors and prediction bands, which hold on the condition that the formula is right."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import SettingsError
from torchgp.language.front import Member
from torchgp.language.noise import Floats, Noise

_STEP = 1e-4  # of a standard error: the formula is linear over it, and rounding is slight


def standard_errors(member: Member) -> tuple[float | None, ...]:
    """By `Expression.constants`. None for one that was held, or whose error is not known."""
    if member.uncertainty is None:
        return (None,) * len(member.expression.constants)
    return _roots(member.uncertainty.covariance)


def group_standard_errors(member: Member) -> dict[str, tuple[float | None, ...]]:
    """The same for the constants in `Member.groups`."""
    known = (member.uncertainty and member.uncertainty.groups) or {}
    return {
        group: _roots(known[group]) if group in known else (None,) * len(values)
        for group, values in (member.groups or {}).items()
    }


def _roots(rows: Sequence[Sequence[float]]) -> tuple[float | None, ...]:
    """Of the diagonal that ends in the last column."""
    variances = (row[place] for place, row in enumerate(rows, -len(rows)))
    return tuple(math.sqrt(each) if each > 0 else None for each in variances)


@np.errstate(all="ignore")
def prediction_band(
    member: Member,
    X: ArrayLike,
    level: float = 0.95,
    new_rows: bool = False,
    noises: Sequence[Noise] = (),
    group: NDArray[np.intp] | None = None,
) -> tuple[Floats, Floats]:
    """The ends of an interval for each row of `X`, which holds the formula's true value.

    With `new_rows` it holds a new measurement instead, which scatters as the target's `noises` of
    the member's own size do. A classifier's is of the log odds of each class against the others.
    With groups, `X` ends with each row's constants, and `group` is its place in `Member.groups`.
    """
    from scipy.special import ndtri, stdtrit  # slow to import

    known, transform, table = member.uncertainty, member.transform, np.asarray(X)
    if not 0 < level < 1:
        raise SettingsError(f"the level of a band must be between 0 and 1, such as 0.95: {level}")
    if known is None:
        raise SettingsError(
            "this formula has no standard errors, so it has no band; `tune` fits one formula "
            "again and says why if it finds none, and `resume` adds them to an older run"
        )
    if new_rows and not math.isfinite(known.noise):
        raise SettingsError("a band for new rows needs a regression with the squared loss, or auto")
    values = _fitted_values(member, table)
    variance = np.zeros_like(values)
    for shared, own in _directions(member, group):
        above, below = (
            _fitted_values(member, table, step * shared, step * own) for step in (_STEP, -_STEP)
        )
        variance += ((above - below) / (2 * _STEP)) ** 2
    estimated = member.accuracy is None and member.reduced_chi2 is None
    tail = (1 + level) / 2
    widths = stdtrit(known.freedom, tail) if estimated else ndtri(tail)
    ends = values + widths * np.multiply.outer([-1, 1], np.sqrt(variance))
    for place, scatter in enumerate((known.noises or [known.noise]) if new_rows else ()):
        noise = noises[place] if noises else Noise(1.0)
        growth = noise.growth(values[place])
        reach = widths * np.sqrt(scatter + variance[place] / growth / growth)
        reach = reach if noise.logarithmic else reach * growth
        middle = noise.transformed(values[place]) + noise.offset
        ends[:, place] = noise.restored(middle - reach), noise.restored(middle + reach)
    if transform is not None:
        columns = dict(zip(member.expression.variables, table.T, strict=True))
        ends = np.sort([[transform.reached(values[0], end[0], columns)] for end in ends], axis=0)
    low, high = ends[:, 0] if len(values) == 1 else ends.swapaxes(1, 2)
    return low, high


def _fitted_values(
    member: Member, table: NDArray, shared: Floats | float = 0.0, own: Floats | None = None
) -> Floats:
    """(outputs, rows) on the scale of the fit, with the numbers and the groups' constants moved."""
    formula = member.expression
    formula = formula.with_constants(np.array(formula.constants) + shared)
    if own is not None and own.size:
        table = table + np.pad(own, ((0, 0), (table.shape[1] - own.shape[1], 0)))
    if member.transform is not None:
        formula = member.transform.right_side(formula)
    values = formula(table).reshape(len(table), len(formula.members)).T
    if member.accuracy is None or len(values) == 1:
        return values
    others = (np.logaddexp.reduce(np.delete(values, each, 0)) for each in range(len(values)))
    return values - np.array(list(others))


def _directions(member: Member, group: NDArray[np.intp] | None) -> Iterator[tuple[Floats, Floats]]:
    """Independent changes of one standard error: of the numbers, and of each row's constants."""
    assert member.uncertainty is not None
    count, known = len(member.expression.constants), member.uncertainty.groups or {}
    covariance = np.array(member.uncertainty.covariance).reshape(count, count)
    axes = _axes(covariance)
    size = len(next(iter(member.groups.values()))) if member.groups else 0
    if group is None or not size:
        yield from ((axis, np.empty((0, 0))) for axis in axes)
        return
    nothing = np.zeros((size, count + size))
    blocks = np.array([known.get(label, nothing) for label in member.groups or ()])
    unknown = np.array([0.0 if label in known else np.nan for label in member.groups or ()])
    # A group's constants follow the shared ones, and then vary by what that leaves.
    scales = np.where(covariance.diagonal() > 0, np.sqrt(covariance.diagonal()), 1)
    follow = blocks[..., :count] / scales @ np.linalg.pinv(axes / scales)
    rest = _axes(blocks[..., count:] - follow @ follow.swapaxes(1, 2)) + unknown[:, None, None]
    yield from zip(axes, follow[group].transpose(2, 0, 1), strict=True)
    yield from ((np.zeros(count), own) for own in rest[group].swapaxes(0, 1))


def _axes(covariance: Floats) -> Floats:
    """(..., axes, constants): independent changes of the constants, each of one standard error."""
    if not covariance.any():
        return np.zeros_like(covariance)
    errors = np.sqrt(covariance.diagonal(0, -2, -1).clip(min=0))[..., None, :]
    scales = np.where(errors > 0, errors, 1)
    sizes, axes = np.linalg.eigh(covariance / scales / scales.swapaxes(-1, -2))
    # An axis that rounding has hidden is taken as long as it can be.
    sizes = np.maximum(sizes, np.finfo(float).eps * np.abs(sizes[..., -1:]))
    return np.sqrt(sizes)[..., None] * axes.swapaxes(-1, -2) * errors
