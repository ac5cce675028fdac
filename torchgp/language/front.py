"""What a search hands back: formulas with their losses."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torchgp.language.expression import Expression


@dataclass(frozen=True)
class Uncertainty:
    """What the data says of a formula's constants, given that the formula is right."""

    #: By `Expression.constants`. The row of a constant that was held fixed is zero.
    covariance: tuple[tuple[float, ...], ...]
    noise: float  # the variance of a new row about the formula, at a weight of 1
    freedom: int  # rows less fitted constants


@dataclass(frozen=True)
class Member:
    """One formula of a front: no smaller formula that was found has a lower loss."""

    expression: Expression
    loss: float  # by default the mean squared error, in the target's units
    #: Where no numbers are predicted, the share of the simplest formula's loss that is saved.
    r2: float
    validation_loss: float | None = None  # on held-out rows, where there are any
    accuracy: float | None = None  # of a classifier
    reduced_chi2: float | None = None  # where the target's errors are known
    #: Each group's constants, which `expression` takes as variables after the table's.
    groups: Mapping[str, tuple[float, ...]] | None = field(default=None, hash=False)
    uncertainty: Uncertainty | None = field(default=None, repr=False)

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
    #: If not, the front is as the search left it, and may be scored on a sample of the rows.
    polished: bool = True

    @property
    def best(self) -> Member:
        return self.front[self.pick]


def group_name(label: object) -> str:
    """A label as a key of `Member.groups`. 3, 3.0 and "3" are one group."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)
