"""Worker processes that are reused, and of which one may die without harm to the others."""

import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from threading import Event
from typing import Any, Self, TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor

from torchgp.errors import TorchGPError

K = TypeVar("K")

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}
#: An idle worker ends after this long, so none outlives a sweep that was killed.
_IDLE_SECONDS = 30
_POLL_SECONDS = 0.1


class Failure(str):
    """Why a task has no result."""


class Pool:
    """Each worker has an executor of its own, since a death breaks all of an executor's tasks."""

    def __init__(self, size: int) -> None:
        self.size, self.stopping = size, Event()
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future[Any], tuple[Any, ProcessPoolExecutor]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for executor in (*self._idle, *(executor for _, executor in self._busy.values())):
            executor.shutdown(kill_workers=True)

    def results(self, tasks: Iterable[tuple[K, Callable[[], Any]]]) -> Iterator[tuple[K, Any]]:
        """Each task's key, with its result or a `Failure`, as it ends; until `stopping` is set."""
        waiting = iter(tasks)
        while not self.stopping.is_set():
            while len(self._busy) < self.size and (task := next(waiting, None)):
                self._start(*task)
            if not self._busy:
                return
            for future in wait(self._busy, _POLL_SECONDS, FIRST_COMPLETED).done:
                key, executor = self._busy.pop(future)
                self._idle.append(executor)
                if (error := future.exception()) is None:
                    yield key, future.result()
                elif not self.stopping.is_set():  # else the signal may be the cause
                    yield key, _failure(error)

    def _start(self, key: Any, task: Callable[[], Any]) -> None:
        executor = self._idle.pop() if self._idle else _executor()
        try:
            self._busy[executor.submit(task)] = key, executor
        except BrokenProcessPool:  # its worker has died
            executor.shutdown()
            self._start(key, task)


def _executor() -> ProcessPoolExecutor:
    # Ctrl-C reaches every process of the terminal, and is for the sweep itself to answer.
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_ONE_THREAD, **deaf)


def _failure(error: BaseException) -> Failure:
    if isinstance(error, BrokenProcessPool):
        return Failure("its process died, by a crash or for want of memory")
    kind = "" if isinstance(error, TorchGPError) else f"{type(error).__name__}: "
    return Failure(f"{kind}{error}")
