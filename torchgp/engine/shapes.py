"""Small tables of constants."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor


def select(marks: Tensor, most: int | None = None) -> Tensor:
    """The places of the first `most` of `marks`."""
    return marks.nonzero()[:most, 0]


@lru_cache(maxsize=1024)
def table(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    """`values` as a tensor that is copied to the device once. Do not write to it."""
    return torch.tensor(values, device=device, dtype=dtype)


def look_up(entries: Tensor, index: Tensor) -> Tensor:
    """entries[index], several times faster than that on a CPU."""
    return entries.index_select(0, index.flatten()).view_as(index)
