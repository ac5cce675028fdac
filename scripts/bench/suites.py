"""The problems whose true formula is known."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy

from bench import datasets, formulas

SUITES = ("feynman", "strogatz", "tuning", "further", "held-out", "wide")
NEED_DATA = ("feynman", "strogatz")
LAWS = Path(__file__).parent.parent / "laws"
WIDE_COLUMNS = 500
WIDE_ROWS = 2_000
BASE_UNITS = {"m": "m", "s": "s", "kg": "kg", "T": "K", "V": "V"}  # by their column in units.csv


class Range(NamedTuple):
    low: float
    high: float
    spacing: str = "linear"  # or "log"

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        if self.spacing == "log":
            return np.exp(rng.uniform(np.log(self.low), np.log(self.high), rows))
        return rng.uniform(self.low, self.high, rows)


@dataclass(frozen=True)
class Problem:
    """A law, with either the ranges to draw its rows from or the table that holds them."""

    suite: str
    name: str
    formula: str
    variables: tuple[str, ...]
    ranges: tuple[Range, ...] = ()
    table: Path | None = None
    rows: int = datasets.MAX_TRAINING_ROWS
    units: tuple[str, ...] = ()  # of the variables and then the target, where they are known

    @property
    def truth(self) -> sympy.Expr:
        return formulas.parse(self.formula, self.variables)

    def sample(self, seed: int, noise: float) -> datasets.Split:
        """Training and test rows. `noise` is a share of the target's RMS, on training rows only."""
        rng = datasets.generator(self.name, seed)
        if self.table:
            _, X, y = datasets.read_table(self.table)
            split = datasets.shuffled_split(X, y, rng)
        else:
            X = np.column_stack([span.draw(2 * self.rows, rng) for span in self.ranges])
            y = formulas.evaluate(self.truth, X)
            split = datasets.Split(X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :])
        y = split.y_train
        return replace(split, y_train=y + rng.normal(0, noise * np.sqrt(np.mean(y**2)), len(y)))


def load(suite: str, data: Path | None = None) -> list[Problem]:
    if suite in NEED_DATA:
        if data is None:
            raise ValueError(f"the {suite} suite needs the data folder")
        return (_feynman if suite == "feynman" else _strogatz)(data / suite)
    laws = _laws(suite)
    return [_widen(law) for law in laws] if suite == "wide" else laws


def _feynman(folder: Path) -> list[Problem]:
    problems, units = [], {}
    for row in datasets.read_rows(folder / "units.csv"):
        powers = (
            f"{unit}**({row[column]})"
            for column, unit in BASE_UNITS.items()
            if row[column] not in ("0", "")
        )
        units[row["Variable"]] = "*".join(powers) or "1"
    for file in ("FeynmanEquations.csv", "BonusEquations.csv"):
        for row in datasets.read_rows(folder / file):
            if not row["Filename"]:
                continue
            # The files' own count of variables is wrong for ten equations.
            slots = [f"v{n}" for n in range(1, 11) if row.get(f"v{n}_name")]
            names = tuple(row[f"{v}_name"] for v in slots)
            ranges = tuple(Range(float(row[f"{v}_low"]), float(row[f"{v}_high"])) for v in slots)
            law = Problem("feynman", row["Filename"], row["Formula"], names, ranges)
            problems.append(replace(law, units=tuple(units[n] for n in (*names, row["Output"]))))
    return problems


def _strogatz(folder: Path) -> list[Problem]:
    return [
        Problem("strogatz", name, row["formula"], ("x", "y"), table=folder / f"{name}.csv")
        for row in datasets.read_rows(folder / "_index.csv")
        for name in [row["name"]]
    ]


def _laws(suite: str) -> list[Problem]:
    laws = tomllib.loads((LAWS / f"{suite.replace('-', '_')}.toml").read_text(encoding="utf-8"))
    return [
        Problem(
            suite,
            # A law's name gives its formula away.
            f"held_{number:02}" if suite == "held-out" else name,
            law["formula"],
            tuple(law["variables"]),
            tuple(Range(*span) for span in law["variables"].values()),
        )
        for number, (name, law) in enumerate(laws.items(), start=1)
    ]


def _widen(law: Problem) -> Problem:
    """The law among irrelevant columns, which have the same ranges as its own."""
    columns = list(zip(law.variables, law.ranges, strict=True))
    columns += [
        (f"z{n}", law.ranges[n % len(law.ranges)]) for n in range(len(columns), WIDE_COLUMNS)
    ]
    order = datasets.generator(law.name, 0).permutation(WIDE_COLUMNS)
    variables, ranges = zip(*(columns[index] for index in order), strict=True)
    return replace(law, variables=variables, ranges=ranges, rows=WIDE_ROWS)
