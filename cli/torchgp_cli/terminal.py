"""Consoles on which a user's text stays text."""

from rich.console import Console
from rich.text import Text

from torchgp import printable


def console(*, stderr: bool = False, quiet: bool = False) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def complain(kind: str, message: str) -> None:
    """Prints an error, a warning or a note on one line."""
    label = Text(f"{kind}: ", "bold red" if kind == "error" else "bold yellow")
    console(stderr=True).print(Text.assemble(label, printable(message)), soft_wrap=True)
