"""How finely a column of numbers was recorded."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import torch
from torch import Tensor

_INSPECTED = 64  # values
#: Fewer are taken for exact values or coarse measurements, not for the rounding of exact ones.
_LEAST_DIGITS = 6
#: The same goes for a column whose range holds fewer of its steps, as that of timestamps may.
_LEAST_STEPS = 1e4
#: Half an ulp of each format, and the ulps that computing a formula in it commonly loses.
_SINGLE, _DOUBLE = (2.0**-24, 4), (2.0**-53, 32)


@dataclass(frozen=True)
class Precision:
    """The last digit of a column's values, in binary and as they were printed."""

    binary: tuple[float, int]
    span: float  # the column's range
    digits: int | None = None  # significant decimal digits
    step: float = 0.0  # the finest decimal place

    @classmethod
    def of(cls, column: Tensor) -> "Precision":
        """Read from some of the values."""
        values = column[:: max(len(column) // _INSPECTED, 1)].cpu().numpy()
        span = float(values.max()) - float(values.min())
        printed = [Decimal(str(value)).normalize() for value in values if value]
        if not printed:
            return cls(_DOUBLE, span)
        digits = max(len(each.as_tuple().digits) for each in printed)
        step = 10.0 ** min(int(each.as_tuple().exponent) for each in printed)
        if step >= 1 and abs(values).max() < 2**53:
            return cls(_DOUBLE, span, digits, 1.0)
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        is_single = values.dtype == np.float32 or (digits > 9 and (narrow == values).all())
        is_single |= 7 <= digits <= 9 and (narrow.astype(str).astype(float) == values).all()
        return cls(_SINGLE if is_single else _DOUBLE, span, digits, step)

    def last_digit(self, values: Tensor) -> Tensor:
        """The unit of the last printed digit of each of `values`."""
        if self.digits is None:
            return torch.zeros_like(values)
        return (10 ** (values.abs().log10().floor() + 1 - self.digits)).clamp(min=self.step)

    def error(self, values: Tensor, ordinary: float = 0.0) -> Tensor:
        """How far each of `values` may be from an exact one, made of terms of `ordinary` size."""
        half_ulp, lost = self.binary
        error = 2 * lost * half_ulp * (values.abs() + ordinary)
        if self.span:  # on a large offset, a few ulps may be all that a column varies by
            error = error.clamp(max=self.span / _LEAST_STEPS).maximum(half_ulp * values.abs())
        is_fine = (self.digits or 0) >= _LEAST_DIGITS and self.span >= _LEAST_STEPS * self.step
        if not is_fine or self.step == 1:
            return error
        return torch.maximum(error, self.last_digit(values) / 2)
