"""The problems whose true formula is known."""

import json
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sympy

from bench import datasets, formulas

#: Their targets may span many decades, so each test row is judged on its own.
JUDGED_BY_ROW = ("fastsrb", "livermore2", "longer", "longer-held-out")
NEED_DATA = ("feynman", "strogatz", "fastsrb", "livermore2")
SUITES = (*NEED_DATA, "tuning", "further", "held-out", "wide", "longer", "longer-held-out")
LAWS = Path(__file__).parent.parent / "laws"
WIDE_COLUMNS = 500
WIDE_ROWS = 2_000
LEAST_TEST_ROWS = 1_000
BASE_UNITS = {"m": "m", "s": "s", "kg": "kg", "T": "K", "V": "V"}  # by their column in units.csv


class Range(NamedTuple):
    low: float
    high: float
    spacing: str = "linear"  # or "log", or "integer"
    signed: bool = False  # whether half of the values are negated

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        if self.spacing == "log":
            sizes = np.exp(rng.uniform(np.log(abs(self.low)), np.log(abs(self.high)), rows))
            values = np.sign(self.low) * sizes
        elif self.spacing == "integer":
            values = rng.integers(int(self.low), int(self.high), rows, endpoint=True).astype(float)
        else:
            values = rng.uniform(self.low, self.high, rows)
        return values * rng.choice([-1, 1], rows) if self.signed else values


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

    def sample(self, seed: int, noise: float, proportional: bool = False) -> datasets.Split:
        """Training and test rows. `noise` is on the training rows only.

        It is a share of the target's RMS or, if `proportional`, of each value.
        """
        rng = datasets.generator(self.name, seed)
        if self.table:
            _, X, y = datasets.read_table(self.table)
            split = datasets.shuffled_split(X, y, rng)
        else:
            split = self._drawn(rng)
        if not noise:
            return split
        y = split.y_train
        size = np.abs(y) if proportional else np.sqrt(np.mean(y**2))
        return replace(split, y_train=y + rng.normal(0, noise * size, len(y)))

    def _drawn(self, rng: np.random.Generator) -> datasets.Split:
        """Rows on which the law has no value are drawn again."""
        count = self.rows + max(self.rows, LEAST_TEST_ROWS)
        X, y = np.empty((0, len(self.ranges))), np.empty(0)
        while len(y) < count:
            more = np.column_stack([span.draw(count, rng) for span in self.ranges])
            values = formulas.evaluate(self.truth, more)
            defined = np.isfinite(values)
            X, y = np.vstack([X, more[defined]])[:count], np.append(y, values[defined])[:count]
        return datasets.Split(X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :])


def load(suite: str, data: Path | None = None) -> list[Problem]:
    if suite in NEED_DATA:
        if data is None:
            raise ValueError(f"the {suite} suite needs the data folder")
        if suite in JUDGED_BY_ROW:
            return _published(data / "suites" / f"{suite}.json")
        return (_feynman if suite == "feynman" else _strogatz)(data / suite)
    laws = _laws(suite)
    return [_widen(law) for law in laws] if suite == "wide" else laws


def _published(file: Path) -> list[Problem]:
    spacings = {"uniform": "linear", "loguniform": "log", "integer": "integer"}
    return [
        Problem(
            file.stem,
            law["name"],
            law["formula"],
            tuple(each["name"] for each in law["variables"]),
            tuple(
                Range(each["low"], each["high"], spacings[each["dist"]], "sign" in each)
                for each in law["variables"]
            ),
            rows=law["rows"],
        )
        for law in json.loads(file.read_text(encoding="utf-8"))
    ]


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
            f"held_{number:02}" if suite.endswith("held-out") else name,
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
