"""Learns the noise with the formula: each pair of the two is judged by the one likelihood."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.language.noise import WIDE_SCATTER, Floats, Noise
from torchgp.model_selection.likelihood import error_nats, gross_limit
from torchgp.model_selection.misfit import shared_with_neighbours
from torchgp.model_selection.outliers import LEAST_ROWS, Errors, gross_errors
from torchgp.problems.groups import GroupScorer
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import Weighting, host, row_weights

ROWS, SIZING_ROWS = 768, 1 << 16  # tell the kinds of noise apart, and give its size
LEAST_READINGS = 10
FLOOR_QUANTILES = (0.02, 0.1, 0.3, 0.6, 0.9)  # of the target's size
#: What it costs to say that the noise grows, that it has a floor, and that it grows as a root.
GROWTH_NATS, FLOOR_NATS, ROOT_NATS = 2.5, 2.0, 1.5
#: Growth also costs this much a row. Where it gains less, least squares is nearly as precise, and
#: predicts better if the formula is only an approximation.
GROWTH_NATS_PER_ROW = 0.06
#: A target whose logarithm has this standard deviation spans decades, and is read on a log axis.
DECADES = 1.4
#: Errors of more than this share of the value may be a formula's own misfit. With so many
#: inputs no short formula may do better, and least squares then predicts best; unless the errors'
#: growth saves so many nats a row that least squares would ignore most rows.
ROUGH, LEAST_COLUMNS, DECISIVE_GAIN = 0.05, 3, 1.5
OPPOSITE_FLOOR = 0.05  # of the target's mean size
#: A fit bends to a gross error, which hides it. So a row that has this share of the squares is left
#: out for a trial, and may be gross if only so little of them is then left.
SUSPECT_SHARE, LEFT_SHARE = 0.2, 0.1


class _Hypothesis(NamedTuple):
    noise: Noise  # its scale and offset are yet to be fitted
    nats: float


class Fits(NamedTuple):
    """Some formulas on a sample of the rows."""

    sample: Data  # whose target is (rows, targets)
    predictions: Floats  # (formulas, targets, rows)
    precision: Floats  # (targets, rows): to within which the target is recorded
    prior: Floats  # (formulas,): the nats of each
    columns: Sequence[Sequence[int]]  # that each uses


class _Scatter(NamedTuple):
    """For each of some formulas, the likeliest noise of one target."""

    nats: Floats  # (formulas,)
    gain: Floats  # (formulas,): the nats a row that it saves over noise of one size
    noises: list[Noise]
    strays: np.ndarray  # (formulas,): whether any error is past the limit of the gross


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
def _scatter(data: Data, predictions: Floats, precision: Floats, gross: bool) -> _Scatter:
    """Of the target about `predictions` (formulas, rows). It is recorded to within `precision`."""
    y, root = host(data.target), np.sqrt(row_weights(data))
    noises, prices = zip(*_hypotheses(y), strict=True)
    # A zero is often exact, as when nothing was running, and says nothing of the other readings.
    if LEAST_READINGS <= (read := y != 0).sum() < len(y):
        y, root, predictions, precision = (a[..., read] for a in (y, root, predictions, precision))
    errors = np.stack([noise.errors(y, predictions) for noise in noises])
    offsets = np.partition(errors, len(y) // 2)[..., len(y) // 2]
    # An offset takes up the pull of gross errors on the fit, and the skew of a logarithm.
    offsets *= np.array([gross or noise.logarithmic for noise in noises])[:, None]
    floors = np.array([np.median(root * precision / noise.growth(y)) for noise in noises])
    errors = (errors - offsets[..., None]) * root
    nats, scales = error_nats(errors, floors[:, None], gross)
    for place, noise in enumerate(noises):
        growth = noise.growth(y if noise.logarithmic else predictions)
        nats[place] += np.log(growth).sum(-1) + prices[place]
    nats = np.nan_to_num(nats, nan=np.inf, posinf=np.inf)
    best = [
        replace(noises[kind], scale=float(scales[kind, at]), offset=float(offsets[kind, at]))
        for at, kind in enumerate(nats.argmin(0))
    ]
    chosen = nats.argmin(0), np.arange(len(best))
    strays = np.abs(errors[chosen]).max(1) > gross_limit(len(y)) * scales[chosen]
    return _Scatter(nats[chosen], (nats[0] - nats[chosen]) / len(y), best, strays)


@np.errstate(all="ignore")
def _weighting(found: Weighting, data: Data, predictions: Floats, last: bool) -> Weighting:
    """How to fit under the noise that was `found`. `last` says that no better formula is to come.

    A fit of logarithms gives the median, which is below the mean. That suits a log-normal target
    over decades, as it runs through the middle of a plot on log axes, and no other.
    """
    noise, y = found.noise, host(data.target)
    kept = ~found.sets_aside(data, predictions)
    y, predictions = y[kept], predictions[kept]
    logs = noise.logarithmic and bool(np.log(noise.growth(y)).std() > DECADES)
    if logs and last and noise.scale > WIDE_SCATTER:
        z = (noise.errors(y, predictions) - noise.offset) / noise.scale
        skewed = np.mean((z - z.mean()) ** 3) < -0.3 - 2 * math.sqrt(6 / len(y))
        logs = bool(np.log(noise.growth(predictions)).std() > DECADES) and not skewed
    growth = 1 if found.evenly else np.exp(np.log(noise.growth(y if logs else predictions)).mean())
    return replace(
        found, in_logarithms=logs and not found.evenly, unit=float(growth / math.sqrt(kept.mean()))
    )


@np.errstate(all="ignore")
def _is_misfit(noise: Noise, data: Data, predictions: Floats, columns: Sequence[int]) -> bool:
    """Whether the errors are large, and shared by neighbouring rows as no instrument's are."""
    y = host(data.target)
    if np.mean(noise.scale * noise.growth(predictions) > ROUGH * np.abs(y)) < 0.5:
        return False
    errors = (noise.errors(y, predictions) - noise.offset) * np.sqrt(row_weights(data))
    return shared_with_neighbours(errors / noise.scale, host(data.X), columns) > 0


