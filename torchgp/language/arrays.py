"""NumPy arrays with the tensor methods that operator records call."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Values(np.ndarray):
    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(np, name, None)
        if not isinstance(function, np.ufunc):
            raise AttributeError(name)
        return lambda *others: function(self, *others)

    def erf(self) -> "Values":
        from scipy.special import erf

        return erf(self)
