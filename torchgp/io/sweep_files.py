"""The files that a sweep writes and its report reads."""

import json
from pathlib import Path
from typing import Any

from torchgp.errors import RunError
from torchgp.io.reading import read_bounded, refuse_newer

DESCRIPTION, RESULTS, HISTORY = "sweep.json", "results.csv", "history.csv"
FORMAT, FORMAT_VERSION = "torchgp-sweep", 1
MAX_BYTES = 64 * 2**20


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file; an empty one if the file is damaged."""
    try:
        found = json.loads(read_bounded(path, MAX_BYTES, "sweep's file", RunError))
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def read_description(folder: Path) -> dict[str, Any]:
    found = read_object(path := folder / DESCRIPTION)
    if found.get("format") != FORMAT or not isinstance(found.get("version"), int):
        raise RunError(f"{path} is cut short, or does not describe a torchgp sweep")
    refuse_newer(path, found["version"], FORMAT_VERSION, RunError)
    return found
