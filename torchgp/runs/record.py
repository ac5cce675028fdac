"""What a run folder says of its run, read without torch."""

import json
import os
import platform
import tomllib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from torchgp.errors import RunError
from torchgp.runs.history import Entry
from torchgp.runs.storage import (
    HISTORY,
    MANIFEST,
    SAMPLE,
    SETTINGS,
    read_arrays,
    read_bytes,
    reading,
    versioned,
)

FORMAT, FORMAT_VERSION = "torchgp-run", 1


def installed_versions() -> dict[str, str]:
    """Of all that decides a search's result."""
    libraries = {name: version(name) for name in ("torchgp", "torch", "numba", "numpy")}
    return libraries | {"python": platform.python_version()}


class Manifest(BaseModel):
    """What wrote a run's folder: the command, and the versions."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    command: str | None = None  # that started the run
    versions: dict[str, str] = {}

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Refuses anything but a run folder that this release can read."""
        with reading(folder):
            if not folder.is_dir():
                raise RunError(f"there is no run folder {folder}")
            if not (folder / SETTINGS).exists():
                raise RunError(f"{folder} is not a torchgp run folder: it has no {SETTINGS}")
        with reading(path := folder / MANIFEST):
            if not path.exists():  # the first release wrote none
                return cls()
            return cls(**versioned(read_bytes(path), FORMAT, FORMAT_VERSION, path))


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of the training rows, in their order."""

    X: NDArray[np.float64]  # (rows, variables)
    y: NDArray[np.float64]  # (rows,) or (rows, targets); a class is its place among the classes
    weights: NDArray[np.float64] | None = None  # (rows,)
    labels: NDArray[np.str_] | None = None  # (rows,): each row's group, or its class
    sigma: NDArray[np.float64] | None = None  # (rows,): the standard error of each row's target
    numbers: NDArray[np.int64] | None = None  # (rows,): their places in the table, from 0
    total: NDArray[np.int64] | None = None  # (): how many training rows there were


@dataclass(frozen=True, eq=False)
class RunRecord:
    """What a folder lacks is None or empty."""

    config: dict[str, Any]  # settings.toml
    command: str | None
    versions: dict[str, str]  # of torchgp, Python and the numerical libraries
    history: list[Entry]  # a number that was not finite is None
    sample: Sample | None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """From a run's folder."""
        folder = Path(path)
        manifest = Manifest.read(folder)
        with reading(folder / SETTINGS):
            config = tomllib.loads(read_bytes(folder / SETTINGS).decode("utf-8-sig"))
        history, sample = read_history(folder / HISTORY), _sample(folder / SAMPLE)
        return cls(config, manifest.command, manifest.versions, history, sample)


def read_history(path: Path) -> list[Entry]:
    """The whole lines of a history file; none if there is no file."""
    with reading(path):
        # What follows the last line's end is being written, or was torn by a crash.
        lines = read_bytes(path).split(b"\n")[:-1] if path.exists() else []
        return [dict(json.loads(line)) for line in lines]


def _sample(path: Path) -> Sample | None:
    with reading(path):
        if not path.exists():
            return None
        arrays = read_arrays(path)
        if arrays["X"].ndim != 2 or len({len(each) for each in arrays.values() if each.ndim}) > 1:
            raise ValueError(path)
        return Sample(**arrays)
