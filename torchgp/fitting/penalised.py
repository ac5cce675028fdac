"""An objective with a penalty on parameters that break linear inequalities."""

import torch
from torch import Tensor

from torchgp.fitting.objective import Objective


class Penalised(Objective):
    """Each row of `shortfalls` (inequalities, 1 + parameters) belongs to one program, its `owner`.

    It holds how far an inequality falls short at the start, and how fast each parameter mends
    that. The square of what is left joins the program's sum of losses.
    """

    def __init__(self, inner: Objective, owner: Tensor, shortfalls: Tensor) -> None:
        self.inner, self.owner, self.shortfalls = inner, owner, shortfalls
        self.start, self.backend = inner.start, inner.backend
        self.total_weight, self.precision = inner.total_weight, inner.precision

    def _left(self, parameters: Tensor) -> Tensor:
        mended = (self.shortfalls[:, 1:] * (parameters - self.start)[self.owner]).sum(1)
        return (self.shortfalls[:, 0] - mended).clamp(min=0)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        gram, left = self.inner.gram(parameters, ceiling, curvature), self._left(parameters)
        columns = torch.column_stack([left, self.shortfalls[:, 1:]]) * (left > 0)[:, None]
        return gram.index_add(0, self.owner, columns[..., None] * columns[:, None, : gram.shape[2]])

    def loss(self, parameters: Tensor) -> Tensor:
        penalties = self._left(parameters).square() / self.total_weight
        return self.inner.loss(parameters).index_add(0, self.owner, penalties)
