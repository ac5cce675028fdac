"""Fitness as a user's function."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch

from torchgp.engine.architecture import MAX_PARTS
from torchgp.engine.backend import Backend
from torchgp.engine.data import checked_data
from torchgp.engine.grammar import Grammar
from torchgp.errors import SettingsError
from torchgp.problems.calling import Fitness
from torchgp.problems.differences import FitnessObjective, OfIndividuals, OfOutputs, OfSteps
from torchgp.problems.fitness import FitnessScorer
from torchgp.problems.problem import Problem
from torchgp.problems.scorer import Scorer
from torchgp.settings import Settings


class CustomProblem(Problem):
    """Minimise `fitness`, which scores the whole population in one call.

    It gets the programs' outputs, (programs, members, rows). There is no `members` axis unless that
    is given, and no `rows` axis without `X`. It returns a loss for each program, never below
    `lowest`; or residuals (programs, ...), to which the `loss` setting and LM then apply.
    """

    _kind: type[FitnessObjective] = OfOutputs

    def __init__(
        self,
        fitness: Callable[[Any], Any],
        X: Any = None,
        *,
        members: int | None = None,
        variables: Sequence[str] | None = None,
        lowest: float = 0.0,
    ) -> None:
        if not callable(fitness):
            raise SettingsError(f"fitness must be a function, not {type(fitness).__name__}")
        if members is not None and not (isinstance(members, int) and 1 <= members <= MAX_PARTS):
            raise SettingsError(f"members must be from 1 to {MAX_PARTS}, not {members!r}")
        self.fitness, self.members, self.lowest = fitness, members, float(lowest)
        self.has_rows = X is not None
        self.X = checked_data(X).X if self.has_rows else torch.empty(1, 0, dtype=torch.float64)
        self._name_columns(X, variables)
        self.outputs = ("y",) if members is None else tuple(f"y{i}" for i in range(members))

    @classmethod
    def stepwise(
        cls,
        fitness: Callable[[Any], Any],
        variables: Sequence[str],
        *,
        members: int | None = None,
        lowest: float = 0.0,
    ) -> Self:
        """`fitness` gets a `Policy`, which runs each program on inputs of its own, at each step."""
        return cls._without_data(OfSteps, fitness, variables, members, lowest)

    @classmethod
    def per_individual(
        cls,
        fitness: Callable[[Any], Any],
        variables: Sequence[str] = (),
        *,
        members: int | None = None,
        lowest: float = 0.0,
    ) -> Self:
        """`fitness` gets one `Expression` at a time, and returns its loss or its residuals."""
        return cls._without_data(OfIndividuals, fitness, variables, members, lowest)

    @classmethod
    def _without_data(
        cls,
        kind: type[FitnessObjective],
        fitness: Any,
        variables: Sequence[str],
        members: int | None,
        lowest: float,
    ) -> Self:
        # Made-up inputs of either sign show how large a new subtree's values are.
        rng = torch.Generator().manual_seed(0)
        X = torch.randn(64, len(variables), dtype=torch.float64, generator=rng)
        problem = cls(fitness, X, members=members, variables=variables, lowest=lowest)
        problem._kind, problem.has_rows = kind, False
        return problem

    def scorer(self, grammar: Grammar, backend: Backend, settings: Settings) -> Scorer:
        traits = self.members is not None, self.has_rows, self.lowest, grammar.device
        fitness = Fitness(self.fitness, *traits, torch.finfo(self.X.dtype).eps)
        return FitnessScorer(fitness, self._kind, self.X, grammar, backend, settings)
