"""From the systems that were chosen to the front that is returned, fitted to all rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from torchgp.dynamics.judging import Candidate, Judge, inverse
from torchgp.dynamics.selection import Selection, predictions, relearnt
from torchgp.dynamics.series import Series
from torchgp.dynamics.shooting import Segments, Shooting
from torchgp.engine.codes import CONSTANT, FIXED
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Uncertainty
from torchgp.language.noise import Floats
from torchgp.model_selection.front import MOST_OUTLIERS
from torchgp.model_selection.pick import MOST_TIES, TIE_NATS
from torchgp.model_selection.polish import REWRITES

#: Segments stay apart if joining them multiplies the sum of squares by more than this: a false
#: minimum would spoil the constants. A series of few segments has few of those.
JOINING, FEW_JOINING, FEW_SEGMENTS = 1.3, 5.0, 3
CHAOTIC = 3e4  # an amplification beyond which derivatives by differences fail
MOST_MEMBERS, MEMBER_ROWS = 12, 4_000_000  # of the front; and members times rows


def results(
    selection: Selection,
    whole: Segments,
    rows: Series,
    held_out: Series | None,
    guesses: Sequence[Candidate],
    tidier: Tidier | None,
) -> dict[str, Any]:
    """The fields of a `Result`. `whole` are all segments of the series that stands for `rows`."""
    judge, (pick, *others) = selection.judge, selection.ranked()
    ties = list(
        islice(_ties(pick, others), MOST_TIES * (pick.squares > selection.segments.scatter.floor))
    )
    front = [each for each in selection.front() if len(each.codes) < len(pick.codes)]
    most = max(min(MOST_MEMBERS, MEMBER_ROWS // len(rows)), 2)
    front = front[:: len(front) // most + 1]

    pick, segments = _extended(pick, selection, whole, rows)
    rest = [*front, *ties, *guesses]
    if len(segments) == len(selection.segments) or len(segments) == 1:
        rest = [replace(each, starts=each.starts[: len(segments)]) for each in rest]
    else:
        rest = [replace(each, starts=pick.starts) for each in rest]
    fitted = [
        pick,
        *judge.fitted(
            rest,
            replace(segments, most_steps=segments.most_steps // 10),
            8 if rows is whole.series else 2,
        ),
    ]
    best, *members = (
        replace(
            _member(each, judge, segments, tidier, selection.loss),
            validation_loss=_forecast_loss(each, judge, segments, held_out) if held_out else None,
        )
        for each in fitted
    )
    smaller, tied = members[: len(front)], members[len(front) : len(front) + len(ties)]
    listed = [best]
    for each in sorted(smaller, key=lambda member: -member.size):
        listed += [each] * (each.size < listed[-1].size and listed[-1].loss < each.loss < math.inf)
    found = {
        "front": tuple(reversed(listed)),
        "pick": len(listed) - 1,
        "ties": tuple(
            m for m in tied if m.loss < 1.2 * best.loss and m.expression != best.expression
        ),
        "guesses": tuple(members[len(front) + len(ties) :]),
    }
    if selection.loss == "auto":
        gross = ((segments.scatter.roots == 0) & (rows.weights > 0)).any(1)
        found["outliers"] = tuple(np.sort(rows.numbers[gross])[:MOST_OUTLIERS].tolist())
        found["noise"] = segments.scatter.noises
    return found


def _ties(pick: Candidate, others: Sequence[Candidate]) -> Iterator[Candidate]:
    """Those nearly as likely, that are not the pick or each other with a needless term."""
    found = [pick.parts]
    for each in others:
        if each.nats < pick.nats + TIE_NATS and not any(known <= each.parts for known in found):
            found.append(each.parts)
            yield each


def joins(after: Shooting, squares: float, segments: Segments, whole: Segments) -> bool:
    """Whether to join `segments`, which have these `squares` and began as `whole`."""
    few = len(whole) <= FEW_SEGMENTS * (len(whole.series.edges) - 1)
    freed = len(segments) * len(segments.sizes) / segments.scatter.observations
    limit = (FEW_JOINING if few else JOINING + 2 * freed) * (squares + segments.scatter.floor)
    return bool(after.loss(after.start)[0] < limit) and after.amplification() < CHAOTIC


def _extended(
    pick: Candidate, selection: Selection, whole: Segments, rows: Series
) -> tuple[Candidate, Segments]:
    """Fitted to all `rows`, in as few segments as it can follow."""
    judge, curves, loss = selection.judge, selection.curves, selection.loss
    segments = selection.segments.closely
    if len(whole) > len(segments):
        segments = whole.closely
        (pick,) = judge.fitted([replace(pick, starts=curves.states(*whole.firsts()))], segments, 10)
        segments = relearnt(judge, pick, segments, curves, loss)
    (pick,) = judge.fitted([pick], segments, 20)
    while len(longer := segments.joined()) < len(segments):
        tried = replace(pick, starts=pick.starts[segments.shared_with(longer)])
        (tried,) = judge.fitted([tried], longer, 30 if len(whole.series) < 5000 else 8)
        if not joins(judge.shooting([tried], longer)[0], pick.squares, segments, whole):
            break
        pick, segments = tried, longer
    if rows is not whole.series:
        firsts, segments = segments.firsts(), segments.over(rows)
        shifts = (segments.firsts()[1] - firsts[1])[:, None] * curves.states(*firsts, slopes=True)
        pick = replace(pick, starts=pick.starts + shifts)
        (pick,) = judge.fitted([pick], segments, 1)
    segments = relearnt(judge, pick, segments, curves, loss)
    return judge.fitted([pick], segments, 20 if rows is whole.series else 2)[0], segments


def _member(
    candidate: Candidate, judge: Judge, segments: Segments, tidier: Tidier | None, loss: str
) -> Member:
    grammar = judge.grammar
    (formula,) = judge.programs([candidate]).expressions()
    for tidy in _spellings(formula, tidier):
        codes, constants = zip(*map(grammar.vocabulary.encode, tidy.nodes), strict=True)
        tried = replace(candidate, codes=codes, constants=constants)
        if grammar.within_limits(judge.programs([tried])):
            candidate, formula = tried, tidy
            break
    shown, scatter = grammar.architecture.present(formula), segments.scatter
    member = scored(shown, predictions(judge, candidate, segments), segments)
    member = replace(member, starts=segments.starts(candidate.starts))
    if candidate.nats == math.inf:
        return member
    freedom = max(
        int(np.count_nonzero(scatter.roots)) - len(_sizes(formula)) - candidate.starts.size, 1
    )
    if loss == "sigma":
        member = replace(member, reduced_chi2=candidate.squares / freedom)
    if shown.nodes == formula.nodes and not shown.functions and judge.tunes:
        (again,) = judge.fitted([candidate], segments, 0)
        member = replace(member, uncertainty=_uncertainty(again, judge, freedom, loss))
    return member


@np.errstate(all="ignore")
def _forecast_loss(candidate: Candidate, judge: Judge, segments: Segments, later: Series) -> float:
    """The loss on `later` rows, of the solution from each trajectory's last start."""
    series, scatter = segments.series, segments.scatter
    last = np.flatnonzero(np.diff(segments.firsts()[0], append=-1))
    rows = replace(series[segments.edges[last]], weights=0 * series.weights[: len(last)]).then(
        later
    )
    pairs = zip(scatter.noises, np.nan_to_num(rows.values).T, strict=True)
    errors = np.transpose([noise.scale * noise.growth(column) for noise, column in pairs])
    finest = np.where(scatter.roots > 0, np.sqrt(series.weights) / scatter.roots, np.inf).min(0)
    weighed = replace(scatter, roots=np.sqrt(rows.weights) / np.maximum(errors, finest))
    ahead = replace(segments, series=rows, edges=rows.edges, scatter=weighed)
    objective = judge.shooting([replace(candidate, starts=candidate.starts[last])], ahead)[0]
    baseline = _about_mean(np.nan_to_num(series.values), scatter.roots**2).sum() / len(series)
    return float(objective.loss(objective.start)[0] / len(later) / baseline)


