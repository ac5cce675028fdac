"""What every optimiser is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.backend import Backend, Descent
from torchgp.engine.data import Data, moved
from torchgp.engine.linking import Linked


class Objective(ABC):
    """The loss of each program of a batch, as a function of that program's parameters."""

    start: Tensor  # (programs, parameters) float64, zero where a program has fewer
    backend: Backend
    total_weight: Tensor | int  # a loss is a sum over this
    precision: float  # the relative rounding error of a value

    @abstractmethod
    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        """As `Backend.gram`. Without `curvature`, its first column only."""

    @abstractmethod
    def loss(self, parameters: Tensor) -> Tensor:
        """(programs,); infinite where it is not finite."""

    def fused_levenberg_marquardt(self, effort: "Effort") -> "Optimum | None":
        """The whole of the method in one call to the back end, where that has it."""
        return None

    def descent(self, effort: "Effort") -> Descent:
        """Levenberg-Marquardt's settings. Below the least damping, rounding would steer."""
        return Descent(effort.iterations, effort.damping, 4 * self.precision, effort.tolerance)

    def optimum(self, parameters: Tensor, sums: Tensor, first_sums: Tensor) -> "Optimum":
        """With the sums of the loss made into losses."""
        return Optimum(parameters, sums / self.total_weight, first_sums / self.total_weight)

    def confined(self, parameters: Tensor) -> Tensor:
        """The nearest parameters that are allowed."""
        return parameters

    def slope(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and its gradient, which is zero where it is not finite."""
        column = self.gram(parameters, curvature=False)[..., 0]
        column = column / self.total_weight
        return column[:, 0], (-2 * column[:, 1:]).nan_to_num(0.0, 0.0, 0.0)


class RowObjective(Objective):
    """A sum over rows. Each view is some rows, and the programs that predict their target."""

    def __init__(
        self,
        views: Sequence[tuple[Linked, Data]],
        backend: Backend,
        total_weight: Tensor | int | None = None,
    ) -> None:
        self.views, self.backend = views, backend
        self.start, self.precision = views[0][0].parameters, torch.finfo(views[0][1].dtype).eps
        self.total_weight = views[0][1].total_weight if total_weight is None else total_weight

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        size = 1 + parameters.shape[1]
        shape = (len(parameters), size, size if curvature else 1)
        gram = parameters.new_zeros(shape, device=self.backend.device)
        for programs, data in self.views:
            self.backend.gram(programs.at(parameters), data, ceiling, gram)
        return moved(gram, parameters.device)

    def loss(self, parameters: Tensor) -> Tensor:
        sums = parameters.new_zeros(len(parameters), 1, 1, device=self.backend.device)
        for programs, data in self.views:
            self.backend.gram(programs.at(parameters).frozen(), data, into=sums)
        return moved(sums, parameters.device)[:, 0, 0] / self.total_weight

    def fused_levenberg_marquardt(self, effort: "Effort") -> "Optimum | None":
        # A subclass's equations are not the plain rows'.
        return fused(self, self.views, effort) if type(self) is RowObjective else None


@dataclass(frozen=True)
class Effort:
    """How hard an optimiser tries. Each reads what applies to it."""

    iterations: int
    damping: float = 1e-3  # of Levenberg-Marquardt's first step
    #: A program is left alone once a step promises less than this share of its loss.
    tolerance: float = 1e-6
    learning_rate: float | None = None
    check: Callable[[], None] = lambda: None  # called before each step; it may raise
    keeps_shapes: bool = True  # a first, rough fit need not


class Optimum(NamedTuple):
    """No program is worse than at its start."""

    parameters: Tensor
    loss: Tensor  # (programs,)
    first_loss: Tensor  # (programs,): at the start


Optimiser = Callable[[Objective, Effort], Optimum]


def fused(
    objective: Objective, views: Sequence[tuple[Linked, Data]], effort: Effort
) -> Optimum | None:
    """Levenberg-Marquardt within the back end, for an objective that is the sum over `views`."""
    views = [(programs.at(objective.start), data) for programs, data in views]
    found = objective.backend.levenberg_marquardt(views, objective.descent(effort), effort.check)
    return None if found is None else objective.optimum(*found)
