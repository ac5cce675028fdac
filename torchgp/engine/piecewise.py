"""Back ends that hold Jacobians in memory, a piece of the programs and rows at a time."""

from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import HOST, ROW_MULTIPLE, Block
from torchgp.engine.linking import Linked

_CELLS = {"cpu": 1 << 23, "cuda": 1 << 29}  # the memory budget, in numbers
_LEAST_ROWS = 1024  # programs are split before rows are cut finer


class PiecewiseBackend(Backend):
    """It halves a piece of work that is over its budget, or that the device has no room for."""

    def __init__(self, device: torch.device = HOST) -> None:
        self.device = device
        self.halvings = 0  # of the budget, one for each time that the device ran out

    @abstractmethod
    def run(self, programs: Linked, columns: Tensor) -> Tensor:
        """The Jacobian on `columns`, which are some rows of a block."""

    @abstractmethod
    def cells_per_row(self, programs: Linked) -> int:
        """The numbers that are held for each program and row."""

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        count, parameters = programs.parameters.shape
        result = block.columns.new_empty(count, 1 + parameters, block.columns.shape[1])

        def keep(some: slice, rows: slice, jacobian: Tensor) -> None:
            result[some, :, rows] = jacobian

        self._each_piece(programs, block, keep)
        return result

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        def add(some: slice, rows: slice, jacobian: Tensor) -> None:
            target, root = block.columns[-2:, rows]
            values, loss = jacobian[:, 0], block.loss
            total = (loss(values, target) * root.square()).sum(1, dtype=torch.float64)
            part = total[:, None, None]
            if jacobian.shape[1] > 1:
                jacobian[:, 0], stiffness = loss.near(values, target)
                root = (root * stiffness.sqrt())[..., None, :]
                weighted = jacobian.mul_(root).double()  # float32 products may be TF32
                part = weighted @ weighted[:, : gram.shape[2]].mT
                part[:, 0, 0] = total
            # Squares overflow where the block's precision would have them overflow.
            gram[some] += part.where(part.to(jacobian.dtype).isfinite(), torch.inf)

        self._each_piece(programs, block, add)

    def _each_piece(
        self, programs: Linked, block: Block, use: Callable[[slice, slice, Tensor], None]
    ) -> None:
        """Works to a budget. A piece that the device has no room for is done again in halves."""
        count, total = len(programs.trees), block.columns.shape[1]
        pending = [(slice(0, count), slice(0, total))] if count else []
        while pending:
            some, rows = pending.pop()
            many, long = some.stop - some.start, rows.stop - rows.start
            smallest = many == 1 and long <= ROW_MULTIPLE
            budget = _CELLS[block.columns.device.type] >> self.halvings
            if smallest or many * long * self.cells_per_row(programs) <= budget:
                try:
                    use(
                        some,
                        rows,
                        self.run(
                            programs if many == count else programs[some], block.columns[:, rows]
                        ),
                    )
                    continue
                except torch.OutOfMemoryError:
                    if smallest:
                        raise
                    self.halvings += many * long * self.cells_per_row(programs) > budget // 2
            if many > 1 and long <= _LEAST_ROWS:
                pending += [(half, rows) for half in _halves(some, 1)]
            else:
                pending += [(some, half) for half in _halves(rows, ROW_MULTIPLE)]


def _halves(whole: slice, unit: int) -> tuple[slice, slice]:
    middle = whole.start + (whole.stop - whole.start) // (2 * unit) * unit
    return slice(middle, whole.stop), slice(whole.start, middle)
