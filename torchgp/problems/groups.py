"""One formula, with constants of its own for each group of rows.

A program holds the median of its groups' constants. Its loss is that after fitting each group from
there, so the rest of the search treats it as any other.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import torch
from torch import Generator, Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.chains import linear_weights
from torchgp.engine.codes import CONSTANT, WAVES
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
from torchgp.problems.scorer import Demand, Refined, share_saved
from torchgp.problems.targets import TargetScorer, Variances

SCORING, FINAL = Effort(8, tolerance=1e-4), Effort(60, tolerance=1e-10)
LEAST_GROUPS, LEAST_ROWS = 4, 24  # in a sample, and in each of its groups
#: So many frequencies are tried for each group, up to this factor from the median, in a program
#: with at most so many constants.
FREQUENCIES, FREQUENCY_RANGE, SCANNED_CONSTANTS = 48, 4.0, 4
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
        (pooled,) = self.by_target(data)
        return [Sheet(rows.to(data.device), pooled[rows]) for rows in _rows_by_group(data)]

    def anchors(self, programs: Population) -> list[Population]:
        """Each program once for each of the table's groups, with that group's constants."""
        constants = self._fitted(programs, self.table, SCORING)[0]
        groups = self.table.target[:, 1].unique().long().to(programs.device)
        every = programs.constants.repeat(len(self.names), 1, 1).index_copy(0, groups, constants)
        return [
            programs[[place] * len(self.names)].with_constants(every[:, place])
            for place in range(len(programs))
        ]

    def predictions(self, anchors: Sequence[Population], data: Data) -> Tensor:
        values = torch.empty(len(anchors), 1, len(data), dtype=torch.float64, device=data.device)
        for rows in _rows_by_group(data):
            own = [each[int(data.target[rows[0], 1])] for each in anchors]
            values[..., rows] = super().predictions(own, data[rows])
        return values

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
        constants, loss = self._weighed(programs, data)
        if len(waves := _one_frequency(programs)):
            starts = self._scanned(programs[waves], data)
            constants[:, waves] = starts[0].where(
                (starts[1] < loss[:, waves])[..., None], constants[:, waves]
            )
        copies = programs[torch.arange(len(programs), device=programs.device).repeat(groups)]
        copies, tuned = copies.with_constants(constants.flatten(0, 1)), tuned.repeat(groups, 1)
        objective.start = link_outputs(copies, self.anatomy, tuned)[0].parameters
        found = optimise(levenberg_marquardt, objective, effort)
        constants = write_back(copies, tuned, found.parameters)
        loss = found.loss.view(groups, -1).sum(0) / data.total_weight
        return constants.view(groups, *programs.codes.shape), loss

    def _weighed(self, programs: Population, data: Data) -> tuple[Tensor, Tensor]:
        """Each group's constants with its best weights, and its loss (groups, programs)."""
        sheets = self.sheets(data)
        weights = linear_weights(programs)
        weights &= sheets[0].data.loss.has_linear_weights and self.anatomy.is_plain
        (linked,) = link_outputs(programs, self.anatomy, weights)
        squares = [Sheet(rows, own.as_squares) for rows, own in sheets]
        objective = _Apart(linked, squares, self.backend)
        solved = solve_linear(objective) if weights.any() else objective.start
        constants = [write_back(programs, weights, each) for each in solved.chunk(len(sheets))]
        needed = bool(_one_frequency(programs).numel())
        loss = objective.loss(solved) if needed else solved.new_zeros(len(solved))
        return torch.stack(constants), loss.view(len(sheets), -1)

    def _scanned(self, programs: Population, data: Data) -> tuple[Tensor, Tensor]:
        """As `_weighed`, at each group's best frequency: LM finds only one that is close."""
        factors = torch.logspace(-1, 1, FREQUENCIES, FREQUENCY_RANGE, device=programs.device)
        copies = programs[torch.arange(len(programs), device=programs.device).repeat(FREQUENCIES)]
        factors = factors.repeat_interleave(len(programs))[:, None].double()
        copies = copies.with_constants(copies.constants * factors.where(_in_waves(copies), 1.0))
        constants, loss = (
            each.unflatten(1, (FREQUENCIES, -1)) for each in self._weighed(copies, data)
        )
        loss, best = loss.min(1)
        return constants.take_along_dim(best[:, None, :, None], 1)[:, 0], loss

    def loss(self, programs: Population, data: Data) -> Tensor:
        return self._fitted(programs, data)[1]

    def refine(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        iterations = max(effort.iterations, SCORING.iterations)
        constants, loss = self._fitted(programs, data, replace(effort, iterations=iterations))
        middle = constants.median(0).values * OFF_ROUND
        middle = middle.where(programs.codes == CONSTANT, programs.constants)
        return self._allowed(Refined(programs.with_constants(middle), loss, loss), programs)

    def weigh(self, programs: Population, data: Data) -> Population:
        return programs

    def information(self, programs: Population, data: Data, tuned: Tensor) -> Tensor:
        """What a group of average size says of its own constants, were they the medians."""
        objective = self._apart(programs, data, tuned)
        gram = objective.gram(objective.start).unflatten(0, (len(objective.parts), -1)).mean(0)
        variance = self.loss(programs, data).clamp(min=self.least_loss)
        return gram[:, 1:, 1:] / variance[:, None, None]

    def _values(self, programs: Population, constants: Tensor, data: Data) -> Tensor:
        """(programs, rows), each row with the `constants` of its group."""
        values = constants.new_empty(len(programs), len(data))
        for own, (rows, sheet) in zip(constants, self.sheets(data), strict=True):
            values[:, rows] = self.outputs(programs.with_constants(own), sheet)[:, 0].double()
        return values

    def fitted_values(self, programs: Population, data: Data) -> Tensor:
        return self._values(programs, self._fitted(programs, data)[0], data)[:, None]

    def _columns_of(self, data: Data) -> list[Data]:
        return self.by_target(data)

    def errors(self, programs: Population, data: Data) -> Tensor:
        return row_losses(self.fitted_values(programs, data)[:, 0], self.by_target(data)[0])

    def demand(self, programs: Population, part: Tensor, data: Data) -> Demand:
        """Each program is guided by one group, and they take turns."""
        constants, sheets = self._fitted(programs, data)[0], self.sheets(data)
        every = torch.arange(len(programs), device=programs.device)
        programs = programs.with_constants(constants[every % len(sheets), every])
        (pooled,) = self.by_target(data)
        found = (
            self._demand_of_root(programs, pooled)
            if self.anatomy.is_plain
            else self._demand_of_part(programs, part, [Sheet(slice(None), pooled)], pooled)
        )
        own = torch.zeros_like(found.target)
        for group, (rows, _) in enumerate(sheets):
            own[group :: len(sheets), rows] = 1
        return found._replace(weights=own if found.weights is None else own * found.weights)

    def parameters(self, programs: Population, data: Data) -> Tensor:
        return super().parameters(programs, data) * len(self.sheets(data))

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        constants, loss = self._fitted(programs, data)
        squares = (self._values(programs, constants, data) - data.target[:, 0].to(data.device)) ** 2

        def mean(weights: Tensor | None) -> Tensor:
            return (squares if weights is None else squares * weights.to(data.device)).mean(1)

        kept, (variance,) = self._without_gross_errors(data)
        r2, chi2 = share_saved(mean(kept.weights) * len(data) / kept.total_weight, variance), None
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
                Member(
                    formula, float(loss[place]), float(r2[place]), reduced_chi2=reduced, groups=own
                )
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


def _in_waves(programs: Population) -> Tensor:
    """Marks the tuned constants within a sine or a cosine."""
    waves = torch.isin(programs.codes, programs.codes.new_tensor(WAVES))
    return (programs.codes == CONSTANT) & (programs.inherited(waves) > 0)


def _one_frequency(programs: Population) -> Tensor:
    """The places of the short programs that have a frequency, and at most a phase beside it."""
    within, constants = _in_waves(programs).sum(1), (programs.codes == CONSTANT).sum(1)
    return ((within > 0) & (within <= 2) & (constants <= SCANNED_CONSTANTS)).nonzero()[:, 0]


def _rows_by_group(data: Data) -> tuple[Tensor, ...]:
    groups, order = data.target[:, 1].sort(stable=True)
    return order.split(groups.unique_consecutive(return_counts=True)[1].tolist())
