"""What a search hands back: formulas with their losses."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from unicodedata import normalize

from torchgp.language.expression import Expression
from torchgp.language.noise import Noise
from torchgp.language.shapes import Shapes
from torchgp.language.system import Start
from torchgp.language.transform import Transform

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Uncertainty:
    """What the data says of a formula's constants, given that the formula is right."""

    #: By `Expression.constants`. The row of a constant that was held fixed is zero.
    covariance: Matrix
    #: The variance of a new row about the formula, at a weight of 1. Where noise was learnt, it is
    #: the square of the scale that such noise has about this formula.
    noise: float
    freedom: int  # rows less fitted constants
    #: For each group that has errors, a row for each of its constants: their covariance with the
    #: formula's numbers, which all groups share, and then with each other.
    groups: Mapping[str, Matrix] | None = field(default=None, hash=False)
    noises: tuple[float, ...] = ()  # `noise` for each target of a team


@dataclass(frozen=True)
class Member:
    """One formula of a front: no smaller formula that was found has a lower loss."""

    expression: Expression
    loss: float  # by default the mean squared error, weighted by the noise that was found
    #: Where no numbers are predicted, the share of the simplest formula's loss that is saved.
    r2: float
    validation_loss: float | None = None  # on held-out rows, where there are any
    accuracy: float | None = None  # of a classifier
    reduced_chi2: float | None = None  # where the target's errors are known
    #: Each group's constants, which `expression` takes as variables after the table's.
    groups: Mapping[str, tuple[float, ...]] | None = field(default=None, hash=False)
    uncertainty: Uncertainty | None = field(default=None, repr=False)
    #: Rounding the constants to fewer significant digits spoils the fit, or a proof of shapes.
    least_digits: int = field(default=1, repr=False)
    r2_by_target: tuple[float, ...] = field(default=(), repr=False)  # of a team; `r2` is the mean
    weighted: bool = field(default=False, repr=False)  # whether R² counts rows by given weights
    #: By `Expression.constants`, if the user named any: what the number stands for, as "b" or "-b".
    names: tuple[str | None, ...] = field(default=(), repr=False)
    #: The left side, if it is a function of the target. The scores, errors and noise are then that
    #: function's, while `expression` gives the target itself.
    transform: Transform | None = field(default=None, repr=False)
    #: Of differential equations, which are scored by their solution from these.
    starts: tuple[Start, ...] = field(default=(), repr=False)

    @property
    def size(self) -> int:
        return self.expression.size

    def digits(self, wanted: int | None) -> int | None:
        """The significant digits to print: those `wanted`, or more if it needs them."""
        return wanted and max(wanted, self.least_digits)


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
    ties: tuple[Member, ...] = ()  # that the data cannot tell from the pick, on the front or not
    guesses: tuple[Member, ...] = ()  # the user's, refined
    noise: tuple[Noise, ...] = ()  # about the pick, for each target, where it was learnt
    approximate: bool = False  # whether the pick is evidently not the law behind the data
    outliers: tuple[int, ...] = ()  # the rows that were set aside, counted from 0
    shapes: Shapes | None = None  # that are proved of every member

    @property
    def best(self) -> Member:
        return self.front[self.pick]

    @property
    def members(self) -> tuple[Member, ...]:
        """The front, the ties and the guesses."""
        return (*self.front, *self.ties, *self.guesses)

    def with_each(self, change: Callable[[Member], Member]) -> "Result":
        """With each of the `members` changed."""
        front, ties, guesses = (
            tuple(map(change, each)) for each in (self.front, self.ties, self.guesses)
        )
        return replace(self, front=front, ties=ties, guesses=guesses)


def group_name(label: object) -> str:
    """A label as a key of `Member.groups`. 3, 3.0 and "3" are one group."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def label_among(name: str, known: Collection[str]) -> str | None:
    """`name` if it is `known`, or else the only label that differs from it in case or spacing."""
    if name in known:
        return name
    alike = [other for other in known if _folded(other) == _folded(name)]
    return alike[0] if len(alike) == 1 else None


def _folded(label: str) -> str:
    return "".join(normalize("NFKC", label).casefold().split())
