"""Objectives that keep parameters within bounds, or at their closed-form best."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.linking import Linked
from torchgp.fitting.objective import RowObjective

Bounds = tuple[Tensor, Tensor]  # the least and the greatest value, (parameters,) each


class Bounded(RowObjective):
    """A parameter that the slope presses against its bound drops out of the equations."""

    def __init__(
        self, programs: Linked, data: Data, backend: Backend, bounds: Bounds | None
    ) -> None:
        super().__init__([(programs, data)], backend)
        self.bounds = bounds

    def confined(self, parameters: Tensor) -> Tensor:
        return parameters if self.bounds is None else parameters.clamp(*self.bounds)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        gram = super().gram(self.confined(parameters), ceiling, curvature)
        if self.bounds is None:
            return gram
        (low, high), pull = self.bounds, gram[:, 1:, 0]
        pressed = pad((parameters <= low) & (pull < 0) | (parameters >= high) & (pull > 0), (1, 0))
        return gram.masked_fill(pressed[:, :, None] | pressed[:, None, : gram.shape[2]], 0)

    def loss(self, parameters: Tensor) -> Tensor:
        return super().loss(self.confined(parameters))


class Projected(Bounded):
    """Variable projection, with Kaufman's Jacobian, for a loss that is quadratic.

    The programs are linear in the parameters `linear`. Those are solved for at each point, which
    leaves the optimiser fewer, and straightens the valleys along which a weight offsets a rate.
    """

    def __init__(
        self,
        programs: Linked,
        data: Data,
        backend: Backend,
        bounds: Bounds | None,
        linear: Sequence[int],
    ) -> None:
        super().__init__(programs, data, backend, bounds)
        self.linear = list(linear)
        numbers = programs.slots.new_zeros(1 + self.start.shape[1])
        numbers[1:][self.linear] = torch.arange(1, len(linear) + 1, device=numbers.device)
        self._linear_slots = numbers[programs.slots]

    def solved(self, parameters: Tensor, ceiling: Tensor | None = None) -> Tensor:
        """`parameters` with the best linear ones. A negative `ceiling` skips a program."""
        if not self.linear:
            return parameters
        ((programs, data),) = self.views
        trees = programs.trees.with_constants(programs.at(parameters).constants)
        zeros = parameters.new_zeros(len(parameters), len(self.linear))
        if ceiling is not None:
            ceiling = ceiling.masked_fill(ceiling >= 0, torch.finfo(ceiling.dtype).max)
        gram = self.backend.gram(Linked(trees, self._linear_slots, zeros), data, ceiling)
        ridge = 4 * self.precision * gram.diagonal(dim1=1, dim2=2)[:, 1:]
        weights, parameters = self.backend.solve(gram, ridge), parameters.clone()
        parameters[:, self.linear] = weights.nan_to_num(0.0, 0.0, 0.0)
        return self.confined(parameters)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        gram = super().gram(self.solved(parameters, ceiling), ceiling)
        sums = gram[:, 0, 0].clone()
        rounding = 16 * self.precision * gram.diagonal(dim1=1, dim2=2)
        for place in (1 + index for index in self.linear):
            column, pivot = gram[:, :, place].clone(), gram[:, place, place, None]
            share = (column / pivot).where(pivot > rounding[:, place, None], 0.0)
            gram -= share[:, :, None] * column[:, None]
            gram[:, place] = gram[:, :, place] = 0
        diagonal = gram.diagonal(dim1=1, dim2=2)
        diagonal.copy_(diagonal.maximum(rounding))
        gram[:, 0, 0] = sums
        return gram if curvature else gram[..., :1]

    def loss(self, parameters: Tensor) -> Tensor:
        return super().loss(self.solved(parameters))
