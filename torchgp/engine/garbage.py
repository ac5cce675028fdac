"""Keeps Python's search for reference cycles out of the way of short work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 100_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Many small tuples would set off a walk over all that torch and Numba hold, of 0.3 s."""
    before = gc.get_threshold()
    if raised := 0 < before[0] < _NEW_OBJECTS:  # or else the user or another thread has seen to it
        gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(*before)
