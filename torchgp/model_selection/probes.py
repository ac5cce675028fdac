"""How a formula behaves between the rows and a little beyond them, where no loss looks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Generator, Tensor

from torchgp.engine.codes import ADD, CODE, CONSTANT, DIV, MUL, POW, SUB, WAVES
from torchgp.engine.data import Data
from torchgp.engine.editing import subtree
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.trees import Trees
from torchgp.problems.rows import RowScorer
from torchgp.problems.targets import TargetScorer

NEAR_POINTS, BETWEEN_POINTS, ARGUMENT_POINTS = 2048, 8192, 1024
NEIGHBOURS = 12  # a near point lies on the line from a row to the nearest of this many others
MARGIN = 0.1  # of a column's range, by which a near point may pass its ends
REACH = 1.0  # of the target's range, by which a value may pass its ends
FAR_POINTS, FAR_MARGIN, FAR_REACH = 1024, 0.5, 8.0  # the same, further out
CORNERS = 128  # of the rows' box
POLE_MARGIN = 1.5  # and for a pole
WILDEST_SCORE = 1e6  # of a classifier
#: Some points have a twin this share of the way to another, where values should be this close.
TWINS, TWIN_STEP, JUMP = 16, 1e-7, 1e-4
VANISHING = 0.03  # of the smallest value of a target that keeps its sign
ANGLE_ROWS = 2048
FASTEST_STEP = 0.55 * math.pi  # of an angle between neighbouring rows: about four rows a cycle
LINE_POINTS, MOST_LINES, MOST_TURNS = 40, 16, 3
#: These are zero where an argument is, so a pole can hide behind them.
_KEEP_ZERO = (MUL, *(CODE[name] for name in ("square", "cube", "abs", "neg", "sqrt", "cbrt")))


@dataclass(frozen=True, eq=False)
class Probes:
    """Each method takes programs, and gives a value for each."""

    scorer: RowScorer
    rows: Data
    near: Data  # twins, and then points beside the rows
    low: Tensor  # (outputs,): the target's range
    high: Tensor

    @classmethod
    def of(cls, scorer: RowScorer, data: Data, rng: Generator) -> "Probes":
        """Around the rows of `data`."""
        X, device = data.X, data.device
        rows = torch.randint(len(X), (NEAR_POINTS, 1 + NEIGHBOURS), generator=rng, device=device)
        some = X[:, :: -(X.shape[1] // -32)]  # enough columns to judge nearness by
        scaled = (some / (some.amax(0) - some.amin(0)).clamp(min=1e-300)).float()[rows]
        nearest = 1 + (scaled[:, 1:] - scaled[:, :1]).abs().sum(2).argmin(1, keepdim=True)
        along = 1.5 * torch.rand(NEAR_POINTS, 1, generator=rng, device=device, dtype=X.dtype) - 0.5
        points = X[rows[:, 0]].lerp(X[rows.gather(1, nearest)[:, 0]], along)
        points = points.clamp(*_widened(X, MARGIN))
        twins = points[:TWINS].lerp(points[TWINS : 2 * TWINS], TWIN_STEP)
        low, high = X.new_tensor([[-WILDEST_SCORE], [WILDEST_SCORE]])
        if isinstance(scorer, TargetScorer):
            low, high = scorer.targets(data).aminmax(dim=1)
        return cls(scorer, data, Data(torch.cat([twins, points])), low, high)

    def faults(self, programs: Population, points: int = NEAR_POINTS) -> tuple[Tensor, Tensor]:
        """Whether each is wild near the rows, and whether it is erratic, on so many `points`.

        A wild one is undefined at some point, or far outside the target's range. An erratic one
        jumps over tiny steps everywhere, as a sine of a huge angle does.
        """
        values = self.scorer.outputs(programs, self.near.first(points))
        steps = (values[..., :TWINS] - values[..., TWINS : 2 * TWINS]).abs()
        jumps = steps > JUMP * (self.high - self.low)[:, None].maximum(values[..., :TWINS].abs())
        erratic = (jumps.sum(2) > TWINS // 2).any(1)
        return self._is_wild(values), erratic & (len(self.scorer.grammar.nonterminals.types) == 1)

    def is_wild_far(self, programs: Population) -> Tensor:
        """Whether it explodes, or has a pole, where one input of a row is well out of range."""
        wild = self._is_wild(self.scorer.outputs(programs, self._far), FAR_REACH)
        return wild | self._has_pole(programs, self._farthest)

    def is_wild_in_box(self, programs: Population) -> Tensor:
        """The same where every input is in its range, but they come together as in no row."""
        wild = self._is_wild(self.scorer.outputs(programs, self._corners), FAR_REACH)
        return wild | self._has_pole(programs, self._corners)

    def _is_wild(self, values: Tensor, ranges: float = REACH) -> Tensor:
        reach = ranges * (self.high - self.low)
        tame = (values.amin(2) >= self.low - reach) & (values.amax(2) <= self.high + reach)
        return ~tame.all(1)

    def is_wild_between(self, programs: Population) -> Tensor:
        """Whether it has a pole, no value or a wild one on the line between some two rows."""
        wild = self._is_wild(self.scorer.outputs(programs, self._between))
        return wild | self._has_pole(programs, self._between.first(ARGUMENT_POINTS))

    def _has_pole(self, programs: Population, points: Data) -> Tensor:
        """A divisor that takes both signs is zero somewhere, however narrow the pole."""
        found = torch.zeros_like(programs.sizes, dtype=torch.bool)
        for trees in self._trees(programs):
            owner, values = self._subtrees(trees, _divisors(trees), points)
            found[owner[(values < 0).any(1) & (values > 0).any(1)]] = True
        return found

    def waves(self, programs: Population) -> Tensor:
        """Its sines and cosines. One of many cycles at a changing pace counts twice."""
        count = torch.zeros_like(programs.sizes)
        for trees, marks, owner, angles in self._angles(programs, ANGLE_ROWS):
            bent = trees.contained(~_is_linear(trees))[marks] > 0
            count.index_add_(0, owner, 1 + (bent & (angles.std(1, correction=0) > math.tau)))
        return count

    @np.errstate(all="ignore")
    def is_too_fast(self, programs: Population, rows: int = ANGLE_ROWS) -> Tensor:
        """Whether it has a wave that the rows cannot follow. So many `rows` stand for all."""
        found = torch.zeros_like(programs.sizes, dtype=torch.bool)
        for _, _, owner, angles in self._angles(programs, rows):
            ordered = np.sort(angles.numpy(force=True))
            steps = np.sort(np.diff(ordered, prepend=ordered[:, :1]))
            moves = (steps > 0).sum(1)
            step = steps[np.arange(len(steps)), -1 - moves // 2]  # the median of those that move
            # Rows that were left out would fill the gaps, unless values repeat as on a grid.
            step *= np.where(moves > steps.shape[1] - 3, moves / len(self.rows), 1)
            found[owner[torch.from_numpy(step > FASTEST_STEP)]] = True
        return found

    def _angles(
        self, programs: Population, rows: int
    ) -> Iterator[tuple[Trees, Tensor, Tensor, Tensor]]:
        """For each output with waves: its trees, the marks of the angles, and their `_subtrees`."""
        for trees in self._trees(programs):
            if (marks := is_wave(trees).roll(-1, 1)).any():
                yield trees, marks, *self._subtrees(trees, marks, self._shuffled.first(rows))

    def trends(self, programs: Population) -> tuple[Tensor, Tensor]:
        """How often it turns along each input; and whether it takes a sign that no row has."""
        values = self.scorer.outputs(programs, self._lines).unflatten(2, (-1, LINE_POINTS))
        slopes = values.diff(dim=3)
        flat = ~(slopes.abs() > 1e-9 * values[..., 1:].abs())
        signs = slopes.sign().masked_fill(flat, 0)
        turns = (signs[..., 1:] * signs[..., :-1] < 0).sum(3).clamp(max=MOST_TURNS)
        # Within the rows' range, to all but vanish is as bad.
        nearest = self.low.where(self.low > 0, self.high.where(self.high < 0, torch.nan))
        shares = values / nearest[:, None, None]
        strays = (shares <= 0, shares[..., 1:-1] < VANISHING)
        return turns.sum((1, 2)), torch.stack([each.flatten(1).any(1) for each in strays]).sum(0)

    def goes_negative(self, programs: Population) -> Tensor:
        """Whether it does so far beyond the rows, for a loss under which that has no meaning."""
        low, high = _widened(self.rows.X, 3.0, to_zero=0.999)
        rng = torch.Generator(low.device).manual_seed(0)
        along = torch.rand(NEAR_POINTS, len(low), generator=rng, device=low.device, dtype=low.dtype)
        points = low.lerp(high, (1.4 * along - 0.2).clamp(0, 1))
        inside = self._between.X[:NEAR_POINTS]
        points = torch.cat([points, points.where(along.roll(1, 0) < 0.3, inside)])
        return (self.scorer.outputs(programs, Data(points)) < 0).flatten(1).any(1)

    def _trees(self, programs: Population) -> list[Trees]:
        return [each.frozen().trees for each in self.scorer.linked_outputs(programs)]

    def _subtrees(self, trees: Trees, marks: Tensor, data: Data) -> tuple[Tensor, Tensor]:
        """For each marked node: its program, and its values on `data`."""
        owner, node = marks.nonzero().T
        if len(owner) == 0:
            return owner, data.X.new_zeros(0, 1)
        return owner, self.scorer.backend.values(link(subtree(trees[owner], node)), data)

    @cached_property
    def _shuffled(self) -> Data:
        rng = torch.Generator(self.rows.device).manual_seed(0)
        order = torch.randperm(len(self.rows), generator=rng, device=rng.device)
        return Data(self.rows.X[order[:ANGLE_ROWS]])

    @cached_property
    def _between(self) -> Data:
        """Points between random pairs of rows, after the rows at each end of each column."""
        X = self.rows.X
        count = min(BETWEEN_POINTS, max((1 << 21) // X.shape[1], NEAR_POINTS))
        rng = torch.Generator(X.device).manual_seed(0)
        pairs = torch.randint(len(X), (2, count), generator=rng, device=X.device)
        along = torch.rand(count, 1, generator=rng, device=X.device, dtype=X.dtype)
        ends = torch.cat([X.argmin(0)[:MOST_LINES], X.argmax(0)[:MOST_LINES]])
        return Data(torch.cat([X[ends], X[pairs[0]].lerp(X[pairs[1]], along)]))

    @cached_property
    def _corners(self) -> Data:
        low, high = self.rows.X.aminmax(dim=0)
        rng = torch.Generator(low.device).manual_seed(0)
        sides = torch.rand(CORNERS, len(low), generator=rng, device=low.device) < 0.5
        return Data(low.where(sides, high))

    @cached_property
    def _far(self) -> Data:
        return self._moved(FAR_MARGIN, FAR_POINTS)

    @cached_property
    def _farthest(self) -> Data:
        return self._moved(POLE_MARGIN, FAR_POINTS // 4)

    def _moved(self, margin: float, count: int) -> Data:
        """Near points with one input moved: far out of its range, or to another row's value."""
        X = self.near.X[TWINS : TWINS + count]
        place = torch.arange(len(X), device=X.device)
        low, high = _widened(self.rows.X, margin, to_zero=0.9)
        turn, column = place // X.shape[1] % 4, place % X.shape[1]
        moved = torch.stack([low[column], high[column], *[X[place - k, column] for k in (1, 2)]])
        return Data(X.index_put((place, column), moved[turn, place]))

    @cached_property
    def _lines(self) -> Data:
        """Lines through the median row, along each input and a little past its ends."""
        X = self.rows.thinned(ARGUMENT_POINTS).X
        columns = min(X.shape[1], MOST_LINES)
        levels = torch.linspace(0, 1, LINE_POINTS - 2, dtype=X.dtype, device=X.device)
        low, high = _widened(X[:, :columns], max(MARGIN, 3 / len(X)))
        steps = torch.cat([low[None], X[:, :columns].quantile(levels, 0), high[None]])
        steps[1:-1] = steps[1:-1].lerp(steps[1].lerp(steps[-2], levels[:, None]), 0.05)  # no ties
        points = X.median(0).values.repeat(columns, LINE_POINTS, 1)
        points[range(columns), :, range(columns)] = steps.T
        return Data(points.flatten(0, 1))


