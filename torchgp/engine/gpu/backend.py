"""Sends lowered programs to the card, and launches the Triton kernels."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.backend import Descent
from torchgp.engine.cpu.backend import NumbaBackend
from torchgp.engine.data import HOST, Block, Data
from torchgp.engine.generated import cache_folder
from torchgp.engine.gpu import kernels, least_squares
from torchgp.engine.gpu.instructions import USED
from torchgp.engine.gpu.lowering import Lowered, lower
from torchgp.engine.gpu.source import LOSS_CODES
from torchgp.engine.linking import Linked
from torchgp.engine.piecewise import PiecewiseBackend
from torchgp.language.losses import Loss

#: One warp a block, so that a branch on an instruction is the same for all of its threads.
#: Without a stated limit on registers, some assemblers spill to save a few.
_OPTIONS: dict[str, Any] = {"num_warps": 1, "enable_fp_fusion": True, "maxnreg": 255}
_STACK_ROWS, _TAPE_ROWS = 256, 128  # in a tile
_BLOCKS = 1 << 15  # enough to fill any card several times over
_TAPES = 1 << 12  # blocks that run at once, each with a tape that should stay in cache
_MOST_TILES = 64  # that a thread adds up in the data's own precision
_LEAST_TILES = 16  # in a slice of the normal equations; fewer do not pay for a launch each step
_CELLS = 1 << 27  # the most numbers in all the tapes, or in one array of normal equations
_STEPS_A_WAIT = 10  # by slices, the host asks this often whether all programs are finished
#: With no more rows, or nodes times rows, values cost less on the host than their trip to a card.
_HOST_ROWS, _HOST_WORK = 64, 2_000_000
_BEST = least_squares.BEST.value


class TritonBackend(PiecewiseBackend):
    """Fused kernels on a CUDA device, or on the CPU under Triton's interpreter."""

    name = "triton"

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        os.environ.setdefault("TRITON_CACHE_DIR", str(cache_folder() / "triton"))
        self._host = NumbaBackend()  # for what is too small to send
        self._launching = threading.Lock()  # Triton's interpreter keeps its state in globals

    def jacobian(self, programs: Linked, data: Data, device: torch.device | None = None) -> Tensor:
        small = len(data) <= _HOST_ROWS or programs.slots.numel() * len(data) <= _HOST_WORK
        places = {programs.trees.device, data.X.device, device or HOST}
        if small and places == {HOST} and self.device != HOST:
            return self._host.jacobian(programs, data)
        return super().jacobian(programs, data, device)

    def cells_per_row(self, programs: Linked) -> int:
        return 4 * (1 + programs.parameters.shape[1])  # the Jacobian, and its weighted float64 copy

    def run(self, programs: Linked, columns: Tensor) -> Tensor:
        count, size, rows = len(programs.trees), 1 + programs.parameters.shape[1], columns.shape[1]
        if count == 0:
            return columns.new_empty(0, size, rows)
        lowered = lower(programs, self.device, pad(programs.parameters, (1, 0)))
        (parameters,) = lowered.extras
        if size == 1 and lowered.fits_stack:
            values = columns.new_empty(count, 1, rows)
            arguments = (*lowered.code, *_table(columns), 0, 0, parameters, values)
            grid = (count, _stack_slices(count, rows))
            self.launch(kernels.on_stack, grid, *arguments, SUMS=False, BLOCK=_STACK_ROWS)
            return values
        jacobian = columns.new_zeros(count, size, rows)
        scratch = _scratch(lowered, size, count * -(rows // -_TAPE_ROWS), columns)
        arguments = (*lowered.code, *_table(columns), parameters, jacobian, scratch)
        shape = (count, size, lowered.longest)
        self.launch(kernels.on_tape, (len(scratch),), *arguments, *shape, BLOCK=_TAPE_ROWS)
        return jacobian

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        return self.run(programs, block.columns)

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        if block.loss.value not in LOSS_CODES or len(gram) == 0:
            return super().add_gram(programs, block, ceiling, gram)
        for some in _batches(programs):
            lowered = self._lower(programs[some], block.loss, ceiling[some])
            sums = self._gram(lowered, block, *lowered.extras[1:])
            gram[some].add_(sums[..., : gram.shape[2]])

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        return self._host.solve(gram.cpu(), damping.cpu()).to(gram.device)

    def levenberg_marquardt(
        self, views: Sequence[tuple[Linked, Data]], descent: Descent, check: Callable[[], None]
    ) -> tuple[Tensor, Tensor, Tensor] | None:
        start = views[0][0].parameters
        if start.numel() == 0 or any(data.loss.value not in LOSS_CODES for _, data in views):
            return None
        batches = [
            self._descend([(programs[some], data) for programs, data in views], descent, check)
            for some in _batches(views[0][0])
        ]
        states = torch.cat([each.to(start.device) for each in batches])
        sums, first_sums = states[:, :2].unbind(1)
        parameters = states[:, _BEST + 1 : _BEST + 1 + start.shape[1]]
        return parameters.contiguous(), sums, first_sums

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        """Triton launches on the current device. Its interpreter uses NumPy, which would warn."""
        card = self.device if self.device.type == "cuda" else -1
        with self._launching, torch.cuda.device(card), np.errstate(all="ignore"):
            kernel[grid](*arguments, **constants, **_OPTIONS)

    def _descend(
        self, views: Sequence[tuple[Linked, Data]], descent: Descent, check: Callable[[], None]
    ) -> Tensor:
        """The programs' last states. On one slice of rows, it is one launch."""
        start = views[0][0].parameters
        count, size = len(start), 1 + start.shape[1]
        no_ceiling = start.new_full((count,), torch.finfo(start.dtype).max)
        lowered = [self._lower(each, data.loss, no_ceiling, descent) for each, data in views]
        settings, trials, ceilings = lowered[0].extras
        states, grams = pad(trials, (_BEST, size)), trials.new_empty(count, size, size)
        data = views[0][1]
        check()
        if len(views) == 1 and len(data) <= data.block_rows(self.device):
            (block,) = data.blocks(self.device)
            if _tape_slices(count, size, block.columns.shape[1]) == 1:
                tried = trials.new_empty(count, 1, size, size)
                self._normal_equations(lowered[0], block, trials, ceilings, tried, states, grams)
                return states
        # A team's members may each hold parameters that the others lack.
        used = torch.stack([each.code[0][:, USED] for each in lowered]).amax(0)
        for step in range(descent.iterations + 1):
            check()
            parts = (
                self._gram(each, block, trials, ceilings)
                for each, (_, data) in zip(lowered, views, strict=True)
                for block in data.blocks(self.device)
            )
            tried = next(parts)
            for part in parts:
                tried += part
            arguments = (used, settings, states, trials, tried, grams, ceilings, size)
            self.launch(least_squares.advance, (count,), *arguments)
            if step and step % _STEPS_A_WAIT == 0 and ceilings.max() < 0:
                break
        return states

    def _lower(
        self, programs: Linked, loss: Loss, ceiling: Tensor, descent: Sequence[float] = ()
    ) -> Lowered:
        """With the settings, the parameters and the ceilings as its extras."""
        settings = torch.tensor([loss.parameter, *descent], dtype=torch.float64)
        return lower(programs, self.device, settings, pad(programs.parameters, (1, 0)), ceiling)

    def _gram(self, lowered: Lowered, block: Block, trials: Tensor, ceilings: Tensor) -> Tensor:
        """(programs, size, size): the normal equations on one block."""
        (count, size), rows = trials.shape, block.columns.shape[1]
        if size == 1 and lowered.fits_stack:
            out = trials.new_empty(count, _stack_slices(count, rows), 1, 1)
            arguments = (*_scoring(lowered, block), out)
            self.launch(kernels.on_stack, out.shape[:2], *arguments, SUMS=True, BLOCK=_STACK_ROWS)
        else:
            out = trials.new_zeros(count, _tape_slices(count, size, rows), size, size)
            self._normal_equations(lowered, block, trials, ceilings, out)
        return out[:, 0] if out.shape[1] == 1 else out.sum(1)

    def _normal_equations(
        self,
        lowered: Lowered,
        block: Block,
        trials: Tensor,
        ceilings: Tensor,
        out: Tensor,
        *method: Tensor,  # the states and their normal equations, if it is to descend
    ) -> None:
        count, slices, size, _ = out.shape
        scratch = _scratch(lowered, size, count * slices, block.columns)
        arrays = (trials, ceilings, out, *(method or (out, out)), scratch)
        shape = (count, size, lowered.longest, slices, len(method))
        arguments = (*_scoring(lowered, block), *arrays, *shape)
        self.launch(least_squares.normal_equations, (len(scratch),), *arguments, BLOCK=_TAPE_ROWS)


def _table(columns: Tensor) -> tuple[Tensor, int, int]:
    return columns, columns.shape[1], columns.stride(0)


def _scoring(lowered: Lowered, block: Block) -> tuple[Any, ...]:
    """The first arguments of a kernel that sums a loss."""
    loss = (len(block.columns) - 2, LOSS_CODES[block.loss.value], lowered.extras[0])
    return (*lowered.code, *_table(block.columns), *loss)


def _scratch(lowered: Lowered, size: int, items: int, like: Tensor) -> Tensor:
    """A tape and a tile of derivatives for each block that runs at once."""
    length = 2 * lowered.longest + size
    blocks = max(min(items, _TAPES, _CELLS // (length * _TAPE_ROWS)), 1)
    return like.new_empty(blocks, length, _TAPE_ROWS)


def _batches(programs: Linked) -> list[slice]:
    """Few enough programs at a time for their normal equations to fit the budget."""
    count, parameters = programs.parameters.shape
    most = max(_CELLS // (1 + parameters) ** 2, 1)
    return [slice(first, first + most) for first in range(0, count, most)]


def _stack_slices(programs: int, rows: int) -> int:
    """Few programs are cut into more slices of rows, so that they too fill the card."""
    tiles = -(rows // -_STACK_ROWS)
    return min(tiles, max(-(_BLOCKS // -programs), -(tiles // -_MOST_TILES)))


def _tape_slices(programs: int, size: int, rows: int) -> int:
    """Likewise, for the normal equations."""
    items = min(_TAPES, _CELLS // size**2)
    return max(min(rows // (_TAPE_ROWS * _LEAST_TILES), items // programs), 1)
