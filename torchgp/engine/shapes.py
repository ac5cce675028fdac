"""Shapes that follow the data, or shapes that the host knows without asking the device.

A CPU gains from dropping unwanted rows and padding. A GPU must drain its queue to say how many
there are, so within `fixed_shapes` nothing asks: unwanted rows ride along, and trees have a
fixed room. The code above is the same for both.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

#: With fixed shapes, a program's constants beyond this many are not tuned.
FIXED_PARAMETERS = 15

_ROOM: ContextVar[int | None] = ContextVar("room", default=None)


@contextmanager
def fixed_shapes(room: int | None) -> Iterator[None]:
    """Within it, an edit that gives a tree more than `room` nodes makes that tree invalid."""
    token = _ROOM.set(room)
    try:
        yield
    finally:
        _ROOM.reset(token)


def fixed_room() -> int | None:
    return _ROOM.get()


def select(marks: Tensor, most: int | None = None) -> Tensor:
    """The places of the first `most` of `marks`. With fixed shapes, unmarked places fill up."""
    if fixed_room() is None:
        return marks.nonzero()[:most, 0]
    return (~marks).byte().argsort(stable=True)[:most]


@lru_cache(maxsize=1024)
def table(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    """`values` as a tensor that is copied to the device once. Do not write to it."""
    return torch.tensor(values, device=device, dtype=dtype)


def look_up(entries: Tensor, index: Tensor) -> Tensor:
    """entries[index], several times faster than that on a CPU."""
    return entries.index_select(0, index.flatten()).view_as(index)