def learn(
    fits: Fits, residuals: Callable[[int], Iterable[tuple[Data, Floats]]], last: bool
) -> tuple[int, list[Weighting]]:
    """Which of the formulas and which weighting of each target describe the rows best.

    `residuals` gives a formula's predictions (targets, rows) on all the rows among which to look
    for gross errors, in pieces. `last` says that no better formula is to come.
    """
    targets = [fits.sample.changed(y=y) for y in fits.sample.target.T]

    def scatters(gross: bool) -> list[_Scatter]:
        given = zip(targets, fits.predictions.swapaxes(0, 1), fits.precision, strict=True)
        return [_scatter(*each, gross) for each in given]

    def weightings(
        formula: int, found: list[_Scatter], gross: bool, doubted: bool
    ) -> Iterator[Weighting]:
        for place, (rows, scatter) in enumerate(zip(targets, found, strict=True)):
            noise, values = scatter.noises[formula], fits.predictions[formula, place]
            matters = scatter.strays[formula] or noise.power > 0
            misfit = bool(matters) and _is_misfit(noise, rows, values, fits.columns[formula])
            limit = math.inf
            if gross:
                errors = Errors.of(noise, _of_target(residuals(formula), place))
                limit = gross_errors(errors, misfit or doubted) * noise.scale
            rough = misfit and rows.X.shape[1] >= LEAST_COLUMNS
            evenly = rough and bool(scatter.gain[formula] < DECISIVE_GAIN)
            yield _weighting(Weighting(noise, limit=limit, evenly=evenly), rows, values, last)

    found = scatters(gross=True)
    best, *others = (fits.prior + sum(each.nats for each in found)).argsort().tolist()
    # The best formula may have bent to a gross error that a simpler one shows. A search then goes
    # on without that row for a while, so that the two accounts can be compared fairly.
    simpler = [each for each in others if fits.prior[each] < fits.prior[best] and not last]
    first: list[Weighting] = []
    for formula in (best, *(each for each in simpler if any(s.strays[each] for s in found))):
        chosen = list(weightings(formula, found, gross=True, doubted=formula != best))
        if any(each.limit < math.inf for each in chosen):
            return formula, chosen
        first = first or chosen
    if not any(each.strays[best] for each in found):
        return best, first
    found = scatters(gross=False)  # they are not gross, so they count in full
    best = int((fits.prior + sum(each.nats for each in found)).argmin())
    return best, list(weightings(best, found, gross=False, doubted=False))


