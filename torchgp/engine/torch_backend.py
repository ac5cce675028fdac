"""The `torch` back end: nodes grouped by depth and operator, one torch call for each group."""

from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import FIRST_OPERATOR, FIRST_VARIABLE
from torchgp.engine.data import moved
from torchgp.engine.linking import Linked
from torchgp.engine.piecewise import PiecewiseBackend
from torchgp.language.operators import Operator


class _Group(NamedTuple):
    op: Operator
    nodes: Tensor  # (nodes,): rows of the tape
    arguments: list[Tensor]  # one (nodes,) for each argument


class TorchBackend(PiecewiseBackend):
    """Plain torch calls, which run any operator on any device."""

    name = "torch"

    def cells_per_row(self, programs: Linked) -> int:
        return 2 * programs.trees.width

    def run(self, programs: Linked, columns: Tensor) -> Tensor:
        return _Plan(programs, self.device).run(columns)


class _Plan:
    """The order in which to compute some programs' nodes, which lie end to end on a tape."""

    def __init__(self, programs: Linked, device: torch.device) -> None:
        trees, slots = programs.trees, programs.slots.cpu()
        trees = trees.to("cpu") if trees.device.type != "cpu" else trees
        used = trees.positions < trees.sizes[:, None]
        codes, self.constants = trees.codes[used], moved(programs.constants.cpu()[used], device)
        self.width = 1 + programs.parameters.shape[1]
        tuned = slots[used].nonzero()[:, 0]
        columns = (torch.arange(len(trees))[:, None] * self.width + slots)[used][tuned]
        indices = [codes, trees.sizes.cumsum(0) - 1, tuned, columns]

        inner = trees.arities[used].nonzero()[:, 0]
        lengths = (trees.positions + 1 - trees.starts)[used]
        keys, order = (trees.depths[used] * FIRST_VARIABLE + codes)[inner].sort()
        keys, counts = keys.unique_consecutive(return_counts=True)
        ops = []  # from the root down
        for key, nodes in zip(keys.tolist(), inner[order].split(counts.tolist()), strict=False):
            op = trees.vocabulary.operators[key % FIRST_VARIABLE - FIRST_OPERATOR]
            arguments = [nodes - 1]
            while len(arguments) < op.arity:
                arguments.insert(0, arguments[0] - lengths[arguments[0]])
            ops.append(op)
            indices += [nodes, *arguments]

        if device.type != "cpu":  # in one copy
            indices = list(moved(torch.cat(indices), device).split([len(each) for each in indices]))
        sent = iter(indices)
        self.codes, self.roots, self.tuned, self.columns = islice(sent, 4)
        self.groups = [_Group(op, next(sent), list(islice(sent, op.arity))) for op in ops]

    def run(self, columns: Tensor) -> Tensor:
        tape = columns[(self.codes - FIRST_VARIABLE).clamp(min=0)]
        tape = tape.where(
            self.codes[:, None] >= FIRST_VARIABLE, self.constants.to(tape.dtype)[:, None]
        )
        for op, nodes, arguments in reversed(self.groups):
            tape[nodes] = op.function(*(tape[each] for each in arguments)).to(tape.dtype)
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
            operands = [tape[each] for each in arguments]
            if op.opaque is None and op.derivative is not None:
                partials = op.derivative(tape[nodes], *operands)
            else:
                partials = _autograd(op, operands)
            above = adjoints[nodes]
            for each, partial in zip(arguments, partials, strict=True):
                adjoints[each] = (above * partial).nan_to_num(0.0, 0.0, 0.0)
        return adjoints


@torch.inference_mode(False)
@torch.enable_grad()
def _autograd(op: Operator, operands: list[Tensor]) -> tuple[Any, ...]:
    leaves = [each.clone().requires_grad_() for each in operands]
    total = op.function(*(leaf.clone() for leaf in leaves)).sum()
    if not total.requires_grad:  # such as a comparison
        return (0,) * op.arity
    return torch.autograd.grad(total, leaves, allow_unused=True, materialize_grads=True)
