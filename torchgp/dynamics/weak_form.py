"""The measurements as a linear function of the coefficients of any terms.

Let r(t) be a path near the true one, and J the Jacobian of the system along it. Under the
equations x' = f(x), the departure d = x - r obeys d' = J d + f(r) - r' to first order. That is
linear in f, so one linear map takes the values of any term along r to its effect on every
measurement. The errors that remain are the measurements' own, and no slope is ever estimated.

With a smooth curve for r and J = 0, the map is an integral over each segment: the weak form
(Messenger and Bortz, 2021). With a fitted system's own solution and Jacobian, it gives nearly the
loss that shooting would, for thousands of other systems at the price of a few.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from torchgp.dynamics.series import Integers
from torchgp.dynamics.shooting import Segments
from torchgp.engine.cpu.loading import integrator
from torchgp.language.noise import Floats

CELLS, MOST_CELLS = 280, 6  # in all, and from one row to the next
BEAM = 60  # subsets of each size that are extended
CHEAP = 6
RIDGE = 1e-11  # of a column's square, below which it adds nothing to others
DEEPEST, HOPELESS = 8, 15.0  # terms in an equation; nats behind, at which no more are added


def cells(segments: Segments) -> tuple[Segments, Floats]:
    """Segments whose rows are the middles of equal cells after each row; and the cells' lengths."""
    series, count = segments.series, min(-(CELLS // -len(segments.series)), MOST_CELLS)
    lengths = np.diff(series.times, append=0) / count
    lengths[segments.edges[1:] - 1] = 0
    # Each row comes before its cells, so that a segment begins where it did.
    offsets = np.append(0, np.arange(count) + 0.5)
    rows = np.arange(len(series)).repeat(count + 1)
    times = (series.times[:, None] + lengths[:, None] * offsets).ravel()
    scatter = replace(segments.scatter, roots=0 * segments.scatter.roots[rows])
    dense, edges = replace(series[rows], times=times), segments.edges * (count + 1)
    return replace(segments, series=dense, edges=edges, scatter=scatter), lengths.repeat(count)


class Path(NamedTuple):
    """The reference path, in the middle of each cell."""

    errors: Floats  # (rows, quantities): the measurements less the path
    starts: Floats  # (segments, states)
    lengths: Floats  # (cells,)
    slopes: Floats  # (cells, equations): what the equations would give, were it their solution
    jacobian: Floats  # (cells, equations, states)


class WeakForm:
    """`target` is about the sum of `columns` (equations, measurements, terms) times coefficients.

    What other starting values could explain is taken out of both.
    """

    @np.errstate(all="ignore")
    def __init__(self, path: Path, values: Floats, segments: Segments) -> None:
        """`values` (cells, terms) are those of the terms along the path."""
        sources, roots = np.array(segments.series.system.sources), segments.scatter.roots
        states, (rows, equations), terms = len(sources), roots.shape, values.shape[1]
        identity, half = np.eye(states), path.lengths[:, None, None] / 2
        feeds = 1.0 * (sources[:, None] == np.arange(equations))
        jacobian = feeds @ np.nan_to_num(path.jacobian, posinf=0, neginf=0)
        jacobian += -1 - sources[:, None] == np.arange(states)
        solver = np.linalg.inv(identity - half * jacobian)  # the implicit midpoint rule
        self.usable = np.isfinite(values).all(0) & (np.abs(values).max(0) < 1e100)
        forcing = np.hstack([np.where(self.usable, values, 0), path.slopes])
        by_term = np.empty((equations, rows, equations, terms + equations))
        by_start = np.empty((rows, equations, states))
        steps = 2 * solver - identity, 2 * half * solver @ feeds
        integrator().respond(
            *steps, np.ascontiguousarray(forcing), roots, segments.edges, by_term, by_start
        )

        columns = by_term.reshape(equations, rows * equations, -1)
        own = sum(columns[e, :, terms + e] for e in range(equations))
        columns[0, :, terms] = (roots * np.nan_to_num(path.errors)).ravel() + own
        by_start, moves = by_start.reshape(-1, states) * segments.sizes, []
        for first, end in pairwise(segments.edges * equations):
            moves.append(np.linalg.pinv(by_start[first:end], 1e-10) @ columns[:, first:end])
            columns[:, first:end] -= by_start[first:end] @ moves[-1]
        # (equations, terms, segments, states): the change of start that looks like each column.
        self._moves = np.stack(moves).transpose(1, 3, 0, 2) * segments.sizes
        self.columns, self.target = columns[..., :terms], columns[0, :, terms]
        self.starts, self.scatter = path.starts + self._moves[0, terms], segments.scatter

    def fitted(self, chosen: Sequence[Sequence[int]]) -> tuple[Floats, Floats]:
        """The coefficients of the terms `chosen` for each equation, and the starts."""
        pairs = _pairs(chosen)
        matrix = self.columns[pairs[0], :, pairs[1]].T
        lengths = np.linalg.norm(matrix, axis=0) + 1e-300
        found = np.linalg.lstsq(matrix / lengths, self.target, 1e-9)[0] / lengths
        return found, self.starts - np.tensordot(found, self._moves[pairs], 1)

    def beyond(self, chosen: Sequence[Sequence[int]], columns: Floats) -> tuple[Floats, Floats]:
        """What the terms `chosen` for each equation leave of some `columns`, and of the target."""
        equation, term = _pairs(chosen)
        basis = np.linalg.qr(self.columns[equation, :, term].T)[0]
        return tuple(each - basis @ (basis.T @ each) for each in (columns, self.target))

    def misfit(self, squares: Floats, total: float, share: float = 1.0) -> Floats:
        """The nats of these sums of squares, which are what is left of `total`."""
        floor = self.scatter.floor + RIDGE * total
        return share * self.scatter.observations / 2 * np.log(squares.clip(min=0) + floor)


def _pairs(chosen: Sequence[Sequence[int]]) -> tuple[Integers, Integers]:
    equation = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
    return equation, np.array([term for each in chosen for term in each], np.int64)


class Subset(NamedTuple):
    """Terms for one equation."""

    nats: float
    price: float  # its share of those
    terms: tuple[int, ...]


@np.errstate(all="ignore")
def best_subsets(
    form: WeakForm,
    columns: Floats,
    target: Floats,
    prices: Floats,
    kinds: Integers,
    present: Sequence[int],
    share: float = 1.0,
) -> Iterator[list[Subset]]:
    """The likeliest subsets of `columns` of each size, by a beam search for each of three pools.

    The pools are the cheapest terms, more of them, and all: in the last, near copies of each other
    crowd the beam. Each search also begins from the `present` terms, less one or two. Subsets of
    the same `kinds` count as one. The errors count at this `share` of their nats.
    """
    lengths, total = np.linalg.norm(columns, axis=0), float(target @ target)
    prices = np.where(lengths > 0, prices, np.inf)
    prices[list(present)] = np.nan_to_num(prices[list(present)], posinf=0)
    columns = columns / np.where(lengths > 0, lengths, 1)
    gram, pulls, order = columns.T @ columns, target @ columns, np.argsort(prices, kind="stable")
    for count in dict.fromkeys(min(each, len(order)) for each in (14, 56, len(order))):
        pool = np.array(list(dict.fromkeys([*present, *order[:count].tolist()])))
        products, pull, price, kind = gram[pool][:, pool], pulls[pool], prices[pool], kinds[pool]
        beam, least = np.empty((1, 0), np.int64), np.inf
        found = [Subset(float(form.misfit(np.array(total), total, share)), 0.0, ())]
        for size in range(max(DEEPEST, len(present))):
            if size and size >= len(present) - 2:
                beam = np.vstack([beam, *combinations(range(len(present)), size)])
            if size in (1, 2):  # a term that helps only beside a cheap one would be missed
                cheap = range(len(present), min(len(present) + CHEAP, len(pool)))
                beam = np.vstack([beam, *combinations(cheap, size)])
            cross = products[beam]
            inner = np.take_along_axis(cross, beam[:, None], 2) + RIDGE * np.eye(size)
            whitening = np.linalg.inv(np.linalg.cholesky(inner))
            cross, fitted = whitening @ cross, whitening @ pull[beam][..., None]
            novel = 1 - np.einsum("bsk,bsk->bk", cross, cross)
            gain = (pull - (fitted.mT @ cross)[:, 0]) ** 2 / novel
            spent = price[beam].sum(1)[:, None] + price
            nats = spent + form.misfit(total - np.square(fitted).sum(1) - gain, total, share)
            nats = np.where(novel > 100 * RIDGE, nats, np.inf).ravel()
            top = np.argpartition(nats, min(5 * BEAM, len(nats) - 1))[: 5 * BEAM]
            top = top[np.argsort(nats[top], kind="stable")]
            top = top[np.isfinite(nats[top])]
            beam = np.column_stack([beam[top // len(pool)], top % len(pool)])
            kept = np.sort(np.unique(kind[beam].sum(1), return_index=True)[1])[:BEAM]
            beam, top = beam[kept], top[kept]
            for place, terms in zip(top[:8], pool[beam[:8]].tolist(), strict=True):
                found.append(Subset(nats[place], spent.flat[place], tuple(terms)))
            least = min(least, best := nats[top].min(initial=np.inf))
            if size >= max(len(present), 3) and not best <= least + HOPELESS / 2 < np.inf:
                break
        yield found


@np.errstate(all="ignore")
def best_shared(
    form: WeakForm, chosen: Sequence[Sequence[int]], equations: Sequence[int], prices: Floats
) -> Floats:
    """(terms,): the nats if each were added to those `chosen`, in all of these `equations`."""
    columns, target = form.beyond(chosen, form.columns[list(equations)])
    gram, pulls = np.einsum("ank,bnk->kab", columns, columns), (target @ columns).T[..., None]
    own = np.square(form.columns[list(equations)]).sum(1).T
    gram += np.eye(len(equations)) * (RIDGE * own + 1e-300)[:, None]
    gain = (pulls.mT @ np.linalg.solve(gram, pulls))[:, 0, 0]
    return prices + form.misfit(target @ target - gain, float(target @ target))