def _of_target(pieces: Iterable[tuple[Data, Floats]], place: int) -> Iterator[tuple[Data, Floats]]:
    return ((rows.changed(y=rows.target[:, place]), values[place]) for rows, values in pieces)


def with_learnt_noise(
    scorer: TargetScorer, programs: Population, prior: Floats, rows: Data, last: bool = False
) -> TargetScorer:
    """The scorer under the noise that, with one of `programs`, describes the table best.

    `prior` has each program's own nats. Gross errors are looked for among `rows` of the table.
    """
    sample, anchors = scorer.table.sampled(ROWS), scorer.anchors(programs)
    targets, owners = scorer.targets(sample), list(range(len(programs)))
    if isinstance(scorer, GroupScorer) and len(targets) == 1 and len(sample) == len(scorer.table):
        for place, anchor in enumerate(anchors[:]):
            if (unbent := _without_worst_row(scorer, programs[place], anchor)) is not None:
                anchors, owners = [*anchors, unbent], [*owners, place]

    def residuals(place: int) -> Iterator[tuple[Data, Floats]]:
        for piece in rows.pieces():
            scorer.check()
            values = host(scorer.predictions([anchors[place]], piece)[0])
            yield piece.changed(y=scorer.targets(piece).T), values

    pairs = zip(scorer.columns, targets, strict=True)
    columns = [e.used_columns * scorer.architecture.is_plain for e in programs.expressions()]
    fits = Fits(
        sample.changed(y=targets.T),
        host(scorer.predictions(anchors, sample)),
        np.stack([host(column.precision.error(y.double())) for column, y in pairs]),
        prior[owners] * len(sample) / len(scorer.table),
        [columns[place] for place in owners],
    )
    best, weightings = learn(fits, residuals, last)
    return scorer.under(weightings, anchors[best])


@np.errstate(all="ignore")
def _without_worst_row(
    scorer: TargetScorer, program: Population, anchor: Population
) -> Population | None:
    """Its anchor without that row, if the others are then far closer. A group bends easily."""
    table = scorer.table

    def squares(fit: Population) -> Floats:
        errors = scorer.targets(table)[0] - scorer.predictions([fit], table)[0, 0]
        return row_weights(table) * host(errors) ** 2

    before = squares(anchor)
    if len(table) < LEAST_ROWS or not before.max() > SUSPECT_SHARE * before.sum():
        return None
    trial = Weighting(Noise(1.0), limit=0.999 * math.sqrt(before.max()))
    (unbent,) = scorer.under([trial], anchor).anchors(program)
    left = np.delete(squares(unbent), before.argmax()).sum()
    return unbent if left < LEFT_SHARE * before.sum() else None


def opposite(scorer: TargetScorer) -> TargetScorer:
    """Under noise of one size where the scorer's grows, and in proportion where it does not."""
    if scorer.anchor is None:
        return scorer
    others = []
    for weighting, column in zip(scorer.weightings, scorer.columns, strict=True):
        typical = float(column.some.abs().mean()) or 1.0
        grows = weighting.noise.power > 0 and not weighting.evenly
        proportional = Weighting(Noise(1.0, 1.0, OPPOSITE_FLOOR * typical), unit=typical)
        evenly = replace(weighting, evenly=True, in_logarithms=False, unit=1.0)
        others.append(evenly if grows or weighting.limit < math.inf else proportional)
    return scorer.under(others, scorer.anchor)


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
