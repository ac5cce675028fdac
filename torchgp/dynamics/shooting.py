"""Shooting: a system is integrated, and its errors against the measurements are its loss.

A long or chaotic trajectory is cut into segments, each with starting values of its own. The loss
of a short segment has few false minima, so a fit begins with those and then joins them.
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torchgp.dynamics.scatter import Scatter
from torchgp.dynamics.series import MOST_STARTING_VALUES, Drive, Integers, Series
from torchgp.dynamics.smoothing import Curves
from torchgp.engine.codes import PAD
from torchgp.engine.cpu.loading import integrator
from torchgp.engine.data import HOST
from torchgp.engine.devices import resolve_backend
from torchgp.engine.linking import Linked
from torchgp.fitting.objective import Objective
from torchgp.language.noise import Floats
from torchgp.language.system import Start

#: The most motion in a segment, in radians of an oscillation: about two periods.
MOTION = 14.0
LEAST_TIMES = 5  # in a segment
NUDGE = 1e-7
LOOSEST = 2e-5  # tolerance, however noisy the series is
MOST_STEPS = 20_000  # in a segment, where a fit is worth the time
ESCAPE = 1e4  # times a state's usual size, at which it has blown up
LARGE_SOLVE = 100  # parameters, from which LAPACK is the faster


@dataclass(frozen=True, eq=False)
class Segments:
    """A series, cut and weighed."""

    series: Series
    drive: Drive
    edges: Integers  # (segments + 1,)
    scatter: Scatter
    sizes: Floats  # (states,): the usual size of each; infinite if that is unknown
    most_steps: int = 400  # in a segment, at the loosest tolerance
    loosest: float = LOOSEST

    @classmethod
    def along(cls, curves: Curves, drive: Drive) -> Self:
        """Cut by the motion that the `curves` show."""
        series = curves.series
        sizes = np.abs(curves.states(series.trajectory, series.times)).max(0)
        whole = cls(series, drive, series.edges, curves.scatter, sizes + (sizes == 0))
        return whole.cut(curves, MOTION, 1)

    def cut(self, curves: Curves, motion: float, least: int) -> Self:
        """With each segment in `least` pieces or more, of about this much `motion` at most."""
        series, edges = self.series, [len(self.series)]
        values = curves.states(series.trajectory, series.times)[:, : series.values.shape[1]]
        spread = values.std(0)
        moving = spread > 1e-9 * np.abs(values).max(0)
        steps = np.diff(values[:, moving] / spread[moving], axis=0, prepend=0)
        steps = np.sqrt(np.square(steps).sum(1) / max(moving.sum(), 1))
        steps[self.edges[:-1]] = 0
        motion = max(motion, steps.sum() * len(self.sizes) / MOST_STARTING_VALUES)
        new = series.new_times.cumsum()
        for first, end in pairwise(self.edges.tolist()):
            arc, count = steps[first:end].cumsum(), new[first:end] - new[first]
            pieces = max(int(np.ceil(arc[-1] / motion)), least)
            progress = (arc / (arc[-1] or 1) + count / (count[-1] or 1)) / 2
            edges.append(first)
            for row in np.searchsorted(progress, np.arange(1, pieces) / pieces):
                if (
                    count[edges[-1] - first] + LEAST_TIMES
                    <= count[row]
                    <= count[-1] + 1 - LEAST_TIMES
                ):
                    edges.append(first + row)
        return replace(self, edges=np.sort(edges))

    def some(self, rows: int, most: int) -> Self:
        """Segments from all over the series: about so many `rows`, in `most` segments at most."""
        count = min(max(len(self) * rows // len(self.series), 2), most)
        if count >= len(self):
            return self
        chosen = np.linspace(0, len(self) - 1, count).round().astype(int)
        kept = np.concatenate([np.arange(*self.edges[s : s + 2]) for s in chosen])
        edges, share = np.cumsum([0, *np.diff(self.edges)[chosen]]), len(kept) / len(self.series)
        scatter = self.scatter.times(share, roots=self.scatter.roots[kept])
        return replace(self, series=self.series[kept], edges=edges, scatter=scatter)

    def over(self, rows: Series) -> Self:
        """The same segments on the `rows` that their series stands for, weighted as they came."""
        firsts = np.isin(rows.numbers, self.series.numbers[self.edges[:-1]])
        roots = np.sqrt(rows.weights) / self.sizes[: rows.values.shape[1]]
        scatter = self.scatter.times(len(rows) / len(self.series), roots)
        return replace(
            self, series=rows, edges=np.append(np.flatnonzero(firsts), len(rows)), scatter=scatter
        )

    @property
    def closely(self) -> Self:
        """For the last fits: a chaotic one must not lean on the integrator's own errors."""
        return replace(self, most_steps=MOST_STEPS // 4, loosest=1e-9)

    def shared_with(self, other: "Segments") -> np.ndarray:
        """(segments,): marks those that begin on the same row as one of the `other`."""
        own, others = (each.series.numbers[each.edges[:-1]] for each in (self, other))
        return np.isin(own, others)

    def joined(self) -> Self:
        """With the segments of each trajectory joined in pairs."""
        owner = self.series.trajectory[self.edges[:-1]]
        even = (np.arange(len(self)) - np.searchsorted(owner, owner)) % 2 == 0
        return replace(
            self, edges=self.edges[np.append(even, True)], most_steps=2 * self.most_steps
        )

    def __len__(self) -> int:
        return len(self.edges) - 1

    def firsts(self) -> tuple[Integers, Floats]:
        """The trajectory and the time at which each segment begins."""
        return self.series.trajectory[self.edges[:-1]], self.series.times[self.edges[:-1]]

    def starts(self, states: Floats) -> tuple[Start, ...]:
        """`states` (segments, states), as a model records them."""
        labels, ends = self.series.labels, self.series.times[self.edges[1:] - 1]
        found = zip(*(each.tolist() for each in (*self.firsts(), ends, states)), strict=True)
        return tuple(Start(labels[own], time, end, tuple(state)) for own, time, end, state in found)

    @cached_property
    def arguments(self) -> tuple:
        """The kernel's, which are the same for every system."""
        series, owner, pieces = self.series, self.firsts()[0], self.drive.edges
        spans = np.column_stack([self.edges[:-1], self.edges[1:], pieces[owner], pieces[owner + 1]])
        tolerance = max(min(1e-3 * self.scatter.share, self.loosest), 1e-11)
        known = np.where(np.isfinite(self.sizes), self.sizes, 1e-3 * min(self.sizes.min(), 1e3))
        limits = np.array([1e-2 * tolerance * known, ESCAPE * self.sizes])
        rows = series.times, np.nan_to_num(series.values), self.scatter.roots
        arrays = np.array(series.system.sources), *rows, spans, *self.drive[:2], limits
        return (
            *map(np.ascontiguousarray, arrays),
            tolerance,
            round(self.most_steps * (LOOSEST / tolerance) ** 0.2),
        )


class Equations(NamedTuple):
    """Systems as the kernel takes them. Each array is (systems, nodes), but the last."""

    codes: Integers  # the linked equations, end to end
    constants: Floats  # of a node with a slot, the factor on its parameter
    slots: Integers
    parameters: Floats  # (systems, parameters)

    @classmethod
    def of(cls, linked: list[Linked]) -> Self:
        """From each output's programs."""
        arrays = [(*each.trees.nodes, each.slots) for each in linked]
        codes, constants, slots = (torch.cat(each, 1).numpy() for each in zip(*arrays, strict=True))
        order = np.argsort(codes == PAD, 1, kind="stable")[:, : (codes != PAD).sum(1).max()]
        factors = np.where(slots > 0, 1.0, constants)
        return cls(codes, factors, slots, linked[0].parameters.numpy()).taken(
            np.arange(len(order))[:, None], order
        )

    def taken(self, systems: Any, nodes: Any) -> Self:
        """With these `nodes` of these `systems`, and the same parameters."""
        codes, constants, slots = (np.ascontiguousarray(a[systems, nodes]) for a in self[:3])
        return self._replace(codes=codes, constants=constants, slots=slots)


class Shooting(Objective):
    """The parameters are the equations', and then each segment's starting values."""

    total_weight, precision = 1, NUDGE**2

    def __init__(self, equations: Equations, starts: Floats, segments: Segments) -> None:
        """`starts` is (systems, segments, states)."""
        self.equations, self.segments, self.work = equations, segments, 0
        start = np.hstack([equations.parameters, starts.reshape(len(starts), -1)])
        self.start = torch.from_numpy(start)
        self.backend = resolve_backend("numba" if start.shape[1] < LARGE_SOLVE else "torch", HOST)
        sizes = np.tile(np.nan_to_num(segments.sizes, posinf=0), len(segments))
        #: The size of each parameter, where it may pass through zero.
        self.sizes = np.abs(start) + 1e-2 * np.pad(sizes, (equations.parameters.shape[1], 0))
        self.held = np.zeros(start.shape[1], bool)
        self.bounds: tuple[Tensor, Tensor] | None = None

    def nudges(self, parameters: Floats) -> Floats:
        """The step in each parameter by which its derivatives are taken."""
        sizes = np.abs(parameters) + 0.1 * self.sizes
        return NUDGE * np.where(sizes > 0, sizes, 1) * ~self.held

    def _run(self, parameters: Floats, ceiling: Tensor | None, size: int, paths: Floats) -> Tensor:
        gram, parameters = np.zeros((len(parameters), size, size)), np.ascontiguousarray(parameters)
        limit = np.full(len(gram), sys.float_info.max) if ceiling is None else ceiling.numpy()
        given = *self.equations[:3], parameters, self.nudges(parameters), *self.segments.arguments
        self.work += integrator().shoot(*given, limit, gram, paths)
        return torch.from_numpy(gram)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        gram = self._run(parameters.numpy(), ceiling, 1 + parameters.shape[1], np.empty((0, 0, 0)))
        if self.bounds is not None:  # one that presses on its bound is held there
            pull, (low, high) = gram[:, 0, 1:], self.bounds
            free = ~((parameters <= low) & (pull < 0) | (parameters >= high) & (pull > 0))
            free = torch.nn.functional.pad(free, (1, 0), value=True)
            gram = gram.where(free[:, None] & free[:, :, None], 0.0)
        return gram if curvature else gram[..., :1]

    def loss(self, parameters: Tensor) -> Tensor:
        return self._run(parameters.numpy(), None, 1, np.empty((0, 0, 0)))[:, 0, 0]

    def confined(self, parameters: Tensor) -> Tensor:
        return parameters if self.bounds is None else parameters.clamp(*self.bounds)

    def paths(self, parameters: Tensor) -> Floats:
        """(systems, rows, states); NaN from where a solution fails."""
        shape = len(parameters), len(self.segments.series), len(self.segments.sizes)
        self._run(parameters.numpy(), None, 1, paths := np.full(shape, np.nan))
        return paths

    def amplification(self) -> float:
        """How many times a change of start grows along the first system's solution, at most."""
        sizes, roots = self.segments.sizes, self.segments.scatter.roots
        first = self.equations.parameters.shape[1]
        effects = self.gram(self.start)[0].diagonal()[1 + first :].numpy().reshape(-1, len(sizes))
        sizes = np.nan_to_num(sizes, posinf=0)
        whole = np.square(roots * sizes[: roots.shape[1]]).sum() / len(effects)
        return float(np.sqrt((effects * sizes**2).max() / whole))

    def parted(self, parameters: Tensor) -> tuple[Floats, Floats]:
        """The equations' parameters, and the starts."""
        own, starts = np.hsplit(parameters.numpy(), [self.equations.parameters.shape[1]])
        return own, starts.reshape(len(starts), len(self.segments), -1)
