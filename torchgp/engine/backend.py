"""What a back end does. Everything above these calls is written once, for every device."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from torchgp.engine.data import Block, Data
from torchgp.engine.linking import Linked


class Backend(ABC):
    """An interpreter of linked programs."""

    name: str
    device = torch.device("cpu")  # where it computes

    def values(self, programs: Linked, data: Data) -> Tensor:
        """(programs, rows)."""
        return self.jacobian(programs.frozen(), data)[:, 0]

    def jacobian(self, programs: Linked, data: Data) -> Tensor:
        """(programs, 1 + parameters, rows): the values, then their derivative by each parameter.

        A derivative that is not finite, such as a root's at zero, counts as zero.
        """
        parts = [self.block_jacobian(programs, b)[..., : b.count] for b in data.blocks()]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 2)

    def loss(self, programs: Linked, data: Data) -> Tensor:
        """(programs,): the weighted mean of the data's loss; infinite where that is not finite."""
        return self.gram(programs.frozen(), data)[:, 0, 0] / data.total_weight

    def gram(
        self,
        programs: Linked,
        data: Data,
        ceiling: Tensor | None = None,
        into: Tensor | None = None,
    ) -> Tensor:
        """(programs, 1 + parameters, 1 + parameters) float64: the normal equations.

        These are the weighted inner products of the residual and the Jacobian's columns, for the
        squares that stand for the loss; but the first is the loss's own sum. Once that passes a
        program's `ceiling`, a back end may report it as infinite and skip the rest.

        They are added to `into`, which may have room for their first column only.
        """
        count, size = len(programs.trees), 1 + programs.parameters.shape[1]
        gram = programs.parameters.new_zeros(count, size, size) if into is None else into
        ceiling = (
            gram.new_full((count,), torch.finfo(gram.dtype).max) if ceiling is None else ceiling
        )
        for block in data.blocks():
            self.add_gram(programs, block, ceiling, gram)
        gram[:, 0, 0].nan_to_num_(torch.inf, torch.inf)
        return gram

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        """The step (programs, parameters) that solves normal equations with a raised diagonal.

        `damping` (programs, parameters) is added to the diagonal. Where a program's equations have
        no solution, its step is not finite.
        """
        matrix = gram[:, 1:, 1:] + damping.diag_embed()
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        diagonal.masked_fill_(diagonal == 0, 1)  # a parameter without effect stays where it is
        factor, failed = torch.linalg.cholesky_ex(matrix)
        half = torch.linalg.solve_triangular(factor, gram[:, 1:, :1], upper=False)
        step = torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]
        return step.masked_fill(failed[:, None] > 0, torch.nan)

    @abstractmethod
    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        """`jacobian` on one block, padding included."""

    @abstractmethod
    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        """Adds one block's share to `gram`."""
