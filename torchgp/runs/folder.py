"""The folder that records a run: its settings, a log, the history and the model."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from torchgp.errors import RunError
from torchgp.io.model import Model
from torchgp.io.model_file import FILE_NAME as MODEL
from torchgp.io.writing import write_then_rename
from torchgp.runs.progress import Progress

SETTINGS, LOG, HISTORY = "settings.toml", "log.txt", "history.jsonl"
DEFAULT_PARENT = Path("runs")
#: The stops that the settings and the seed do not determine.
UNREPEATABLE_STOPS = ("max_time", "interrupted", "rank_lost")


class RunFolder:
    """Claims `path`, or a new folder under ./runs, and records `config` in it.

    `config` is everything that `torchgp fit --config` needs to repeat the run.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None, config: Mapping[str, Any], name: str = "run"
    ) -> None:
        self.config = {key: value for key, value in config.items() if value is not None}
        with _writing(DEFAULT_PARENT if path is None else Path(path)):
            self.path = _new_folder(name) if path is None else Path(path)
            self.check_free(self.path)
            self.path.mkdir(parents=True, exist_ok=True)
            try:  # of two runs that reach one folder at once, only one creates this file
                (self.path / SETTINGS).touch(exist_ok=False)
            except FileExistsError:
                raise _taken(self.path) from None
            write_then_rename(self.path / SETTINGS, tomli_w.dumps(self.config))
            (self.path / HISTORY).touch()

    @staticmethod
    def check_free(path: Path) -> None:
        """Refuses a place where a run would overwrite something."""
        with _writing(path):
            if path.exists() and not path.is_dir():
                raise RunError(f"{path} is a file; a run needs a folder")
            if any((path / name).exists() for name in (SETTINGS, LOG, HISTORY, MODEL)):
                raise _taken(path)

    def log(self, message: str) -> None:
        self._append(LOG, f"{datetime.now():%Y-%m-%d %H:%M:%S} {message}")

    def record(self, progress: Progress) -> None:
        """Adds a generation to the history."""
        entry = {
            "generation": progress.generation,
            "evaluations": progress.evaluations,
            "elapsed": round(progress.elapsed, 4),
            "best_loss": progress.best_loss if math.isfinite(progress.best_loss) else None,
        }
        self._append(HISTORY, json.dumps(entry))

    def finish(self, model: Model) -> None:
        """Saves the model, and makes the settings stop a repeat where this run stopped."""
        model.save(self.path / MODEL)
        reason, generations = model.stop_reason_, model.generations_
        self.log(f"Stopped after {generations} generations: {reason}")
        self.log(f"Picked {model.expression_}")
        if reason in UNREPEATABLE_STOPS and generations:
            config = self.config | {"generations": generations}
            note = f'# The run stopped by "{reason}". Its generation count repeats it.\n'
            if "max_time" in config:
                note += f"# max_time = {config.pop('max_time')}\n"
            with _writing(self.path):
                write_then_rename(self.path / SETTINGS, note + tomli_w.dumps(config))

    def _append(self, name: str, line: str) -> None:
        path = self.path / name
        with _writing(path), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(line + "\n")


def _new_folder(name: str) -> Path:
    DEFAULT_PARENT.mkdir(exist_ok=True)
    stem, attempts = f"{name[:50]}-{datetime.now():%Y%m%d-%H%M%S}", count(2)
    path = DEFAULT_PARENT / stem
    while True:
        with suppress(FileExistsError):
            path.mkdir()
            return path
        path = DEFAULT_PARENT / f"{stem}-{next(attempts)}"


def _taken(path: Path) -> RunError:
    return RunError(f"{path} already holds a run; choose another folder with --out")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write to {path}: {error.strerror}; choose another folder with --out"
        ) from None
