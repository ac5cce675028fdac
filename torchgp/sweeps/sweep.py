"""A grid of settings, data sets and seeds, run in parallel."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
from loky import cpu_count

from torchgp.errors import SettingsError
from torchgp.export.plain import counted
from torchgp.io.sweep_files import HISTORY, RESULTS
from torchgp.language.operators import Operator
from torchgp.report.page import write_report
from torchgp.runs.config import read_toml
from torchgp.runs.job import Say
from torchgp.runs.record import installed_versions
from torchgp.runs.signals import stop_on_signal
from torchgp.sweeps import worker
from torchgp.sweeps.folder import RUNS, SweepFolder
from torchgp.sweeps.plan import Cell, Plan, spelt
from torchgp.sweeps.pool import Failure, Pool

Row = dict[str, Any]

NUMBERS = (
    *("loss", "r2", "validation_loss", "accuracy", "size", "generations", "evaluations"),
    *("seconds", "refinement_gain", "refinement_seconds", "unexplained", "validation_unexplained"),
)
TEXTS = ("stop_reason", "device", "formula", "form", "model", "error")
OUTCOME = ("seed", "status", *NUMBERS, *TEXTS)
TRACE = (
    *("run", "data", "arm", "seed", "generation", "seconds", "evaluations", "best_loss"),
    *("mean_size", "diversity", "refinement_gain", "refinement_seconds", "loss", "unexplained"),
)


class _Run(NamedTuple):
    cell: Cell
    seed: int
    #: Stands for all that decides the result, so a change to one cell leaves the others finished.
    key: str
    row: Row  # what is known of it before it starts


class Sweep:
    """`Sweep.read("study.toml").run("runs/study")`. A wrong key or value is raised at once.

    `values` are those of a sweep's file, and their paths start from the folder of `file`.
    `operators` are added to every search.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        operators: Iterable[Operator] = (),
        file: str | os.PathLike[str] = "sweep",
    ) -> None:
        self.name, self.plan = Path(file).stem, Plan.of(values, file)
        self.cells = self.plan.cells(operators)

    @classmethod
    def read(cls, file: str | os.PathLike[str], operators: Iterable[Operator] = ()) -> Self:
        values = read_toml(file)
        try:
            return cls(values, operators, file)
        except SettingsError as error:
            raise SettingsError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None

    def __len__(self) -> int:
        """The number of runs."""
        return len(self.cells) * len(self.plan.seeds)

    def run(
        self,
        out: str | os.PathLike[str],
        jobs: int | None = None,
        *,
        say: Say = lambda text: None,
        progress: Callable[[int], object] = lambda ended: None,
        command: str | None = None,
    ) -> pd.DataFrame:
        """Does the runs that the folder `out` lacks, `jobs` at a time; without it, one a core,
        or one a card if a run uses a GPU.

        It writes the tables and the report there, and returns the rows of `results.csv`. After
        Ctrl-C or SIGTERM those are fewer than `len(sweep)`. `progress` gets the number of runs that
        have ended, and `command` is recorded as the way to repeat the sweep.
        """
        if jobs is not None and jobs < 1 and jobs != -1:
            raise SettingsError(f"jobs: must be a number of processes, or -1, not {jobs}")
        runs = self._runs()
        with (
            Pool(self._processors() if jobs in (None, -1) else jobs) as pool,
            SweepFolder(Path(out), self._description(command)) as folder,
        ):
            with stop_on_signal(pool.stopping.set):
                failures = self._execute(runs, pool, folder, say, progress)
            rows = list(_results(runs, folder, failures))
            columns = [*(name for name in runs[0].row if name != "seed"), *OUTCOME]
            folder.table(RESULTS, columns, rows)
            folder.table(HISTORY, TRACE, _history(runs, folder))
            write_report(folder.path)
        return pd.DataFrame(rows, columns=columns)

    def _processors(self) -> int:
        """The runs that can go at once without sharing a core or a card."""
        cards = {cell.device for cell in self.cells} - {"cpu"}
        if cards != {"cuda"}:
            return 1 if cards else cpu_count()  # any worker may get a run that names its card

        import torch  # which a sweep on the CPU leaves to its workers

        return max(torch.cuda.device_count(), 1)

    def _execute(
        self,
        runs: list[_Run],
        pool: Pool,
        folder: SweepFolder,
        say: Say,
        progress: Callable[[int], object],
    ) -> dict[str, Failure]:
        """Saves each run as it ends, and gives those that failed, by key."""
        pending = {run.key: run for run in runs if folder.record(run.key) is None}
        if finished := sum(run.key not in pending for run in runs):
            say(f"{finished:,} of {len(runs):,} runs are done already")
        if stale := len(folder.keys() - {run.key for run in runs}):
            say(f"Left out {counted(stale, 'earlier run')} with other settings, data or seeds")
        failures = self._unfit(list(pending.values()), pool, say, refuse=not finished)
        folder.describe()
        # Seed by seed, so that a sweep that is cut short has tried every cell.
        place = {seed: index for index, seed in enumerate(self.plan.seeds)}
        queue = [run for run in pending.values() if run.key not in failures]
        queue.sort(key=lambda run: place[run.seed])
        progress(len(runs) - len(queue))
        search = partial(worker.search, bootstrap=self.plan.bootstrap)
        ending = pool.results((run, partial(search, run.cell, run.seed)) for run in queue)
        for count, (run, outcome) in enumerate(ending, len(runs) - len(queue) + 1):
            if isinstance(outcome, Failure):
                failures[run.key] = outcome
                say(f"{run.cell}, seed {run.seed} failed: {outcome}")
            else:
                folder.save(run.key, outcome)
            progress(count)
        return failures

    def _unfit(self, runs: list[_Run], pool: Pool, say: Say, refuse: bool) -> dict[str, Failure]:
        """Prepares a search of each cell, and gives the runs of those for which that fails."""
        cells = {str(run.cell): partial(worker.check, run.cell, run.seed) for run in runs}
        faults = {name: fault for name, fault in pool.results(cells.items()) if fault is not None}
        if refuse and len(faults) == len(cells):
            raise SettingsError(
                f"no run can start; in {(name := next(iter(cells)))}: {faults[name]}"
            )
        for name in filter(faults.__contains__, cells):
            say(f"{name} cannot run: {faults[name]}")
        return {run.key: faults[str(run.cell)] for run in runs if str(run.cell) in faults}

    def _runs(self) -> list[_Run]:
        runs: list[_Run] = []
        checksum, plan = cache(_checksum), self.plan
        for cell in self.cells:
            config = cell.job.config()
            row: Row = {"data": cell.data, "arm": cell.arm}
            row |= {"variant": cell.variant} if plan.variants else {}
            for key in filter("data".__ne__, plan.keys):
                value = config.get(key)
                column = f"{key}_setting" if key in OUTCOME else key
                row[column] = spelt(value) if isinstance(value, list | dict) else value
            identity = [config | {"data": checksum(config["data"])}, plan.bootstrap]
            text = json.dumps([*identity, version("torchgp")], sort_keys=True)
            digest = hashlib.sha256(text.encode()).hexdigest()[:16]
            for seed in plan.seeds:
                known = {"run": len(runs) + 1, **row, "seed": seed}
                runs.append(_Run(cell, seed, f"{digest}-{seed}", known))
        return runs

    def _description(self, command: str | None) -> dict[str, Any]:
        return {
            "name": self.name,
            "keys": self.plan.keys,
            **vars(self.plan),
            "runs": len(self),
            "versions": installed_versions(),
            **({"command": command} if command else {}),
        }


def _checksum(path: str) -> str:
    try:
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        pass
    return path  # whose cells fail their check, which says why


def _results(
    runs: list[_Run], folder: SweepFolder, failures: Mapping[str, Failure]
) -> Iterator[Row]:
    for run in runs:
        if run.key in failures:
            yield run.row | {"status": "failed", "error": str(failures[run.key])}
        elif record := folder.record(run.key):
            yield run.row | record["scores"] | {"status": "ok", "model": f"{RUNS}/{run.key}"}


def _history(runs: list[_Run], folder: SweepFolder) -> Iterator[Row]:
    for run in runs:
        record = folder.record(run.key)
        for entry in record["history"] if record else ():
            yield run.row | entry | {"seconds": entry["elapsed"]}
