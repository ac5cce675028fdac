"""From the settings to the shapes that a search keeps, and what the rows say against them."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from torchgp.errors import DataError, SettingsError, unknown
from torchgp.language.noise import Floats
from torchgp.language.shapes import TRENDS, Shapes
from torchgp.problems.classification import Classification
from torchgp.problems.problem import Problem, TableProblem
from torchgp.problems.weighting import host
from torchgp.settings import Settings

ROWS, MOST_COLUMNS, MOST_PIECES, ROWS_PER_PIECE = 2000, 40, 5, 4
#: The rows plainly contradict a shape if keeping it loses this share of the variance, and this many
#: times the variance of one row's error.
PLAIN_SHARE, PLAIN_ERRORS = 0.03, 25.0
MOST_OUTSIDE = 0.75  # of the rows, that noise could put past an end of the target's range
_OPPOSITES = {
    "increasing": "falls as {} rises",
    "decreasing": "rises with {}",
    "convex": "bends downwards along {}",
    "concave": "bends upwards along {}",
}


def shapes_of(problem: Problem, settings: Settings) -> Shapes | None:
    """None if the settings ask for none. It raises for a mistake, and logs any contradiction."""
    named = {key: getattr(settings, key) for key in (*TRENDS, "required")}
    if not (any(named.values()) or settings.domain or settings.target_range):
        return None
    for key, names in (*named.items(), ("domain", settings.domain)):
        for name in names:
            if name not in problem.variables:
                raise SettingsError(f"{key}: {unknown('input', name, problem.variables)}")
    _refuse_conflicts(problem, settings)
    ends = settings.target_range or (None, None)
    shapes = Shapes(dict(_domain(problem, settings)), target_range=ends, **named)
    if isinstance(problem, TableProblem):
        shapes = replace(shapes, contradictions=tuple(_contradictions(problem, shapes)))
    for sentence in shapes.contradictions:
        logging.getLogger("torchgp").warning(sentence)
    return shapes


def _refuse_conflicts(problem: Problem, settings: Settings) -> None:
    for name in (name for name in settings.increasing if name in settings.decreasing):
        raise SettingsError(f'"{name}" is both increasing and decreasing; choose one')
    for op in (op for op in settings.records() if op.opaque):
        raise SettingsError(
            f'no shape can be proved with the operator "{op.name}", which cannot be traced into '
            "built-in ones; write it with those, or leave it out"
        )
    if not isinstance(problem, Classification):
        return
    if settings.target_range:
        raise SettingsError("target_range: a label has no range, so leave it out")
    for trend in (t for t in TRENDS if getattr(settings, t) and len(problem.classes) > 2):
        raise SettingsError(f"{trend}: three or more classes have no order, so leave it out")


def _domain(problem: Problem, settings: Settings) -> Iterator[tuple[str, tuple[float, float]]]:
    for name, own in zip(problem.variables, problem.box.tolist(), strict=True):
        given = settings.domain.get(name, (None, None))
        if None in given and not getattr(problem, "has_rows", True):
            raise SettingsError(f'domain: this fitness has no rows, so give both ends of "{name}"')
        low, high = (row if end is None else end for row, end in zip(own, given, strict=True))
        if low > high:
            raise SettingsError(
                f'domain: "{name}" would run from {low:g} down to {high:g}; give both ends'
            )
        yield name, (low, high)


def _contradictions(problem: TableProblem, shapes: Shapes) -> Iterator[str]:
    """By an additive model, of straight pieces in each input, with and without each shape."""
    rows = np.random.default_rng(0).choice(len(problem), min(ROWS, len(problem)), replace=False)
    X, inside = host(problem.X[rows]), np.ones(len(rows), bool)
    for column, (name, (low, high)) in enumerate(shapes.domain.items()):
        least, most = problem.box[column].tolist()
        if least < low or most > high:
            inside &= (X[:, column] >= low) & (X[:, column] <= high)
            yield (
                f'domain: the rows of "{name}" run from {least:g} to {most:g}, and nothing is '
                "proved for those outside the domain"
            )
    if not inside.any():
        return
    X, rows = X[inside], rows[inside]
    named = {name for trend in TRENDS for name in getattr(shapes, trend)}
    names = sorted(problem.variables, key=lambda name: name not in named)[:MOST_COLUMNS]
    count = min(max(len(X) // (ROWS_PER_PIECE * len(names)), 2), MOST_PIECES)
    ramps = {name: _ramps(X[:, problem.variables.index(name)], count) for name in names}
    groups = host(problem.y[rows, -1]) if problem.groups else np.zeros(len(X))
    targets = host(problem.targets[rows]).reshape(len(X), -1).T
    is_label = isinstance(problem, Classification)
    for target, y in zip(problem.outputs, targets, strict=False):
        subject = f'the chance of "{target}"' if is_label else f'"{target}"'
        yield from _out_of_range(subject, y, groups, ramps, shapes)
        for trend, (order, sign) in TRENDS.items():
            # Ranks keep a trend, and take the weight off a few huge values.
            own = np.sort(y).searchsorted(y).astype(float) if order == 1 else y
            for name in getattr(shapes, trend)[: 0 if is_label and order == 2 else None]:
                if name in ramps and _is_against(own, groups, ramps, name, order, sign):
                    yield (
                        f'the rows contradict "{trend} in {name}": {subject} '
                        f"{_OPPOSITES[trend].format(name)}, at least in places. The formulas keep "
                        "the shape, and so fit less well"
                    )


def _ramps(x: Floats, count: int) -> Floats:
    """(rows, pieces): each rises with `x` between two of its quantiles, and is level elsewhere."""
    knots = np.unique(np.quantile(x, np.linspace(0, 1, count + 1)))
    return (x[:, None].clip(knots[:-1], knots[1:]) - knots[:-1]) / (np.ptp(x) or 1)


def _unexplained(values: Floats, groups: Floats, columns: list[Floats]) -> tuple[Floats, int]:
    """What each group's mean and then `columns` leave of `values`, and its degrees of freedom."""
    _, place, counts = np.unique(groups, return_inverse=True, return_counts=True)
    both = np.hstack([values, *columns])
    sums = np.zeros((len(counts), both.shape[1]))
    np.add.at(sums, place, both)
    values, design = np.hsplit(both - (sums / counts[:, None])[place], [values.shape[1]])
    weights, _, rank, _ = np.linalg.lstsq(design, values)
    return values - design @ weights, len(values) - len(counts) - int(rank)


