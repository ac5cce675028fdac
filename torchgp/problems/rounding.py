"""How finely a column of numbers was recorded."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import torch
from torch import Tensor

_INSPECTED = 64  # values
_LEAST_DIGITS = 6  # fewer are taken for exact values or coarse measurements, not for rounding
#: A few ulps of float32, and what computing a formula in float64 commonly loses.
_SINGLE, _DOUBLE = 4 * 2.0**-23, 32 * 2.0**-52


@dataclass(frozen=True)
class Rounding:
    relative: float  # the error of the binary format
    digits: int | None = None  # significant decimal digits
    step: float = 0.0  # the finest decimal place

    @classmethod
    def of(cls, column: Tensor) -> "Rounding":
        values = column[:: max(len(column) // _INSPECTED, 1)].cpu().numpy()
        if (values == values.round()).all() and abs(values).max() < 2**53:
            return cls(_DOUBLE)
        printed = [Decimal(str(value)).normalize() for value in values if value]
        digits = max(len(each.as_tuple().digits) for each in printed)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        is_single = values.dtype == np.float32 or (digits > 9 and (narrow == values).all())
        is_single |= 7 <= digits <= 9 and (narrow.astype(str).astype(float) == values).all()
        relative = _SINGLE if is_single else _DOUBLE
        if digits < _LEAST_DIGITS:
            return cls(relative)
        return cls(relative, digits, 10.0 ** min(int(each.as_tuple().exponent) for each in printed))

    def error(self, values: Tensor) -> Tensor:
        """How far each of `values` may be from what it stands for."""
        error = self.relative * values.abs()
        if self.digits is None:
            return error
        last_digit = 10 ** (values.abs().log10().floor() + 1 - self.digits)
        return torch.maximum(error, last_digit.clamp(min=self.step) / 2)
