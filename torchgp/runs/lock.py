"""One writer for each run folder, and a way for others to see that it is alive."""

import errno
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from torchgp.errors import RunError
from torchgp.runs.storage import STATUS

#: The system frees both when a process dies. Watchers try only the second, so bar no writer.
WRITER, BEACON = ".writer.lock", ".alive.lock"
#: Where the file system has no locks, as on some clusters, the writer keeps this file's time fresh.
HEARTBEAT, BEAT_SECONDS = ".heartbeat", 5.0
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
#: One who may not write to a folder cannot try a lock, and goes by the age of its status.
SILENT_SECONDS = 60.0


class WriterLock:
    """Lets one process at a time write to a run's folder."""

    def __init__(self, folder: Path) -> None:
        self._writer, self._beacon = _lock(folder / WRITER), _lock(folder / BEACON)
        self._heartbeat: _Heartbeat | None = None
        try:
            self._writer.acquire(timeout=0)
        except Timeout:
            raise RunError(
                f"another process is writing to {folder}; wait for it to end, or stop it"
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            self._heartbeat = _Heartbeat(folder / HEARTBEAT)
        self.shine()

    def shine(self) -> None:
        """Takes the beacon, unless a watcher has it just now."""
        if self._writer.is_locked and not self._beacon.is_locked:
            with suppress(Timeout):
                self._beacon.acquire(timeout=0.2, poll_interval=0.01)

    def release(self) -> None:
        """Lets another process write."""
        self._beacon.release()
        self._writer.release()
        if self._heartbeat:
            self._heartbeat.stop()


class _Heartbeat:
    def __init__(self, path: Path) -> None:
        if _is_fresh(path):
            raise RunError(
                f"another process is writing to {path.parent}, or was until just now; if it has "
                f"ended, try again in {SILENT_SECONDS:.0f} s, or delete {path}"
            )
        path.touch()
        self._path, self._ended = path, threading.Event()
        self._thread = threading.Thread(target=self._beat, name="torchgp-heartbeat", daemon=True)
        self._thread.start()

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            with suppress(OSError):
                self._path.touch()

    def stop(self) -> None:
        self._ended.set()
        self._thread.join()
        self._path.unlink(missing_ok=True)


def _lock(path: Path) -> BaseFileLock:
    # The library's own stand-in for a lock would outlive a killed process on another machine.
    return FileLock(path, thread_local=False, fallback_to_soft=False)


def _is_fresh(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime < SILENT_SECONDS
    except FileNotFoundError:
        return False


def has_writer(folder: Path) -> bool:
    """Whether a process holds the folder's lock."""
    if _is_fresh(folder / HEARTBEAT):
        return True
    if not (folder / BEACON).exists():
        return False
    try:
        # It waits a moment, as another watcher may be trying the lock too.
        with _lock(folder / BEACON).acquire(timeout=0.05, poll_interval=0.01):
            return False
    except Timeout:
        return True
    except OSError as error:
        return error.errno not in _NO_LOCKS and _is_fresh(folder / STATUS)
