"""From postfix trees to the instructions that the kernels read: one for each operator."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import FIRST_VARIABLE, PAD
from torchgp.engine.linking import Linked

#: An instruction is eight words. An operand is a kind, and an index whose meaning follows from it.
WORDS = 8
CODE, NODE, KIND_A, INDEX_A, KIND_B, INDEX_B, SLOT_A, SLOT_B = range(WORDS)
#: The index of a column is its number, and that of the others their node. Of two results, LATER
#: is the one computed last. ABSENT is a unary operator's second argument.
COLUMN, LITERAL, LATER, EARLIER, ABSENT = range(5)
COPY = PAD  # the code of a tree that is one leaf
#: With the larger argument computed first, a tree needs 191 nodes to hold seven results at once.
STACK_WIDTH = 190


class Lowered(NamedTuple):
    instructions: Tensor  # (programs, nodes, WORDS) int32
    counts: Tensor  # (programs,) int32


def lower(programs: Linked) -> Lowered:
    trees = programs.trees
    own, arities = trees.positions.expand_as(trees.codes), trees.arities
    lengths, binary, lone = (
        own + 1 - trees.starts,
        arities == 2,
        (trees.sizes[:, None] == 1) & (own == 0),
    )
    right = (own - 1).clamp(min=0)
    left = (trees.starts.gather(1, right) - 1).where(binary, right)
    swapped = binary & (lengths.gather(1, right) > lengths.gather(1, left))

    # Swapping two arguments moves each, and all below it, by the length of the other.
    is_right = own == trees.parents - 1
    sibling = left.gather(1, trees.parents).where(is_right, right.gather(1, trees.parents))
    moves = swapped.gather(1, trees.parents) & (trees.parents != own)
    place = own + trees.inherited(lengths.gather(1, sibling) * moves * (1 - 2 * is_right.long()))

    def operand(node: Tensor, other: Tensor, goes_first: Tensor) -> list[Tensor]:
        code, inner = trees.codes.gather(1, node), arities.gather(1, node) > 0
        waits = binary & goes_first & (arities.gather(1, other) > 0)
        is_column = code >= FIRST_VARIABLE
        kind = torch.where(waits, EARLIER, LATER).where(
            inner, torch.where(is_column, COLUMN, LITERAL)
        )
        return [kind, (code - FIRST_VARIABLE).where(is_column, node)]

    (kind_a, index_a), (kind_b, index_b) = (
        operand(left, right, ~swapped),
        operand(right, left, swapped),
    )
    slots = programs.slots.gather(1, left), programs.slots.gather(1, right) * binary
    code = trees.codes.masked_fill(lone, COPY)
    words = torch.stack(
        [code, own, kind_a, index_a, kind_b.where(binary, ABSENT), index_b, *slots], 2
    )
    emitted = (arities > 0) | lone
    order = place.where(emitted, trees.width).argsort(dim=1, stable=True)
    return Lowered(words.int().gather(1, order[..., None].expand_as(words)), emitted.sum(1).int())
