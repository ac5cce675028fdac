"""The link step: from a population's trees to the plain programs that back ends run."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.codes import CONSTANT, FIRST_DEFINED, FIXED
from torchgp.engine.editing import splice, substitute, subtree
from torchgp.engine.shapes import FIXED_PARAMETERS, fixed_room
from torchgp.engine.trees import Trees
from torchgp.language.tracing import definition


@dataclass(frozen=True, eq=False)
class Linked:
    """Trees of built-in operators, whose tuned constants index a vector of parameters.

    A shared constant is a repeated slot. A frozen one has no slot, and keeps its value in `trees`.
    """

    trees: Trees
    slots: Tensor  # (programs, nodes): 1 + the index of the node's parameter, or 0
    parameters: Tensor  # (programs, parameters) float64, zero where a program has fewer

    def at(self, parameters: Tensor) -> "Linked":
        return replace(self, parameters=parameters)

    def frozen(self) -> "Linked":
        """The same programs, with no parameters."""
        if self.parameters.shape[1] == 0:
            return self
        trees = self.trees.with_constants(self.constants)
        return Linked(trees, torch.zeros_like(self.slots), self.parameters[:, :0])

    def __getitem__(self, rows: slice) -> "Linked":
        return Linked(self.trees[rows], self.slots[rows], self.parameters[rows])

    @property
    def constants(self) -> Tensor:  # (programs, nodes)
        return _write(self.trees.constants, self.slots, self.parameters)


def link(trees: Trees, tuned: Tensor | None = None) -> Linked:
    """Links `trees`; the constants marked in `tuned` (programs, nodes) become parameters."""
    if tuned is None:
        slots, parameters = torch.zeros_like(trees.codes), trees.constants[:, :0]
    else:
        slots = _slots(tuned)
        count = FIXED_PARAMETERS if fixed_room() else int(slots.max()) if len(trees) else 0
        parameters = trees.constants.new_zeros(len(trees), count + 1)
        parameters = parameters.scatter(1, slots, trees.constants.where(slots > 0, 0.0))[:, 1:]
    if trees.vocabulary.defined:
        # Slots ride through the expansion in place of the constants' values.
        codes = trees.codes.masked_fill(trees.is_constant, FIXED).masked_fill(slots > 0, CONSTANT)
        trees = _expand(trees.with_nodes(codes, trees.constants.detach().where(slots == 0, slots)))
        slots = trees.constants.where(trees.codes == CONSTANT, 0.0).long()
    return Linked(trees, slots, parameters)


def write_back(trees: Trees, tuned: Tensor, parameters: Tensor) -> Tensor:
    """The constants of `trees`, with `parameters` in the places that `link` took them from."""
    return _write(trees.constants, _slots(tuned), parameters)


def _slots(tuned: Tensor) -> Tensor:
    slots = tuned.cumsum(1) * tuned
    return slots * (slots <= FIXED_PARAMETERS) if fixed_room() else slots


def _write(constants: Tensor, slots: Tensor, parameters: Tensor) -> Tensor:
    return pad(parameters, (1, 0)).gather(1, slots).where(slots > 0, constants)


def _expand(trees: Trees) -> Trees:
    """Replaces defined operators by their definitions, one in each tree at a time."""
    defined = trees.vocabulary.defined
    forms = Trees.of([definition(op) for op in defined], trees.vocabulary, trees.device)
    forms = forms.with_nodes(forms.codes.masked_fill(forms.is_constant, FIXED), forms.constants)
    while (calls := (trees.codes >= FIRST_DEFINED) & ~trees.is_variable).any():
        found, node = calls.max(1)
        arity = trees.arities.gather(1, node[:, None])[:, 0]
        arguments, last = [], node - 1
        for index in reversed(range(max(op.arity for op in defined))):
            arguments.append(subtree(trees, last.clamp(min=0)))
            last = last - arguments[-1].sizes * (index < arity)
        which = (trees.codes.gather(1, node[:, None])[:, 0] - FIRST_DEFINED) * found
        bodies = substitute(forms[which], arguments[::-1])
        trees = splice(trees, node, bodies).where(found, trees)
        trees = trees.resized(int(trees.sizes.max()))
    return trees
