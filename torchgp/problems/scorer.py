"""A problem as one search sees it. The loop knows fitness through this interface alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import write_back
from torchgp.engine.population import Population
from torchgp.fitting.objective import Effort, Objective, Optimiser, Optimum
from torchgp.fitting.optimisers import optimise
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.problems.repair import with_shapes
from torchgp.problems.rescaling import times
from torchgp.problems.sampling import Rows, spread

#: A truth table has no noise to overfit, so each of its rows counts as this many.
TRUTH = 100


class Refined(NamedTuple):
    """Programs with better constants."""

    programs: Population
    loss: Tensor  # (programs,)
    first_loss: Tensor  # (programs,): before refinement


class DesiredValues(NamedTuple):
    """The values that each of some programs would need of one of its parts, on each row."""

    programs: Population  # with the constants at which that holds
    target: Tensor  # (programs, rows)
    weights: Tensor | None = None  # (programs, rows)


class Scorer(ABC):
    """Scores and refines programs on samples of a problem's rows."""

    table: Data  # every row, in float64
    baseline: float  # the loss of the best constants
    least_loss: float  # below this, losses count as equal

    #: Whether a loss depends on the sample that it is asked for, and whether any rows make one.
    sampled = rows_apart = True
    refines = True  # whether the settings let constants be changed at all
    suits_float32 = False
    learns_noise = False
    repeats = 1  # the observations that a row counts as
    scales: tuple[float, ...] = ()  # what a user multiplies each output by, if anything
    lowest = 0.0  # what a user adds to a loss here to get theirs

    def __init__(self, grammar: Grammar, backend: Backend) -> None:
        self.grammar, self.architecture, self.backend = grammar, grammar.architecture, backend
        #: Called between pieces of long work; it raises when the search must stop.
        self.check: Callable[[], None] = lambda: None

    @property
    def is_weighted(self) -> bool:
        """Whether noise that was learnt makes the loss other than the one that it began with."""
        return False

    @abstractmethod
    def objective(self, programs: Population, data: Data, tuned: Tensor | None = None) -> Objective:
        """The loss on `data`, as a function of the constants marked in `tuned`."""

    @abstractmethod
    def errors(self, programs: Population, data: Data) -> Tensor:
        """(programs, cases): the weighted loss on each row, or on each of a fitness's cases."""

    @abstractmethod
    def desired(self, programs: Population, part: Tensor, data: Data) -> DesiredValues | None:
        """For one `part` (programs,) of each. None where the problem cannot tell."""

    def loss(self, programs: Population, data: Data) -> Tensor:
        """(programs,); infinite where it is not finite."""
        objective = self.objective(programs, data)
        return objective.loss(objective.start)

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        """No program gets worse. One whose new constants break a user's rule keeps its old ones."""
        found = self.optimised(programs, data, optimiser, effort)
        if self.grammar.prover is not None and effort.keeps_shapes:
            found = with_shapes(self, programs, found, data, effort)
        refined, loss, first = found
        if not self.grammar.rules_on_constants:
            return Refined(refined, loss, first)
        kept = self.obeys(refined)
        constants = refined.constants.where(kept[:, None], programs.constants)
        return Refined(refined.with_constants(constants), loss.where(kept, first), first)

    def obeys(self, programs: Population) -> Tensor:
        """(programs,): whether each keeps to those rules that new constants can break."""
        kept = [rule(programs) for rule in self.grammar.rules_on_constants]
        return torch.stack([programs.sizes > 0, *kept]).all(0)

    def tuned(self, programs: Population) -> Tensor:
        """(programs, nodes): marks the constants that are fitted."""
        return programs.codes == CONSTANT

    def optimised(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        """As `refine`, without the user's rules."""
        tuned = self.tuned(programs)
        found = self.minimised(self.objective(programs, data, tuned), optimiser, effort)
        refined = programs.with_constants(write_back(programs, tuned, found.parameters))
        return Refined(refined, found.loss, found.first_loss)

    def minimised(self, objective: Objective, optimiser: Optimiser, effort: Effort) -> Optimum:
        """What the optimiser finds, in whole numbers where the constants must be whole."""
        found = optimise(optimiser, objective, effort)
        if not self.grammar.keeps_whole:
            return found
        start, parameters = objective.start.round(), found.parameters.round()
        before, loss = objective.loss(start), objective.loss(parameters)
        parameters = parameters.where((loss < before)[:, None], start) + 0.0
        return Optimum(parameters, loss.minimum(before), found.first_loss)

    def weigh(self, programs: Population, data: Data) -> Population:
        """With the best weights for their terms, where those have a closed form."""
        return programs

    def information(
        self, programs: Population, data: Data, tuned: Tensor, fitted: Population
    ) -> Tensor | None:
        """(programs, parameters, parameters): what `data` says of the constants in `tuned`.

        It is the inverse of their covariance, or None where the problem cannot tell. The errors
        of `fitted`, which have the same values but may have fewer constants, tell the noise.
        """
        objective = self.objective(programs, data, tuned)
        gram = objective.gram(objective.start)
        least = self.least_loss * objective.total_weight
        return gram[:, 1:, 1:] * self.observations(data) / gram[:, :1, :1].clamp(min=least)

    def constants(self) -> list[float]:
        """The value of each part in the simplest individual."""
        return [1.0] * len(self.architecture.parts)

    def simplest(self) -> Population:
        """One individual, of constants alone."""
        values = [float(round(c)) if self.grammar.keeps_whole else c for c in self.constants()]
        formula = Expression(tuple(values), self.grammar.vocabulary.variables)
        return Population.of([formula], self.grammar.vocabulary, self.grammar.device)

    def probe(self, data: Data) -> Data:
        """The inputs of `data`, on which any subtree can run, even one within a function."""
        X, columns = data.X, self.grammar.vocabulary.columns
        if columns > X.shape[1]:
            X = torch.cat([X, X.new_ones(len(X), 1)], 1).repeat(1, columns)[:, :columns]
        return Data(X, dtype=data.dtype, device=data.device)

    def spread(self, data: Data, count: int, rng: Generator) -> Rows:
        """About `count` rows that stand for `data`."""
        return spread(len(data), count, rng)

    def clues(self, leader: Population, data: Data) -> Tensor | None:
        """(clues, rows): columns whose links to the variables show which are relevant."""
        return None

    def observations(self, data: Data) -> int:
        """How many numbers `data` gives a formula to explain."""
        return len(data)

    def parameters(self, programs: Population, data: Data) -> Tensor:
        """(programs,): how many numbers each fits to `data`."""
        return self.tuned(programs).sum(1)

    def groups_in(self, data: Data) -> int:
        """How many sets of constants each program has there."""
        return 1

    def unexplained(self, loss: float) -> float:
        """The share of the baseline that `loss` is, as if both were squared errors."""
        share = min(loss / max(self.baseline, self.least_loss), 1.0)
        return share ** (2 / self.table.loss.degree)

    def sizes(self, programs: Population) -> Tensor:
        """(programs,): the size of each as users see it."""
        if self.architecture.is_plain and all(scale == 1 for scale in self.scales):
            return programs.sizes
        return programs.sizes.new_tensor(
            [times(each, self.scales).size for each in self.written(programs)]
        )

    def written(self, programs: Population) -> Iterable[Expression]:
        """Each formula in the form that users see."""
        return map(self.architecture.present, programs.expressions())

    def shown(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        """The `members`, with their formulas in the user's units."""
        members = self.members(programs, loss, data)
        return [replace(each, expression=times(each.expression, self.scales)) for each in members]

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        """The programs as users see them, given their `loss` on `data`."""
        formulas = map(self.architecture.present, programs.expressions())
        pairs = zip(
            formulas, loss.tolist(), self.explained(programs, loss, data).tolist(), strict=True
        )
        return [Member(formula, value + self.lowest, share) for formula, value, share in pairs]

    def explained(self, programs: Population, loss: Tensor, data: Data) -> Tensor:
        """(programs,): R², or what stands for it."""
        return share_saved(loss, self.baseline)


def share_saved(loss: Tensor, baseline: float) -> Tensor:
    """The share of `baseline` that each loss is below it."""
    return 1 - loss / baseline if baseline else (loss == 0).to(torch.float64)
