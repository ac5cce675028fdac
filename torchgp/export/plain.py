"""Names, counts and numbers as plain text and plain data."""

import math
from typing import Any


def printable(text: str, encoding: str = "utf-8") -> str:
    """`text` with escapes for control characters, and for those that `encoding` lacks."""
    text = text.encode(encoding, "backslashreplace").decode(encoding)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def undefined_on(count: int, rows: int) -> str:
    """Empty where no row is undefined."""
    return f"undefined on {count:,} of {counted(rows, 'row')}" if count else ""


def strict_json(value: Any) -> Any:
    """`value`, with None for the numbers that JSON lacks."""
    if isinstance(value, dict):
        return {key: strict_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strict_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
