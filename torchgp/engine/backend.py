"""What a back end does. Everything above these calls is written once, for every device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import HOST, Block, Data, moved
from torchgp.engine.linking import Linked

#: Float32 cannot tell what is left of a column once less than this share of its square is.
PURSUIT_RESOLUTION = 2e-6


class Descent(NamedTuple):
    """The settings of Levenberg-Marquardt."""

    iterations: int
    damping: float  # of the first step
    least_damping: float
    tolerance: float
    ease: float = 0.15  # the damping's factor after a step that helped
    stiffen: float = 5.0  # and after one that did not


class Pursuit(NamedTuple):
    """Regressions that are to choose from a library, as `kernels/pursuit.py` prepares them."""

    basis: Tensor  # (sites, given, rows): orthonormal, of the columns that are in every fit
    residual: Tensor  # (sites, rows), of unit length, as is the next
    lever: Tensor
    vectors: Tensor  # (vectors, rows) float32: each site's residual and basis, times its lever
    first: Tensor  # (sites + 1,): where each site's vectors begin
    squares: Tensor  # (sites, rows) float32: of the levers


class Backend(ABC):
    """An interpreter of linked programs.

    It takes programs and data wherever they lie, and its results are on the programs' device.
    """

    name: str
    device = HOST  # where it computes

    def values(self, programs: Linked, data: Data, device: torch.device | None = None) -> Tensor:
        """(programs, rows). With the back end's own `device`, they stay where they are computed."""
        return self.jacobian(programs.frozen(), data, device)[:, 0]

    def jacobian(self, programs: Linked, data: Data, device: torch.device | None = None) -> Tensor:
        """(programs, 1 + parameters, rows): the values, then their derivative by each parameter.

        A derivative that is not finite, such as a root's at zero, counts as zero.
        """
        parts = [
            moved(self.block_jacobian(programs, block), device or programs.trees.device)[
                ..., : block.count
            ]
            for block in data.blocks(self.device)
        ]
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
        count, size = len(programs.parameters), 1 + programs.parameters.shape[1]
        if into is None:
            gram = programs.parameters.new_zeros(count, size, size, device=self.device)
        else:
            gram = moved(into, self.device)
        if ceiling is None:
            ceiling = torch.full((count,), torch.finfo(gram.dtype).max, dtype=gram.dtype)
        for block in data.blocks(self.device):
            self.add_gram(programs, block, ceiling, gram)
        gram[:, 0, 0].nan_to_num_(torch.inf, torch.inf)
        if into is None:
            return moved(gram, programs.trees.device)
        return into if into is gram else into.copy_(gram)

    def levenberg_marquardt(
        self, views: Sequence[tuple[Linked, Data]], descent: Descent, check: Callable[[], None]
    ) -> tuple[Tensor, Tensor, Tensor] | None:
        """The whole method on the sum of the views' losses, or None if the back end lacks it.

        It gives the best parameters, the sums of the loss there, and those at the start.
        `check` is called between launches, and may raise.
        """
        return None

    def pursue(
        self, sites: Pursuit, columns: Tensor, handicap: Tensor, starts: Tensor, steps: int
    ) -> Tensor | None:
        """The whole of `guided/pursuit.py`'s method, or None if the back end lacks it."""
        return None

    def products(self, vectors: Tensor, columns: Tensor) -> Tensor:
        """(vectors, columns): inner products in true float32, where `columns` lie."""
        if columns.is_cpu:  # NumPy's BLAS uses the widest instructions on every make of processor
            with np.errstate(all="ignore"):
                return torch.from_numpy(vectors.numpy() @ columns.numpy().T)
        # A user may have let these be TF32, whose rounding hides what is left of a column.
        exact = torch.float if torch.get_float32_matmul_precision() == "highest" else torch.double
        return (moved(vectors, columns.device).to(exact) @ columns.to(exact).T).float()

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        """The step (programs, parameters) that solves normal equations with a raised diagonal.

        `damping` (programs, parameters) is added to the diagonal. Where a program's equations have
        no solution, its step is not finite.
        """
        device, gram = gram.device, gram.cpu()  # CUDA's batched solvers limit the batch
        matrix = gram[:, 1:, 1:] + damping.cpu().diag_embed()
        diagonal = matrix.diagonal(dim1=1, dim2=2)
        diagonal.masked_fill_(diagonal == 0, 1)  # a parameter without effect stays where it is
        factor, failed = torch.linalg.cholesky_ex(matrix)
        half = torch.linalg.solve_triangular(factor, gram[:, 1:, :1], upper=False)
        step = torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]
        return step.masked_fill(failed[:, None] > 0, torch.nan).to(device)

    @abstractmethod
    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        """`jacobian` on one block, padding included, on the back end's device."""

    @abstractmethod
    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        """Adds one block's share to `gram`, which is on the back end's device."""
