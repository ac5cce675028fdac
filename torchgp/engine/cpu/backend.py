"""Hands tensors to the CPU kernels, and shares the programs among threads."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.cpu.instructions import LOSS_CODES
from torchgp.engine.cpu.loading import kernels
from torchgp.engine.data import Block, as_array
from torchgp.engine.grouped import GroupBackend
from torchgp.engine.linking import Linked
from torchgp.engine.piecewise import PiecewiseBackend
from torchgp.engine.threads import in_parallel, thread_count
from torchgp.language.losses import Loss

#: Padded nodes times rows that make it worth waking another thread.
_WORK_PER_THREAD = 4_000_000
#: More pieces than threads, so that a thread with cheap programs takes more of them.
_PIECES_PER_THREAD = 6


class NumbaBackend(PiecewiseBackend, GroupBackend):
    """Compiled kernels, which fuse the built-in losses and their normal equations."""

    name = "numba"

    def __init__(self) -> None:
        super().__init__()
        self._kernels = kernels()

    def cells_per_row(self, programs: Linked) -> int:
        return 32 * (1 + programs.parameters.shape[1])  # so that a user's loss works in the cache

    def run(self, programs: Linked, columns: Tensor) -> Tensor:
        return self._written(programs, columns, None, 1 + programs.parameters.shape[1])

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        return self.run(programs, block.columns)

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        if not self.fuses(loss := block.loss):
            return super().add_gram(programs, block, ceiling, gram)
        columns = as_array(block.columns)
        outputs = as_array(ceiling), gram.numpy(), np.empty((0, 0, 0), columns.dtype)
        kind = LOSS_CODES[loss.value], loss.parameter
        self._interpret(programs, columns, block.edges, *outputs, *kind)

    def fuses(self, loss: Loss) -> bool:
        return loss.value in LOSS_CODES

    def group_values(self, programs: Linked, block: Block) -> Tensor:
        return self._written(programs, block.columns, block.edges, 1)[:, 0]

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        steps = np.zeros(damping.shape)
        self._kernels.solve(as_array(gram), as_array(damping), steps)
        return torch.from_numpy(steps)

    def _written(self, programs: Linked, block: Tensor, edges: Tensor | None, size: int) -> Tensor:
        columns = as_array(block)
        result = np.empty((len(programs.trees), size, columns.shape[1]), columns.dtype)
        self._interpret(programs, columns, edges, np.empty(0), np.empty((0, 0, 0)), result, 0, 0.0)
        return torch.from_numpy(result)

    def _interpret(
        self,
        programs: Linked,
        columns: NDArray[np.floating],
        edges: Tensor | None,
        *outputs: object,
    ) -> None:
        trees, rows = programs.trees, columns.shape[1]
        inputs = (trees.codes, trees.constants, programs.slots, programs.parameters)
        bounds = np.array([0, rows]) if edges is None else as_array(edges)
        arguments = (*map(as_array, inputs), columns, bounds, *outputs)
        work = trees.codes.numel() * rows * (4 if programs.parameters.shape[1] else 1)
        threads = max(min(thread_count(), work // _WORK_PER_THREAD, len(trees)), 1)
        count = threads * _PIECES_PER_THREAD if threads > 1 else 1
        pieces = pairwise(len(trees) * piece // count for piece in range(count + 1))
        in_parallel([partial(self._kernels.interpret, *arguments, *p) for p in pieces], threads)