def _widened(X: Tensor, share: float, to_zero: float = 1 / 3) -> tuple[Tensor, Tensor]:
    """The rows' box, with margins. A column that keeps its sign stops short of zero."""
    low, high = X.aminmax(dim=0)
    margin = share * (high - low)
    below = margin.minimum(to_zero * low).where(low >= 0, margin)
    above = margin.minimum(-to_zero * high).where(high <= 0, margin)
    return low - below, high + above


def is_wave(trees: Trees) -> Tensor:
    """Marks the sines and cosines."""
    return (trees.codes == WAVES[0]) | (trees.codes == WAVES[1])


def bare_waves(trees: Trees) -> Tensor:
    """Marks the sines and cosines that hold no fitted constant."""
    return is_wave(trees) & (trees.contained(trees.codes == CONSTANT) == 0)


def _is_linear(trees: Trees) -> Tensor:
    """Marks the leaves and the arithmetic."""
    plain = trees.codes.new_tensor([ADD, SUB, MUL, DIV, CODE["neg"]])
    return (trees.arities == 0) | torch.isin(trees.codes, plain)


def _divisors(trees: Trees) -> Tensor:
    """Marks the nodes at whose zeros a tree has a pole."""
    parents = trees.parents
    above = trees.codes.gather(1, parents) * (parents != trees.positions)
    is_last = parents == trees.positions + 1
    exponent = trees.constants.gather(1, (parents - 1).clamp(min=0))
    base = (above == POW) & ~is_last
    marks = (above == DIV) & is_last | (above == CODE["inv"]) | base & (exponent < 0)
    passes = torch.isin(above, above.new_tensor(_KEEP_ZERO)) | base | (above == DIV) & ~is_last
    while not (more := marks | marks.gather(1, parents) & passes).equal(marks):
        marks = more
    return marks & ~trees.is_constant
