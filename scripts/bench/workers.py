"""Worker processes of one thread each, which are replaced when a fit kills or hangs them."""

import multiprocessing
import os
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Task = TypeVar("Task")
Record = dict[str, Any]

THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")


class WarmUpError(RuntimeError):
    """The tool does not run at all, so its results would mean nothing."""


def run(
    work: Callable[[Task], Record],
    tasks: Iterable[Task],
    *,
    warm_up: Callable[[], None],
    jobs: int,
    timeout: float,
) -> Iterator[tuple[Task, Record]]:
    """Each task with its record, as they finish. A failed task's record holds only `error`."""
    # The libraries read these on import, which in a worker comes before any code of ours.
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in THREAD_POOLS})
    waiting = deque(tasks)
    workers: list[_Worker] = []
    try:
        while waiting or workers:
            while len(workers) < jobs and len(waiting) > sum(w.task is None for w in workers):
                workers.append(_Worker(work, warm_up))
            wait([worker.pipe for worker in workers], timeout=1)
            for worker in list(workers):
                record = worker.poll()
                if record is None:
                    continue
                finished = worker.task
                if finished is None and "error" in record:
                    raise WarmUpError(f"the warm-up fit failed:\n{record['error']}")
                if waiting and worker.process.is_alive():
                    worker.give(waiting.popleft(), timeout)
                else:
                    worker.stop()
                    workers.remove(worker)
                if finished is not None:
                    yield finished, record
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self, work: Callable[[Any], Record], warm_up: Callable[[], None]) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, work, warm_up))
        self.process.start()
        far_end.close()
        self.task: Any = None  # None while warming up
        self.deadline = float("inf")

    def give(self, task: Any, timeout: float) -> None:
        self.task, self.deadline = task, time.monotonic() + timeout
        self.pipe.send(task)

    def poll(self) -> Record | None:
        """The record of the current task, or None while it is still running."""
        if self.pipe.poll():
            try:
                return self.pipe.recv()
            except (EOFError, ConnectionError):
                self.process.join()
                return {"error": f"the worker died with exit code {self.process.exitcode}"}
        if time.monotonic() > self.deadline:
            self.stop()
            return {"error": "the fit ran far past its time and was stopped"}
        return None

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _serve(pipe: Connection, work: Callable[[Any], Record], warm_up: Callable[[], None]) -> None:
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some peers print from C++
    pipe.send(_attempt(warm_up) or {})
    while True:
        pipe.send(_attempt(work, pipe.recv()))


def _attempt(function: Callable[..., Record | None], *arguments: Any) -> Record | None:
    try:
        return function(*arguments)
    except Exception:
        return {"error": traceback.format_exc().strip()}
