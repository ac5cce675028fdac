"""What a run tells its callbacks after each generation."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torchgp.display.snapshot import Snapshot
from torchgp.language.front import Member


@dataclass(frozen=True)
class Progress:
    """The counts and the time run on across resumes."""

    generation: int
    evaluations: int
    elapsed: float  # seconds
    best_loss: float
    #: The share of the time or of the generations that is spent, whichever is greater.
    completed: float
    #: Builds the current front, whose losses may come from a sample of the rows.
    front: Callable[[], tuple[Member, ...]] = field(repr=False)
    #: Builds all that the dashboard shows.
    snapshot: Callable[[], Snapshot] = field(repr=False)


#: It stops the search by returning True.
Callback = Callable[[Progress], object]
