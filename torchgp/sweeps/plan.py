"""From a sweep's values to its cells: one checked job for each combination."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from torchgp.errors import SettingsError, unknown
from torchgp.language.operators import Operator
from torchgp.runs.config import FIELDS, SPELLINGS, located
from torchgp.runs.job import Job
from torchgp.settings.table import STDIN

MAX_CELLS, MAX_RUNS = 10_000, 100_000
SECTIONS = ("grid", "variants", "seeds", "bootstrap")
_OF_ONE_FIT = ("out", "json", "quiet")

Values = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """One combination of the grid, which runs once for each seed."""

    job: Job
    data: str  # the table's name
    arm: str  # what sets it apart from the other cells of that table
    variant: str

    @property
    def device(self) -> str:
        """Where it runs. `auto` is the CPU, or runs would differ by their table and their luck."""
        return "cpu" if (name := self.job.settings.device) == "auto" else name

    def __str__(self) -> str:
        return f"{self.data}, {self.arm}"


@dataclass(frozen=True)
class Plan:
    base: Values
    grid: dict[str, list[Any]]
    variants: dict[str, Values]
    seeds: list[int]
    bootstrap: bool

    @classmethod
    def of(cls, values: Mapping[str, Any], file: str | os.PathLike[str]) -> Self:
        """Checks the names and the layout of `values`, whose paths start from `file`'s folder."""
        base = dict(values)
        grid, variants = _table(base.pop("grid", {}), "grid"), base.pop("variants", {})
        bootstrap = base.pop("bootstrap", False)
        if not isinstance(bootstrap, bool):
            raise SettingsError("bootstrap: must be true or false; seeds says how many samples")
        given = [part.pop(key) for part in (base, grid) for key in ("seeds",) if key in part]
        given += [grid.pop("seed")] if "seed" in grid else []
        given += [[base.pop("seed")]] if "seed" in base else []
        if len(given) > 1:
            raise SettingsError("seeds: give them once, and leave out seed")
        plan = cls(
            _known(base, file, "", SECTIONS),
            dict(_axis(key, each, file) for key, each in grid.items()),
            {
                name: _known(_table(each, f"variants.{name}"), file, f"variants.{name}: ")
                for name, each in _table(variants, "variants").items()
            },
            _seeds(given[0] if given else 1),
            bootstrap,
        )
        plan._check()
        return plan

    def _check(self) -> None:
        for name, variant in self.variants.items():
            for key in variant.keys() & {"seed", *self.grid}:
                raise SettingsError(
                    f"variants.{name}: {key} is varied already; set it in one place"
                )
        cells = max(len(self.variants), 1) * math.prod(map(len, self.grid.values()))
        if cells > MAX_CELLS or cells * len(self.seeds) > MAX_RUNS:
            raise SettingsError(
                f"the sweep has {cells:,} combinations and {cells * len(self.seeds):,} runs; "
                f"the limits are {MAX_CELLS:,} and {MAX_RUNS:,}"
            )

    @property
    def keys(self) -> list[str]:
        """The settings and table options that differ between cells."""
        return [
            *dict.fromkeys(key for part in (self.grid, *self.variants.values()) for key in part)
        ]

    def cells(self, operators: Iterable[Operator]) -> list[Cell]:
        operators = tuple(operators)
        found = []
        for (variant, own), chosen in product(
            (self.variants or {"": {}}).items(), product(*self.grid.values())
        ):
            point = dict(zip(self.grid, chosen, strict=True))
            parts = [f"{key}={spelt(value)}" for key, value in point.items() if key != "data"]
            arm = ", ".join(filter(None, [variant, *parts])) or "base"
            # Workers share the cores, so a search takes one thread unless it asks for more.
            found.append(
                (_job({"n_jobs": 1} | self.base | own | point, operators, arm), arm, variant)
            )
        paths = list(dict.fromkeys(job.table.data for job, *_ in found))
        names = Counter(Path(path).name for path in paths)
        labels = {path: Path(path).name if names[Path(path).name] == 1 else path for path in paths}
        found.sort(key=lambda each: paths.index(each[0].table.data))
        return [Cell(job, labels[job.table.data], arm, variant) for job, arm, variant in found]


def spelt(value: Any) -> str:
    """A setting's value, short enough for a label."""
    if isinstance(value, Mapping):
        return "{" + " ".join(f"{key}={spelt(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + " ".join(map(spelt, value)) + "]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return getattr(value, "__name__", value.name if isinstance(value, Operator) else str(value))


def _job(values: Values, operators: tuple[Operator, ...], arm: str) -> Job:
    if values.get("data", STDIN) == STDIN:
        raise SettingsError(
            'data: name a file, as in data = "table.csv", or list several in [grid]'
        )
    try:
        return Job.of(values, operators)
    except SettingsError as error:
        raise SettingsError(f"{error} (in {arm})" if arm != "base" else str(error)) from None


def _table(given: Any, name: str) -> Values:
    if not isinstance(given, Mapping):
        raise SettingsError(f"{name}: must be a table, as in [{name}], not {given!r}")
    return dict(given)


def _known(
    values: Values, file: str | os.PathLike[str], place: str, also: Iterable[str] = ()
) -> Values:
    for key in values:
        if key in _OF_ONE_FIT:
            raise SettingsError(f"{place}{key}: a sweep's file does not say where results go")
        if key in SECTIONS:
            raise SettingsError(f"{place}{key}: belongs at the top of the file, above any [table]")
        if key not in (*FIELDS, *SPELLINGS, "plugin", "plugins"):
            raise SettingsError(place + unknown("key", key, [*FIELDS, *also]))
    return located(values, file)


def _axis(key: str, given: Any, file: str | os.PathLike[str]) -> tuple[str, list[Any]]:
    [name] = _known({key: None}, file, "grid: ")
    if not isinstance(given, list | tuple) or not 0 < len(given) <= MAX_CELLS:
        raise SettingsError(f"grid: {key} must be a list of 1 to {MAX_CELLS:,} values to try")
    values = [located({key: each}, file)[name] for each in given]
    label, count = Counter(map(spelt, values)).most_common(1)[0]
    if count > 1:
        raise SettingsError(f"grid: {key} lists {label} twice")
    return name, values


def _seeds(given: Any) -> list[int]:
    seeds = list(range(given)) if type(given) is int and given <= MAX_RUNS else given
    valid = isinstance(seeds, list | tuple | range) and 0 < len(seeds) <= MAX_RUNS
    if not (valid and all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds)):
        raise SettingsError(
            f"seeds: must be a count from 1 to {MAX_RUNS:,}, or a list such as [0, 1, 2]"
        )
    if len(set(seeds)) < len(seeds):
        raise SettingsError("seeds: lists one seed twice")
    return list(seeds)
