"""Hands tensors to the CPU kernels, and shares the programs among threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.cpu.loading import kernels
from torchgp.engine.data import Block
from torchgp.engine.linking import Linked

#: Padded nodes times rows that make it worth waking another thread.
_WORK_PER_THREAD = 4_000_000
#: More pieces than threads, so that a thread with cheap programs takes more of them.
_PIECES_PER_THREAD = 4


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
        threads = min(torch.get_num_threads(), work // _WORK_PER_THREAD, len(trees))
        if threads < 2:
            self._kernels.interpret(*arguments, 0, len(trees))
            return

        count = threads * _PIECES_PER_THREAD
        pieces = iter(list(pairwise(len(trees) * piece // count for piece in range(count + 1))))

        def drain() -> None:
            for first, last in pieces:
                self._kernels.interpret(*arguments, first, last)

        others = [_pool(os.getpid()).submit(drain) for _ in range(threads - 1)]
        drain()
        for other in others:
            other.result()


def _array(tensor: Tensor) -> NDArray[np.floating]:
    return np.ascontiguousarray(tensor.numpy(force=True))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="torchgp")
