"""One formula, with constants of its own for each group of rows.

A program holds the median of its groups' constants. Its loss is that after fitting each group from
there, so the rest of the search treats it as any other.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from torchgp.engine.codes import CONSTANT, FIXED, POW, WAVES
from torchgp.engine.data import Data
from torchgp.engine.grouped import GroupedData, values_by_group
from torchgp.engine.linking import link_outputs, write_back
from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.fitting.grouped import GroupObjective
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.linear import solve_linear
from torchgp.fitting.objective import Effort, Optimiser
from torchgp.fitting.optimisers import resolve_optimiser
from torchgp.fitting.refinement import row_losses
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.problems.group_names import with_names
from torchgp.problems.rows import RowScorer
from torchgp.problems.sampling import Rows, sample_by_group, spread
from torchgp.problems.scorer import DesiredValues, Refined
from torchgp.settings import Settings

SCORING, FINAL = Effort(8, tolerance=1e-4), Effort(60, tolerance=1e-10)
LEAST_GROUPS, LEAST_ROWS = 4, 24  # in a sample, and in each of its groups
#: Groups that have many times so many rows are fitted on so many first, and then need only one
#: step in so many on all their rows.
FIRST_ROWS, MANY_TIMES, LATER_SHARE = 128, 4, 4
#: Of a large table, about so many rows serve all but the last fit; and so many of each group.
SAMPLE_ROWS, LEAST_SAMPLED = 1 << 13, 256
LAST = Effort(4, damping=1e-6)  # on all its rows, until a step promises this much of chi-squared:
NEGLIGIBLE = 0.01
#: So many frequencies are tried for each group, up to this factor from the median, in a program
#: with at most so many constants.
FREQUENCIES, FREQUENCY_RANGE, SCANNED_CONSTANTS = 48, 4.0, 4
#: A median is moved by this factor, so that it is never taken for a round number that all share.
OFF_ROUND = 1 + math.pi * 1e-11


class Fit(NamedTuple):
    """Programs fitted to each group."""

    programs: Population
    tuned: Tensor  # (programs, nodes): the constants that each group has its own of
    parameters: Tensor  # (groups, programs, parameters)
    loss: Tensor  # (programs,)

    def at(self, parameters: Tensor) -> Population:
        """The programs with one row of `parameters` each."""
        return self.programs.with_constants(write_back(self.programs, self.tuned, parameters))

    def of(self, programs: Population) -> "Fit | None":
        """The fit of `programs`, if all are among these."""
        if programs is self.programs:
            return self
        places = {formula: place for place, formula in enumerate(_keys(self.programs))}
        if None in (own := list(map(places.get, _keys(programs)))):
            return None
        tuned = pad(self.tuned[own], (0, programs.width - self.programs.width))
        parameters = self.parameters[:, own, : int(tuned.sum(1).max())]
        return Fit(programs, tuned, parameters, self.loss[own])

    def by_group(self, place: int) -> Population:
        """One of the programs, once for each group."""
        copies = [place] * len(self.parameters)
        own = self._replace(programs=self.programs[copies], tuned=self.tuned[copies])
        return own.at(self.parameters[:, place])


def _keys(programs: Population) -> list[tuple[float, ...]]:
    rows = zip(
        programs.codes.tolist(), programs.constants.tolist(), programs.sizes.tolist(), strict=True
    )
    return [(*codes[:size], *constants[:size]) for codes, constants, size in rows]


class _Grouping:
    """The groups that some rows have, numbered from 0, and their share of each subproblem."""

    def __init__(self, data: Data, scorer: "GroupScorer") -> None:
        labels = data.target[:, -1].long()
        occurs = labels.bincount() > 0
        present, self.group = occurs.nonzero()[:, 0], (occurs.cumsum(0) - 1)[labels]
        self.present = present
        self.subproblems = [
            GroupedData(own, self.group[rows], len(present))
            for rows, own in scorer.subproblems(data)
        ]
        self.sample: Data | None = None
        self.inputs = GroupedData(Data(data.X, dtype=data.dtype), self.group, len(present))
        if data is scorer.table and scorer.sample is not data:
            self.sample = scorer.sample
        elif len(data) > MANY_TIMES * FIRST_ROWS * len(present):
            rng = Generator(data.X.device).manual_seed(0)
            some = [own[spread(len(own), FIRST_ROWS, rng).index] for own in self.inputs.rows]
            self.sample = data[torch.cat(some)]
        #: Model selection asks for a batch's loss, errors and information, which take one fit.
        self.last: Fit | None = None


class GroupScorer(RowScorer):
    """A mixin for a scorer of rows. The target's last column is each row's place in `names`."""

    rows_apart = False

    def __init__(self, *arguments: Any, names: Sequence[str], settings: Settings) -> None:
        if settings.optimiser == "none":
            raise SettingsError(
                "optimiser: a group gets constants of its own only by fitting them, so groups "
                'have no meaning with "none"; choose an optimiser, such as "lm"'
            )
        self.names, self._settings = names, settings
        self._optimiser = resolve_optimiser(settings.optimiser)
        super().__init__(*arguments)
        #: Whether constants that the groups do not differ in are shared, at the finish.
        self.shares_constants = settings.polish and not self.grammar.keeps_whole
        #: Enough rows of each group to tell its constants closely: all, unless the table is large.
        self.sample, most = self.table, max(SAMPLE_ROWS // len(names), LEAST_SAMPLED)
        if len(self.table) > MANY_TIMES * most * len(names):
            self.sample = self.table[sample_by_group(self.table.target[:, -1].long(), most)]

    def forget_samples(self) -> None:
        super().forget_samples()
        self._groupings = WeakKeyDictionary[Data, _Grouping]()

    def _grouping(self, data: Data) -> _Grouping:
        if data not in self._groupings:
            self._groupings[data] = _Grouping(data, self)
        return self._groupings[data]

    def targets(self, data: Data) -> Tensor:
        return data.target.T[:-1]

    def groups_in(self, data: Data) -> int:
        return len(self._grouping(data).present)

    def spread(self, data: Data, count: int, rng: Generator) -> Rows:
        groups, device = self._grouping(data).inputs.rows, rng.device
        order = torch.randperm(len(groups), generator=rng, device=device)
        chosen = order[: max(round(math.sqrt(count) / 2), LEAST_GROUPS)].tolist()
        each = max(count // len(chosen), LEAST_ROWS)
        shuffles = [torch.randperm(len(groups[g]), generator=rng, device=device) for g in chosen]
        pairs = zip(chosen, shuffles, strict=True)
        return Rows(torch.cat([groups[g].to(device)[order[:each]] for g, order in pairs]))

    def tuned(self, programs: Population) -> Tensor:
        """Whole constants are all round, so then only exponents count as shared."""
        if self.grammar.keeps_whole:
            return programs.is_constant & (programs.codes.roll(-1, 1) != POW)
        return programs.codes == CONSTANT

    def by_group(
        self, programs: Population, data: Data, tuned: Tensor, squares: bool = False
    ) -> GroupObjective:
        """The loss of each group, as a function of its own values of the constants in `tuned`."""
        linked = link_outputs(programs, self.architecture, tuned, self.predictors)
        rows = [each.as_squares if squares else each for each in self._grouping(data).subproblems]
        return GroupObjective(list(zip(linked, rows, strict=True)), self.backend)

    def fit(self, programs: Population, data: Data) -> Fit:
        """The fit by which programs are scored. As in any search, the polish is by LM."""
        grouping, final = self._grouping(data), data in (self.table, self.sample)
        found = grouping.last
        if found is not None and (final or found.programs is programs):
            found = found.of(programs)
        if found is None or found.programs is not programs:
            rate = self._settings.learning_rate
            effort = replace(FINAL if final else SCORING, learning_rate=rate, check=self.check)
            optimiser = levenberg_marquardt if final and self._settings.polish else self._optimiser
            found = grouping.last = self._fitted(programs, data, optimiser, effort)
        return found

    def _fitted(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Fit:
        tuned, shape = self.tuned(programs), (self.groups_in(data), len(programs))
        objective = self.by_group(programs, data, tuned)
        shared = objective.start
        if (sample := self._grouping(data).sample) is None:
            objective.start = self._start(programs, data, shared)
        else:
            start = self._fitted(programs, sample, optimiser, effort).parameters.flatten(0, 1)
            objective.start = start.where(objective.loss(start).isfinite()[:, None], shared)
            effort = replace(effort, iterations=-(effort.iterations // -LATER_SHARE))
            if sample is self.sample and optimiser is levenberg_marquardt:
                effort = replace(
                    LAST, tolerance=NEGLIGIBLE * shape[0] / len(data), check=self.check
                )
        minimise = partial(self.minimised, optimiser=optimiser, effort=effort)
        parameters, sums, _ = objective.in_batches(minimise, tuned.sum(1))
        if self.grammar.rules_on_constants or self.grammar.prover:
            every = torch.arange(len(programs), device=programs.device).repeat(shape[0])
            each = Fit(programs[every], tuned[every], parameters, sums).at(parameters)
            kept = self.obeys(each) & self.grammar.has_shapes(each)
            parameters = parameters.where(kept[:, None], shared)
            sums = sums.where(kept, objective.loss(shared))
        loss = sums.view(shape).sum(0) / data.total_weight
        return Fit(programs, tuned, parameters.unflatten(0, shape), loss)

    def _start(self, programs: Population, data: Data, shared: Tensor) -> Tensor:
        """`shared` (groups * programs, parameters) with each group's weights and frequency."""
        start = self._weighed(programs, data, shared).unflatten(
            0, (self.groups_in(data), len(programs))
        )
        if len(waves := _one_frequency(programs, self.tuned(programs))):
            scanned = self._scanned(programs[waves], data)
            start[:, waves] = pad(scanned, (0, start.shape[2] - scanned.shape[2]))
        return start.flatten(0, 1)

    def _weighed(self, programs: Population, data: Data, start: Tensor) -> Tensor:
        """`start` (groups * programs, parameters) with each group's best linear weights."""
        weights = self.linear_weights(programs, data) if self._settings.linear_scaling else None
        start = start.clone()
        if weights is not None and weights.any():
            solved = solve_linear(self.by_group(programs, data, weights, squares=True))
            tuned, groups = self.tuned(programs), self.groups_in(data)
            owner, slot, own = (
                each[weights]
                for each in (
                    torch.arange(len(programs), device=start.device)[:, None].expand_as(tuned),
                    tuned.cumsum(1) - 1,
                    weights.cumsum(1) - 1,
                )
            )
            by_group = solved.view(groups, len(programs), -1)
            start.view(groups, len(programs), -1)[:, owner, slot] = by_group[:, owner, own]
        return start

    def _scanned(self, programs: Population, data: Data) -> Tensor:
        """(groups, programs, parameters) at the best frequencies: LM finds only a close one."""
        factors = programs.constants.new_tensor(FREQUENCY_RANGE) ** torch.linspace(
            -1, 1, FREQUENCIES + 1, dtype=torch.float64, device=programs.device
        )
        copies = programs[torch.arange(len(programs), device=programs.device).repeat(len(factors))]
        factors, tuned = factors.repeat_interleave(len(programs))[:, None], self.tuned(copies)
        scaled = factors.where(_in_waves(copies, tuned), 1.0)
        copies = copies.with_constants(copies.constants * scaled)
        objective = self.by_group(copies, data, tuned)
        tried = self._weighed(copies, data, objective.start)
        best = objective.loss(tried).view(-1, FREQUENCIES + 1, len(programs)).argmin(1)
        tried = tried.view(len(best), FREQUENCIES + 1, len(programs), -1)
        return tried.take_along_dim(best[:, None, :, None], 1)[:, 0]

    def loss(self, programs: Population, data: Data) -> Tensor:
        return self.fit(programs, data).loss.clone()

    def optimised(
        self, programs: Population, data: Data, optimiser: Optimiser, effort: Effort
    ) -> Refined:
        effort = replace(effort, iterations=max(effort.iterations, SCORING.iterations))
        found = self._fitted(programs, data, optimiser, effort)
        middle = found.parameters.median(0).values
        if self.grammar.keeps_whole:  # a 0 or a 1 would be simplified away, though groups differ
            differ = (found.parameters != middle).any(0) & (middle.abs() <= 1)
            middle = middle.where(~differ, middle.new_tensor(2.0).copysign(middle))
        else:
            middle = middle * OFF_ROUND
        return Refined(found.at(middle), found.loss, found.loss)

    def weigh(self, programs: Population, data: Data) -> Population:
        return programs

    def grams(self, programs: Population, data: Data, tuned: Tensor) -> list[Tensor]:
        """What a group of average size says of its own constants, were they the medians."""
        objective, shape = self.by_group(programs, data, tuned), (self.groups_in(data), -1)
        apart = (GroupObjective([view], self.backend) for view in objective.views)
        return [each.gram(each.start).unflatten(0, shape).mean(0) for each in apart]

    def _values(
        self, programs: Population, tuned: Tensor, parameters: Tensor, rows: GroupedData
    ) -> Tensor:
        """(programs, outputs, rows), from `parameters` (groups * programs, parameters)."""
        linked = link_outputs(programs, self.architecture, tuned)
        return torch.stack(
            [values_by_group(self.backend, p.at(parameters), rows) for p in linked], 1
        )

    def fitted_values(self, programs: Population, data: Data) -> Tensor:
        _, tuned, parameters, _ = self.fit(programs, data)
        return self._values(programs, tuned, parameters.flatten(0, 1), self._grouping(data).inputs)

    def anchors(self, programs: Population) -> list[Population]:
        """Each program once for each of `names`, with that group's constants."""
        effort = replace(SCORING, iterations=FINAL.iterations // 2, check=self.check)
        found = self._fitted(programs, self.sample, levenberg_marquardt, effort)
        every = found.parameters.median(0).values.repeat(len(self.names), 1, 1)
        every[self._grouping(self.sample).present] = found.parameters
        return [found._replace(parameters=every).by_group(p) for p in range(len(programs))]

    def predictions(self, anchors: Sequence[Population], data: Data) -> Tensor:
        inputs = Data(data.X, dtype=torch.float64)
        rows, values = GroupedData(inputs, data.target[:, -1].long(), len(self.names)), []
        for each in anchors:
            tuned = self.tuned(each[:1])
            values.append(self._values(each[:1], tuned, each.constants[:, tuned[0]], rows))
        return torch.cat(values)

    def errors(self, programs: Population, data: Data) -> Tensor:
        _, tuned, parameters, _ = self.fit(programs, data)
        errors = programs.constants.new_zeros(len(programs), len(data))
        views = self.by_group(programs, data, tuned).views
        for (linked, grouped), (rows, own) in zip(views, self.subproblems(data), strict=True):
            if len(own):
                values = values_by_group(self.backend, linked.at(parameters.flatten(0, 1)), grouped)
                errors[:, rows] += row_losses(values, own)
        return errors

    def desired(self, programs: Population, part: Tensor, data: Data) -> DesiredValues:
        """Each program is guided by one group, and they take turns."""
        found, every = self.fit(programs, data), torch.arange(len(programs), device=programs.device)
        turn = every % self.groups_in(data)
        pooled = super().desired(found.at(found.parameters[turn, every]), part, data)
        own = (self._grouping(data).group == turn[:, None]).to(pooled.target.dtype)
        return pooled._replace(weights=own if pooled.weights is None else own * pooled.weights)

    def parameters(self, programs: Population, data: Data) -> Tensor:
        own = self.tuned(programs).sum(1) * self.groups_in(data)
        if data is not self.table:
            return own
        is_round = (programs.constants * math.factorial(8)).frac() == 0
        return own + ((programs.codes == FIXED) & ~is_round).sum(1)  # those that became shared

    def written(self, programs: Population) -> Iterable[Expression]:
        pairs = zip(programs.expressions(), self.tuned(programs).tolist(), strict=True)
        return (with_names(self.architecture, *each)[0] for each in pairs)

    def members(self, programs: Population, loss: Tensor, data: Data) -> list[Member]:
        found = self.fit(programs, data)
        names = [self.names[group] for group in self._grouping(data).present.tolist()]
        members = super().members(programs, found.loss, data)
        for place, individual in enumerate(programs.expressions()):
            formula, used, labels = with_names(
                self.architecture, individual, found.tuned[place].tolist()
            )
            own = map(tuple, found.parameters[:, place, used].tolist())
            groups = dict(zip(names, own, strict=True))
            members[place] = replace(
                members[place], expression=formula, groups=groups, names=labels
            )
        return members


def _in_waves(programs: Population, tuned: Tensor) -> Tensor:
    """Marks the tuned constants within a sine or a cosine."""
    waves = torch.isin(programs.codes, programs.codes.new_tensor(WAVES))
    return tuned & (programs.inherited(waves) > 0)


def _one_frequency(programs: Population, tuned: Tensor) -> Tensor:
    """The places of the short programs that have a frequency, and at most a phase beside it."""
    within = _in_waves(programs, tuned).sum(1)
    return ((within > 0) & (within <= 2) & (tuned.sum(1) <= SCANNED_CONSTANTS)).nonzero()[:, 0]
