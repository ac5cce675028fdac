"""Scorers whose loss is a sum over rows, which the back ends compute without leaving a kernel."""

from abc import abstractmethod
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.chains import linear_weights
from torchgp.engine.codes import ADD
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, splice, subtree
from torchgp.engine.expansion import Nodes
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import Linked, link, link_outputs, write_back
from torchgp.engine.population import Population
from torchgp.fitting.linear import solve_linear
from torchgp.fitting.objective import Effort, Objective, Optimiser, RowObjective
from torchgp.fitting.refinement import row_losses
from torchgp.fitting.thresholds import COMPARISONS, fit_thresholds
from torchgp.problems.scorer import DesiredValues, Refined, Scorer

INSPECTED_ROWS = 4096
#: Float32 serves columns of these sizes, whose spread is at least this share of their size.
_SINGLE_SIZES, _SINGLE_SPREAD = (1e-4, 1e5), 1e-3
THRESHOLD_ROUNDS = 4


class Subproblem(NamedTuple):
    """Some rows of a table, with the one target that a formula of the parts should give there."""

    rows: Tensor | slice
    data: Data


class RowScorer(Scorer):
    """Several targets or classes are a subproblem each, whose normal equations are summed."""

    def __init__(self, table: Data, grammar: Grammar, backend: Backend) -> None:
        super().__init__(grammar, backend)
        self.table = table
        #: For each subproblem, the formula of the parts that is scored on it.
        self.predictors: tuple[Nodes, ...] = grammar.architecture.outputs
        self.forget_samples()

    def forget_samples(self) -> None:
        """Drops what was kept for each sample, as a copy that weighs rows anew must."""
        self._subproblems = WeakKeyDictionary[Data, list[Subproblem]]()

    def targets(self, data: Data) -> Tensor:
        """(targets, rows)."""
        return data.target[None] if data.target.ndim == 1 else data.target.T

    @abstractmethod
    def divide(self, data: Data) -> list[Subproblem]:
        """One subproblem for each of the `predictors`."""

    def subproblems(self, data: Data) -> list[Subproblem]:
        """`divide`, once for each sample."""
        if data not in self._subproblems:
            self._subproblems[data] = self.divide(data)
        return self._subproblems[data]

    def _views(
        self, programs: Population, subproblems: list[Subproblem], tuned: Tensor | None = None
    ) -> list[tuple[Linked, Subproblem]]:
        linked = link_outputs(programs, self.architecture, tuned, self.predictors)
        return [view for view in zip(linked, subproblems, strict=True) if len(view[1].data)]

    def objective(self, programs: Population, data: Data, tuned: Tensor | None = None) -> Objective:
        views = self._views(programs, self.subproblems(data), tuned)
        return RowObjective(
            [(p, subproblem.data) for p, subproblem in views], self.backend, data.total_weight
        )

    def linked_outputs(self, programs: Population) -> list[Linked]:
        """The programs of each output, with no parameters."""
        return link_outputs(programs, self.architecture)

    def outputs(self, programs: Population, data: Data) -> Tensor:
        """(programs, outputs, rows)."""
        values = [self.backend.values(each, data) for each in self.linked_outputs(programs)]
        return values[0][:, None] if len(values) == 1 else torch.stack(values, 1)

    def fitted_values(self, programs: Population, data: Data) -> Tensor:
        """(programs, outputs, rows): the values by which each program's loss is reckoned."""
        return self.outputs(programs, data)

    def grams(self, programs: Population, data: Data, tuned: Tensor) -> list[Tensor]:
        """The normal equations of each subproblem that has rows."""
        views = self._views(programs, self.subproblems(data), tuned)
        return [self.backend.gram(linked, own.data) for linked, own in views]

    @abstractmethod
    def loss_of(self, predictions: Tensor, data: Data) -> float:
        """The loss of one formula's values (outputs, rows)."""

    def errors(self, programs: Population, data: Data) -> Tensor:
        errors = programs.constants.new_zeros(len(programs), len(data))
        for linked, (rows, subproblem) in self._views(programs, self.subproblems(data)):
            errors[:, rows] += row_losses(self.backend.values(linked, subproblem), subproblem)
        return errors

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        if not (effort.iterations and any(map(self.grammar.has, COMPARISONS))):
            return super().refine(programs, data, optimiser, effort)
        rounds, first = min(effort.iterations, THRESHOLD_ROUNDS), self.loss(programs, data)
        # Not `self.errors`: groups would fit their other constants anew at each trial.
        errors = partial(RowScorer.errors, self)
        moved = fit_thresholds(programs, data, self.backend, errors, rounds, self.probe)
        if self.grammar.rules_on_constants:
            moved = moved.where(self.obeys(moved), programs)
        return super().refine(moved, data, optimiser, effort)._replace(first_loss=first)

    def linear_weights(self, programs: Population, data: Data) -> Tensor | None:
        """Marks the constants whose best values have a closed form, if the problem has any."""
        losses = [each.data.loss for each in self.subproblems(data)]
        if self.architecture.is_template or not all(each.has_linear_weights for each in losses):
            return None
        weights, subroutines = linear_weights(programs), self.architecture.subroutines
        return weights & (programs.parts >= subroutines) if subroutines else weights

    def weigh(self, programs: Population, data: Data) -> Population:
        if (weights := self.linear_weights(programs, data)) is None:
            return programs
        views = self._views(programs, self.subproblems(data), weights)
        squares = [(linked, subproblem.data.as_squares) for linked, subproblem in views]
        solved = solve_linear(RowObjective(squares, self.backend, data.total_weight))
        return programs.with_constants(write_back(programs, weights, solved))

    def desired(self, programs: Population, part: Tensor, data: Data) -> DesiredValues:
        # The derivative by a part is the Jacobian's column for a zero that is added to it.
        root = programs.root_of(part[:, None])
        own = subtree(programs, root)
        probed = splice(programs, root, apply(ADD, own, self.grammar.constant(0 * root)))
        pull, weights = programs.constants.new_zeros(2, len(programs), len(data))
        probe = probed.positions == root[:, None] + 1
        for linked, (rows, subproblem) in self._views(probed, self.subproblems(data), probe):
            value, lever = self.backend.jacobian(linked, subproblem).double()[:, :2].unbind(1)
            residual, stiffness = square_near(value, subproblem)
            pull[:, rows] += (stiffness * lever * residual).nan_to_num(0.0, 0.0, 0.0)
            weights[:, rows] += (stiffness * lever.square()).nan_to_num(0.0, 0.0, 0.0)
        present = self.backend.values(link(own), data).nan_to_num(0.0, 0.0, 0.0)
        return DesiredValues(
            programs, present + (pull / weights).nan_to_num(0.0, 0.0, 0.0), weights
        )

    @cached_property
    def suits_float32(self) -> bool:  # type: ignore[override]
        some = self.table.thinned(INSPECTED_ROWS)
        columns = torch.column_stack([some.X.double(), some.target.double()])
        size, spread = columns.abs().amax(0), columns.amax(0) - columns.amin(0)
        held = (size > _SINGLE_SIZES[0]) & (size < _SINGLE_SIZES[1])
        return bool((held & (spread > _SINGLE_SPREAD * size) | (spread == 0)).all())


def square_near(values: Tensor, data: Data) -> tuple[Tensor, Tensor]:
    """The residuals and weights (programs, rows) of the squares that stand for the loss."""
    residual, stiffness = data.loss.near(values, data.target)
    stiffness = stiffness.expand_as(values)
    if data.loss.robust:  # or the few rows that a program meets would be all that counts
        stiffness = stiffness.minimum(stiffness.nanmedian(1, keepdim=True).values)
    return residual, stiffness if data.weights is None else stiffness * data.weights
