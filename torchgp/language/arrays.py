"""NumPy arrays with the tensor methods that operator records call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import DataError
from torchgp.language.operators import Operator


def ufunc_named(method: str) -> np.ufunc:
    """What NumPy has for a tensor's method."""
    if method == "erf":
        from scipy.special import erf

        return erf
    if not isinstance(function := getattr(np, method, None), np.ufunc):
        raise AttributeError(method)
    return function


class Values(np.ndarray):
    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(ufunc_named(name), self)

    def where(self, mask: Any, other: Any) -> "Values":
        return np.where(mask, self, other).view(Values)


def computed(op: Operator, *arguments: Values) -> Values:
    """The values of an operator that has no body."""
    if op.opaque is None:
        return op.function(*arguments).astype(np.float64, copy=False)
    import torch

    tensors = torch.broadcast_tensors(*(torch.tensor(np.asarray(each)) for each in arguments))
    return op.opaque(*tensors).double().numpy(force=True).view(Values)


def as_numbers(column: Any, name: str) -> NDArray[np.float64]:
    try:
        return np.asarray(column, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f'the column "{name}" must hold numbers: {error}') from None


def without_torch(data: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is."""
    return data.numpy(force=True) if hasattr(data, "detach") else data
