"""`torchgp fit`: read a table, search, record the run and print the result."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from rich.console import Console

import torchgp
from torchgp import (
    DataError,
    Model,
    RankLostError,
    RunFolder,
    Settings,
    TrainingTable,
    read_training_table,
    unknown,
)
from torchgp_cli import results
from torchgp_cli.config import STDIN, repeating
from torchgp_cli.options import FitOptions
from torchgp_cli.progress import watching
from torchgp_cli.terminal import console, counted, printable

LISTED_COLUMNS = 12


class _Notes(logging.Handler):
    """Says things on stderr, and in the run's log from the moment that there is one."""

    def __init__(self, screen: Console) -> None:
        super().__init__()
        self.screen = screen
        self.folder: RunFolder | None = None
        self.said: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, message: str) -> None:
        self.said.append(printable(message))
        self.screen.print(self.said[-1], soft_wrap=True)
        if self.folder:
            self.folder.log(self.said[-1])

    def log_to(self, folder: RunFolder) -> None:
        self.folder = folder
        for message in (f"torchgp {torchgp.__version__}", *self.said):
            folder.log(message)


def fit_table(options: FitOptions, settings: Settings) -> None:
    """Under torchrun every rank searches, and rank 0 alone displays and writes."""
    leads = os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
    if options.out is not None and leads:
        RunFolder.check_free(options.out)
    screen = console(stderr=True, quiet=options.quiet or not leads)
    with _taking_notes(screen) as notes:
        table = _read(options, notes)
        with torchgp.joined_ranks() as ranks:
            run = _prepare(table, options, settings, ranks)
            model = _lead(run, options, notes, ranks) if leads else run.execute()
    if model.stop_reason_ == "rank_lost":
        saved = "; the front so far is saved" if leads else ""
        raise RankLostError(f"another rank died or hangs, so the search stopped early{saved}")


def _lead(
    run: "torchgp.Run", options: FitOptions, notes: _Notes, ranks: "torchgp.Ranks | None"
) -> Model:
    # Only now that no mistake is left to find does the run get a folder.
    config = repeating(options, run.settings) | {"target": run.target}
    name = "stdin" if options.data == STDIN else Path(options.data).stem
    folder = RunFolder(options.out, config, name)
    notes.log_to(folder)
    notes.say(_plan(run) + (f", on each of {ranks.count} ranks" if ranks else ""))
    with watching(notes.screen) as display:
        model = run.execute(folder.record, display)
    try:
        folder.finish(model)
        notes.say(f"Saved to {folder.path} after {run.search.elapsed:.1f} s")
    finally:  # a full disk must not cost the result
        if options.as_json:
            results.print_json(model, run=str(folder.path))
        else:
            notes.screen.print()
            results.print_front(model)
    return model


@contextmanager
def _taking_notes(screen: Console) -> Iterator[_Notes]:
    notes, logger = _Notes(screen), logging.getLogger("torchgp")
    level = logger.level
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    try:
        yield notes
    finally:
        logger.removeHandler(notes)
        logger.setLevel(level)


def _read(options: FitOptions, notes: _Notes) -> TrainingTable:
    group = options.validation_group
    table = read_training_table(
        options.data,
        target=options.target,
        features=options.features,
        ignore=options.ignore,
        labels=() if group is None else (group,),
        decimal=options.decimal,
    )
    for line in _describe(table):
        notes.say(line)
    return table


def _prepare(
    table: TrainingTable, options: FitOptions, settings: Settings, ranks: "torchgp.Ranks | None"
) -> "torchgp.Run":
    group = options.validation_group
    return torchgp.Run(
        torchgp.Regression(table.X, table.y, variables=table.variables, target=table.target),
        settings,
        validation_groups=None if group is None else table.labels[group],
        extrapolate=_column(table, options.validation_extrapolate),
        ranks=ranks,
    )


def _column(table: TrainingTable, name: str | None) -> NDArray[Any] | None:
    columns = dict(zip(table.variables, table.X.T, strict=True)) | {table.target: table.y}
    if name is not None and name not in columns:
        raise DataError(f"--validation-extrapolate: {unknown('input or target', name, columns)}")
    return None if name is None else columns[name]


def _describe(table: TrainingTable) -> Iterator[str]:
    inputs = table.variables
    listed = ", ".join(inputs[:LISTED_COLUMNS]) + ", ..." * (len(inputs) > LISTED_COLUMNS)
    yield (
        f"Read {counted(len(table.y), 'row')}: target {table.target}; "
        f"{counted(len(inputs), 'input')}: {listed}"
    )
    for column, reason in table.left_out.items():
        yield f"Left out {column}: {reason}"
    if table.dropped_rows:
        yield f"Dropped {counted(table.dropped_rows, 'row')} with empty cells"


def _plan(run: "torchgp.Run") -> str:
    search = run.search
    parts = [f"Searching on {search.device} ({search.backend}) with seed {search.seed}"]
    if run.held_out is not None:
        parts.append(f"{counted(len(run.held_out.y), 'row')} held out")
    if search.time_limit is not None:
        parts.append(f"for at most {search.time_limit:g} s")
    return ", ".join(parts)
