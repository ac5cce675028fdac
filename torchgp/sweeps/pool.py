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
    """Each worker has an executor of its own, since a death breaks all of an executor's tasks.

    A worker's number is its local rank, so that on several cards each takes its own.
    """

    def __init__(self, size: int) -> None:
        self.size, self.stopping = size, Event()
        self._workers: dict[int, ProcessPoolExecutor] = {}
        self._busy: dict[Future[Any], tuple[Any, int]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for executor in self._workers.values():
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
                key, _ = self._busy.pop(future)
                if (error := future.exception()) is None:
                    yield key, future.result()
                elif not self.stopping.is_set():  # else the signal may be the cause
                    yield key, _failure(error)

    def _start(self, key: Any, task: Callable[[], Any]) -> None:
        busy = {number for _, number in self._busy.values()}
        number = next(each for each in range(self.size) if each not in busy)
        if number not in self._workers:
            self._workers[number] = _executor(number)
        try:
            self._busy[self._workers[number].submit(task)] = key, number
        except BrokenProcessPool:  # its worker has died
            self._workers.pop(number).shutdown()
            self._start(key, task)


def _executor(number: int) -> ProcessPoolExecutor:
    # Ctrl-C reaches every process of the terminal, and is for the sweep itself to answer.
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    env = _ONE_THREAD | {"LOCAL_RANK": str(number)}
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=env, **deaf)


def _failure(error: BaseException) -> Failure:
    if isinstance(error, BrokenProcessPool):
        return Failure("its process died, by a crash or for want of memory")
    kind = "" if isinstance(error, TorchGPError) else f"{type(error).__name__}: "
    return Failure(f"{kind}{error}")
