"""Derivatives of a user's fitness, by scoring nudged copies of every program in one more call.

So the fitness may be a simulator of many steps, or NumPy code, and need not support autograd.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.fitting.objective import Objective
from torchgp.language.losses import Loss

#: Of the mean residual, the least that a robust loss divides by.
_SOFTNESS = 1e-4
_CELLS = 1 << 23  # of a Jacobian, held at once


class DifferenceObjective(Objective):
    """`results` maps places in the batch, and their parameters, to residuals (programs, cases).

    With no `loss`, there is one case, and it is the loss itself.
    """

    def __init__(
        self,
        results: Callable[[Tensor, Tensor], Tensor],
        start: Tensor,
        counts: Tensor,  # (programs,): how many parameters each has
        cases: int,
        loss: Loss | None,
        precision: float,
        backend: Backend,
    ) -> None:
        self._results, self._counts, self._loss = results, counts, loss
        self.start, self.total_weight, self.precision, self.backend = (
            start,
            cases,
            precision,
            backend,
        )
        self._every = torch.arange(len(start), device=start.device)

    def cases(self, results: Tensor) -> Tensor:
        """(programs, cases): the loss of each."""
        losses = results if self._loss is None else self._loss(results, results.new_zeros(()))
        return losses.nan_to_num(torch.inf, torch.inf, torch.inf)

    def errors(self) -> Tensor:
        return self.cases(self._results(self._every, self.start))

    def loss(self, parameters: Tensor) -> Tensor:
        return self.cases(self._results(self._every, parameters)).mean(1)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        size = 1 + parameters.shape[1]
        gram = parameters.new_zeros(len(parameters), size, size if curvature else 1)
        gram[:, 0, 0] = torch.inf
        wanted = self._every if ceiling is None else self._every[ceiling >= 0]
        for some in wanted.split(max(_CELLS // (size * int(self.total_weight)), 1)):
            results = self._results(some, parameters[some])
            sums = gram[some, 0, 0] = self.cases(results).sum(1)
            kept = sums.isfinite() if ceiling is None else sums <= ceiling[some]
            some, results, sums = some[kept], results[kept], sums[kept]
            gram[some] = self._products(results, self._jacobian(some, parameters[some], results))[
                ..., : gram.shape[2]
            ]
            gram[some, 0, 0] = sums
        return gram

    def _jacobian(self, places: Tensor, parameters: Tensor, results: Tensor) -> Tensor:
        """(programs, parameters, cases)."""
        numbers = torch.arange(parameters.shape[1], device=parameters.device)
        owner, number = (numbers < self._counts[places, None]).nonzero().T
        sizes = parameters.abs().sum(1) / self._counts[places]
        step = parameters[owner, number].abs().maximum(0.01 * sizes[owner])
        step = self.precision**0.5 * step.where(step > 0, 1.0)
        nudged = parameters[owner].scatter_add(1, number[:, None], step[:, None])
        slopes = (self._results(places[owner], nudged) - results[owner]) / step[:, None]
        jacobian = results.new_zeros(len(places), len(numbers), results.shape[1])
        return jacobian.index_put((owner, number), slopes.nan_to_num(0.0, 0.0, 0.0))

    def _products(self, results: Tensor, jacobian: Tensor) -> Tensor:
        residual, stiffness = torch.full_like(results, -0.5), torch.ones_like(results)
        if self._loss is not None:
            least = _SOFTNESS * results.abs().mean(1, keepdim=True)
            softened = results.abs().maximum(least).copysign(results)
            residual, stiffness = -results, self._loss.near(softened, 0 * results)[1]
        columns = torch.cat([residual[:, None], jacobian], 1) * stiffness.sqrt()[:, None]
        return columns @ columns.mT
