"""Hands tensors to the CPU kernels, and shares the programs among threads."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Descent
from torchgp.engine.cpu.instructions import LOSS_CODES
from torchgp.engine.cpu.loading import kernels
from torchgp.engine.data import HOST, Block, Data, as_array
from torchgp.engine.grouped import GroupBackend
from torchgp.engine.levenberg_marquardt import Floats, descend
from torchgp.engine.linking import Linked
from torchgp.engine.piecewise import PiecewiseBackend
from torchgp.engine.threads import in_parallel, thread_count
from torchgp.language.losses import SQUARED, Loss

#: Padded nodes times rows that make it worth waking another thread.
_WORK_PER_THREAD = 4_000_000
#: More pieces than threads, so that a thread with cheap programs takes more of them.
_PIECES_PER_THREAD = 6


class _Call(NamedTuple):
    """Programs and a block of rows, as the kernel reads them."""

    codes: np.ndarray
    constants: np.ndarray
    slots: np.ndarray
    columns: np.ndarray
    edges: np.ndarray
    loss: Loss

    @classmethod
    def of(cls, programs: Linked, columns: Tensor, edges: Tensor | None, loss: Loss) -> "_Call":
        codes, constants, slots = map(as_array, (*programs.trees.nodes, programs.slots))
        bounds = np.array([0, columns.shape[1]]) if edges is None else as_array(edges)
        return cls(codes, constants, slots, as_array(columns), bounds, loss)

    def part(self, some: slice) -> "_Call":
        codes, constants, slots = (np.ascontiguousarray(each[some]) for each in self[:3])
        return _Call(codes, constants, slots, *self[3:])

    def work(self, parameters: Floats) -> int:
        return self.codes.size * self.columns.shape[1] * (4 if parameters.shape[1] else 1)

    def arguments(
        self, parameters: Floats, ceiling: Floats, gram: Floats, jacobian: np.ndarray | None = None
    ) -> tuple[object, ...]:
        jacobian = np.empty((0, 0, 0), self.columns.dtype) if jacobian is None else jacobian
        outputs = ceiling, gram, jacobian, LOSS_CODES[self.loss.value], self.loss.parameter
        return *self[:3], parameters, self.columns, self.edges, *outputs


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
        if not self.fuses(block.loss):
            return super().add_gram(programs, block, ceiling, gram)
        call = _Call.of(programs, block.columns, block.edges, block.loss)
        by_group = as_array(programs.parameters), as_array(ceiling), gram.numpy()
        if len(edges := call.edges) > 2:  # a block of a long table holds only some of its groups
            first, last = edges.searchsorted(0, "right") - 1, edges.searchsorted(edges[-1])
            call, count = call._replace(edges=edges[first : last + 1]), len(call.codes)
            return self._interpret(call, *(each[first * count : last * count] for each in by_group))
        self._interpret(call, *by_group)

    def fuses(self, loss: Loss) -> bool:
        return loss.value in LOSS_CODES

    def group_values(self, programs: Linked, block: Block) -> Tensor:
        return self._written(programs, block.columns, block.edges, 1)[:, 0]

    def levenberg_marquardt(
        self, views: Sequence[tuple[Linked, Data]], descent: Descent, check: Callable[[], None]
    ) -> tuple[Tensor, Tensor, Tensor] | None:
        """On few rows a step is too short to share, so each thread takes programs to the end."""
        start, count = as_array(views[0][0].parameters), len(views[0][0].trees)
        few = (self.fuses(data.loss) and len(data) <= data.block_rows(HOST) for _, data in views)
        if start.size == 0 or not all(few):
            return None
        calls = [
            _Call.of(programs, block.columns, block.edges, block.loss)
            for programs, data in views
            for block in data.blocks(HOST)
        ]
        threads = _threads(
            sum(each.work(start) for each in calls) * (1 + descent.iterations), count
        )
        fits = np.arange(len(start)).reshape(-1, count)  # (groups, programs)
        found = np.empty_like(start), np.empty(len(start)), np.empty(len(start))

        def finish(some: slice) -> None:
            own = fits[:, some].ravel()
            equations = partial(self._equations, [each.part(some) for each in calls])
            results = descend(start[own], equations, self._steps, descent, check)
            for whole, part in zip(found, results, strict=True):
                whole[own] = part

        in_parallel([partial(finish, slice(first, None, threads)) for first in range(threads)])
        parameters, sums, first_sums = map(torch.from_numpy, found)
        return parameters, sums, first_sums

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        return torch.from_numpy(self._steps(as_array(gram), as_array(damping)))

    def _steps(self, gram: Floats, damping: Floats) -> Floats:
        steps = np.zeros(damping.shape)
        self._kernels.solve(gram, damping, steps)
        return steps

    def _equations(self, calls: list[_Call], parameters: Floats, ceiling: Floats | None) -> Floats:
        count, size = len(parameters), 1 + parameters.shape[1]
        gram = np.zeros((count, size, size))
        ceiling = np.full(count, np.finfo(float).max) if ceiling is None else ceiling
        for call in calls:
            self._kernels.interpret(*call.arguments(parameters, ceiling, gram), 0, len(call.codes))
        return gram

    def _written(
        self, programs: Linked, columns: Tensor, edges: Tensor | None, size: int
    ) -> Tensor:
        call = _Call.of(programs, columns, edges, SQUARED)
        result = np.empty((len(call.codes), size, columns.shape[1]), call.columns.dtype)
        self._interpret(
            call, as_array(programs.parameters), np.empty(0), np.empty((0, 0, 0)), result
        )
        return torch.from_numpy(result)

    def _interpret(self, call: _Call, parameters: Floats, *outputs: np.ndarray) -> None:
        arguments, programs = call.arguments(parameters, *outputs), len(call.codes)
        threads = _threads(call.work(parameters), programs)
        count = threads * _PIECES_PER_THREAD if threads > 1 else 1
        pieces = pairwise(programs * piece // count for piece in range(count + 1))
        in_parallel([partial(self._kernels.interpret, *arguments, *p) for p in pieces], threads)


def _threads(work: int, programs: int) -> int:
    return max(min(thread_count(), work // _WORK_PER_THREAD, programs), 1)
