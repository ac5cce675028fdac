"""Which character separates the cells of a text file."""

import re
from collections.abc import Callable

from clevercsv import Detector

from torchgp.errors import DataError
from torchgp.io.tables.table import limit_columns

SAMPLE_CHARACTERS, SAMPLE_LINES = 50_000, 15
# Rewrites that reduce a cell to "1" or "a", so that marks inside it do not pass for separators.
OUTLINES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^[ \t]*#.*", ""),
    (r'"[^"]{0,1000}"', '"a"'),
    (r" +", " "),
    (r" ?(^|$|[,;|\t]) ?", r"\1"),
    (r"(?<=\d) (?=\d\d?:\d\d)", ""),  # a date and its time
    (r'[^\s,;|"]+', lambda cell: "1" if re.search(r"\d", cell[0]) else "a"),
    (r"a( a)+", "a"),
    (r"^(1(,1)?[;|\t ])+1(,1)?$", lambda line: line[0].replace(",1", "")),  # decimal commas
    (r"\A.+\n\n(?=.+\n.)", ""),  # a title
]
NO_SEPARATOR = "\x1f"  # for a single column: a character that no table holds


def find_separator(text: str, decimal: str | None) -> str:
    """Judged on the outline of a few lines, without their comments, padding and prose."""
    head = text[: text.find("\n", SAMPLE_CHARACTERS) + 1 or None]
    for line in head.split("\n")[-3:]:  # before any slow work on a line without end
        limit_columns(max(len(line.split()), *(1 + line.count(mark) for mark in ",;\t|")))
    for pattern, outline in OUTLINES:
        head = re.sub(pattern, outline, head, flags=re.MULTILINE)
    lines = [line for line in head.split("\n") if re.search(r"\w", line)]
    del lines[SAMPLE_LINES:-SAMPLE_LINES]
    possible = ";\t| " if decimal == "," and '",' not in head else ",;\t| "
    common = [mark for mark in possible if 2 * sum(mark in line for line in lines) >= len(lines)]
    dialect = Detector().detect("\n".join(lines), delimiters=common)
    if dialect is None:
        raise DataError("the separator is unclear; save the table as CSV, with a header")
    return dialect.delimiter or NO_SEPARATOR