def _sizes(formula: Expression) -> set[float]:
    return set(map(abs, formula.constants)) - {0, 1}


def _spellings(formula: Expression, tidier: Tidier | None) -> Iterator[Expression]:
    """Tidier ones, the best first, in which equal constants are still seen to be equal."""
    for rewrites in (REWRITES, 0):
        tidy = tidier.tidy(formula, rewrites) if tidier else formula
        if not rewrites or len(_sizes(tidy)) <= len(_sizes(formula)):
            yield tidy


@np.errstate(all="ignore")
def _uncertainty(candidate: Candidate, judge: Judge, freedom: int, loss: str) -> Uncertainty | None:
    programs, information = judge.programs([candidate]), candidate.information
    if information is None or candidate.nats == math.inf:
        return None
    codes, constants = (each[0].numpy() for each in programs.nodes)
    slots = judge.slots(programs)[0]
    covariance = np.pad(inverse(information, 1e4), (1, 0))
    if loss == "sigma":  # they state the size of the noise
        covariance *= freedom / max(candidate.squares, 1e-300)
    own = np.isin(codes, (CONSTANT, FIXED))
    covariance = covariance[np.ix_(slots[own], slots[own])] * np.outer(
        constants[own], constants[own]
    )
    if not (np.isfinite(covariance).all() and (covariance.diagonal() >= 0).all()):
        return None
    return Uncertainty(tuple(map(tuple, covariance.tolist())), math.inf, int(freedom))


@np.errstate(all="ignore")
def scored(formula: Expression, values: Floats, segments: Segments) -> Member:
    """By its solution's `values` (rows, quantities). The loss is a share of the best constants'."""
    series, weights = segments.series, segments.scatter.roots**2
    y = np.nan_to_num(series.values)

    given = series.weights * (weights > 0)
    spread = _about_mean(y, given)
    r2 = np.where(spread > 0, 1 - _squares(y - values, given) / spread, np.nan)
    loss = _squares(y - values, weights).sum() / max(np.nansum(_about_mean(y, weights)), 1e-300)
    each = tuple(r2.tolist()) if len(r2) > 1 else ()
    weighted = bool(np.ptp(given[given > 0]) > 0)
    return Member(
        formula,
        float(loss),
        float(r2[spread > 0].mean()) if spread.any() else 1.0,
        r2_by_target=each,
        weighted=weighted,
    )


def _squares(errors: Floats, weights: Floats) -> Floats:
    sums = np.where(weights > 0, weights * errors**2, 0).sum(0)
    return np.where(np.isnan(sums), np.inf, sums)


def _about_mean(y: Floats, weights: Floats) -> Floats:
    return _squares(y - (weights * y).sum(0) / weights.sum(0), weights)
