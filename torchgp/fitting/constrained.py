"""Objectives that keep parameters within bounds, or at their closed-form best."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.kernels import kernel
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
        return (
            gram if self.bounds is None else without(gram, pressed(gram, parameters, self.bounds))
        )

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
        marks = torch.zeros(parameters.shape[1], dtype=torch.bool)
        marks[self.linear] = True
        gram = eliminated(gram, marks, self.precision)
        return gram if curvature else gram[..., :1]

    def loss(self, parameters: Tensor) -> Tensor:
        return super().loss(self.solved(parameters))


def pressed(gram: Tensor, parameters: Tensor, bounds: Bounds | None) -> Tensor:
    """(programs, parameters): those that the slope presses against their bound."""
    if bounds is None:
        return torch.zeros_like(parameters, dtype=torch.bool)
    (low, high), pull = bounds, gram[:, 1:, 0]
    return (parameters <= low) & (pull < 0) | (parameters >= high) & (pull > 0)


def without(gram: Tensor, held: Tensor) -> Tensor:
    """The normal equations with the marked parameters dropped out, in place."""
    return kernel("elimination", "drop")(gram, torch.atleast_2d(held))


def eliminated(gram: Tensor, marks: Tensor, precision: float, solved: bool = False) -> Tensor:
    """The Schur complement, in place: the equations of the others, as the marked ones follow.

    The loss stays as it is, unless those are taken as `solved` for.
    """
    return kernel("elimination", "eliminate")(gram, torch.atleast_2d(marks), precision, solved)