def _is_against(
    y: Floats, groups: Floats, ramps: dict[str, Floats], name: str, order: int, sign: int
) -> bool:
    from scipy.optimize import nnls

    own, others = ramps[name], [each for other, each in ramps.items() if other != name]
    if own.shape[1] < order or np.ptp(y) == 0:
        return False
    if order == 2:  # a line of any slope, and hinges
        own, others = own[:, :0:-1].cumsum(1), [*others, own.sum(1, keepdims=True)]
    left, freedom = _unexplained(np.column_stack([y / y.std(), sign * own]), groups, others)
    y, own = left[:, 0], left[:, 1:]
    free = np.square(y - own @ np.linalg.lstsq(own, y)[0]).sum()
    lost, freedom = nnls(own, y)[1] ** 2 - free, freedom - own.shape[1]
    return bool(lost > PLAIN_SHARE * len(y) and lost * (freedom - 2) > PLAIN_ERRORS * free)


def _out_of_range(
    subject: str, y: Floats, groups: Floats, ramps: dict[str, Floats], shapes: Shapes
) -> Iterator[str]:
    """Noise may carry a row past an end, but not further than the rows scatter."""
    low, high = shapes.target_range
    beyond = y - y.clip(-np.inf if low is None else low, high)
    span = f"{subject} runs from {y.min():g} to {y.max():g}"
    if beyond.all():
        raise DataError(f"target_range: no row is within it, as {span}")
    if not beyond.any():
        return
    errors, freedom = _unexplained(y[:, None], groups, list(ramps.values()))
    scatter = np.square(errors).sum() / max(freedom, 1)
    if np.square(beyond).mean() > scatter or np.mean(beyond != 0) > MOST_OUTSIDE:
        yield (
            f"the rows contradict target_range: {span}, and {np.mean(beyond != 0):.0%} of the "
            "rows are outside it. The formulas keep within it, and so fit less well"
        )
