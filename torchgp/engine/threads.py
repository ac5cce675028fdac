"""Work on several CPU cores, by a pool of threads that sleep when they have none.

torch's own threads spin between calls. With tensors as small as a search's, they gain nothing,
and on a busy machine they make it many times slower.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_COUNT: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The threads that the running search may use, or else as many as torch has."""
    return _COUNT.get() or torch.get_num_threads()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Moves the work from torch's threads to `n_jobs` of the pool's: -1 is every core.

    Meanwhile new tensors are the host's, as on the pool's threads, whatever the user's default.
    """
    before = torch.get_num_threads()
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    wanted = thread_count() if n_jobs is None else n_jobs if n_jobs > 0 else cores + 1 + n_jobs
    token = _COUNT.set(max(min(wanted, cores), 1))
    torch.set_num_threads(1)
    # A device's context slows every torch call, so it is entered only where it is needed.
    host = nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")
    try:
        with _native_pools().limit(limits=1), host:
            yield
    finally:
        torch.set_num_threads(before)
        _COUNT.reset(token)


@cache
def _native_pools() -> ThreadpoolController:
    """Those of NumPy's BLAS, which spin as torch's do."""
    return ThreadpoolController().select(user_api="blas")


def in_parallel(tasks: Sequence[Callable[[], T]], most: int | None = None) -> list[T]:
    """The result of each task, in order. They may start tasks too, on threads that are idle."""
    threads = thread_count()
    count = min(threads, len(tasks), most or len(tasks))
    if count < 2:
        return [task() for task in tasks]
    queue, results = iter(list(enumerate(tasks))), {}
    inference = torch.is_inference_mode_enabled()

    def drain() -> None:
        token = _COUNT.set(threads)
        try:
            with torch.inference_mode(inference):
                for place, task in queue:
                    results[place] = task()
        finally:
            _COUNT.reset(token)

    others = [_pool(os.getpid(), threads - 1).submit(drain) for _ in range(count - 1)]
    try:
        drain()
    finally:  # a helper that has not begun is not waited for, so nested tasks cannot deadlock
        for other in [each for each in others if not each.cancel()]:
            other.result()
    return [results[place] for place in range(len(tasks))]


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(helpers, thread_name_prefix="torchgp")
