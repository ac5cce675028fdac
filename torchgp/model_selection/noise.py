"""Learns the noise with the formula: each pair of the two is judged by the one likelihood."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.language.noise import WIDE_SCATTER, Floats, Noise
from torchgp.model_selection.likelihood import error_nats
from torchgp.model_selection.outliers import Errors, gross_errors
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import Weighting, host, row_weights

ROWS, SIZING_ROWS = 768, 1 << 16  # tell the kinds of noise apart, and give its size
FLOOR_QUANTILES = (0.02, 0.1, 0.3, 0.6, 0.9)  # of the target's size
#: What it costs to say that the noise grows, that it has a floor, and that it grows as a root.
GROWTH_NATS, FLOOR_NATS, ROOT_NATS = 2.5, 2.0, 1.5
#: Growth also costs this much a row. Where it gains less, least squares is nearly as precise, and
#: predicts better if the formula is only an approximation.
GROWTH_NATS_PER_ROW = 0.06
#: A target whose logarithm has this standard deviation spans decades, and is read on a log axis.
DECADES = 1.4


class _Hypothesis(NamedTuple):
    noise: Noise  # its scale and offset are yet to be fitted
    nats: float


class Scatter(NamedTuple):
    """For each of some formulas, the likeliest noise of one target."""

    nats: Floats  # (formulas,), on the rows given
    noises: list[Noise]


def _hypotheses(y: Floats) -> Iterator[_Hypothesis]:
    yield _Hypothesis(Noise(1.0), 0.0)
    sizes = np.abs(y[y != 0])
    if len(sizes) == 0 or sizes.min() == sizes.max():
        return
    # A zero would be infinitely likely under noise that vanished with the value.
    least = max(sizes.min() * (1 if len(sizes) < len(y) else 1e-3), 1e-140)
    if min((y > 0).mean(), (y < 0).mean()) > 0.05:  # where a formula crosses zero is never sure
        least = max(least, np.quantile(sizes, FLOOR_QUANTILES[0]))
    floors = dict.fromkeys([least, *np.quantile(sizes, FLOOR_QUANTILES).clip(min=least).tolist()])
    for place, floor in enumerate(floors):
        noise = Noise(1.0, 1.0, float(floor), has_floor=place > 0)
        nats = GROWTH_NATS + GROWTH_NATS_PER_ROW * len(y) + FLOOR_NATS * noise.has_floor
        yield _Hypothesis(replace(noise, logarithmic=True), nats)
        yield _Hypothesis(noise, nats + 1)  # a tie goes to logarithms, which need no prediction
        if place in (0, 2):
            yield _Hypothesis(replace(noise, power=0.5), nats + ROOT_NATS)


@np.errstate(all="ignore")
def scatter(data: Data, predictions: Floats, precision: Floats, gross: bool) -> Scatter:
    """Of the target about `predictions` (formulas, rows). It is recorded to within `precision`."""
    y, root = host(data.target), np.sqrt(row_weights(data))
    noises, prices = zip(*_hypotheses(y), strict=True)
    errors = np.stack([noise.errors(y, predictions) for noise in noises])
    offsets = np.partition(errors, len(y) // 2)[..., len(y) // 2]
    # An offset takes up the pull of gross errors on the fit, and the skew of a logarithm.
    offsets *= np.array([gross or noise.logarithmic for noise in noises])[:, None]
    floors = np.array([np.median(root * precision / noise.growth(y)) for noise in noises])
    nats, scales = error_nats((errors - offsets[..., None]) * root, floors[:, None], gross)
    for place, noise in enumerate(noises):
        growth = noise.growth(y if noise.logarithmic else predictions)
        nats[place] += np.log(growth).sum(-1) + prices[place]
    nats = np.nan_to_num(nats, nan=np.inf, posinf=np.inf)
    best = [
        replace(noises[kind], scale=float(scales[kind, at]), offset=float(offsets[kind, at]))
        for at, kind in enumerate(nats.argmin(0))
    ]
    return Scatter(nats.min(0), best)


@np.errstate(all="ignore")
def weighting(noise: Noise, data: Data, predictions: Floats, limit: float, last: bool) -> Weighting:
    """How to fit under `noise`. `last` says that the search is over, so errors are no misfit.

    A fit of logarithms gives the median, which is below the mean. That suits a log-normal target
    over decades, as it runs through the middle of a plot on log axes, and no other.
    """
    found, y = Weighting(noise, limit=limit), host(data.target)
    kept = ~found.sets_aside(data, predictions)
    y, predictions = y[kept], predictions[kept]
    logs = noise.logarithmic and bool(np.log(noise.growth(y)).std() > DECADES)
    if logs and last and noise.scale > WIDE_SCATTER:
        z = (noise.errors(y, predictions) - noise.offset) / noise.scale
        skewed = np.mean((z - z.mean()) ** 3) < -0.3 - 2 * math.sqrt(6 / len(y))
        logs = bool(np.log(noise.growth(predictions)).std() > DECADES) and not skewed
    growth = np.exp(np.log(noise.growth(y if logs else predictions)).mean())
    return replace(found, in_logarithms=logs, unit=float(growth / math.sqrt(kept.mean())))


def learn(
    sample: Data,
    predictions: Floats,
    precision: Floats,
    prior: Floats,
    residuals: Callable[[int], Iterable[tuple[Data, Floats]]],
    last: bool,
) -> tuple[int, list[Weighting]]:
    """Which formula and which weighting of each target describe the rows best.

    `sample` has a target (rows, targets), `predictions` is (formulas, targets, rows), `precision`
    is (targets, rows) and `prior` has each formula's own nats. `residuals` gives a formula's
    predictions (targets, rows) on all the rows in which to look for gross errors, in pieces.
    """
    columns = [sample.changed(y=y) for y in sample.target.T]
    for gross in (True, False):
        found = [
            scatter(column, predictions[:, place], precision[place], gross)
            for place, column in enumerate(columns)
        ]
        best = int((prior + sum(each.nats for each in found)).argmin())
        noises, limits = [each.noises[best] for each in found], [math.inf] * len(columns)
        if gross:
            limits = [
                gross_errors(Errors.of(noise, _of_target(residuals(best), place)), noise)
                for place, noise in enumerate(noises)
            ]
        if min(limits) < math.inf:
            break
    given = zip(noises, columns, predictions[best], limits, strict=True)
    return best, [weighting(*each, last) for each in given]


def _of_target(pieces: Iterable[tuple[Data, Floats]], place: int) -> Iterator[tuple[Data, Floats]]:
    return ((rows.changed(y=rows.target[:, place]), values[place]) for rows, values in pieces)


def with_learnt_noise(
    scorer: TargetScorer, programs: Population, prior: Floats, rows: Data, last: bool = False
) -> TargetScorer:
    """The scorer under the noise that, with one of `programs`, describes the table best.

    `prior` has each program's own nats. Gross errors are looked for among `rows` of the table.
    """
    sample, anchors = scorer.table.sampled(ROWS), scorer.anchors(programs)
    targets = scorer.targets(sample)

    def residuals(place: int) -> Iterator[tuple[Data, Floats]]:
        for piece in rows.pieces():
            scorer.check()
            values = host(scorer.predictions([anchors[place]], piece)[0])
            yield piece.changed(y=scorer.targets(piece).T), values

    pairs = zip(scorer.columns, targets, strict=True)
    best, weightings = learn(
        sample.changed(y=targets.T),
        host(scorer.predictions(anchors, sample)),
        np.stack([host(column.precision.error(y.double())) for column, y in pairs]),
        prior * len(sample) / len(scorer.table),
        residuals,
        last,
    )
    return scorer.under(weightings, anchors[best])


def noise_about(program: Population, scorer: TargetScorer) -> tuple[Noise, ...]:
    """For each target, the scorer's kind of noise at the size that it has about `program`."""
    sample = scorer.table.sampled(SIZING_ROWS)
    sample = sample[~scorer.set_aside(sample)]
    predictions = host(scorer.predictions(scorer.anchors(program), sample)[0])
    fitted = float(scorer.parameters(program, scorer.table)) / scorer.observations(scorer.table)
    weightings = scorer.weightings or [Weighting(Noise(1.0))] * len(predictions)
    columns = (sample.changed(y=y) for y in scorer.targets(sample))
    return tuple(map(sized, weightings, columns, predictions, [fitted] * len(predictions)))


@np.errstate(all="ignore")
def sized(weighting: Weighting, data: Data, predictions: Floats, fitted_share: float) -> Noise:
    """The noise of a fit under `weighting`, which has so many constants for each row."""
    noise, weights = weighting.noise, row_weights(data)
    errors = noise.errors(host(data.target), predictions)
    skewed = noise.logarithmic and not weighting.in_logarithms
    offset = float(np.average(errors, weights=weights)) if skewed else 0.0
    variance = np.mean(weights * (errors - offset) ** 2) / max(1 - fitted_share, 1e-3)
    return replace(noise, scale=math.sqrt(np.nan_to_num(variance)), offset=offset)
