"""A sweep's folder: a record of each finished run, and the tables that are made from those."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from torchgp.errors import RunError
from torchgp.export.spreadsheet import csv_text
from torchgp.io.model_file import FILE_NAME as MODEL
from torchgp.io.sweep_files import (
    DESCRIPTION,
    FORMAT,
    FORMAT_VERSION,
    HISTORY,
    RESULTS,
    read_description,
    read_object,
)
from torchgp.io.writing import write_then_rename
from torchgp.report.page import FILE_NAME as REPORT
from torchgp.runs.folder import FILES
from torchgp.runs.lock import WriterLock
from torchgp.runs.storage import reading, writing
from torchgp.sweeps.plan import spelt
from torchgp.sweeps.worker import Outcome

RUNS, RECORD = "cells", "result.json"


class SweepFolder:
    """A folder that this process alone writes to, until its `with` block ends."""

    def __init__(self, path: Path, description: Mapping[str, Any]) -> None:
        self.path = path
        self.check(path)
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
            self._lock = WriterLock(path)
        described = {"format": FORMAT, "version": FORMAT_VERSION, **description}
        self._description = json.dumps(described, indent=2, default=spelt) + "\n"

    @staticmethod
    def check(path: Path) -> None:
        """Refuses a place where a sweep would overwrite anything but its own files."""
        with writing(path):
            if path.exists() and not path.is_dir():
                raise RunError(f"{path} is a file; a sweep needs a folder")
            if (path / DESCRIPTION).exists():
                read_description(path)
                return
            for name in (RESULTS, HISTORY, RUNS, REPORT, *FILES):
                if (path / name).exists():
                    raise RunError(
                        f"{path} holds {name}, but no sweep; choose another folder with --out"
                    )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def describe(self) -> None:
        self._write(DESCRIPTION, self._description)

    def keys(self) -> set[str]:
        return {file.parent.name for file in self.path.glob(f"{RUNS}/*/{RECORD}")}

    def record(self, key: str) -> dict[str, Any] | None:
        """A finished run's scores and history. One whose file is damaged has not finished."""
        with reading(self.path):
            found = read_object(file) if (file := self.path / RUNS / key / RECORD).exists() else {}
        whole = isinstance(found.get("scores"), dict) and isinstance(found.get("history"), list)
        return found if whole else None

    def save(self, key: str, outcome: Outcome) -> None:
        with writing(self.path):
            (self.path / RUNS / key).mkdir(parents=True, exist_ok=True)
        outcome.model.save(self.path / RUNS / key / MODEL)
        record = {"scores": outcome.scores, "history": outcome.history}
        self._write(f"{RUNS}/{key}/{RECORD}", json.dumps(record))

    def table(self, name: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
        self._write(name, csv_text(columns, rows))

    def _write(self, name: str, text: str) -> None:
        with writing(self.path):
            write_then_rename(self.path / name, text)
