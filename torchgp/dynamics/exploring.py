"""Proposes systems by the weak form: first from the smooth curves, then from each good system."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product

import numpy as np
import torch

from torchgp.dynamics.judging import Candidate, Judge
from torchgp.dynamics.shooting import Segments
from torchgp.dynamics.smoothing import Curves
from torchgp.dynamics.terms import SHARED, Sums, Term, Terms, flattened, refilled, stacked
from torchgp.dynamics.weak_form import Path, Subset, WeakForm, best_shared, best_subsets, cells
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import HOST, Data
from torchgp.engine.devices import resolve_backend
from torchgp.engine.linking import Linked, link
from torchgp.language.noise import Floats

CONSTANT_NATS = 3.5  # about what it takes to state one
#: The first proposals count prices at these rates, since the curves' own errors blur the losses.
PRICE_RATES = (0.25, 1.0, 3.0, 12.0)
PER_EQUATION, PER_SHARING = 14, 2  # proposals
#: What work costs, in seconds of a modest core: a beam search, and a cell of a column.
BEAM_SECONDS, CELL_SECONDS = 6e-3, 1.6e-8

Chosen = list[tuple[int, ...]]  # places among some terms, for each equation


def key(sums: Sums) -> tuple[frozenset[int], ...]:
    """The same for systems of the same kinds of terms."""
    return tuple(frozenset(term.kind for term in terms) for terms in sums)


class Explorer:
    """It proposes no system twice."""

    def __init__(self, judge: Judge, terms: Terms, library: Sequence[Term]) -> None:
        self.judge, self.terms, self.library = judge, terms, list(library)
        self.seen = set[tuple[frozenset[int], ...]]()
        self._prices, self._kinds = self._priced(library), [term.kind for term in library]
        self._programs = self._linked(library)
        self._allowed = self._fits(library)
        self._plain = {term.kind for term in library if self._constants(term) == 1}

    def candidate(self, sums: Sums, starts: Floats) -> Candidate:
        """Not yet fitted."""
        self.seen.add(key(sums))
        return Candidate(*flattened(sums), starts, self.terms.price(sums), sums)

    def from_curves(self, curves: Curves, segments: Segments, mixes: int) -> Iterator[Sums]:
        """Each equation is found alone, as its terms are integrated along the curves.

        So many `mixes` take, for each equation, the best few cheap terms of some number.
        """
        dense, lengths = cells(segments)
        series = dense.series
        states, slopes = (curves.states(series.trajectory, series.times, s) for s in (False, True))
        slopes = slopes[:, series.system.formula_states]
        X, errors, starts, middles = _along(states, dense, segments)
        jacobian = np.zeros((*slopes[middles].shape, states.shape[1]))
        path = Path(errors, starts, lengths, slopes[middles], jacobian)
        form = self._form(path, self._values(self._programs, X), segments)
        count, options = len(form.columns), []
        for e, columns in enumerate(form.columns):
            prices = np.where(self._allowed[e] & form.usable, self._prices, np.inf)
            rows = columns[e::count], form.target[e::count]
            options.append(
                list(best_subsets(form, *rows, prices, np.array(self._kinds), (), 1 / count))
            )
        for pools, rate in product(zip(*options, strict=True), PRICE_RATES):
            best = (min(p, key=lambda s: s.nats + (rate - 1) * s.price).terms for p in pools)
            yield self._solved(form, self.library, list(best))[0]
        rng = np.random.default_rng(len(segments))
        for pool, *sizes in rng.integers([0, *[1] * count], [2, *[5] * count], (mixes, 1 + count)):
            cheap = (each[min(pool, len(each) - 1)] for each in options)
            yield self._solved(form, self.library, list(map(_of_size, cheap, sizes)))[0]

    def around(
        self, candidate: Candidate, segments: Segments, slack: float, trust: float
    ) -> list[Candidate]:
        """New systems that may come within `slack` nats of a fitted `candidate`.

        The weak form is only so good for a system with another Jacobian, or other constants inside
        its terms. So its errors count at a `trust` of 1 or less.
        """
        assert candidate.sums is not None
        sums = refilled(candidate.sums, candidate.constants)
        own = [term for terms in sums for term in terms]
        owner = np.repeat(np.arange(len(sums)), list(map(len, sums)))
        variants = {v.kind: v for term in own for v in self.terms.variants(term)}
        new = [v for kind, v in variants.items() if kind not in self._plain]
        new = sorted(new, key=lambda term: term.price)[: len(self.library) // 2]
        everything, first = [*self.library, *new, *own], len(self.library) + len(new)
        present = [tuple((first + np.flatnonzero(owner == e)).tolist()) for e in range(len(sums))]
        if (form := self._about(candidate, new, own, owner, segments)) is None:
            return []
        prices = np.concatenate([self._prices, self._priced([*new, *own])])
        prices[~form.usable] = np.inf
        allowed = np.hstack([self._allowed, self._fits(new), np.ones((len(sums), len(own)), bool)])
        kinds = np.array([*self._kinds, *(term.kind for term in (*new, *own))])
        found: list[Candidate] = []

        def propose(options: Iterable[Chosen], most: int) -> None:
            most += len(found)
            for chosen in options:
                shape = tuple(frozenset(kinds[list(each)].tolist()) for each in chosen)
                if shape not in self.seen and len(found) < most:
                    found.append(self.candidate(*self._solved(form, everything, chosen)))

        def replaced(equation: int, terms: tuple[int, ...]) -> Chosen:
            return [terms if e == equation else each for e, each in enumerate(present)]

        for e, columns in enumerate(form.columns):
            others, costs = replaced(e, ()), np.where(allowed[e], prices, np.inf)
            shared = [t for each in others for t in each if everything[t].factors]
            shared += [t for t in present[e] if kinds[t] in kinds[shared]]
            costs[shared] = SHARED + CONSTANT_NATS
            columns, target = form.beyond(others, columns)
            left = form.beyond(present, columns[:, :0])[1]
            now = (
                form.misfit(left @ left, float(target @ target), trust)
                + costs[list(present[e])].sum()
            )
            pools = best_subsets(form, columns, target, costs, kinds, present[e], trust)
            hopeful = sorted(each for pool in pools for each in pool if each.nats < now + slack)
            propose((replaced(e, each.terms) for each in hopeful), PER_EQUATION)
            fewer = combinations(present[e], len(present[e]) - 1) if present[e] else ()
            propose((replaced(e, each) for each in fewer), PER_EQUATION)

        for kind, equations in _sharings(kinds[first:], owner, len(sums)):
            rest = [tuple(t for t in each if kinds[t] != kind) for each in present]
            costs = np.where(allowed[equations].all(0), prices, np.inf)
            best = np.argsort(best_shared(form, rest, equations, costs))[: 3 * PER_SHARING]
            options = (
                [(*each, *[t] * (e in equations and t not in each)) for e, each in enumerate(rest)]
                for t in best[np.isfinite(costs[best])]
            )
            propose(options, PER_SHARING * (1 if kind is None else 3))
            self.judge.seconds += CELL_SECONDS * form.columns[0].size
        return found

    def _about(
        self,
        candidate: Candidate,
        new: list[Term],
        own: list[Term],
        owner: np.ndarray,
        segments: Segments,
    ) -> WeakForm | None:
        """Of the library, some `new` terms and its `own`, along the solution of `candidate`."""
        dense, lengths = cells(segments)
        objective = self.judge.shooting([candidate], dense)[0]
        if not np.isfinite(states := objective.paths(objective.start)[0]).all():
            return None
        X, errors, starts, _ = _along(states, dense, segments)
        count = states.shape[1]
        nudges = 1e-7 * (np.abs(X[:, :count]) + 1e-6 * segments.sizes)
        nudged = np.tile(X, (1 + count, 1, 1))
        nudged[1 + np.arange(count), :, np.arange(count)] += nudges.T
        values = np.zeros((1 + count, len(X), len(own)))
        if own:
            values[:] = self._values(self._linked(own), nudged.reshape(-1, X.shape[1])).reshape(
                values.shape
            )
        coefficients = np.array([term.constants[0] for term in own])
        slopes = values @ ((owner[:, None] == np.arange(errors.shape[1])) * coefficients[:, None])
        jacobian = (slopes[1:] - slopes[0]).transpose(1, 2, 0) / nudges[:, None]
        more = [self._values(self._linked(new), X)] if new else []
        values = np.hstack([self._values(self._programs, X), *more, values[0]])
        form = self._form(Path(errors, starts, lengths, slopes[0], jacobian), values, segments)
        return form if np.abs(form.columns).max() + np.abs(form.target).max() < 1e140 else None

    def _form(self, path: Path, values: Floats, segments: Segments) -> WeakForm:
        form = WeakForm(path, values, segments)
        self.judge.seconds += BEAM_SECONDS * len(form.columns) + CELL_SECONDS * form.columns.size
        return form

    def _solved(self, form: WeakForm, terms: Sequence[Term], chosen: Chosen) -> tuple[Sums, Floats]:
        coefficients, starts = form.fitted(chosen)
        each = iter(coefficients.tolist())
        return tuple(tuple(terms[t].times(next(each)) for t in own) for own in chosen), starts

    def _linked(self, terms: Sequence[Term]) -> Linked:
        return link(stacked([term.times(1.0)[:2] for term in terms], self.judge.grammar))

    def _values(self, programs: Linked, X: Floats) -> Floats:
        return resolve_backend("numba", HOST).values(programs, Data(torch.from_numpy(X))).numpy().T

    def _constants(self, term: Term) -> int:
        pairs = zip(term.codes[1:], term.constants[1:], strict=True)
        return 1 + sum(code == CONSTANT and value % 0.5 != 0 for code, value in pairs)

    def _priced(self, terms: Sequence[Term]) -> Floats:
        return np.array([term.price + CONSTANT_NATS * self._constants(term) for term in terms])

    def _fits(self, terms: Sequence[Term]) -> np.ndarray:
        """(equations, terms): where the user's rules allow each."""
        grammar = self.judge.grammar
        fits = np.ones((len(self.terms.amounts), len(terms)), bool)
        if terms:
            trees = stacked([term.times(2.1)[:2] for term in terms], grammar)
            fits &= grammar.permits(trees).numpy()
            for equation, own in enumerate(fits) if grammar.dimensions else ():
                assert grammar.dimensions is not None
                own &= grammar.dimensions.agree_within(trees, equation).numpy()
        return fits


