"""A batch of trees as padded postfix tensors, and what can be read from their shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE, FIXED, PAD, Vocabulary
from torchgp.engine.kernels import kernel
from torchgp.language.expression import Expression


@dataclass(frozen=True, eq=False)
class Trees:
    """Each row is a tree, or several end to end, then padding. Roots come last in their trees,
    so a subtree is a slice.
    """

    codes: Tensor  # (programs, nodes) int64
    constants: Tensor  # (programs, nodes) float64; zero where the node is no constant
    vocabulary: Vocabulary

    @classmethod
    def of(
        cls, expressions: Sequence[Expression], vocabulary: Vocabulary, device: torch.device | str
    ) -> Self:
        """`expressions` as padded rows."""
        width = max((each.size for each in expressions), default=1)
        rows = [
            [vocabulary.encode(node) for node in each.nodes] + [(PAD, 0.0)] * (width - each.size)
            for each in expressions
        ]
        pairs = torch.tensor(rows, dtype=torch.float64, device=device).view(-1, width, 2)
        return cls(pairs[..., 0].long(), pairs[..., 1].contiguous(), vocabulary)

    @classmethod
    def stack(cls, batches: Sequence["Trees"]) -> Self:
        """All the trees of `batches`, in order."""
        shape = sum(len(each) for each in batches), max(each.width for each in batches)
        codes, constants, first = np.zeros(shape, np.int64), np.zeros(shape), 0
        for each in batches:
            place = slice(first, first := first + len(each)), slice(each.width)
            codes[place], constants[place] = (t.numpy(force=True) for t in each.nodes)
        stacked = cls(torch.from_numpy(codes), torch.from_numpy(constants), batches[0].vocabulary)
        return stacked if batches[0].codes.is_cpu else stacked.to(batches[0].device)

    @property
    def nodes(self) -> tuple[Tensor, Tensor]:
        """The codes and the constants."""
        return self.codes, self.constants

    def expressions(self) -> list[Expression]:
        """Each row as an `Expression`."""
        decode, variables = self.vocabulary.decode, self.vocabulary.variables
        return [
            Expression(tuple(map(decode, codes[:size], constants)), variables)
            for codes, constants, size in zip(
                self.codes.tolist(), self.constants.tolist(), self.sizes.tolist(), strict=True
            )
        ]

    def __len__(self) -> int:
        return self.codes.shape[0]

    def __getitem__(self, rows: Any) -> Self:
        rows = [rows] if isinstance(rows, int) else rows
        if isinstance(rows, Tensor) and rows.dtype == torch.long and rows.device == self.device:
            return self.with_nodes(*(each.index_select(0, rows) for each in self.nodes))  # faster
        return self.with_nodes(self.codes[rows], self.constants[rows])

    def with_nodes(self, codes: Tensor, constants: Tensor) -> Self:
        """Other trees in the same vocabulary."""
        return type(self)(codes, constants, self.vocabulary)

    def with_constants(self, constants: Tensor) -> Self:
        """The same trees, which keep what is known of their shape, with other constants."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), constants=constants)
        return twin

    def shape_hashes(self) -> Tensor:
        """(programs,) int64: equal for trees that differ only in the values of their constants."""
        keys = torch.Generator().manual_seed(0)
        return (self.codes * torch.randint(2**62, (self.width,), generator=keys, device="cpu")).sum(
            1
        )

    def to(self, device: torch.device | str) -> Self:
        """The same trees on `device`."""
        return self.with_nodes(self.codes.to(device), self.constants.to(device))

    def resized(self, width: int) -> Self:
        """Padded or cut to `width` nodes."""
        if width == self.width:
            return self
        extra = (0, width - self.width)
        return self.with_nodes(pad(self.codes, extra), pad(self.constants, extra))

    def where(self, keep: Tensor, other: "Trees") -> Self:
        """These trees where `keep` (programs,) holds, and those of `other` elsewhere."""
        place = torch.arange(len(self), device=self.device)
        return type(self).stack([self, other])[place.where(keep, place + len(self))]

    @property
    def device(self) -> torch.device:
        """Where the tensors are."""
        return self.codes.device

    @property
    def width(self) -> int:
        """The nodes in a row, padding included."""
        return self.codes.shape[1]

    @cached_property
    def positions(self) -> Tensor:  # (nodes,)
        """0, 1, 2 and so on, along a row."""
        return torch.arange(self.width, device=self.device)

    @cached_property
    def sizes(self) -> Tensor:
        """(programs,): the nodes of each."""
        return kernel("shapes", "sizes")(self.codes)

    @cached_property
    def is_constant(self) -> Tensor:
        """(programs, nodes), as are all below."""
        return (self.codes == CONSTANT) | (self.codes == FIXED)

    @cached_property
    def is_variable(self) -> Tensor:
        """Whether each node is a column, or a function's argument."""
        return self.codes >= FIRST_VARIABLE

    @cached_property
    def _shape(self) -> tuple[Tensor, ...]:
        return kernel("shapes", "shape")(self.codes, self.vocabulary.arity_table)

    @property
    def arities(self) -> Tensor:
        """The arguments of each node."""
        return self._shape[0]

    @property
    def heights(self) -> Tensor:
        """How many values are on the stack after each node. Padding counts as a leaf."""
        return self._shape[1]

    @property
    def starts(self) -> Tensor:
        """Where each node's subtree begins."""
        return self._shape[2]

    @property
    def parents(self) -> Tensor:
        """Each node's parent. The root and the padding are their own."""
        return self._shape[3]

    @property
    def depths(self) -> Tensor:
        """The number of nodes from the root to each node, both included."""
        return self._shape[4]

    @property
    def parts(self) -> Tensor:
        """Which of its row's trees each node belongs to. Padding comes after the last."""
        return self._shape[5]

    def root_of(self, part: Tensor | int) -> Tensor:
        """(programs,): the root of one `part`, (programs, 1) or the same for all, of each row."""
        return (self.parts <= part).sum(1) - 1

    def inherited(self, marks: Tensor) -> Tensor:
        """For each node, the sum of the integer `marks` on it and its ancestors."""
        return kernel("shapes", "along_parents")(self.parents, marks.long(), True)

    def contained(self, marks: Tensor) -> Tensor:
        """For each node, the sum of the integer `marks` in its subtree."""
        return kernel("shapes", "along_parents")(self.parents, marks.long(), False)

    def start_of(self, node: Tensor) -> Tensor:
        """Where the subtree of one node (programs,) of each tree begins."""
        return self.starts.gather(1, node[:, None])[:, 0]
