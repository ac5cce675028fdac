"""What a search hands back: formulas with their losses."""

from dataclasses import dataclass

from torchgp.language.expression import Expression


@dataclass(frozen=True)
class Member:
    """One formula of a front: no smaller formula that was found has a lower loss."""

    expression: Expression
    loss: float  # the mean squared error, in the target's units
    r2: float
    validation_loss: float | None = None  # on held-out rows, where there are any

    @property
    def size(self) -> int:
        return self.expression.size


@dataclass(frozen=True)
class Result:
    """A finished search."""

    front: tuple[Member, ...]  # smallest first, scored in float64 on all training rows
    pick: int  # the position in `front` of the default formula
    generations: int
    evaluations: int
    seed: int
    stop_reason: str

    @property
    def best(self) -> Member:
        return self.front[self.pick]
