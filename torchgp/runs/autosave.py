"""Keeps a folder up with its search, from a thread, so that no slow generation holds a save up."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from torchgp.display.live import Pace
from torchgp.display.snapshot import Snapshot
from torchgp.io.writing import write_then_rename
from torchgp.runs.history import json_lines, stride
from torchgp.runs.lock import WriterLock
from torchgp.runs.progress import Progress
from torchgp.runs.storage import CHECKPOINT, HISTORY, STATUS

if TYPE_CHECKING:
    from torchgp.runs.driver import Run

TICK_SECONDS, CHECKPOINT_SECONDS = 0.5, 10.0
STATUS_SHARE = 0.003  # of the time, at most

logger = logging.getLogger(__name__)


class Autosaver:
    """A write that fails is tried again later, while the search goes on."""

    def __init__(
        self, folder: Path, run: "Run", lock: WriterLock, prepare: Callable[[], None]
    ) -> None:
        """`prepare` writes the files that do not change while the search runs."""
        self.folder, self.run, self.lock = folder, run, lock
        self._prepare: Callable[[], None] | None = prepare
        self._pace = Pace(TICK_SECONDS, STATUS_SHARE)
        self._unwritten = deque[Snapshot](maxlen=1)
        self._logged: int | None = None  # the last generation in a history file known to be whole
        self._saved, self._due = -1, 0.0  # the checkpoint's generation, and when the next is due
        self._failing = False

    def observe(self, progress: Progress) -> None:
        """A callback, as only the search's own thread may compute."""
        self._pace.when_due(lambda: self._unwritten.append(progress.snapshot()))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Saves from a thread for as long as the block lasts."""
        ended = threading.Event()

        def work() -> None:
            while not ended.wait(TICK_SECONDS):
                self._tick()

        self._unwritten.append(self.run.snapshot(self.run.search.state))
        self._tick()
        thread = threading.Thread(target=work, name="torchgp-autosaver", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            with self._warning():
                self.run.checkpoint().save(self.folder / CHECKPOINT)
            with suppress(OSError):
                write_then_rename(self.folder / HISTORY, json_lines(self.run.history))

    def _tick(self) -> None:
        if self._prepare is not None:
            with suppress(OSError):
                self._prepare()
                self._prepare = None
        if time.monotonic() >= self._due:
            with self._warning():
                self._save()
        with suppress(OSError):
            self._write_history()
        with suppress(OSError):
            self.lock.shine()
            if self._unwritten:
                write_then_rename(self.folder / STATUS, self._unwritten.pop().model_dump_json())
            else:
                os.utime(self.folder / STATUS)

    def _save(self) -> None:
        history = self.run.history
        generation = history[-1]["generation"] if history else 0
        if generation == self._saved:
            return
        checkpoint = self.run.checkpoint()
        if checkpoint.generation == generation:  # or else its entry is still to come
            self._due = time.monotonic() + CHECKPOINT_SECONDS
            checkpoint.save(self.folder / CHECKPOINT)
            self._saved, self._failing = generation, False

    def _write_history(self) -> None:
        history, logged, self._logged = self.run.history[:], self._logged, None
        step = stride(history[-1]["generation"] if history else 0)
        if history and history[-1]["generation"] % step:  # the next will replace it
            history.pop()
        if logged is None or stride(logged) != step:
            write_then_rename(self.folder / HISTORY, json_lines(history))
        elif new := [entry for entry in history if entry["generation"] > logged]:
            with (self.folder / HISTORY).open("a", encoding="utf-8") as file:
                file.write(json_lines(new))
        self._logged = history[-1]["generation"] if history else 0

    @contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._failing:
                logger.warning(
                    "Cannot save a checkpoint in %s: %s. Any earlier one is whole.",
                    *(self.folder, error.strerror),
                )
            self._failing = True
