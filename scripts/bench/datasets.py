"""Reading and splitting the CSV tables of the data folder."""

import csv
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TRAINING_SHARE = 0.75
MAX_TRAINING_ROWS = 10_000


@dataclass(frozen=True)
class Split:
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def generator(name: str, seed: int) -> np.random.Generator:
    """A stream that depends on the problem and the seed alone, so every tool gets the same rows."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_table(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The variables' names, X and y of a table whose last column is the target."""
    with path.open(encoding="utf-8-sig") as file:
        names = file.readline().strip().split(",")
        values = np.loadtxt(file, delimiter=",", ndmin=2)
    return names[:-1], values[:, :-1].copy(), values[:, -1].copy()


def shuffled_split(X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Split:
    order = rng.permutation(len(y))
    cut = int(TRAINING_SHARE * len(y))
    train, test = order[:cut][:MAX_TRAINING_ROWS], order[cut:]
    return Split(X[train], y[train], X[test], y[test])
