"""Learnt noise as the back ends see it: a weight for each row, and perhaps another loss."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch

from torchgp.engine.data import Data
from torchgp.language.losses import LOG_SQUARED
from torchgp.language.noise import Floats, Noise


@dataclass(frozen=True)
class Weighting:
    """How the rows of one target count, given a formula's predictions for them.

    The loss stays in the target's squared units: it is the mean squared error at which noise of
    one size would be as likely. So losses under different noise can be compared.
    """

    noise: Noise
    #: Whether logarithms are fitted. If not, weights from the predictions keep the mean unbiased.
    in_logarithms: bool = False
    limit: float = math.inf  # a row whose error is larger is set aside
    unit: float = 1.0  # the geometric mean of the noise's growth, over the root of the share kept
    evenly: bool = False  # whether all rows that are kept weigh the same, whatever the noise

    def numbers(self) -> list[float]:
        """Its fields and its noise's, for a checkpoint."""
        noise, *own = astuple(self)
        return [float(each) for each in (*noise, *own)]

    @classmethod
    def of_numbers(cls, numbers: Sequence[float]) -> Self:
        """The inverse of `numbers`."""
        kinds = [*fields(Noise), *fields(cls)[1:]]
        values: list[Any] = [
            bool(n) if f.type is bool else n for f, n in zip(kinds, numbers, strict=True)
        ]
        return cls(Noise(*values[: len(fields(Noise))]), *values[len(fields(Noise)) :])

    @property
    def is_plain(self) -> bool:
        """Whether it is ordinary least squares."""
        return (self.evenly or self.noise.power == 0) and self.limit == math.inf

    @np.errstate(all="ignore")
    def sets_aside(self, data: Data, predictions: Floats) -> np.ndarray:
        """(rows,): the gross errors. A row on which the formula has no value is none."""
        if self.limit == math.inf:
            return np.zeros(len(data), bool)
        errors = self.noise.errors(host(data.target), predictions) - self.noise.offset
        return np.isfinite(errors) & (np.abs(errors) > self.limit / np.sqrt(row_weights(data)))

    @np.errstate(all="ignore")
    def applied(self, data: Data, predictions: Floats) -> Data:
        """`data`, whose loss is the squared error, with this loss and these weights."""
        if self.is_plain:
            return data
        factors = np.where(self.sets_aside(data, predictions), 0.0, self.unit)
        if self.in_logarithms:
            data = data.changed(loss=replace(LOG_SQUARED, parameter=self.noise.floor))
        elif not self.evenly:
            known = np.where(np.isfinite(predictions), predictions, host(data.target))
            factors /= self.noise.growth(known)
        weights = torch.from_numpy(factors**2).to(data.X.device)
        return data.changed(weights=weights if data.weights is None else weights * data.weights)


def host(values: torch.Tensor) -> Floats:
    """A float64 array."""
    return values.numpy(force=True).astype(np.float64, copy=False)


def row_weights(data: Data) -> Floats:
    """(rows,): the user's own weights, without any that sampling or the noise has added."""
    return np.ones(len(data)) if data.weights is None else host(data.weights)
