"""A record of each generation, thinned evenly once a run is long."""

import json
from collections.abc import Iterable
from typing import Any

from torchgp.export.plain import strict_json

Entry = dict[str, Any]

MAX_ENTRIES = 10_000
FIELDS = {
    **{"generation": int, "evaluations": int, "elapsed": float, "best_loss": float},
    **{"mean_size": float, "diversity": float},
    **{"refined": int, "refinement_gain": float, "refinement_seconds": float},
}


def stride(generation: int) -> int:
    """One generation in this many is kept, by the time of `generation`: 1, then 2, 4 and so on."""
    return 1 << (max(generation - 1, 0) // MAX_ENTRIES).bit_length()


def extend(history: list[Entry], entry: Entry) -> None:
    """The latest entry is always kept."""
    step = stride(entry["generation"])
    if history and step != stride(history[-1]["generation"]):
        history[:] = [each for each in history if each["generation"] % step == 0]
    if history and history[-1]["generation"] % step:
        history[-1] = entry
    else:
        history.append(entry)


def json_lines(history: Iterable[Entry]) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return "".join(json.dumps(strict_json(entry)) + "\n" for entry in history)
