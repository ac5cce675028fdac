"""A running search: the dashboard on a terminal or in a notebook, and sparse lines elsewhere."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Protocol

from rich.console import Console
from rich.live import Live
from rich.text import Text

from torchgp.display.dashboard import Dashboard
from torchgp.display.screen import Screen
from torchgp.display.snapshot import Snapshot

REFRESH_SECONDS = 0.25
DRAWING_SHARE = 0.01  # of the time, at most; a slow terminal gets fewer frames
FIRST_LINE_SECONDS, LONGEST_SILENCE = 1.0, 60.0
_PAGE = '<pre style="font-family: Menlo, Consolas, monospace; line-height: 1.2">{code}</pre>'

#: Builds a dashboard, which is wasted work unless it is shown.
Frame = Callable[[], Dashboard]


class Source(Protocol):
    def snapshot(self) -> Snapshot: ...


class Pace:
    """Spaces out a chore so that it takes at most a `share` of the time."""

    def __init__(self, seconds: float, share: float) -> None:
        self.seconds, self.share, self.due = seconds, share, 0.0

    def when_due(self, chore: Callable[[], object]) -> None:
        if time.monotonic() < self.due:
            return
        first, began = not self.due, time.monotonic()
        chore()
        ended = time.monotonic()
        cost = 0.0 if first else ended - began  # the first time pays for imports too
        self.due = ended + max(self.seconds, min(cost / self.share, LONGEST_SILENCE / 2))


@contextmanager
def watching(console: Console | None = None) -> Iterator[Callable[[Source], None]]:
    """A callback that shows a run's progress on `console`, or else on stderr or in the notebook."""
    screen, latest = console or Screen(stderr=True), list[Source]()
    hint = "" if screen.is_jupyter else "Ctrl-C stops and keeps the best."
    pace = Pace(REFRESH_SECONDS, DRAWING_SHARE)
    with showing(screen) as show:
        # Drawn between generations: a refreshing thread would compete with the search.
        def callback(progress: Source) -> None:
            latest[:] = [progress]
            pace.when_due(lambda: show(lambda: Dashboard(progress.snapshot(), hint=hint)))

        yield callback
        if screen.is_jupyter and latest:  # where the last frame stays
            show(lambda: Dashboard(latest[0].snapshot(), "finished"))


@contextmanager
def showing(screen: Console) -> Iterator[Callable[[Frame], None]]:
    """Shows each frame in place of the last, as well as `screen` can."""
    if screen.quiet:
        yield lambda _: None
    elif screen.is_jupyter:
        yield _Cell()
    elif screen.is_interactive:
        waiting = Text("Searching...", "dim")
        with Live(waiting, console=screen, auto_refresh=False, transient=True) as live:
            yield lambda frame: live.update(frame(), refresh=True)
    else:
        yield _PlainLines(screen)


def status_line(snapshot: Snapshot) -> str:
    return (
        f"{snapshot.elapsed:.1f} s, generation {snapshot.generation:,}, "
        f"{snapshot.evaluations:,} evaluations, best loss {snapshot.best_loss:.4g}"
    )


class _PlainLines:
    def __init__(self, screen: Console) -> None:
        self.screen, self.began, self.due = screen, time.monotonic(), FIRST_LINE_SECONDS

    def __call__(self, frame: Frame) -> None:
        if (waited := time.monotonic() - self.began) >= self.due:
            self.due = waited + min(waited, LONGEST_SILENCE)
            with suppress(OSError):  # a batch job's log may be on a full disk
                self.screen.print(Text(status_line(frame().snapshot)), soft_wrap=True)


class _Cell:
    """A notebook's output, updated in place. Rich's own `Live` would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import display

        self.handle = display({"text/plain": "Searching..."}, raw=True, display_id=True)

    def __call__(self, frame: Frame) -> None:
        page = Console(file=io.StringIO(), record=True, force_jupyter=False, width=100, height=32)
        page.print(replace(frame(), dots=False))  # browsers draw Braille wider than letters
        html = page.export_html(inline_styles=True, code_format=_PAGE, clear=False)
        self.handle.update({"text/html": html, "text/plain": page.export_text()}, raw=True)
