"""A table as the back ends read it: in blocks of rows, each column contiguous."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchgp.errors import DataError
from torchgp.language.losses import SQUARED, Loss

HOST = torch.device("cpu")
#: Blocks are padded to a whole number of the widest vectors.
ROW_MULTIPLE = 16
_BLOCK_ROWS = {"cpu": 1 << 14}  # stays in cache while every program passes over it
_DEVICE_BLOCK_ROWS = 1 << 22
_BLOCK_CELLS = 1 << 25
_PIECE_ROWS = 1 << 20
_KEPT_CELLS = 1 << 23  # a larger table is converted block by block, and never copied whole
_KEPT_SHARE = 0.4  # of a card's free memory, which a larger table may take all the same
_SMALL_CELLS = 1 << 20  # a block this small is laid out where its table lies, and sent in one copy


@dataclass(frozen=True)
class Block:
    """Some rows of a table, on the device that computes."""

    columns: Tensor  # (variables + 2, padded rows): the inputs, the target, the root of the weight
    rows: slice  # of the table
    loss: Loss
    #: (groups + 1,): where each group's rows begin, and the last one's end, if there are groups.
    edges: Tensor | None = None

    @property
    def count(self) -> int:
        """The rows before the padding."""
        return self.rows.stop - self.rows.start


class Data:
    """Inputs (rows, variables), with a target and weights (rows,), as `dtype` on `device`.

    The tensors stay where they lie. A back end reads them in `blocks`, on a device of its own.
    A target of several columns is for its problem to take apart, before a back end sees it.
    """

    def __init__(
        self,
        X: Tensor,
        y: Tensor | None = None,
        weights: Tensor | None = None,
        *,
        dtype: torch.dtype | None = None,
        device: torch.device | None = None,
        loss: Loss = SQUARED,
    ) -> None:
        self.X, self.y, self.weights, self.loss = X, y, weights, loss
        self.dtype, self.device = dtype or X.dtype, device or X.device

    def __len__(self) -> int:
        return len(self.X)

    @property
    def target(self) -> Tensor:
        """`y`, for code that needs there to be one."""
        assert self.y is not None, "this data has no target"
        return self.y

    def __getitem__(self, rows: slice | Tensor) -> "Data":
        y, weights = (None if each is None else each[rows] for each in (self.y, self.weights))
        return self.changed(X=self.X[rows], y=y, weights=weights)

    def changed(self, **changes: Any) -> "Data":
        """A copy with some of the constructor's arguments replaced."""
        names = ("X", "y", "weights", "dtype", "device", "loss")
        return Data(**{name: getattr(self, name) for name in names} | changes)

    def first(self, count: int) -> "Data":
        """The first `count` rows, which are kept for the next call."""
        if count < len(self) and count not in self._heads:
            self._heads[count] = self[:count]
        return self._heads.get(count, self)

    @cached_property
    def _heads(self) -> dict[int, "Data"]:
        return {}

    def thinned(self, most: int) -> "Data":
        """At most `most` rows, evenly spaced."""
        return self if len(self) <= most else self[:: -(len(self) // -most)]

    def sampled(self, most: int) -> "Data":
        """One row at random from each of `most` stretches: even steps could fall in with a grid."""
        if len(self) <= most:
            return self
        edges = np.arange(most + 1) * len(self) // most
        rows = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        return self[torch.from_numpy(rows).to(self.X.device)]

    @property
    def as_squares(self) -> "Data":
        """With a weighted squared error in place of a loss that is nearly one."""
        return self._squares if self.loss.nearly_quadratic else self

    @cached_property
    def _squares(self) -> "Data":
        y = self.target.double()
        weights = self.loss.near(y, y)[1]
        weights = weights if self.weights is None else weights * self.weights
        return self.changed(weights=weights, loss=SQUARED)

    def pieces(self) -> Iterator["Data"]:
        """The rows in order, few enough at a time for an array of one value each to be small."""
        return (self[start : start + _PIECE_ROWS] for start in range(0, len(self), _PIECE_ROWS))

    @cached_property
    def total_weight(self) -> Tensor | int:
        """The sum of the weights, or else the number of rows."""
        if self.weights is None:
            return len(self)
        return self.weights.sum(dtype=torch.float64).to(self.device)

    def blocks(self, device: torch.device | None = None) -> Iterator[Block]:
        """The rows in order on `device`, where they are kept for the next call if there is room."""
        device = device or self.device
        if device not in self._kept and self._has_room(device):
            self._kept[device] = list(self._convert(device))
        return iter(self._kept[device]) if device in self._kept else self._convert(device)

    def block_rows(self, device: torch.device) -> int:
        """The most rows of one block on `device`."""
        most = _BLOCK_ROWS.get(device.type, _DEVICE_BLOCK_ROWS)
        return min(most, _BLOCK_CELLS // (self.X.shape[1] + 2))

    @cached_property
    def _kept(self) -> dict[torch.device, list[Block]]:
        return {}

    def _has_room(self, device: torch.device) -> bool:
        if self.X.numel() <= _KEPT_CELLS or device.type != "cuda":
            return self.X.numel() <= _KEPT_CELLS
        needed = len(self) * (self.X.shape[1] + 2) * self.dtype.itemsize
        return needed <= _KEPT_SHARE * torch.cuda.mem_get_info(device)[0]

    def _convert(self, device: torch.device) -> Iterator[Block]:
        pieces = -(len(self) // -self.block_rows(device))
        for piece in range(pieces):
            rows = slice(len(self) * piece // pieces, len(self) * (piece + 1) // pieces)
            yield self._block(rows, device)

    def _block(self, rows: slice, device: torch.device) -> Block:
        count = rows.stop - rows.start
        shape = (self.X.shape[1] + 2, count + -count % ROW_MULTIPLE)
        place = self.X.device if shape[0] * shape[1] <= _SMALL_CELLS else device
        columns = torch.empty(shape, dtype=self.dtype, device=place)
        columns[:-2, :count] = self.X[rows].to(place).T
        y, weights = (self.y, self.weights) if self.y is None or self.y.ndim == 1 else (None, None)
        columns[-2, :count] = 0 if y is None else y[rows]
        columns[-1, :count] = 1 if weights is None else weights[rows].sqrt()
        # Padding repeats a real row with no weight, so it can make no valid program invalid.
        columns[:-1, count:] = columns[:-1, :1]
        columns[-1, count:] = 0
        return Block(moved(columns, device), rows, self.loss)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`. The host waits only for a copy that it is to read itself."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def as_array(tensor: Tensor) -> np.ndarray:
    """A contiguous array on the host, which shares memory with `tensor` where it can."""
    plain = tensor.is_cpu and not tensor.requires_grad
    return np.ascontiguousarray(tensor.numpy() if plain else tensor.numpy(force=True))


def as_floats(values: Any, name: str) -> Tensor:
    """A float32 or float64 tensor, which shares memory with `values` where it can."""
    if isinstance(values, Tensor) and not values.is_complex():
        values = values.detach()
        return values if values.dtype == torch.float32 else values.double()
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cMm":
            raise TypeError(f"it holds {array.dtype}")
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold real numbers: {error}") from None
    if any(step < 0 or step % array.itemsize for step in array.strides):
        array = array.copy()
    with warnings.catch_warnings():  # of a read-only array, which nothing here writes to
        warnings.simplefilter("ignore", UserWarning)
        return torch.from_numpy(array)


def checked_data(X: Any, y: Any = None, weights: Any = None) -> Data:
    """`Data` from a user's arrays or tensors, whose shapes and weights are checked."""
    data = checked_rows(X, y, weights)[0]
    if data.y is not None and data.y.ndim > 1:
        raise DataError(f"y must have one value for each row, not the shape {tuple(data.y.shape)}")
    return data


def checked_rows(X: Any, y: Any, weights: Any) -> tuple[Data, Tensor | None]:
    """The same for a `y` that may have several columns; and the rows kept, if any has no weight."""
    inputs = as_floats(X, "X")
    if inputs.ndim != 2 or len(inputs) == 0:
        raise DataError(f"X must have the shape (rows, variables), not {tuple(inputs.shape)}")

    def column(values: Any, name: str, axes: int) -> Tensor | None:
        if values is None:
            return None
        tensor = as_floats(values, name).to(inputs.device)
        tensor = tensor[:, 0] if tensor.shape[1:] == (1,) else tensor
        if tensor.shape[:1] != (len(inputs),) or tensor.ndim > axes:
            raise DataError(
                f"{name} must have one value for each of the {len(inputs)} rows of X, "
                f"not the shape {tuple(tensor.shape)}"
            )
        return tensor

    target, weight = column(y, "y", 2), column(weights, "weights", 1)
    if weight is None:
        return Data(inputs, target), None
    if not (weight.isfinite() & (weight >= 0)).all() or not weight.any():
        raise DataError("weights must be finite, not negative, and not all zero")
    data, kept = Data(inputs, target, weight.double()), weight > 0
    data = data if kept.all() else data[kept]
    assert data.weights is not None
    return data.changed(weights=data.weights / data.weights.mean()), None if kept.all() else kept
