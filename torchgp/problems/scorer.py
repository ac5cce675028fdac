"""A problem as one search sees it. The loop knows fitness through this interface alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.grammar import CONSTANT_NATS, Grammar
from torchgp.engine.linking import write_back
from torchgp.engine.population import Population
from torchgp.fitting.objective import Effort, Objective, Optimiser
from torchgp.fitting.optimisers import optimise
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.problems.sampling import Rows, spread
from torchgp.problems.vicinity import Vicinity


class Refined(NamedTuple):
    programs: Population
    loss: Tensor  # (programs,)
    first_loss: Tensor  # (programs,): before refinement


class Demand(NamedTuple):
    """The values that each of some programs would need of one of its parts, on each row."""

    programs: Population  # with the constants at which that holds
    target: Tensor  # (programs, rows)
    weights: Tensor | None = None  # (programs, rows)


class Exact(NamedTuple):
    program: Population  # with its constants polished
    data: Data  # the rows, weighted for the polish
    loss: float  # on `data`, that below which all fits are as exact


class Judgement(NamedTuple):
    """How the final formulas are compared."""

    factor: Callable[[Population], Tensor | float]  # on each loss
    floor: float  # losses below it count as equal
    degree: float


class Scorer(ABC):
    table: Data  # every row, in float64
    baseline: float  # the loss of the best constants
    least_loss: float  # below this, losses count as equal

    #: Whether a loss depends on the sample that it is asked for, and whether any rows make one.
    sampled = rows_apart = True
    refines = True  # whether the settings let constants be changed at all
    suits_float32 = False
    lowest = 0.0  # what a user adds to a loss here to get theirs

    def __init__(self, grammar: Grammar, backend: Backend) -> None:
        self.grammar, self.anatomy, self.backend = grammar, grammar.anatomy, backend
        #: Called between pieces of long work; it raises when the search must stop.
        self.check: Callable[[], None] = lambda: None

    @abstractmethod
    def objective(self, programs: Population, data: Data, tuned: Tensor | None = None) -> Objective:
        """The loss on `data`, as a function of the constants marked in `tuned`."""

    @abstractmethod
    def errors(self, programs: Population, data: Data) -> Tensor:
        """(programs, cases): the weighted loss on each row, or on each of a fitness's cases."""

    @abstractmethod
    def demand(self, programs: Population, part: Tensor, data: Data) -> Demand | None:
        """For one `part` (programs,) of each. None where the problem cannot tell."""

    def loss(self, programs: Population, data: Data) -> Tensor:
        objective = self.objective(programs, data)
        return objective.loss(objective.start)

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        """No program gets worse."""
        tuned = programs.codes == CONSTANT
        objective = self.objective(programs, data, tuned)
        parameters, loss, first = optimise(optimiser, objective, effort)
        if self.grammar.keeps_whole:
            before = objective.loss(objective.start.round())
            loss = objective.loss(parameters.round())
            parameters = parameters.where((loss < before)[:, None], objective.start).round()
            loss = loss.minimum(before)
        return Refined(
            programs.with_constants(write_back(programs, tuned, parameters)), loss, first
        )

    def weigh(self, programs: Population, data: Data) -> Population:
        """With the best weights for their terms, where those have a closed form."""
        return programs

    def gram(self, programs: Population, data: Data) -> Tensor | None:
        """The normal equations of the tuned constants, at a total weight of 1, if there are any."""
        objective = self.objective(programs, data, programs.codes == CONSTANT)
        return objective.gram(objective.start) / objective.total_weight

    def constants(self) -> list[float]:
        """The value of each part in the simplest individual."""
        return [1.0] * len(self.anatomy.parts)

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

    def vicinity(self, data: Data, rng: Generator) -> Vicinity | None:
        return None

    def observations(self, data: Data) -> int:
        return len(data)

    def parameters(self, programs: Population, data: Data) -> Tensor:
        """(programs,): how many numbers each fits to `data`."""
        return (programs.codes == CONSTANT).sum(1)

    def unexplained(self, loss: float, degree: float | None = None) -> float:
        """The share of the baseline that `loss` is, as if both were squared errors."""
        share = min(loss / max(self.baseline, self.least_loss), 1.0)
        return share ** (2 / (degree or self.table.loss.degree))

    def constant_nats(self, loss: float, data: Data, degree: float | None = None) -> float:
        """The nats that state a constant as finely as `data` with this `loss` can tell it."""
        unexplained = max(self.unexplained(max(loss, self.least_loss), degree), 1e-300)
        return 1.5 + 0.5 * math.log(self.observations(data) / unexplained)

    def description(
        self,
        programs: Population,
        loss: Tensor,
        data: Data,
        constant_nats: float,
        degree: float | None = None,
    ) -> Tensor:
        """(programs,): the nats that it takes to describe each program and its errors on `data`."""
        parameters, flat = self.parameters(programs, data), (programs.codes == CONSTANT).sum(1)
        length = self.grammar.nats(programs) + parameters * constant_nats - flat * CONSTANT_NATS
        return length + self.error_nats(loss, parameters, data, degree or data.loss.degree)

    def error_nats(self, loss: Tensor, parameters: Tensor, data: Data, degree: float) -> Tensor:
        count = self.observations(data)
        bias = count / (count - parameters).clamp(min=0.5)
        return count * (loss.clamp(min=1e-300).log() / degree + 0.5 * bias.log())

    def judgement(self, leader: Population, data: Data) -> Judgement:
        return Judgement(lambda _: 1.0, self.least_loss, data.loss.degree)

    def may_be_exact(self, loss: float) -> bool:
        return loss <= self.least_loss

    def exact(self, program: Population, data: Data) -> Exact | None:
        """The polished `program`, if nothing could fit `data` better."""
        fits = bool(self.loss(program, data) <= self.least_loss)
        return Exact(program, data, self.least_loss) if fits else None

    def sizes(self, programs: Population) -> Tensor:
        """(programs,): the size of each as users see it."""
        if self.anatomy.is_plain:
            return programs.sizes
        return programs.sizes.new_tensor(
            [self.anatomy.present(e).size for e in programs.expressions()]
        )

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        """The programs as users see them, given their `loss` on `data`."""
        formulas = map(self.anatomy.present, programs.expressions())
        pairs = zip(
            formulas, loss.tolist(), self.explained(programs, loss, data).tolist(), strict=True
        )
        return [Member(formula, value + self.lowest, share) for formula, value, share in pairs]

    def explained(self, programs: Population, loss: Tensor, data: Data) -> Tensor:
        return share_saved(loss, self.baseline)


def share_saved(loss: Tensor, baseline: float) -> Tensor:
    return 1 - loss / baseline if baseline else (loss == 0).to(torch.float64)
