"""The `torch` back end: nodes grouped by depth and operator, one torch call for each group."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import FIRST_OPERATOR, FIRST_VARIABLE
from torchgp.engine.data import Block
from torchgp.engine.linking import Linked
from torchgp.language.operators import Operator

_TAPE_CELLS = {"cpu": 1 << 23}
_DEVICE_TAPE_CELLS = 1 << 27
_LEAST_ROWS = 256  # on a tape; programs are split before rows are cut finer


class _Group(NamedTuple):
    op: Operator
    nodes: Tensor  # (nodes,): rows of the tape
    arguments: list[Tensor]  # one (nodes,) for each argument


class TorchBackend(Backend):
    name = "torch"

    def block_jacobian(self, programs: Linked, block: Block) -> Tensor:
        count, parameters = programs.parameters.shape
        result = block.columns.new_empty(count, 1 + parameters, block.columns.shape[1])
        for some, rows, jacobian in _pieces(programs, block):
            result[some, :, rows] = jacobian
        return result

    def add_gram(self, programs: Linked, block: Block, ceiling: Tensor, gram: Tensor) -> None:
        for some, rows, jacobian in _pieces(programs, block):
            jacobian[:, 0] = block.columns[-2, rows] - jacobian[:, 0]
            weighted = (jacobian * block.columns[-1, rows]).double()
            part = weighted @ weighted.mT
            # Squares overflow where the block's precision would have them overflow.
            gram[some] += part.where(part.to(jacobian.dtype).isfinite(), torch.inf)


def _pieces(programs: Linked, block: Block) -> Iterator[tuple[slice, slice, Tensor]]:
    """The Jacobian in pieces of programs and rows, each on a tape of bounded size."""
    cells = _TAPE_CELLS.get(block.columns.device.type, _DEVICE_TAPE_CELLS)
    batch = max(cells // (_LEAST_ROWS * programs.trees.width), 1)
    for first in range(0, len(programs.trees), batch):
        some = slice(first, first + batch)
        plan = _Plan(programs[some])
        step = max(cells // len(plan.codes), 1)
        for row in range(0, block.columns.shape[1], step):
            rows = slice(row, row + step)
            yield some, rows, plan.run(block.columns[:, rows])


class _Plan:
    """The order in which to compute some programs' nodes, which lie end to end on a tape."""

    def __init__(self, programs: Linked) -> None:
        trees = programs.trees
        used = trees.positions < trees.sizes[:, None]
        self.codes, self.constants = trees.codes[used], programs.constants[used]
        self.roots = trees.sizes.cumsum(0) - 1
        self.is_variable = self.codes >= FIRST_VARIABLE
        self.width = 1 + programs.parameters.shape[1]
        own = torch.arange(len(trees), device=trees.device)[:, None]
        self.tuned = programs.slots[used].nonzero()[:, 0]
        self.columns = (own * self.width + programs.slots)[used][self.tuned]

        inner = trees.arities[used].nonzero()[:, 0]
        lengths = (trees.positions + 1 - trees.starts)[used]
        keys, order = (trees.depths[used] * FIRST_VARIABLE + self.codes)[inner].sort()
        keys, counts = keys.unique_consecutive(return_counts=True)
        self.groups: list[_Group] = []  # from the root down
        for key, nodes in zip(keys.tolist(), inner[order].split(counts.tolist()), strict=False):
            op = trees.vocabulary.operators[key % FIRST_VARIABLE - FIRST_OPERATOR]
            arguments = [nodes - 1]
            while len(arguments) < op.arity:
                arguments.insert(0, arguments[0] - lengths[arguments[0]])
            self.groups.append(_Group(op, nodes, arguments))

    def run(self, columns: Tensor) -> Tensor:
        tape = columns[(self.codes - FIRST_VARIABLE).clamp(min=0)]
        tape = tape.where(self.is_variable[:, None], self.constants.to(tape.dtype)[:, None])
        for op, nodes, arguments in reversed(self.groups):
            tape[nodes] = op.function(*(tape[each] for each in arguments))
        result = tape.new_zeros(len(self.roots), self.width, tape.shape[1])
        result[:, 0] = tape[self.roots]
        if self.width > 1:
            adjoints = self._adjoints(tape)[self.tuned]
            # Unlike index_add_, this sums a shared constant's terms in a fixed order on CUDA.
            result.flatten(0, 1).index_put_((self.columns,), adjoints, accumulate=True)
        return result

    def _adjoints(self, tape: Tensor) -> Tensor:
        adjoints = torch.ones_like(tape)
        for op, nodes, arguments in self.groups:
            assert op.derivative is not None, "linking leaves only built-in operators"
            partials = op.derivative(tape[nodes], *(tape[each] for each in arguments))
            above = adjoints[nodes]
            for each, partial in zip(arguments, partials, strict=True):
                adjoints[each] = (above * partial).nan_to_num(0.0, 0.0, 0.0)
        return adjoints
