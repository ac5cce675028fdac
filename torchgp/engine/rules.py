"""Limits that a user puts on trees. Each marks the programs (programs,) that keep to it."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from torchgp.engine.trees import Trees

Rule = Callable[[Trees], Tensor]


@dataclass(frozen=True)
class Nesting:
    """Below an `outer` operator, no path has more than `most` of the `inner` one."""

    outer: int
    inner: int
    most: int

    def __call__(self, trees: Trees) -> Tensor:
        outer = (trees.codes == self.outer).long()
        within = (trees.codes == self.inner) & (trees.inherited(outer) > outer)
        return trees.inherited(within).amax(1) <= self.most


@dataclass(frozen=True)
class ArgumentSize:
    """One argument of an operator has `most` nodes at most or, if that is None, is a constant."""

    code: int
    position: int  # from zero
    most: int | None

    def __call__(self, trees: Trees) -> Tensor:
        parents = trees.parents
        here = (trees.codes.gather(1, parents) == self.code) & (parents != trees.positions)
        here &= trees.heights - trees.heights.gather(1, parents) == self.position
        if self.most is None:
            return ~(here & ((trees.arities > 0) | trees.is_variable)).any(1)
        return ~(here & (trees.positions - trees.starts >= self.most)).any(1)


def whole_constants(trees: Trees) -> Tensor:
    """Marks the trees whose constants are all whole numbers."""
    return (trees.constants.frac() == 0).all(1)
