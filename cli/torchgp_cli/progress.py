"""A running search on stderr: a live front on a terminal, and sparse plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.text import Text

from torchgp import Progress
from torchgp_cli.results import front_table

REFRESH_SECONDS = 0.25
FIRST_LINE_SECONDS, LONGEST_SILENCE = 1.0, 60.0
SPARE_LINES = 8  # of the screen, for the status and the table's heading


@contextmanager
def watching(screen: Console) -> Iterator[Callable[[Progress], None]]:
    """An observer that shows a run's progress on `screen`."""
    if screen.is_interactive and not screen.quiet:
        # Drawn between generations: a refreshing thread would compete with the search.
        waiting = Text("Searching...", "dim")
        with Live(waiting, console=screen, auto_refresh=False, transient=True) as live:
            yield _LiveFront(live)
    else:
        yield _PlainLines(screen)


def _status(progress: Progress) -> str:
    return (
        f"{progress.elapsed:.1f} s, generation {progress.generation:,}, "
        f"{progress.evaluations:,} evaluations, best loss {progress.best_loss:.4g}"
    )


class _PlainLines:
    def __init__(self, screen: Console) -> None:
        self.screen = screen
        self.due = FIRST_LINE_SECONDS

    def __call__(self, progress: Progress) -> None:
        if progress.elapsed >= self.due:
            self.due = progress.elapsed + min(progress.elapsed, LONGEST_SILENCE)
            self.screen.print(_status(progress), soft_wrap=True)


class _LiveFront:
    def __init__(self, live: Live) -> None:
        self.live = live
        self.due = 0.0

    def __call__(self, progress: Progress) -> None:
        if progress.elapsed < self.due:
            return
        self.due = progress.elapsed + REFRESH_SECONDS
        screen, front = self.live.console, progress.front()
        # A front that is taller than the screen is thinned, from its most accurate member down.
        stride = len(front) // max(screen.height - SPARE_LINES, 1) + 1
        view = Group(
            Padding(ProgressBar(total=1, completed=progress.completed), 0),  # ends the bar's line
            Text(_status(progress)),
            Text(),
            front_table(front[::-stride][::-1], None, screen, wrap=False),
            Text("Losses may be from a sample of rows. Ctrl-C stops and keeps the best.", "dim"),
        )
        self.live.update(view, refresh=True)
