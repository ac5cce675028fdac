"""Errors that drift from each row to the next, as an instrument's may while it warms up.

A drift is smooth, so terms can always be found to follow it. Here it needs none: each error is
forecast from those before it, and only the surprise is paid for.
"""

import math
from typing import NamedTuple

import numpy as np

from torchgp.language.noise import Floats

LEAST_ROWS = 25
#: A drift under noise keeps this share of itself from row to row. Past errors fade from its
#: forecast at one of these rates.
_PERSISTENCE, _FADING = 0.95, (0.4, 0.7)
_FADING_NATS = 3.0


class Drift(NamedTuple):
    """An ARMA(1, 1) process. The default is none."""

    persistence: float = 0.0
    fading: float = 0.0

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, errors: Floats) -> "Drift":
        """That of the errors (rows,) of the best formula.

        It is learnt from that one alone. If each formula had its own, a constant would pass any
        trend off as a drift.
        """
        rows, errors = len(errors), errors / np.abs(errors).max(initial=0)
        correlation = float(errors[1:] @ errors[:-1] / (errors @ errors))
        if rows < LEAST_ROWS or not correlation > 2.5 / math.sqrt(rows):  # as by chance
            return cls()

        def nats(drift: Drift) -> float:
            squares = np.square(drift.surprises(errors)).sum()
            return rows / 2 * np.log(squares) + _FADING_NATS * (drift.fading > 0)

        plain = cls(min(correlation, _PERSISTENCE))
        return min([plain, *(cls(_PERSISTENCE, fading) for fading in _FADING)], key=nats)

    @np.errstate(all="ignore")
    def surprises(self, errors: Floats) -> Floats:
        """What is left of `errors` (..., rows) after each row's forecast."""
        if not self.persistence:
            return errors
        rows = errors.shape[-1]
        lag = np.exp(-1j * math.pi * np.arange(rows + 1) / rows)
        response = (1 - self.persistence * lag) / (1 - self.fading * lag)
        left = np.fft.irfft(response * np.fft.rfft(errors, 2 * rows))[..., :rows]
        left[..., 0] *= math.sqrt(1 - self.persistence**2)  # the first row has no forecast
        return left
