"""What `tune` hands back."""

import os
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from torchgp.io.model import Model
from torchgp.language.expression import Expression


class GroupConstants(TypedDict):
    """One group's own."""

    constants: dict[str, float]
    standard_errors: dict[str, float | None]


@dataclass(frozen=True)
class Tuned:
    """A formula with fitted constants. Its errors hold on the condition that it is right."""

    form: str  # the right side, with the constants' names
    constants: dict[str, float]  # the fixed ones too; with groups, those that all share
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
    groups: dict[str, GroupConstants] = field(default_factory=dict, repr=False)  # by label

    @property
    def left(self) -> str:
        """The left side: the target, or the function of it to which `form` was fitted."""
        transform = self.model.result.best.transform
        return self.model.target if transform is None else str(transform.left)

    @property
    def expression(self) -> Expression:
        """The formula with its fitted constants."""
        return self.model.expression_

    @property
    def formula(self) -> str:
        """With the constants' exact values."""
        return self.expression.format()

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

    def predict(self, X: Any, groups: Any = None) -> NDArray[np.float64]:
        """The target on each row. `groups` has each one's label, unless a column of `X` does."""
        return self.model.predict(X, groups)

    def simulate(
        self, start: Any, t: Any, inputs: Any = None, **solver: Any
    ) -> NDArray[np.float64]:
        """Of differential equations: as `Model.simulate`."""
        return self.model.simulate(start, t, inputs, **solver)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file that `load` reads."""
        self.model.save(path)
