"""What a command says on stderr while it works, which a run's log keeps too."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console

import torchgp
from torchgp import printable


class Notes(logging.Handler):
    def __init__(self, screen: Console) -> None:
        super().__init__()
        self.screen = screen
        self.folder: torchgp.RunFolder | None = None
        self.said: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.say(record.getMessage())

    def say(self, message: str) -> None:
        self.said.append(printable(message))
        with suppress(OSError):  # a batch job's log may be on a full disk
            self.screen.print(self.said[-1], soft_wrap=True)
        if self.folder:
            self.folder.log(self.said[-1])

    def log_to(self, folder: "torchgp.RunFolder") -> None:
        self.folder = folder
        for message in (f"torchgp {torchgp.__version__}", *self.said):
            folder.log(message)


@contextmanager
def taking_notes(screen: Console) -> Iterator[Notes]:
    notes, logger = Notes(screen), logging.getLogger("torchgp")
    level = logger.level
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    try:
        yield notes
    finally:
        logger.removeHandler(notes)
        logger.setLevel(level)
