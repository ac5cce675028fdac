"""The folder that records a run: its settings, a log, the history, a checkpoint and the model."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tomli_w

from torchgp.errors import ModelFileError, RunError
from torchgp.export.plain import counted, printable
from torchgp.io.model import Model
from torchgp.io.model_file import FILE_NAME as MODEL
from torchgp.io.writing import write_then_rename
from torchgp.runs.autosave import Autosaver
from torchgp.runs.checkpoint import Checkpoint
from torchgp.runs.lock import WriterLock, has_writer
from torchgp.runs.progress import Callback
from torchgp.runs.record import Manifest, installed_versions
from torchgp.runs.signals import stop_on_signal
from torchgp.runs.storage import (
    CHECKPOINT,
    HISTORY,
    LOG,
    MANIFEST,
    SAMPLE,
    SETTINGS,
    STATUS,
    write_arrays,
    writing,
)

if TYPE_CHECKING:
    from torchgp.runs.driver import Run

DEFAULT_PARENT = Path("runs")
FILES = (SETTINGS, LOG, HISTORY, MODEL, MANIFEST, STATUS, SAMPLE, CHECKPOINT)
#: The stops that the settings and the seed do not determine.
UNREPEATABLE_STOPS = ("max_time", "interrupted", "rank_lost", "callback", "error")
_DRAFTS = f".{'[0-9a-f]' * 16}.tmp"


class RunFolder:
    """A folder that this process alone writes to, until its `with` block ends."""

    def __init__(self, path: Path) -> None:
        self.path, self.config = path, dict[str, Any]()
        with writing(path):
            self._lock = WriterLock(path)

    @classmethod
    def create(cls, path: str | os.PathLike[str] | None, name: str = "run") -> Self:
        """Claims `path`, or a new folder under ./runs whose name starts with `name`."""
        with writing(DEFAULT_PARENT if path is None else Path(path)):
            path = _new_folder(name) if path is None else Path(path)
            cls.check_free(path)
            path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as claimed:
                claimed.enter_context(folder := cls(path))
                if _is_unstarted(path):
                    for file in FILES:
                        (path / file).unlink(missing_ok=True)
                try:  # of two runs that reach one folder at once, only one creates this file
                    (path / SETTINGS).touch(exist_ok=False)
                except FileExistsError:
                    raise _taken(path) from None
                claimed.pop_all()
        return folder

    @classmethod
    def reopen(cls, path: str | os.PathLike[str]) -> Self:
        """Claims the folder of an earlier run. One that cannot be resumed is left as it is."""
        cls.read_checkpoint(path)
        return cls(Path(path))

    @staticmethod
    def read_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
        """The state from which the run can resume."""
        Manifest.read(folder := Path(path))
        if not (folder / CHECKPOINT).exists():
            again = f"start its search again with: torchgp fit --config {folder / SETTINGS}"
            if _is_unstarted(folder):
                again = "it ended before its search began, so give the same fit command again"
            raise RunError(f"{folder} has no checkpoint to resume from; {again}")
        return Checkpoint.load(folder / CHECKPOINT)

    @staticmethod
    def check_free(path: Path) -> None:
        """Refuses a place where a run would overwrite something."""
        with writing(path):
            if path.exists() and not path.is_dir():
                raise RunError(f"{path} is a file; a run needs a folder")
            used = any((path / name).exists() for name in FILES)
            if used and (not _is_unstarted(path) or has_writer(path)):
                raise _taken(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def log(self, message: str) -> None:
        """A line that finds no room is dropped, as no search should end for its log."""
        line = f"{datetime.now():%Y-%m-%d %H:%M:%S} {message}\n"
        with suppress(OSError), (self.path / LOG).open("ab") as file:
            file.write(line.encode(errors="backslashreplace"))

    def execute(
        self,
        run: "Run",
        config: Mapping[str, Any],
        *callbacks: Callback,
        command: str | None = None,
    ) -> Model:
        """As `run.execute`, with checkpoints. `finish` then saves the model.

        `config` is all that `torchgp fit --config` needs to repeat the run, which `command` began.
        """
        self.config = {key: value for key, value in config.items() if value is not None}
        with writing(self.path):
            for draft in self.path.glob(_DRAFTS):  # of a writer that was killed
                draft.unlink(missing_ok=True)
        autosaver = Autosaver(self.path, run, self._lock, lambda: self._describe(run, command))
        try:
            with stop_on_signal(run.search.stop), autosaver.running():
                return run.execute(autosaver.observe, *callbacks)
        except Exception:
            if run.partial is not None:
                with suppress(RunError, ModelFileError):  # the first error matters more
                    self.finish(run, run.partial)
            raise

    def _describe(self, run: "Run", command: str | None) -> None:
        write_then_rename(self.path / SETTINGS, tomli_w.dumps(self.config))
        if not (self.path / MANIFEST).exists():
            manifest = Manifest(
                command=command and printable(command), versions=installed_versions()
            )
            write_then_rename(self.path / MANIFEST, manifest.model_dump_json(indent=2) + "\n")
        if not (self.path / SAMPLE).exists() and (sample := run.sample()):
            arrays = {name: array for name, array in vars(sample).items() if array is not None}
            write_arrays(self.path / SAMPLE, arrays)

    def finish(self, run: "Run", model: Model) -> None:
        """Saves the model, and makes the settings stop a repeat where this run stopped."""
        model.save(self.path / MODEL)
        reason, generations = model.stop_reason_, model.generations_
        self.log(f"Stopped after {counted(generations, 'generation')}: {reason}")
        self.log(f"Picked {model.expression_}")
        with writing(self.path):
            if (reason in UNREPEATABLE_STOPS or run.resumed) and generations:
                config = {**self.config, "generations": generations}
                note = f'# The run stopped by "{reason}". Its generation count repeats it.\n'
                for name in ("max_time", "extend_to"):
                    if name in config:
                        note += f"# {name} = {config.pop(name)}\n"
                write_then_rename(self.path / SETTINGS, note + tomli_w.dumps(config))
            snapshot = run.snapshot(run.search.state, model.result)
            write_then_rename(self.path / STATUS, snapshot.model_dump_json())


def _is_unstarted(path: Path) -> bool:
    """Whether a run claimed the folder, and has saved nothing that could be lost."""
    settings = path / SETTINGS
    claimed = (path / MANIFEST).exists() or (settings.is_file() and not settings.stat().st_size)
    return claimed and not any((path / name).exists() for name in (CHECKPOINT, MODEL))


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
    return RunError(
        f"{path} already holds a run; choose another folder with --out, "
        f"or go on with: torchgp resume {path}"
    )
