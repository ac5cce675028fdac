"""How a measured target scatters about its formula."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: Below this scale, log-normal scatter cannot be told from a share of the value.
WIDE_SCATTER = 0.15


@dataclass(frozen=True)
class Noise:
    """At a weight of 1, a row's standard deviation is `scale * (floor + |value|)**power`."""

    scale: float
    power: float = 0.0
    floor: float = 0.0
    #: Whether it is the error of the target's logarithm that is normal. The power is then 1.
    logarithmic: bool = False
    offset: float = 0.0  # the middle of the `errors`
    #: Whether the floor shows in the data, and does not merely keep a division finite.
    has_floor: bool = False

    @property
    def kind(self) -> str:
        """none, constant, proportional, square root or log-normal."""
        if self.scale == 0:
            return "none"
        if self.logarithmic and self.scale > WIDE_SCATTER * (1 + 2 * self.has_floor):
            return "log-normal"
        return {0.0: "constant", 1.0: "proportional"}.get(self.power, "square root")

    def times(self, factor: float) -> "Noise":
        """That of the target times `factor`."""
        own = factor ** (1 - self.power)
        return replace(
            self, scale=self.scale * own, floor=self.floor * factor, offset=self.offset * own
        )

    def growth(self, values: Floats) -> Floats:
        """The standard deviation at `values`, over `scale`."""
        return (self.floor + np.abs(values)) ** self.power

    def transformed(self, values: Floats) -> Floats:
        """`values` on the axis along which the errors are normal."""
        if not self.logarithmic:
            return values
        return np.sign(values) * np.log1p(np.abs(values) / self.floor)

    def restored(self, values: Floats) -> Floats:
        """The inverse of `transformed`."""
        if not self.logarithmic:
            return values
        return np.sign(values) * np.expm1(np.abs(values)) * self.floor

    def errors(self, target: Floats, predictions: Floats) -> Floats:
        """The residuals, made so that all have the standard deviation `scale`."""
        if self.logarithmic:
            return self.transformed(target) - self.transformed(predictions)
        return (target - predictions) / self.growth(predictions)

    def __str__(self) -> str:
        if self.kind == "none":
            return "none beyond the data's own rounding"
        if self.kind == "constant":
            return f"about {_short(self.scale)} on every row"
        if self.kind == "square root":
            return f"about {_short(self.scale)} times the square root of the value"
        share = f"about {_short(100 * self.scale)}% of the value"
        if self.kind == "log-normal":
            share = f"log-normal, a factor of about {math.exp(min(self.scale, 700)):.3g} either way"
        return share + f", plus {_short(self.scale * self.floor)}" * self.has_floor


def _short(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"
