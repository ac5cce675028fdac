"""Lowers programs on the device, and launches the Triton kernels."""

import os
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import Block
from torchgp.engine.generated import cache_folder
from torchgp.engine.gpu import kernels
from torchgp.engine.gpu.lowering import STACK_WIDTH, Lowered, lower
from torchgp.engine.linking import Linked
from torchgp.engine.piecewise import PiecewiseBackend
from torchgp.language.losses import SQUARED

#: One warp a block, so that a branch on an instruction is the same for all of its threads.
#: Without a stated limit on registers, some assemblers spill to save a few.
_OPTIONS: dict[str, Any] = {"num_warps": 1, "enable_fp_fusion": True, "maxnreg": 255}
STACK_OPTIONS, TAPE_OPTIONS = _OPTIONS | {"BLOCK": 256}, _OPTIONS | {"BLOCK": 128}
_BLOCKS = 1 << 15  # enough to fill any card several times over
_TAPES = 1 << 12  # blocks that run at once, each with a tape that should stay in cache
_MOST_TILES = 64  # that a thread adds up in the data's own precision


class TritonBackend(PiecewiseBackend):
    name = "triton"

    def __init__(self) -> None:
        super().__init__()
        os.environ.setdefault("TRITON_CACHE_DIR", str(cache_folder() / "triton"))

    def cells_per_row(self, programs: Linked) -> int:
        return 4 * (1 + programs.parameters.shape[1])  # the Jacobian, and its weighted float64 copy

    def run(self, programs: Linked, columns: Tensor) -> Tensor:
        count, size, rows = len(programs.trees), 1 + programs.parameters.shape[1], columns.shape[1]
        if self._fits_stack(programs):
            values = columns.new_empty(count, 1, rows)
            self._on_stack(programs, columns, values, self._slices(count, rows), sums=False)
            return values
        width, block = programs.trees.width, TAPE_OPTIONS["BLOCK"]
        blocks, jacobian = (
            min(count * -(rows // -block), _TAPES),
            columns.new_zeros(count, size, rows),
        )
        scratch = columns.new_empty(blocks, 2, width, block)
        shape = (width, count, size, rows, columns.stride(0))
        with _launching(columns):
            kernels.on_tape[(blocks,)](
                *_program(programs, columns), columns, scratch, jacobian, *shape, **TAPE_OPTIONS
            )
        return jacobian

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        if block.loss is not SQUARED or not self._fits_stack(programs) or len(gram) == 0:
            return super().add_gram(programs, block, ceiling, gram)
        sums = gram.new_empty(len(gram), self._slices(len(gram), block.columns.shape[1]))
        self._on_stack(programs, block.columns, sums, sums.shape[1], sums=True)
        gram[:, 0, 0] += sums.sum(1)

    @staticmethod
    def _fits_stack(programs: Linked) -> bool:
        return programs.parameters.shape[1] == 0 and programs.trees.width <= STACK_WIDTH

    @staticmethod
    def _slices(programs: int, rows: int) -> int:
        """Few programs are cut into more slices of rows, so that they too fill the card."""
        tiles = -(rows // -STACK_OPTIONS["BLOCK"])
        return min(tiles, max(-(_BLOCKS // -programs), -(tiles // -_MOST_TILES)))

    def _on_stack(
        self, programs: Linked, columns: Tensor, out: Tensor, slices: int, sums: bool
    ) -> None:
        shape = (programs.trees.width, len(columns) - 2, columns.shape[1], columns.stride(0))
        with _launching(columns):
            launch = kernels.on_stack[(len(out), slices)]
            launch(*_program(programs, columns), columns, out, *shape, SUMS=sums, **STACK_OPTIONS)


def _program(programs: Linked, columns: Tensor) -> tuple[Tensor, ...]:
    # Refinement runs the same trees again and again, so their instructions stay with them.
    known = vars(programs.trees)
    slots, lowered = known.get("lowered", (None, None))
    if slots is not programs.slots:
        known["lowered"] = programs.slots, (lowered := lower(programs))
    assert isinstance(lowered, Lowered)
    return *lowered, programs.constants.to(columns.dtype).contiguous()


def _launching(columns: Tensor) -> AbstractContextManager[Any]:
    """Triton launches on the current device; its interpreter computes with NumPy, which warns."""
    if columns.is_cuda:
        return torch.cuda.device(columns.device)
    return np.errstate(all="ignore")
