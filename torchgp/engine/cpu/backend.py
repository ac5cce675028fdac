"""Hands tensors to the CPU kernels, and shares the programs among threads."""

from functools import lru_cache, partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.cpu.instructions import LOSS_CODES
from torchgp.engine.cpu.loading import kernels
from torchgp.engine.data import Block
from torchgp.engine.grouped import GroupBackend, GroupBlock, GroupedData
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
        return self._written(programs, _one_group(columns), 1 + programs.parameters.shape[1])

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        return self.run(programs, block.columns)

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        if block.loss.value not in LOSS_CODES:
            return super().add_gram(programs, block, ceiling, gram)
        self._add(programs, _one_group(block.columns), block.loss, ceiling, gram)

    def group_values(self, programs: Linked, grouped: GroupedData) -> Tensor:
        values = [self._written(programs, block, 1)[:, 0] for block in grouped.blocks]
        return torch.cat(values, 1)[:, grouped.places]

    def add_group_grams(
        self, programs: Linked, grouped: GroupedData, ceiling: Tensor, gram: Tensor
    ) -> bool:
        if built_in := grouped.data.loss.value in LOSS_CODES:
            for block in grouped.blocks:
                self._add(programs, block, grouped.data.loss, ceiling, gram)
        return built_in

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        steps = np.zeros(damping.shape)
        self._kernels.solve(_array(gram), _array(damping), steps)
        return torch.from_numpy(steps)

    def _written(self, programs: Linked, block: GroupBlock, size: int) -> Tensor:
        result = block.columns.new_empty(len(programs.trees), size, block.columns.shape[1])
        self._interpret(programs, block, np.empty(0), np.empty((0, 0, 0)), result.numpy(), 0, 0.0)
        return result

    def _add(
        self, programs: Linked, block: GroupBlock, loss: Loss, ceiling: Tensor, gram: Tensor
    ) -> None:
        outputs = _array(ceiling), gram.numpy(), np.empty((0, 0, 0), block.columns.numpy().dtype)
        self._interpret(programs, block, *outputs, LOSS_CODES[loss.value], loss.parameter)

    def _interpret(self, programs: Linked, block: GroupBlock, *outputs: object) -> None:
        trees, rows = programs.trees, block.columns.shape[1]
        inputs = (trees.codes, trees.constants, programs.slots, programs.parameters, *block)
        arguments = (*map(_array, inputs), *outputs)
        work = trees.codes.numel() * rows * (4 if programs.parameters.shape[1] else 1)
        threads = max(min(thread_count(), work // _WORK_PER_THREAD, len(trees)), 1)
        count = threads * _PIECES_PER_THREAD if threads > 1 else 1
        pieces = pairwise(len(trees) * piece // count for piece in range(count + 1))
        in_parallel([partial(self._kernels.interpret, *arguments, *p) for p in pieces], threads)


def _one_group(columns: Tensor) -> GroupBlock:
    return GroupBlock(columns, _edges(columns.shape[1]))


@lru_cache(maxsize=64)
def _edges(rows: int) -> Tensor:
    return torch.tensor([0, rows], device="cpu")


def _array(tensor: Tensor) -> NDArray[np.floating]:
    return np.ascontiguousarray(tensor.numpy(force=True))
