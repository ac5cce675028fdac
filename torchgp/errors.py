"""Every error that a user's input can cause. The text says what was wrong and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class TorchGPError(Exception):
    """The base of all of torchgp's errors."""


class SettingsError(TorchGPError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class FormulaError(TorchGPError, ValueError):
    """A formula cannot be read."""


class DataError(TorchGPError, ValueError):
    """A table or an array cannot be used as it is."""


class ModelFileError(TorchGPError, ValueError):
    """A saved model is damaged, foreign or from a newer release."""


class RunError(TorchGPError):
    """A run folder cannot be written or read."""


class DeviceError(TorchGPError):
    """A device or back end that was asked for is not there."""


class RankLostError(TorchGPError):
    """Another process of a distributed search has died."""


class SimulationError(TorchGPError, ArithmeticError):
    """A solution ends at `time`. Its `values` (times, states) are NaN from there on."""

    def __init__(self, message: str, time: float = 0.0, values: Any = None) -> None:
        super().__init__(message)
        self.time, self.values = time, values


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the likeliest remedy."""
    names, name = list(known), name[:100] + "..." * (len(name) > 100)
    alike = [other for other in names if other.casefold() == name.casefold()]
    if close := alike or get_close_matches(name, names, n=1):
        return f'unknown {kind} "{name}"; did you mean "{close[0]}"?'
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f'unknown {kind} "{name}"' + (f"; choose from {listed}" if names else "")
