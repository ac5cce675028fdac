"""The link step: from a population's trees to the plain programs that back ends run."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.expansion import Expansion, Nodes, expansion
from torchgp.engine.kernels import kernel
from torchgp.engine.trees import Trees


@dataclass(frozen=True, eq=False)
class Linked:
    """Trees of primitives and opaque operators, whose tuned constants index a vector of parameters.

    A shared constant is a repeated slot. A frozen one has no slot, and keeps its value in `trees`.
    """

    trees: Trees
    slots: Tensor  # (programs, nodes): 1 + the index of the node's parameter, or 0
    parameters: Tensor  # (programs, parameters) float64, zero where a program has fewer

    def at(self, parameters: Tensor) -> "Linked":
        """The same programs with other parameters."""
        return Linked(self.trees, self.slots, parameters)

    def frozen(self) -> "Linked":
        """The same programs, with no parameters."""
        if self.parameters.shape[1] == 0:
            return self
        trees = self.trees.with_constants(self.constants)
        return Linked(trees, torch.zeros_like(self.slots), self.parameters[:, :0])

    def __getitem__(self, rows: slice | Tensor) -> "Linked":
        return Linked(self.trees[rows], self.slots[rows], self.parameters[rows])

    @property
    def constants(self) -> Tensor:  # (programs, nodes)
        """The trees' constants, with the parameters in their slots."""
        return kernel("shapes", "written")(self.trees.constants, self.slots, self.parameters)


def link(trees: Trees, tuned: Tensor | None = None) -> Linked:
    """Links one tree a row; the constants marked in `tuned` (programs, nodes) become parameters."""
    programs = _parametrised(trees, tuned)
    return _expanded(programs, expansion(trees))[0] if trees.vocabulary.expands else programs


def link_outputs(
    individuals: Trees,
    architecture: Architecture,
    tuned: Tensor | None = None,
    outputs: Sequence[Nodes] | None = None,
) -> list[Linked]:
    """As `link`, for each output or other formula of the parts. All share their parameters."""
    if architecture.is_plain and outputs in (None, architecture.outputs):
        return [link(individuals, tuned)]
    return _expanded(
        _parametrised(individuals, tuned), expansion(individuals, architecture, outputs)
    )


def _parametrised(trees: Trees, tuned: Tensor | None) -> Linked:
    if tuned is None:
        return Linked(trees, torch.zeros_like(trees.codes), trees.constants[:, :0])
    slots, parameters = kernel("shapes", "parameters")(tuned, trees.constants)
    if trees.constants.requires_grad:  # the same values, by a way that autograd can follow
        parameters = parameters.index_put(
            (tuned.nonzero()[:, 0], slots[tuned] - 1), trees.constants[tuned]
        )
    return Linked(trees, slots, parameters)


def _expanded(programs: Linked, found: Expansion) -> list[Linked]:
    trees, parameters = programs.trees, programs.parameters
    constants = found.gather(trees.constants.detach(), found.pool)
    slots = torch.zeros_like(found.codes)
    if parameters.shape[1]:
        slots = found.gather(programs.slots, slots.new_zeros(len(found.pool)))
    return [
        Linked(trees.with_nodes(found.codes[output], constants[output]), slots[output], parameters)
        for output in range(len(found.codes))
    ]


def write_back(trees: Trees, tuned: Tensor, parameters: Tensor) -> Tensor:
    """The constants of `trees`, with `parameters` in the places that `link` took them from."""
    slots = kernel("shapes", "parameters")(tuned, trees.constants)[0]
    return Linked(trees, slots, parameters).constants
