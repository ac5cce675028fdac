"""The parts of a page that are text. The template escapes all of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchgp.display.text import shortened

_MAX_SETTINGS, _MAX_VALUE, _MAX_TEXT = 300, 500, 20_000


@dataclass(frozen=True)
class Listing:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    kinds: Sequence[str]  # of the first columns: "text", "code", or "" for numbers, as the rest are
    note: str = ""

    def align(self, column: int) -> str:
        return "text" if any(self.kinds[column : column + 1]) else ""


@dataclass(frozen=True)
class Recipe:
    """What repeats a run or a sweep."""

    commands: Sequence[str]
    settings: Mapping[str, str]
    versions: Mapping[str, str]
    note: str = ""
    more: Mapping[str, str] = field(default_factory=dict)  # longer texts, folded under a name


def spelt(values: Mapping[str, Any]) -> dict[str, str]:
    """Settings as short text."""
    return {
        shortened(str(name), _MAX_VALUE): shortened(_spelt(value), _MAX_VALUE)
        for name, value in list(values.items())[:_MAX_SETTINGS]
        if value not in (None, [], {}, ())
    }


def bounded(text: str) -> str:
    return shortened(text, _MAX_TEXT)


def first_of(shown: int, total: int, things: str) -> str:
    return f"The first {shown:,} of {total:,} {things}." if shown < total else ""


def _spelt(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_spelt(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_spelt, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
