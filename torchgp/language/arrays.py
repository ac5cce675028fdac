"""NumPy arrays with the tensor methods that operator records call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from torchgp.language.operators import Operator


class Values(np.ndarray):
    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(np, name, None)
        if not isinstance(function, np.ufunc):
            raise AttributeError(name)
        return lambda *others: function(self, *others)

    def where(self, mask: Any, other: Any) -> "Values":
        return np.where(mask, self, other).view(Values)

    def erf(self) -> "Values":
        from scipy.special import erf

        return erf(self)


def computed(op: Operator, *arguments: Values) -> Values:
    """The values of an operator that has no body."""
    if op.opaque is None:
        return op.function(*arguments).astype(np.float64, copy=False)
    import torch

    tensors = torch.broadcast_tensors(*(torch.tensor(np.asarray(each)) for each in arguments))
    return op.opaque(*tensors).double().numpy(force=True).view(Values)
