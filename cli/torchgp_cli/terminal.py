"""Consoles on which a user's text stays text."""

from rich.console import Console
from rich.text import Text


def console(*, stderr: bool = False, quiet: bool = False) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def printable(text: str, encoding: str = "utf-8") -> str:
    """`text` with escapes for control characters, and for those that `encoding` lacks."""
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def complain(kind: str, message: str) -> None:
    """Prints an error or a warning on one line."""
    label = Text(f"{kind}: ", "bold red" if kind == "error" else "bold yellow")
    console(stderr=True).print(Text.assemble(label, printable(message)), soft_wrap=True)
