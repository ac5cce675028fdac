"""From what a search found on the slopes to the systems that best explain the measurements."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import torch

from torchgp.dynamics.exploring import Explorer, key
from torchgp.dynamics.judging import Candidate, Judge
from torchgp.dynamics.scatter import Scatter
from torchgp.dynamics.shooting import MOTION, Segments
from torchgp.dynamics.smoothing import Curves
from torchgp.dynamics.terms import Sums, Term, Terms
from torchgp.engine.codes import CONSTANT, FIXED
from torchgp.engine.grammar import CONSTANT_NATS, FIXED_NATS
from torchgp.engine.population import Population
from torchgp.language.noise import Floats

ROWS, SEGMENTS = 600, 16  # on which systems are compared
PIECES = 4  # of a segment, on which a first fit begins
#: The noise is learnt again when these shares of the time are spent.
ROUNDS = (0.12, 0.35, 1.0)
#: Nats behind the best, within which a system is fitted to the end, and is worth proposing.
HOPEFUL, PROMISING = 40.0, 16.0
PATIENCE = 60  # explorations in the last round that find nothing better
MIXES = 12  # of cheap terms, among the first proposals from each set of segments
MOST_TERMS, LIBRARY_CELLS = 600, 1 << 24  # of the common terms, and of their columns
ROUGH = 2.5  # times the noise's own sum of squares
#: In the weak form, at each visit to a system; the nats by which a visit to all its terms, and one
#: to itself, put it off.
TRUSTS, CROWDING, AGAIN = (1.0, 0.2, 0.04), 2.5, 1.5
LEAST_WORTH = 12.0  # observations, of errors that drift; on fewer, rest beats a good system
KEPT = 48  # systems, from one round to the next
SEARCHED, HARVESTED = 12, 100  # of the search's own systems; and terms from all of them
#: The price of a system that blows up or has no value from every other start. Half of those are
#: within a share of its own, and half among and somewhat past the states. Time goes on as much.
WILD_NATS, WILD_STARTS, NEAR, FURTHER = 14.0, 16, 0.1, 0.25


class Selection:
    """Systems that were fitted to some `segments`, the shortest description first."""

    def __init__(self, judge: Judge, curves: Curves, segments: Segments, loss: str) -> None:
        self.judge, self.curves, self.loss = judge, curves, loss
        self.segments = segments.some(ROWS, SEGMENTS)
        self.short = self.segments.cut(curves, MOTION / PIECES, PIECES)
        self.candidates: list[Candidate] = []
        self._eased: list[Candidate] = []  # on the short segments

    def add_programs(self, programs: Population) -> None:
        """Whole individuals, as the search wrote them."""
        if len(programs) == 0:
            return
        flat = CONSTANT_NATS * (programs.codes == CONSTANT) + FIXED_NATS * (programs.codes == FIXED)
        prices = (self.judge.grammar.nats(programs) - flat.sum(1)).tolist()
        starts = self.curves.states(*self.short.firsts())
        rows = zip(
            *(each.tolist() for each in (*programs.nodes, programs.sizes)), prices, strict=True
        )
        self._add_new([Candidate(codes[:n], c[:n], starts, price) for codes, c, n, price in rows])

    def explore(
        self,
        terms: Terms,
        found: Sequence[Sums],
        waves: list[tuple[int, float]],
        seconds: float,
        overdue: Callable[[], bool],
    ) -> None:
        """Among sums of common terms and of those `found`, for so many of the judge's `seconds`."""
        room = LIBRARY_CELLS // (self.segments.series.values.size * len(terms.amounts))
        most = max(min(room, MOST_TERMS), 3 * terms.X.shape[1])
        library = [*terms.library(waves, most), *islice(_harvest(found), min(HARVESTED, most // 3))]
        explorer, curves = Explorer(self.judge, terms, library), self.curves

        def begin(proposals: Iterable[Sums]) -> None:
            if overdue() and len(self.candidates) > SEARCHED + 1:
                return
            new = {}
            with suppress(np.linalg.LinAlgError):
                new = {key(sums): sums for sums in proposals if key(sums) not in explorer.seen}
            starts = curves.states(*self.short.firsts())
            self._add_new([explorer.candidate(sums, starts) for sums in new.values()])

        def descend(share: float) -> None:
            """Each visit to a term makes its systems wait, so that unlike ones get their turn."""
            visits, turns, idle = Counter[object](), Counter[object](), 0

            def wait(each: Candidate) -> float:
                parts = each.parts
                crowd = CROWDING * sum(visits[part] for part in parts) / max(len(parts), 1)
                return each.nats + crowd + AGAIN * turns[parts]

            while idle < PATIENCE * share:
                fresh = (
                    c
                    for c in self.candidates[: 4 * KEPT]
                    if c.sums and turns[c.parts] < len(TRUSTS)
                )
                if (parent := min(fresh, key=wait, default=None)) is None:
                    break
                least, trust = self.candidates[0].nats, TRUSTS[turns[parent.parts]]
                visits.update(parent.parts)
                turns[parent.parts] += 1
                with suppress(np.linalg.LinAlgError):  # its linearisation is singular
                    self._add(explorer.around(parent, self.segments, PROMISING, trust))
                idle = 0 if self.candidates[0].nats < least - 0.5 else idle + 1
                if self.judge.seconds > share * seconds or overdue():
                    break

        begin([*found[:SEARCHED], tuple(() for _ in terms.amounts)])
        for segments in (self.segments, self.short):
            begin(explorer.from_curves(curves, segments, MIXES))
        if not (self._follows() or overdue()):  # then the curves may mislead
            even = Curves.through(curves.series, "squared")
            fine = Segments.along(even, self.segments.drive).some(ROWS, SEGMENTS)
            for pieces in (PIECES, 3 * PIECES):
                begin(explorer.from_curves(even, fine.cut(even, MOTION / pieces, pieces), MIXES))
        if not self._follows() and not overdue():
            long, self.segments, found_first = self.segments, self.short, self.candidates
            self.candidates = _sorted(self._eased)
            descend(self.judge.seconds / seconds + ROUNDS[0])
            self.segments, eased, self.candidates = long, self.candidates[:KEPT], found_first
            self._add_new(eased)
        for share in ROUNDS:
            descend(share)
            if self._follows():
                self.relearn()
                explorer.seen = {key(each.sums) for each in self.candidates if each.sums}

    def _follows(self) -> bool:
        """Whether the best system is about as close to the measurements as their noise allows."""
        limit = ROUGH * self.segments.scatter.observations
        return bool(self.candidates) and self.candidates[0].squares < limit

    def _add_new(self, candidates: list[Candidate]) -> None:
        """Their starts are those of the short segments."""
        kept = self.short.shared_with(self.segments)
        fitted = self.judge.fitted(candidates, self.short, 6)
        self._eased += fitted
        self._add([replace(each, starts=each.starts[kept]) for each in fitted], 8)

    def _add(self, candidates: list[Candidate], iterations: int = 6) -> None:
        judge, segments = self.judge, self.segments
        found = _sorted(judge.fitted(candidates, segments, iterations))
        least = min((each.nats for each in (*self.candidates[:1], *found[:1])), default=0.0)
        count = max(sum(each.nats < least + HOPEFUL for each in found), 4)
        found = _sorted([*judge.fitted(found[:count], segments, 20), *found[count:]])
        least = min((each.nats for each in (*self.candidates[:1], *found[:1])), default=0.0)
        rounds = not judge.grammar.architecture.is_template  # whose constants are asked for
        close = (each for each in found if rounds and each.nats < least + PROMISING)
        settled = judge.fitted(list(filter(None, map(judge.settled, close))), segments, 4)
        self.candidates = _sorted([*self.candidates, *found, *settled])

    def relearn(self) -> None:
        """Fits the best systems, and the `front`, under the noise that the first shows."""
        if not self.candidates:
            return
        self.segments = relearnt(
            self.judge, self.candidates[0], self.segments, self.curves, self.loss
        )
        kept = dict.fromkeys([*self.candidates[: 3 * KEPT], *self.front()])
        self.candidates = _sorted(self.judge.fitted(list(kept), self.segments, 6))

    def front(self) -> list[Candidate]:
        """Those with a shorter description than any that is smaller."""
        found: list[Candidate] = []
        for each in self.candidates:
            found += [each] * (not found or len(each.codes) < len(found[-1].codes))
        return found

    def ranked(self) -> list[Candidate]:
        """The best, with two more doubts: errors that drift, and systems that blow up nearby."""
        segments, scatter = self.segments, self.segments.scatter
        errors = scatter.roots * np.nan_to_num(
            segments.series.values - predictions(self.judge, self.candidates[0], segments)
        )
        # Where a system is only roughly right, neighbouring errors say the same thing twice.
        drift = np.vdot(errors[1:], errors[:-1]) / (np.vdot(errors, errors) + scatter.floor)
        if (drift := min(drift - 1 / math.sqrt(errors.size), 0.6)) > 0:
            worth = max(scatter.observations * (1 - drift) / (1 + drift), LEAST_WORTH)
            scatter = replace(scatter, observations=min(worth, scatter.observations))
            fitted = self.judge.fitted(self.candidates, replace(segments, scatter=scatter), 0)
            self.candidates = _sorted(fitted) or self.candidates
        best = self.candidates[:KEPT]
        prices = (WILD_NATS * self._wildness(best)).tolist()
        best = [replace(c, nats=c.nats + price) for c, price in zip(best, prices, strict=True)]
        return _sorted(best)

    def _wildness(self, candidates: list[Candidate]) -> Floats:
        """(candidates,): the share of other starts from which each blows up or has no value."""
        series, scatter = self.segments.series, self.segments.scatter
        ends = series[[0, self.segments.edges[1] - 1]]
        if not series.system.inputs:
            ends = replace(ends, times=ends.times + FURTHER * (ends.times - ends.times[0]))
        unweighed = replace(scatter, roots=0 * scatter.roots[:2], share=1.0)
        span = replace(self.segments, series=ends, edges=np.array([0, 2]), scatter=unweighed)
        alone = [replace(each, starts=each.starts[:1]) for each in candidates]
        objective, own = self.judge.shooting(alone, span)[0], np.vstack([c.starts for c in alone])

        states = self.curves.states(series.trajectory, series.times)
        low, high = states.min(0), states.max(0)
        margin = FURTHER * (high - np.minimum(low, 0))
        low, high = np.where(low > -0.02 * high, 0, low - margin), high + margin
        strata = np.tile(np.arange(WILD_STARTS)[:, None] + 0.5, len(low)) / WILD_STARTS
        failures = []
        for shares in np.random.default_rng(0).permuted(strata, axis=0):
            for start in (low + (high - low) * shares, own * (1 + NEAR * (2 * shares - 1))):
                objective.start[:, -len(low) :] = torch.from_numpy(start)
                failures.append(np.isnan(objective.paths(objective.start)[:, -1, 0]))
        return np.mean(failures, 0)


def predictions(judge: Judge, candidate: Candidate, segments: Segments) -> Floats:
    """(rows, quantities): its solution."""
    objective = judge.shooting([candidate], segments)[0]
    return objective.paths(objective.start)[0, :, : segments.series.values.shape[1]]


def relearnt(
    judge: Judge, candidate: Candidate, segments: Segments, curves: Curves, loss: str
) -> Segments:
    """Weighed by the noise about the solution of `candidate`."""
    series, values = segments.series, predictions(judge, candidate, segments)
    smooth = curves.states(series.trajectory, series.times)[:, : values.shape[1]]
    # A system that misses a small value must not make that row seem precise.
    levels = np.sqrt(
        (
            np.nan_to_num(values) ** 2
            + np.minimum(np.abs(smooth), 2 * np.abs(np.nan_to_num(series.values))) ** 2
        )
        / 2
    )
    return replace(segments, scatter=Scatter.about(values, levels, series, loss))


def _sorted(candidates: list[Candidate]) -> list[Candidate]:
    return sorted((each for each in candidates if each.nats < math.inf), key=lambda c: c.nats)


def _harvest(found: Sequence[Sums]) -> Iterator[Term]:
    """One term of each kind, cheapest first; as it is in the best system that has it."""
    kinds = {term.kind: term for sums in reversed(found) for terms in sums for term in terms}
    return iter(sorted(kinds.values(), key=lambda term: term.price))
