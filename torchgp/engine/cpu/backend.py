"""Hands tensors to the CPU kernels, and shares the programs among threads."""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.cpu.loading import kernels
from torchgp.engine.data import Block
from torchgp.engine.linking import Linked
from torchgp.engine.threads import in_parallel, thread_count

#: Padded nodes times rows that make it worth waking another thread.
_WORK_PER_THREAD = 4_000_000
#: More pieces than threads, so that a thread with cheap programs takes more of them.
_PIECES_PER_THREAD = 6


class NumbaBackend(Backend):
    name = "numba"

    def __init__(self) -> None:
        self._kernels = kernels()

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        count, parameters = programs.parameters.shape
        result = block.columns.new_empty(count, 1 + parameters, block.columns.shape[1])
        self._interpret(programs, block, np.empty(0), np.empty((0, 0, 0)), result.numpy())
        return result

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        nothing = np.empty((0, 0, 0), block.columns.numpy().dtype)
        self._interpret(programs, block, _array(ceiling), gram.numpy(), nothing)

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        steps = np.zeros(damping.shape)
        self._kernels.solve(_array(gram), _array(damping), steps)
        return torch.from_numpy(steps)

    def _interpret(self, programs: Linked, block: Block, *outputs: NDArray[np.floating]) -> None:
        trees = programs.trees
        inputs = (trees.codes, trees.constants, programs.slots, programs.parameters, block.columns)
        arguments = (*map(_array, inputs), *outputs)
        work = trees.codes.numel() * block.count * (4 if programs.parameters.shape[1] else 1)
        threads = max(min(thread_count(), work // _WORK_PER_THREAD, len(trees)), 1)
        count = threads * _PIECES_PER_THREAD if threads > 1 else 1
        pieces = pairwise(len(trees) * piece // count for piece in range(count + 1))
        in_parallel([partial(self._kernels.interpret, *arguments, *p) for p in pieces], threads)


def _array(tensor: Tensor) -> NDArray[np.floating]:
    return np.ascontiguousarray(tensor.numpy(force=True))
