"""Programs that a simulator calls step by step, each on inputs of its own."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.linking import Linked
from torchgp.engine.trees import Trees
from torchgp.errors import DataError


class Policy:
    """Maps inputs (programs, ..., variables) to outputs (programs, ...), or (..., members).

    `len(policy)` is the number of programs, which differs from call to call of the fitness.
    """

    def __init__(self, members: Sequence[Linked], is_team: bool, backend: Backend) -> None:
        self._members, self._is_team, self._backend = members, is_team, backend
        self.device = members[0].trees.device
        self._row = Data(members[0].parameters.new_zeros(1, 0))
        self._laid_out: dict[int, tuple[Trees, Tensor]] = {}

    def __len__(self) -> int:
        return len(self._members[0].trees)

    def __call__(self, inputs: Tensor) -> Tensor:
        variables = len(self._members[0].trees.vocabulary.variables)
        if inputs.ndim < 2 or len(inputs) != len(self) or inputs.shape[-1] != variables:
            raise DataError(
                f"a policy takes inputs of the shape ({len(self)}, ..., {variables}), "
                f"for its programs and variables, not {tuple(inputs.shape)}"
            )
        flat = inputs.detach().flatten(0, -2).to(self.device, torch.float64)
        trees, slots = self._for(len(flat) // len(self))
        programs = Linked(trees, slots, flat.repeat(len(self._members), 1))
        values = self._backend.values(programs, self._row).view(-1, *inputs.shape[:-1])
        values = values.to(inputs.dtype) if inputs.is_floating_point() else values
        return values.movedim(0, -1) if self._is_team else values[0]

    def _for(self, episodes: int) -> tuple[Trees, Tensor]:
        """Each program once for each of its inputs, which it takes as parameters."""
        if episodes not in self._laid_out:
            trees = Trees.stack([each.frozen().trees for each in self._members])
            trees = trees[torch.arange(len(trees), device=self.device).repeat_interleave(episodes)]
            slots = (trees.codes - FIRST_VARIABLE + 1) * trees.is_variable
            codes = trees.codes.masked_fill(trees.is_variable, CONSTANT)
            self._laid_out[episodes] = trees.with_nodes(codes, trees.constants), slots
        return self._laid_out[episodes]
