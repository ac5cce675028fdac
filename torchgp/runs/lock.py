"""One writer for each run folder, and a way for others to see that it is alive."""

import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from torchgp.errors import RunError
from torchgp.runs.storage import STATUS

#: The system frees both when a process dies. Watchers try only the second, so bar no writer.
WRITER, BEACON = ".writer.lock", ".alive.lock"
#: One who may not write to a folder cannot try a lock, and goes by the age of its status.
SILENT_SECONDS = 60.0


class WriterLock:
    """Lets one process at a time write to a run's folder."""

    def __init__(self, folder: Path) -> None:
        self._writer = FileLock(folder / WRITER, thread_local=False)
        self._beacon = FileLock(folder / BEACON, thread_local=False)
        try:
            self._writer.acquire(timeout=0)
        except Timeout:
            raise RunError(
                f"another process is writing to {folder}; wait for it to end, or stop it"
            ) from None
        self.shine()

    def shine(self) -> None:
        """Takes the beacon, unless a watcher has it just now."""
        if not self._beacon.is_locked:
            with suppress(Timeout):
                self._beacon.acquire(timeout=0.2, poll_interval=0.01)

    def release(self) -> None:
        """Lets another process write."""
        self._beacon.release()
        self._writer.release()


def has_writer(folder: Path) -> bool:
    """Whether a process holds the folder's lock."""
    if not (folder / BEACON).exists():
        return False
    try:
        # It waits a moment, as another watcher may be trying the lock too.
        with FileLock(folder / BEACON).acquire(timeout=0.05, poll_interval=0.01):
            return False
    except Timeout:
        return True
    except OSError:
        status = folder / STATUS
        return status.exists() and time.time() - status.stat().st_mtime < SILENT_SECONDS
