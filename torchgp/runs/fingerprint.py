"""Checksums that tell whether a problem's data is still the same."""

import zlib

from torch import Tensor

from torchgp.errors import DataError
from torchgp.problems.problem import Problem

_BLOCK_CELLS = 1 << 18


def fingerprint(problem: Problem) -> dict[str, str]:
    """A checksum of each part of the data, under the words that a message uses for it."""
    labels = [str(each) for name in ("groups", "classes") for each in getattr(problem, name, ())]
    names = ascii((problem.variables, problem.outputs, labels))
    return {
        "the number of training rows": str(len(problem)),
        "the names of columns or labels": f"{zlib.crc32(names.encode()):08x}",
        "the inputs": _checksum(problem.X),
        "the target": _checksum(getattr(problem, "y", None)),
        "the weights": _checksum(getattr(problem, "weights", None)),
    }


def require_same(now: dict[str, str], before: dict[str, str]) -> None:
    """Raises `DataError`, which names the first part that has changed."""
    for part, checksum in now.items():
        if before.get(part) != checksum:
            raise DataError(
                f"the data has changed since the checkpoint, in {part}; "
                "restore the data, or start a new search"
            )


def _checksum(values: Tensor | None) -> str:
    if values is None:
        return ""
    total = 0
    for block in values.split(max(_BLOCK_CELLS // max(values[0].numel(), 1), 1)):
        total = zlib.crc32(block.numpy(force=True).tobytes(), total)
    return f"{total:08x}"
