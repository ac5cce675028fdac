"""What `tune` hands back."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.io.model import Model
from torchgp.language.expression import Expression


@dataclass(frozen=True)
class Tuned:
    """A formula with fitted constants. Its errors hold on the condition that it is right."""

    form: str  # with the constants' names
    constants: dict[str, float]  # the fixed ones too
    #: None for a constant that is fixed, on a bound, a threshold, or not determined by the data.
    standard_errors: dict[str, float | None]
    correlations: dict[str, dict[str, float]] = field(repr=False)  # of those that have an error
    rss: float  # each square times its row's weight, or over its sigma squared
    converged: bool
    fixed: tuple[str, ...] = field(repr=False)
    on_bound: tuple[str, ...] = field(repr=False)
    #: Sets of constants of which the data determines only a combination, or, if alone, nothing.
    indistinguishable: tuple[tuple[str, ...], ...] = field(repr=False)
    warnings: tuple[str, ...]  # all that a reader of the constants should know, in words
    rows: int = field(repr=False)
    freedom: int = field(repr=False)  # rows less the constants that they determine
    starts: int = field(repr=False)
    model: Model = field(repr=False)

    @property
    def expression(self) -> Expression:
        """The formula with its fitted constants."""
        return self.model.expression_

    @property
    def formula(self) -> str:
        """With the constants' exact values."""
        return str(self.expression)

    @property
    def loss(self) -> float:
        """The mean over the rows."""
        return self.model.result.best.loss

    @property
    def r2(self) -> float:
        """The share of the target's variance that is explained."""
        return self.model.result.best.r2

    @property
    def reduced_chi2(self) -> float | None:
        """None unless sigmas were given."""
        return self.model.result.best.reduced_chi2

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The formula's value on each row."""
        return self.model.predict(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file that `load` reads."""
        self.model.save(path)
