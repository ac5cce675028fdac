"""Results as JSON lines, one record for each fit."""

import json
from pathlib import Path

from bench.workers import Record


def read(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def append(path: Path | None, record: Record) -> None:
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


def error_line(record: Record) -> str:
    """The last line of a failed fit's traceback. The record keeps the rest."""
    return "ERROR " + record["error"].splitlines()[-1]
