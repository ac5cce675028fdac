"""Consoles and tables in which a user's text stays text."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from torchgp import Screen, printable


def console(*, stderr: bool = False, quiet: bool = False) -> Console:
    return Screen(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def table(
    screen: Console,
    headings: Sequence[str],
    rows: Iterable[Iterable[str | Text]],
    left: int | None = 0,
) -> Table:
    """Only the column at `left` is aligned left. A cell that is a `str` is made printable."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place, heading in enumerate(headings):
        justify: JustifyMethod = "left" if place == left else "right"
        made.add_column(printable(heading, screen.encoding), justify=justify, overflow="fold")
    for row in rows:
        made.add_row(*(printable(c, screen.encoding) if isinstance(c, str) else c for c in row))
    return made


def complain(kind: str, message: str) -> None:
    """Prints an error, a warning or a note on one line."""
    label = Text(f"{kind}: ", "bold red" if kind == "error" else "bold yellow")
    with suppress(OSError):  # there is nowhere else to say it
        console(stderr=True).print(Text.assemble(label, printable(message)), soft_wrap=True)
