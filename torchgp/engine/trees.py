"""A batch of trees as padded postfix tensors, and what can be read from their shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE, FIXED, PAD, Vocabulary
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
        width = max(each.width for each in batches)
        wide = [each.resized(width) for each in batches]
        return cls(
            torch.cat([each.codes for each in wide]),
            torch.cat([each.constants for each in wide]),
            batches[0].vocabulary,
        )

    def expressions(self) -> list[Expression]:
        decode, variables = self.vocabulary.decode, self.vocabulary.variables
        return [
            Expression(tuple(map(decode, codes[:size], constants)), variables)
            for codes, constants, size in zip(
                self.codes.tolist(), self.constants.tolist(), self.sizes.tolist(), strict=True
            )
        ]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Self:
        rows = [rows] if isinstance(rows, int) else rows
        return self.with_nodes(self.codes[rows], self.constants[rows])

    def with_nodes(self, codes: Tensor, constants: Tensor) -> Self:
        return type(self)(codes, constants, self.vocabulary)

    def with_constants(self, constants: Tensor) -> Self:
        """The same trees, which keep what is known of their shape, with other constants."""
        twin = replace(self, constants=constants)
        vars(twin).update(vars(self), constants=constants)
        return twin

    def to(self, device: torch.device | str) -> Self:
        return self.with_nodes(self.codes.to(device), self.constants.to(device))

    def resized(self, width: int) -> Self:
        """Padded or cut to `width` nodes."""
        if width == self.width:
            return self
        extra = (0, width - self.width)
        return self.with_nodes(pad(self.codes, extra), pad(self.constants, extra))

    def where(self, keep: Tensor, other: "Trees") -> Self:
        """These trees where `keep` (programs,) holds, and those of `other` elsewhere."""
        width = max(self.width, other.width)
        a, b, keep = self.resized(width), other.resized(width), keep[:, None]
        return self.with_nodes(a.codes.where(keep, b.codes), a.constants.where(keep, b.constants))

    @property
    def device(self) -> torch.device:
        return self.codes.device

    @property
    def width(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def positions(self) -> Tensor:  # (nodes,)
        return torch.arange(self.width, device=self.device)

    @cached_property
    def sizes(self) -> Tensor:  # (programs,)
        return self.codes.count_nonzero(1)

    @cached_property
    def arities(self) -> Tensor:  # (programs, nodes), as are all below
        return self.vocabulary.arity(self.codes)

    @cached_property
    def is_constant(self) -> Tensor:
        return (self.codes == CONSTANT) | (self.codes == FIXED)

    @cached_property
    def is_variable(self) -> Tensor:
        return self.codes >= FIRST_VARIABLE

    @cached_property
    def heights(self) -> Tensor:
        """How many values are on the stack after each node. Padding counts as a leaf."""
        return (1 - self.arities).cumsum(1)

    @cached_property
    def parts(self) -> Tensor:
        """Which of its row's trees each node belongs to. Padding comes after the last."""
        return self.heights.flip(1).cummin(1).values.flip(1) - 1

    def root_of(self, part: Tensor | int) -> Tensor:
        """(programs,): the root of one `part`, (programs, 1) or the same for all, of each row."""
        return (self.parts <= part).sum(1) - 1

    @cached_property
    def starts(self) -> Tensor:
        """Where each node's subtree begins: at the last leaf that reached the node's height."""
        # One flat sort of small integers is a radix sort, many times faster than one for each row.
        order = self.heights.short().flatten().sort(stable=True).indices
        is_leaf = (self.arities == 0).flatten().gather(0, order)
        number, positions = is_leaf.cumsum(0), self.positions.repeat(len(self)).gather(0, order)
        leaves = order.new_empty(len(order) + 1).scatter_(0, number * is_leaf, positions)
        positions = leaves.gather(0, number)
        return torch.empty_like(order).scatter_(0, order, positions).view_as(self.codes)

    @cached_property
    def depths(self) -> Tensor:
        """The number of nodes from the root to each node, both included."""
        return self.inherited(torch.ones_like(self.codes))

    @cached_property
    def parents(self) -> Tensor:
        """Each node's parent. The root and the padding are their own."""
        own = self.positions.expand_as(self.codes)
        parents, child = pad(own, (0, 1)), own - 1
        for argument in range(self.vocabulary.widest):
            parents.scatter_(1, child.where(self.arities > argument, self.width), own)
            child = self.starts.gather(1, child.clamp(min=0)) - 1
        return parents[:, :-1]

    def inherited(self, marks: Tensor) -> Tensor:
        """For each node, the sum of the integer `marks` on it and its ancestors."""
        marks = marks.long()
        opened = torch.zeros_like(marks).scatter_add_(1, self.starts, marks)
        return (opened - marks).cumsum(1) + marks

    def contained(self, marks: Tensor) -> Tensor:
        """For each node, the sum of the integer `marks` in its subtree."""
        running = pad(marks.cumsum(1), (1, 0))
        return running[:, 1:] - running.gather(1, self.starts)

    def start_of(self, node: Tensor) -> Tensor:
        """Where the subtree of one node (programs,) of each tree begins."""
        node = node[:, None]
        level = (self.heights == self.heights.gather(1, node)) & (self.arities == 0)
        return (self.positions * (level & (self.positions <= node))).amax(1)
