"""Hands tensors to the CPU kernels, and shares the programs among threads."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.cpu.instructions import LOSS_CODES
from torchgp.engine.cpu.loading import kernels
from torchgp.engine.data import Block
from torchgp.engine.linking import Linked
from torchgp.engine.piecewise import PiecewiseBackend
from torchgp.engine.threads import in_parallel, thread_count

#: Padded nodes times rows that make it worth waking another thread.
_WORK_PER_THREAD = 4_000_000
#: More pieces than threads, so that a thread with cheap programs takes more of them.
_PIECES_PER_THREAD = 6


class NumbaBackend(PiecewiseBackend):
    name = "numba"

    def __init__(self) -> None:
        super().__init__()
        self._kernels = kernels()

    def cells_per_row(self, programs: Linked) -> int:
        return 32 * (1 + programs.parameters.shape[1])  # so that a user's loss works in the cache

    def run(self, programs: Linked, columns: Tensor) -> Tensor:
        count, parameters = programs.parameters.shape
        result = columns.new_empty(count, 1 + parameters, columns.shape[1])
        self._interpret(programs, columns, np.empty(0), np.empty((0, 0, 0)), result.numpy(), 0, 0.0)
        return result

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        return self.run(programs, block.columns)

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        if (code := LOSS_CODES.get(block.loss.value)) is None:
            return super().add_gram(programs, block, ceiling, gram)
        outputs = _array(ceiling), gram.numpy(), np.empty((0, 0, 0), block.columns.numpy().dtype)
        self._interpret(programs, block.columns, *outputs, code, block.loss.parameter)

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        steps = np.zeros(damping.shape)
        self._kernels.solve(_array(gram), _array(damping), steps)
        return torch.from_numpy(steps)

    def _interpret(self, programs: Linked, columns: Tensor, *outputs: object) -> None:
        trees = programs.trees
        inputs = (trees.codes, trees.constants, programs.slots, programs.parameters, columns)
        arguments = (*map(_array, inputs), *outputs)
        work = trees.codes.numel() * columns.shape[1] * (4 if programs.parameters.shape[1] else 1)
        threads = max(min(thread_count(), work // _WORK_PER_THREAD, len(trees)), 1)
        count = threads * _PIECES_PER_THREAD if threads > 1 else 1
        pieces = pairwise(len(trees) * piece // count for piece in range(count + 1))
        in_parallel([partial(self._kernels.interpret, *arguments, *p) for p in pieces], threads)


def _array(tensor: Tensor) -> NDArray[np.floating]:
    return np.ascontiguousarray(tensor.numpy(force=True))