def _of_size(subsets: list[Subset], size: int) -> tuple[int, ...]:
    return min(subsets, key=lambda each: (abs(len(each.terms) - size), each.nats)).terms


def _along(
    states: Floats, dense: Segments, segments: Segments
) -> tuple[Floats, Floats, Floats, np.ndarray]:
    """From `states` on the rows of `dense`: the variables in the middles of its cells, the
    measurements' errors, the starts of the `segments`, and which rows are middles.
    """
    middles = np.arange(len(states)) % (len(states) // len(segments.series)) > 0
    X = np.hstack([states, dense.drive.at(dense.series)])[middles]
    measured, on_rows = segments.series.values, states[~middles]
    return X, measured - on_rows[:, : measured.shape[1]], on_rows[segments.edges[:-1]], middles


def _sharings(
    kinds: np.ndarray, owner: np.ndarray, count: int
) -> Iterator[tuple[int | None, list[int]]]:
    """Equations that may gain one term together, and the kind of term that it would replace."""
    for pair in combinations(range(count), 2):
        if count <= 4 or pair[1] == pair[0] + 1:
            yield None, list(pair)
    for kind in dict.fromkeys(kinds.tolist()):
        if len(equations := np.unique(owner[kinds == kind]).tolist()) > 1:
            yield kind, equations
