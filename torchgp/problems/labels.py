"""Labels of any kind, as places in a list."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchgp.errors import DataError


def encoded(
    labels: Any, name: str, rows: int | None = None, kept: Tensor | None = None
) -> tuple[tuple[Any, ...], Tensor]:
    """The different labels of the `kept` rows in order, and each such row's place among them."""
    values = np.asarray(labels.numpy(force=True) if isinstance(labels, Tensor) else labels)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or rows not in (None, len(values)):
        raise DataError(f"{name} must have one label for each row, not the shape {values.shape}")
    values = values if kept is None else values[kept.numpy(force=True)]
    try:
        different, places = np.unique(values, return_inverse=True)
    except TypeError:
        raise DataError(f"{name} mixes labels of several kinds, or has missing ones") from None
    found = tuple(
        different.astype(str).tolist() if values.dtype.kind in "Mm" else different.tolist()
    )
    if any(label is None or label != label for label in found):
        raise DataError(f"{name} has rows without a label; drop or fill them")
    return found, torch.from_numpy(places).double()
