"""Points between the rows and a little beyond them, where a formula should not blow up."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from torchgp.engine.data import Data
from torchgp.engine.population import Population

Outputs = Callable[[Population, Data], Tensor]  # gives (programs, outputs, rows)

POINTS = 2048
NEIGHBOURS = 12  # a point lies on the line from a row to the nearest of this many others
MARGIN = 0.1  # of a column's range, by which a point may pass its ends
REACH = 1.0  # of the target's range, by which a value may pass its ends
#: Some points have a twin this share of the way to another, where values should be this close.
TWINS, TWIN_STEP, JUMP = 16, 1e-7, 1e-4


@dataclass(frozen=True)
class Vicinity:
    points: Data
    low: Tensor  # (outputs,): the target's range
    high: Tensor
    outputs: Outputs

    @classmethod
    def of(
        cls, data: Data, bottom: Tensor, top: Tensor, outputs: Outputs, rng: Generator
    ) -> "Vicinity":
        X, device = data.X, data.device
        low, high = X.amin(0), X.amax(0)
        rows = torch.randint(len(X), (POINTS, 1 + NEIGHBOURS), generator=rng, device=device)
        some = X[:, :: -(X.shape[1] // -32)]  # enough columns to judge nearness by
        scaled = (some / (some.amax(0) - some.amin(0)).clamp(min=1e-300)).float()[rows]
        nearest = 1 + (scaled[:, 1:] - scaled[:, :1]).abs().sum(2).argmin(1, keepdim=True)
        along = 1.5 * torch.rand(POINTS, 1, generator=rng, device=device, dtype=X.dtype) - 0.5
        points = X[rows[:, 0]].lerp(X[rows.gather(1, nearest)[:, 0]], along)
        # A column that keeps its sign is not taken across zero, or all the way to it.
        margin = MARGIN * (high - low)
        below = margin.minimum(low / 3).where(low >= 0, margin)
        above = margin.minimum(-high / 3).where(high <= 0, margin)
        points = points.clamp(low - below, high + above)
        twins = points[:TWINS].lerp(points[TWINS : 2 * TWINS], TWIN_STEP)
        return cls(Data(torch.cat([twins, points])), bottom, top, outputs)

    def first(self, count: int) -> "Vicinity":
        return replace(self, points=self.points[:count])

    def faults(self, programs: Population) -> tuple[Tensor, Tensor]:
        """Whether each program is wild, and whether it is erratic; both are (programs,).

        A wild one is undefined at some point, or far outside the target's range. An erratic one
        jumps over tiny steps everywhere, as a sine of a huge angle does.
        """
        values, span = self.outputs(programs, self.points), self.high - self.low
        tame = values.amin(2) >= self.low - REACH * span
        tame &= values.amax(2) <= self.high + REACH * span
        steps = (values[..., :TWINS] - values[..., TWINS : 2 * TWINS]).abs()
        jumps = steps > JUMP * span[:, None].maximum(values[..., :TWINS].abs())
        return ~tame.all(1), (jumps.sum(2) > TWINS // 2).any(1)
