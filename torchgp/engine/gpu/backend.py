"""Sends lowered programs to the card, and launches the Triton kernels."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.backend import Descent, Pursuit
from torchgp.engine.cpu.backend import NumbaBackend
from torchgp.engine.data import HOST, Block, Data, as_array
from torchgp.engine.generated import cache_folder
from torchgp.engine.gpu import kernels, least_squares, pursuit
from torchgp.engine.gpu.instructions import USED
from torchgp.engine.gpu.lowering import Lowered, lower, sent
from torchgp.engine.gpu.source import LOSS_CODES
from torchgp.engine.grouped import GroupBackend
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


class TritonBackend(PiecewiseBackend, GroupBackend):
    """Fused kernels on a CUDA device, or on the CPU under Triton's interpreter."""

    name = "triton"

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        os.environ.setdefault("TRITON_CACHE_DIR", str(cache_folder() / "triton"))
        self._host = NumbaBackend()  # for what is too small to send
        self._launching = threading.Lock()  # Triton's interpreter keeps its state in globals

    def jacobian(self, programs: Linked, data: Data, device: torch.device | None = None) -> Tensor:
        places = {programs.trees.device, data.X.device, device or HOST}
        if places == {HOST} and self.device != HOST and _is_small(programs, len(data)):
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
        return self._on_tape(lowered, columns, None, size)

    def group_values(self, programs: Linked, block: Block) -> Tensor:
        if len(programs.trees) == 0:
            return block.columns[:0]
        lowered = lower(programs, self.device, pad(programs.parameters, (1, 0)))
        return self._on_tape(lowered, block.columns, block.edges, 1)[:, 0]

    def fuses(self, loss: Loss) -> bool:
        return loss.value in LOSS_CODES

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        return self.run(programs, block.columns)

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        if not self.fuses(block.loss) or len(gram) == 0:
            return super().add_gram(programs, block, ceiling, gram)
        for some in _batches(programs):
            lowered = self._lower(programs[some], block.loss, ceiling[some])
            sums = self._gram(lowered, block, gram.shape[1], *lowered.extras[1:])
            gram[some].add_(sums[..., : gram.shape[2]])

    def solve(self, gram: Tensor, damping: Tensor) -> Tensor:
        return self._host.solve(gram.cpu(), damping.cpu()).to(gram.device)

    def levenberg_marquardt(
        self, views: Sequence[tuple[Linked, Data]], descent: Descent, check: Callable[[], None]
    ) -> tuple[Tensor, Tensor, Tensor] | None:
        start = views[0][0].parameters
        if start.numel() == 0 or not all(self.fuses(data.loss) for _, data in views):
            return None
        batches = [
            self._descend([(programs[some], data) for programs, data in views], descent, check)
            for some in _batches(views[0][0])
        ]
        states = torch.cat([each.to(start.device) for each in batches])
        sums, first_sums = states[:, :2].unbind(1)
        parameters = states[:, _BEST + 1 : _BEST + 1 + start.shape[1]]
        return parameters.contiguous(), sums, first_sums

    def pursue(
        self, sites: Pursuit, columns: Tensor, handicap: Tensor, starts: Tensor, steps: int
    ) -> Tensor:
        (entries, rows), searches, beam = columns.shape, starts.numel(), starts.shape[1]
        sites = sites._replace(residual=sites.residual.repeat_interleave(beam, 0))
        *there, columns, handicap, ranks = sent(
            [*map(as_array, (*sites, columns, handicap, starts))], self.device
        )
        basis, residuals, levers, last, first, squares = there
        whole, chosen = self.products(squares, columns.square()), first.new_empty(searches, steps)
        taken, shares = basis.new_empty(searches, steps, rows), basis.new_empty(searches)
        vectors, known = whole.new_empty(searches, rows), whole.new_empty(searches, 3, entries)
        for step in range(steps):
            products = self.products(vectors if step else last, columns)
            read = (columns, handicap, whole, products, first, ranks, basis, levers)
            written = (residuals, taken, vectors, shares, known, chosen)
            shape = (entries, rows, basis.shape[1], beam, steps, step)
            self.launch(pursuit.take_step, (searches,), *read, *written, *shape)
        return chosen.cpu()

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
            block, *others = data.blocks(self.device)  # the groups' padding may make more
            if not others and _tape_slices(count, size, block) == 1:
                tried = trials.new_empty(count, 1, size, size)
                self._normal_equations(lowered[0], block, trials, ceilings, tried, states, grams)
                return states
        # A team's members may each hold parameters that the others lack.
        used = torch.stack([each.code[0][:, USED] for each in lowered]).amax(0)
        used = used if len(used) == count else used.repeat(count // len(used))
        for step in range(descent.iterations + 1):
            check()
            parts = (
                self._gram(each, block, size, trials, ceilings)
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

    def _on_tape(
        self, lowered: Lowered, columns: Tensor, edges: Tensor | None, size: int
    ) -> Tensor:
        """(programs, size, rows): the values, and the derivatives if `size` leaves them room."""
        (parameters,), count, rows = lowered.extras, len(lowered.code[0]), columns.shape[1]
        jacobian, tiles = columns.new_zeros(count, size, rows), -(rows // -_TAPE_ROWS)
        work = _work(
            lowered, columns, edges, parameters, size, -(tiles * count // -len(parameters))
        )
        arguments = (*lowered.code, *_table(columns), parameters, jacobian, *work)
        self.launch(kernels.on_tape, (len(work[0]),), *arguments, BLOCK=_TAPE_ROWS)
        return jacobian

    def _gram(
        self, lowered: Lowered, block: Block, size: int, trials: Tensor, ceilings: Tensor
    ) -> Tensor:
        """(fits, size, size): the normal equations on one block, or with a `size` of 1 the loss."""
        (count, width), rows = trials.shape, block.columns.shape[1]
        if width == 1 and lowered.fits_stack and block.edges is None:
            out = trials.new_empty(count, _stack_slices(count, rows), 1, 1)
            arguments = (*_scoring(lowered, block), out)
            self.launch(kernels.on_stack, out.shape[:2], *arguments, SUMS=True, BLOCK=_STACK_ROWS)
        else:
            out = trials.new_zeros(count, _tape_slices(count, size, block), size, size)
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
        _, slices, size, _ = out.shape
        work = _work(lowered, block.columns, block.edges, trials, size, slices)
        arrays = (trials, ceilings, out, *(method or (out, out)))
        arguments = (*_scoring(lowered, block), *arrays, *work, len(method))
        self.launch(least_squares.normal_equations, (len(work[0]),), *arguments, BLOCK=_TAPE_ROWS)


def _is_small(programs: Linked, rows: int) -> bool:
    return rows <= _HOST_ROWS or int(programs.trees.sizes.sum()) * rows <= _HOST_WORK


def _table(columns: Tensor) -> tuple[Tensor, int, int]:
    return columns, columns.shape[1], columns.stride(0)


def _scoring(lowered: Lowered, block: Block) -> tuple[Any, ...]:
    """The first arguments of a kernel that sums a loss."""
    loss = (len(block.columns) - 2, LOSS_CODES[block.loss.value], lowered.extras[0])
    return (*lowered.code, *_table(block.columns), *loss)


def _work(
    lowered: Lowered, columns: Tensor, edges: Tensor | None, trials: Tensor, size: int, slices: int
) -> tuple[Any, ...]:
    """The last arguments of a kernel with a tape: first, room for each block that runs at once."""
    (fits, width), programs, length = trials.shape, len(lowered.code[0]), 2 * lowered.longest + size
    blocks = max(min(fits * slices, _TAPES, _CELLS // (length * _TAPE_ROWS)), 1)
    scratch = columns.new_empty(blocks, length, _TAPE_ROWS)
    edges = columns.new_empty(2, dtype=torch.long) if edges is None else edges
    return scratch, edges, fits // programs, programs, width, size, lowered.longest, slices


def _batches(programs: Linked) -> list[slice]:
    """Few enough programs at a time for their normal equations to fit the budget."""
    count, parameters = programs.parameters.shape
    if count > len(programs.trees):  # groups come in batches already
        return [slice(None)]
    most = max(_CELLS // (1 + parameters) ** 2, 1)
    return [slice(first, first + most) for first in range(0, count, most)]


def _stack_slices(programs: int, rows: int) -> int:
    """Few programs are cut into more slices of rows, so that they too fill the card."""
    tiles = -(rows // -_STACK_ROWS)
    return min(tiles, max(-(_BLOCKS // -programs), -(tiles // -_MOST_TILES)))


def _tape_slices(fits: int, size: int, block: Block) -> int:
    """Likewise, for the normal equations."""
    rows = block.columns.shape[1] // (1 if block.edges is None else len(block.edges) - 1)
    items = min(_TAPES, _CELLS // size**2)
    return max(min(rows // (_TAPE_ROWS * _LEAST_TILES), items // fits), 1)
