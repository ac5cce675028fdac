"""A run folder's dashboard, from another process. It loads no torch and changes nothing."""

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from torchgp.display.dashboard import Dashboard
from torchgp.display.live import showing, status_line
from torchgp.display.snapshot import Row, Snapshot
from torchgp.export.plain import printable
from torchgp.io.model import load
from torchgp.io.model_file import FILE_NAME as MODEL
from torchgp.runs.lock import has_writer
from torchgp.runs.record import Manifest, read_history
from torchgp.runs.storage import CHECKPOINT, HISTORY, STATUS, read_bytes, reading

POLL_SECONDS = 0.4
HINT = "Ctrl-C leaves; the search goes on."


def watch_run(
    path: str | os.PathLike[str], console: Console | None = None, *, once: bool = False
) -> str:
    """Shows a run until it ends or Ctrl-C comes, and gives its state: running, finished or dead."""
    folder, screen = Path(path), console or Console()
    Manifest.read(folder)
    state, snapshot = _look(folder)
    if state == "running" and not once:
        if not screen.is_interactive:
            screen.print(Text(_verdict(folder, state, snapshot)), soft_wrap=True)
        with suppress(KeyboardInterrupt), showing(screen) as show:
            while state == "running":
                show(partial(Dashboard, snapshot, hint=HINT))
                time.sleep(POLL_SECONDS)
                state, snapshot = _look(folder)
    if screen.is_terminal:
        screen.print(Dashboard(snapshot, state), height=screen.height - 2)
    screen.print(Text(_verdict(folder, state, snapshot)), soft_wrap=True)
    return state


def _look(folder: Path) -> tuple[str, Snapshot]:
    with reading(folder / STATUS):
        alive = has_writer(folder)  # first, as a writer ends its status before it lets go
        if (folder / STATUS).exists():
            snapshot = Snapshot.model_validate_json(read_bytes(folder / STATUS))
        else:
            snapshot = _pieced_together(folder)
    return "running" if alive else "finished" if snapshot.stop_reason else "dead", snapshot


def _pieced_together(folder: Path) -> Snapshot:
    """For a run that has only just begun, or one of the first release."""
    history = [each for each in read_history(folder / HISTORY) if each["best_loss"] is not None]
    last = history[-1] if history else {"elapsed": 0, "best_loss": float("inf")}
    values = {"target": "", "generation": 0, "evaluations": 0, "completed": 0} | last
    values["losses"] = [(each["elapsed"], each["best_loss"]) for each in history]
    if (folder / MODEL).exists():
        model = load(folder)
        front = [Row.of(member, member is model.result.best) for member in model.front_]
        values |= {"target": model.target, "front": front, "completed": 1}
        values |= {"stop_reason": model.stop_reason_, "generation": model.generations_}
    return Snapshot.model_validate(values)


def _verdict(folder: Path, state: str, snapshot: Snapshot) -> str:
    text = f"{folder} is {state}: {status_line(snapshot)}"
    if state == "finished":
        text += f"; stopped: {snapshot.stop_reason}"
    elif state == "dead":
        text += ". Its process ended without saving a result"
        text += f"; go on with: torchgp resume {folder}" * (folder / CHECKPOINT).exists()
    return printable(text)
