"""What a run tells its observers after each generation."""

from collections.abc import Callable
from dataclasses import dataclass

from torchgp.language.front import Member


@dataclass(frozen=True)
class Progress:
    generation: int
    evaluations: int
    elapsed: float  # seconds
    best_loss: float
    #: The share of the time or of the generations that is spent, whichever is greater.
    completed: float
    #: Builds the current front, whose losses may come from a sample of the rows.
    front: Callable[[], tuple[Member, ...]]


Observer = Callable[[Progress], None]
