"""What a search is asked to solve."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data, checked_rows
from torchgp.engine.grammar import Grammar
from torchgp.errors import DataError
from torchgp.language.front import Member, group_name
from torchgp.language.losses import SQUARED, Loss
from torchgp.problems.labels import encoded
from torchgp.problems.scorer import Scorer
from torchgp.settings import Settings

MAX_COLUMNS = 100_000
_CHUNK_ROWS = 1 << 18


class Problem(ABC):
    """Inputs, the names of the outputs, and a way to score formulas for them."""

    X: Tensor  # (rows, variables)
    variables: tuple[str, ...]
    #: The name of what each formula of an individual gives. Several make a team.
    outputs: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.X)

    @abstractmethod
    def scorer(self, grammar: Grammar, backend: Backend, settings: Settings) -> Scorer:
        """The problem as one search sees it."""

    def adapted(self, settings: Settings) -> Settings:
        """The `settings`, where they name columns, in terms of `variables` and `outputs`."""
        return settings

    @cached_property
    def positive_columns(self) -> frozenset[int]:
        """Those that are negative on no row."""
        return frozenset((self.X.amin(0) >= 0).nonzero()[:, 0].tolist())

    @cached_property
    def box(self) -> Tensor:
        """(variables, 2): the least and the greatest value of each."""
        return torch.stack(self.X.aminmax(dim=0), 1).double().cpu()

    def _name_columns(self, given: Any, variables: Sequence[str] | None) -> None:
        """Names the columns of `X`, which was made from `given`, and checks their values."""
        if variables is None and all(
            isinstance(name, str) for name in getattr(given, "columns", [0])
        ):
            variables = list(given.columns)
        if (count := self.X.shape[1]) > MAX_COLUMNS:
            raise DataError(f"X has {count:,} columns; a search takes {MAX_COLUMNS:,} at most")
        self.variables = tuple([f"x{i}" for i in range(count)] if variables is None else variables)
        if len(set(self.variables)) != count or len(self.variables) != count:
            raise DataError(f"variables must be {count} different names, one for each column of X")
        require_finite(self.X, self.variables)


class TableProblem(Problem):
    """One whose loss is a weighted mean over the rows of a table."""

    y: Tensor  # (rows,) or (rows, columns)
    weights: Tensor | None  # (rows,), with a mean of 1
    kept: Tensor | None  # (rows given,): those of a weight above zero, if any were dropped
    numbers: np.ndarray | None = None  # (rows,): their places in the user's table, if any are gone
    #: The labels of groups that have their own constants. Each row's is the last column of `y`.
    groups: tuple[str, ...] = ()

    def _take(self, X: Any, y: Tensor, weights: Any, variables: Sequence[str] | None) -> None:
        data, self.kept = checked_rows(X, y, weights)
        self.X, self.y, self.weights = data.X, data.target, data.weights
        self.numbers = None if self.kept is None else np.flatnonzero(self.kept.cpu())
        if self.X.shape[1] == 0:
            raise DataError("X has no columns")
        self._name_columns(X, variables)

    def _take_groups(self, groups: Any) -> None:
        """Adds to `y` the `groups`, if any: a label for each row that was given."""
        if groups is not None:
            rows = len(self if self.kept is None else self.kept)
            labels, places = encoded(groups, "groups", rows, self.kept)
            self.groups = tuple(map(group_name, labels))
            # The host sorts the rows by group, and a back end then copies each group's.
            self.X, self.weights = (
                self.X.cpu(),
                None if self.weights is None else self.weights.cpu(),
            )
            self.y = torch.column_stack([self.y.double().cpu(), places.cpu()])

    @property
    def targets(self) -> Tensor:
        """`y` without the groups."""
        return self.y[:, :-1].squeeze(1) if self.groups else self.y

    def data(self, device: torch.device, loss: Loss = SQUARED) -> Data:
        """All the rows, in float64."""
        return Data(self.X, self.y, self.weights, dtype=torch.float64, device=device, loss=loss)

    def subset(self, rows: Tensor | slice) -> Self:
        """The same problem on some of its `rows`."""
        part = copy(self)
        for name in list(vars(part)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(part)[name]
        part.X, part.y, part.kept = self.X[rows], self.y[rows], None
        numbers = np.arange(len(self)) if self.numbers is None else self.numbers
        part.numbers = numbers[rows.numpy(force=True) if isinstance(rows, Tensor) else rows]
        if self.weights is not None:
            part.weights = self.weights[rows] / self.weights[rows].mean()
        return part

    def numbered(self, rows: Sequence[int]) -> tuple[int, ...]:
        """The places of some `rows` in the table as the user gave it."""
        return tuple(rows if self.numbers is None else self.numbers[list(rows)].tolist())

    def predictions(self, member: Member) -> Tensor:
        """(outputs, rows): the values of a finished formula, computed as `predict` does."""
        X = self.X.numpy(force=True)
        if member.groups is not None:
            unseen = [math.nan] * (len(member.expression.variables) - len(self.variables))
            constants = np.array([member.groups.get(name, unseen) for name in self.groups])
            X = np.hstack([X, constants[self.y[:, -1].long().numpy(force=True)]])
        return torch.from_numpy(member.expression(X)).view(len(self), -1).T


def require_finite(table: Tensor, names: Sequence[str]) -> None:
    """Raises `DataError`, which names the first cell that is not."""
    if table.sum().isfinite():
        return
    for start in range(0, len(table), _CHUNK_ROWS):
        bad = (~table[start : start + _CHUNK_ROWS].isfinite()).nonzero()
        if len(bad):
            row, column = start + int(bad[0, 0]), int(bad[0, 1])
            raise DataError(
                f'"{names[column]}" is {float(table[row, column])} in row {row}; '
                "drop or fill the rows with NaN or infinity"
            )
