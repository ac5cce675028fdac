"""One formula, with constants of its own for each group of rows.

A program holds the median of its groups' constants. Its loss is that after fitting each group from
there, so the rest of the search treats it as any other.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count

import torch
from torch import Generator, Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.chains import terms_and_weights
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import Linked, link_outputs, write_back
from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.linear import solve_linear
from torchgp.fitting.objective import Effort, Objective, Optimiser, RowObjective
from torchgp.fitting.optimisers import optimise
from torchgp.fitting.refinement import row_losses
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.language.nodes import Variable
from torchgp.problems.rows import Sheet
from torchgp.problems.sampling import Rows
from torchgp.problems.scorer import Demand, Exact, Judgement, Refined, Scorer, share_saved
from torchgp.problems.targets import TargetScorer, Variances

SCORING, FINAL = Effort(8, tolerance=1e-4), Effort(60, tolerance=1e-10)
LEAST_GROUPS, LEAST_ROWS = 4, 24  # in a sample, and in each of its groups
#: A median is moved by this factor, so that it is never taken for a round number that all share.
OFF_ROUND = 1 + math.pi * 1e-11


class _Apart(Objective):
    """Each program once for each group, group after group."""

    def __init__(self, programs: Linked, sheets: Sequence[Sheet], backend: Backend) -> None:
        self.parts = [RowObjective([(programs, sheet.data)], backend) for sheet in sheets]
        self.backend, self.precision, self.total_weight = backend, self.parts[0].precision, 1
        self.start = programs.parameters.repeat(len(sheets), 1)

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        groups = len(self.parts)
        ceilings = [None] * groups if ceiling is None else ceiling.tensor_split(groups)
        each = zip(self.parts, parameters.tensor_split(groups), ceilings, strict=True)
        return torch.cat([part.gram(own, limit, curvature) for part, own, limit in each])

    def loss(self, parameters: Tensor) -> Tensor:
        each = zip(self.parts, parameters.tensor_split(len(self.parts)), strict=True)
        return torch.cat([part.loss(own) * part.total_weight for part, own in each])


class GroupScorer(TargetScorer):
    """The target's second column is each row's group."""

    rows_apart = False

    def __init__(
        self,
        table: Data,
        grammar: Grammar,
        backend: Backend,
        variances: Variances | None,
        names: Sequence[str],
    ) -> None:
        if grammar.anatomy.subroutines or grammar.keeps_whole:
            raise SettingsError("groups cannot be combined with functions or integer_constants")
        super().__init__(table, grammar, backend, variances)
        self.names = names

    def targets(self, data: Data) -> Tensor:
        return data.target.T[:1]

    def divide(self, data: Data) -> list[Sheet]:
        plain = _without_groups(data)
        return [Sheet(rows.to(data.device), plain[rows]) for rows in _rows_by_group(data)]

    def spread(self, data: Data, count: int, rng: Generator) -> Rows:
        groups, device = _rows_by_group(data), rng.device
        order = torch.randperm(len(groups), generator=rng, device=device)
        chosen = order[: max(round(math.sqrt(count) / 2), LEAST_GROUPS)].tolist()
        each = max(count // len(chosen), LEAST_ROWS)
        shuffles = [torch.randperm(len(groups[g]), generator=rng, device=device) for g in chosen]
        pairs = zip(chosen, shuffles, strict=True)
        return Rows(torch.cat([groups[g].to(device)[order[:each]] for g, order in pairs]))

    def _apart(self, programs: Population, data: Data, tuned: Tensor) -> _Apart:
        (linked,) = link_outputs(programs, self.anatomy, tuned)
        return _Apart(linked, self.sheets(data), self.backend)

    def _fitted(
        self, programs: Population, data: Data, effort: Effort | None = None
    ) -> tuple[Tensor, Tensor]:
        """The constants (groups, programs, nodes), and the loss (programs,)."""
        effort = effort or replace(FINAL if data is self.table else SCORING, check=self.check)
        groups, tuned = len(self.sheets(data)), programs.codes == CONSTANT
        objective = self._apart(programs, data, tuned)
        copies = programs[torch.arange(len(programs), device=programs.device).repeat(groups)]
        if data.loss.quadratic and self.anatomy.is_plain:
            weights = terms_and_weights(programs)[1]
            solved = solve_linear(self._apart(programs, data, weights))
            copies = copies.with_constants(write_back(copies, weights.repeat(groups, 1), solved))
            objective.start = link_outputs(copies, self.anatomy, copies.codes == CONSTANT)[
                0
            ].parameters
        found = optimise(levenberg_marquardt, objective, effort)
        constants = write_back(copies, copies.codes == CONSTANT, found.parameters)
        loss = found.loss.view(groups, -1).sum(0) / data.total_weight
        return constants.view(groups, *programs.codes.shape), loss

    def loss(self, programs: Population, data: Data) -> Tensor:
        return self._fitted(programs, data)[1]

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        iterations = max(effort.iterations, SCORING.iterations)
        constants, loss = self._fitted(programs, data, replace(effort, iterations=iterations))
        middle = constants.median(0).values * OFF_ROUND
        middle = middle.where(programs.codes == CONSTANT, programs.constants)
        return Refined(programs.with_constants(middle), loss, loss)

    def weigh(self, programs: Population, data: Data) -> Population:
        return programs

    def gram(self, programs: Population, data: Data) -> None:
        return None

    def _values(self, programs: Population, constants: Tensor, data: Data) -> Tensor:
        """(programs, rows), each row with the `constants` of its group."""
        values = constants.new_empty(len(programs), len(data))
        for own, (rows, sheet) in zip(constants, self.sheets(data), strict=True):
            values[:, rows] = self.outputs(programs.with_constants(own), sheet)[:, 0].double()
        return values

    def errors(self, programs: Population, data: Data) -> Tensor:
        values = self._values(programs, self._fitted(programs, data)[0], data)
        return row_losses(values, _without_groups(data))

    def demand(self, programs: Population, part: Tensor, data: Data) -> Demand:
        """Each program is guided by one group, and they take turns."""
        constants, sheets = self._fitted(programs, data)[0], self.sheets(data)
        every = torch.arange(len(programs), device=programs.device)
        programs = programs.with_constants(constants[every % len(sheets), every])
        found = self._pooled.demand(programs, part, _without_groups(data))
        own = torch.zeros_like(found.target)
        for group, (rows, _) in enumerate(sheets):
            own[group :: len(sheets), rows] = 1
        return found._replace(weights=own if found.weights is None else own * found.weights)

    @cached_property
    def _pooled(self) -> TargetScorer:
        return TargetScorer(_without_groups(self.table), self.grammar, self.backend, None)

    def parameters(self, programs: Population, data: Data) -> Tensor:
        return super().parameters(programs, data) * len(self.sheets(data))

    def constant_nats(self, loss: float, data: Data, degree: float | None = None) -> float:
        return super().constant_nats(loss, data, degree) - 0.5 * math.log(len(self.sheets(data)))

    def judgement(self, leader: Population, data: Data) -> Judgement:
        return Scorer.judgement(self, leader, data)

    def may_be_exact(self, loss: float) -> bool:
        return Scorer.may_be_exact(self, loss)

    def exact(self, program: Population, data: Data) -> Exact | None:
        crowded = 2 * int(self.parameters(program, data)) > len(data)
        return None if crowded else Scorer.exact(self, program, data)

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        constants, loss = self._fitted(programs, data)
        squares = (self._values(programs, constants, data) - data.target[:, 0].to(data.device)) ** 2

        def mean(weights: Tensor | None) -> Tensor:
            return (squares if weights is None else squares * weights.to(data.device)).mean(1)

        r2, chi2 = share_saved(mean(data.weights), self.columns[0].variance).tolist(), None
        if self.variances is not None and data is self.table:
            freedom = (len(data) - self.parameters(programs, data)).clamp(min=1)
            chi2 = (mean(self.variances[0]) * self.variances[1] * len(data) / freedom).tolist()
        names = [self.names[int(group)] for group in data.target[:, 1].unique()]
        members = []
        for place, formula in enumerate(programs.expressions()):
            tuned = programs.codes[place] == CONSTANT
            own = dict(zip(names, map(tuple, constants[:, place, tuned].tolist()), strict=True))
            formula = self._named(formula, tuned.tolist())
            reduced = None if chi2 is None else chi2[place]
            members.append(
                Member(formula, float(loss[place]), r2[place], reduced_chi2=reduced, groups=own)
            )
        return members

    def _named(self, individual: Expression, tuned: list[bool]) -> Expression:
        """With a new variable for each constant that is marked."""
        variables = individual.variables
        names = (f"c{i}" for i in count(1) if f"c{i}" not in variables)
        places, nodes = count(len(variables)), []
        for node, is_tuned in zip(individual.nodes, tuned, strict=False):
            nodes.append(Variable(next(places)) if is_tuned else node)
            variables += (next(names),) if is_tuned else ()
        return self.anatomy.inlined(Expression(tuple(nodes), variables))

    def loss_of(self, predictions: Tensor, data: Data) -> float:
        return float(row_losses(predictions, _without_groups(data)).mean())


def _without_groups(data: Data) -> Data:
    return data.changed(y=data.target[:, 0])


def _rows_by_group(data: Data) -> tuple[Tensor, ...]:
    groups, order = data.target[:, 1].sort(stable=True)
    return order.split(groups.unique_consecutive(return_counts=True)[1].tolist())
