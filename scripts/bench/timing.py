"""Timing a call, and spreading calls that hold Python's lock over several cores."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

MAX_RUNS = 7
LONG_RUN = 5.0  # seconds; a run this long is steady enough to stand alone
ENOUGH = 1.0  # seconds over all runs

_function: Callable[[int], Any]


def best_time(call: Callable[[], Any]) -> float:
    """The shortest of several runs, in seconds."""
    times: list[float] = []
    while len(times) < MAX_RUNS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if sum(times) > (LONG_RUN if len(times) == 1 else ENOUGH):
            break
    return min(times)


@contextmanager
def spread(function: Callable[[int], Any], count: int, cores: int) -> Iterator[Callable[[], list]]:
    """A call that gives `function` of each index below `count`, computed on `cores` cores."""
    if cores == 1:
        yield lambda: [function(index) for index in range(count)]
        return
    # Forked, because the function may hold objects that cannot be pickled.
    with multiprocessing.get_context("fork").Pool(cores, _adopt, (function,)) as pool:
        yield lambda: pool.map(_apply, range(count), chunksize=max(1, count // (16 * cores)))


def _adopt(function: Callable[[int], Any]) -> None:
    global _function
    _function = function


def _apply(index: int) -> Any:
    return _function(index)
