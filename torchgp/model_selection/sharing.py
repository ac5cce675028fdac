"""Which constants of a grouped formula are the same in all groups, by description length.

A constant of each group's own is described as a draw around the groups' mean. If sharing it raises
chi-squared by Q, with n groups beyond the first, then the best spread of those draws saves
(Q - n - n*log(Q/n))/2 nats, and must itself be stated.
"""

from dataclasses import replace
from itertools import count

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from torchgp.engine.codes import FIXED
from torchgp.engine.population import Population
from torchgp.fitting.grouped import GroupObjective, like_counts
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Objective
from torchgp.fitting.shared import Linearised, Profile, schur_complement
from torchgp.problems.classification import ClassScorer
from torchgp.problems.groups import OFF_ROUND, Fit, GroupScorer

SPREAD_NATS = 2.0  # a constant that is truly common is then nearly always shared
JOINT = Effort(12, tolerance=1e-9)
SAME_LOSS = 1e-5
SLACK = 4.0  # by which the normal equations may overstate Q, in a constant that is still tried


def with_shared_constants(programs: Population, scorer: GroupScorer) -> Population:
    """Those that the groups are not shown to differ in become fixed, at their joint fit."""
    groups, counts = scorer.groups_in(scorer.table), scorer.tuned(programs).sum(1)
    if not (scorer.shares_constants and groups > 1):
        return programs
    # Otherwise every formula would take the time of the one with the most constants.
    batches = [places for places, _ in like_counts(counts, groups, scorer.backend)]
    found = Population.stack([_sharing(programs[places], scorer) for places in batches])
    return found[torch.cat(batches).argsort()]


def _sharing(programs: Population, scorer: GroupScorer) -> Population:
    table, sample, groups = scorer.table, scorer.sample, scorer.groups_in(scorer.table)
    if not scorer.tuned(programs).any():
        return programs
    programs = _from_typical_group(programs, scorer)
    fit = scorer.fit(programs, sample)
    tuned = torch.arange(fit.parameters.shape[2]) < fit.tuned.sum(1, keepdim=True)
    variances = _variances(fit, scorer)
    objective = _ChiSquared(scorer.by_group(programs, sample, fit.tuned), variances)
    points, shared = _chosen(objective, fit.parameters, tuned, scorer, sample is table)
    if sample is not table:  # near that fit, one pass over all rows tells enough
        objective = _ChiSquared(scorer.by_group(programs, table, fit.tuned), variances)
        points, shared = _chosen(Linearised(objective, points.flatten(0, 1)), points, tuned, scorer)

    marks = fit.tuned & shared.gather(1, (fit.tuned.cumsum(1) - 1).clamp(min=0))
    fixed = fit.at(points[0].where(shared, points.median(0).values * OFF_ROUND))
    fixed = fixed.with_nodes(fixed.codes.masked_fill(marks, FIXED), fixed.constants)
    # The scorer starts each group from the medians, and must find as good a fit from there.
    rise = (scorer.loss(fixed, sample) - fit.loss) * sample.total_weight / variances.amax(0)
    kept = shared.any(1) & (rise <= 2 * SLACK * groups * shared.sum(1))
    return fixed.where(kept & _keeps_rules(fixed, scorer), programs)


class _ChiSquared(Objective):
    """The groups' losses over `variances` (subproblems, programs), as each target has its own."""

    def __init__(self, whole: GroupObjective, variances: Tensor) -> None:
        self.start, self.backend, self.precision = whole.start, whole.backend, whole.precision
        self.total_weight, self.parts = 1, _apart(whole)
        self.variances = variances.repeat(1, len(whole.start) // variances.shape[1])

    def gram(
        self, parameters: Tensor, ceiling: Tensor | None = None, curvature: bool = True
    ) -> Tensor:
        grams = [
            part.gram(parameters, None if ceiling is None else ceiling * variance, curvature).div_(
                variance[:, None, None]
            )
            for part, variance in zip(self.parts, self.variances, strict=True)
        ]
        return sum(grams[1:], grams[0])

    def loss(self, parameters: Tensor) -> Tensor:
        return self.gram(parameters, curvature=False)[:, 0, 0]


def _apart(whole: GroupObjective) -> list[GroupObjective]:
    return [GroupObjective([view], whole.backend) for view in whole.views]


def _chosen(
    objective: Objective, points: Tensor, tuned: Tensor, scorer: GroupScorer, thorough: bool = True
) -> tuple[Tensor, Tensor]:
    """The joint fit, and which of the `tuned` (programs, parameters) it shares.

    All that look alike are tried together. If `thorough`, the others follow one by one.
    """
    groups, untried, shared = len(points), tuned.clone(), torch.zeros_like(tuned)
    points, loss = _joined(objective, points, shared, scorer)
    for turn in count():
        rises, values = _expected(objective, points, shared)
        untried &= _is_common(rises / SLACK, groups)
        if not untried.any():
            break
        chosen = untried & one_hot(rises.where(untried, torch.inf).argmin(1), len(rises.T)).bool()
        if turn == 0:
            chosen |= untried & _is_common(rises, groups)
        others = (chosen.sum(1) - 1).clamp(min=0)
        # Several values that must suit each other are best taken from one group.
        start = values.where(others[:, None] == 0, _typical(points)).where(chosen, points)
        start = start.where(chosen.any(1, keepdim=True), torch.nan)  # which takes no time to fit
        trial, tried = _joined(objective, start, shared | chosen, scorer)
        kept = chosen.any(1) & _is_common(tried - loss - others * (groups - 1), groups)
        points, loss = trial.where(kept[:, None], points), tried.where(kept, loss)
        shared |= chosen & kept[:, None]
        untried &= ~(chosen & (kept | (others == 0))[:, None])
        if not thorough:
            break
    return points, shared


def _keeps_rules(programs: Population, scorer: GroupScorer) -> Tensor:
    kept = scorer.grammar.has_shapes(programs)
    return kept & scorer.obeys(programs) if scorer.grammar.rules_on_constants else kept


def _from_typical_group(programs: Population, scorer: GroupScorer) -> Population:
    """With one group's constants as the start of all, so that like terms take one order in all."""
    fit = scorer.fit(programs, scorer.sample)
    moved = fit.at(_typical(fit.parameters) * OFF_ROUND)
    as_good = scorer.loss(moved, scorer.sample) <= (1 + SAME_LOSS) * fit.loss + scorer.least_loss
    return moved.where(as_good & _keeps_rules(moved, scorer), programs)


def _typical(points: Tensor) -> Tensor:
    """(programs, parameters): those of the group that is nearest to the medians."""
    middle = points.median(0).values
    distance = ((points - middle).abs() / (points.abs() + middle.abs())).nansum(2)
    return points[distance.argmin(0), torch.arange(len(middle))]


def _is_common(rise: Tensor, groups: int) -> Tensor:
    others = groups - 1
    saved = (rise - others - others * (rise / others).log()) / 2
    return (rise <= others) | (saved < SPREAD_NATS)


def _variances(fit: Fit, scorer: GroupScorer) -> Tensor:
    """(subproblems, programs): the loss that is 1 of chi-squared; NaN if the rows cannot tell."""
    data, points = scorer.sample, fit.parameters
    parts = _apart(scorer.by_group(fit.programs, data, fit.tuned))
    sums = torch.stack(
        [part.loss(points.flatten(0, 1)).view(len(points), -1).sum(0) for part in parts]
    )
    if isinstance(scorer, ClassScorer):
        return torch.full_like(sums, 0.5)
    sums = sums.clamp(min=float(scorer.least_loss * data.total_weight))
    freedom = len(data) - len(points) * fit.tuned.sum(1) / len(parts)
    return (data.loss.degree / 2 * sums / freedom).where(freedom > 0, torch.nan)


def _joined(
    objective: Objective, points: Tensor, shared: Tensor, scorer: GroupScorer
) -> tuple[Tensor, Tensor]:
    effort = replace(JOINT, check=scorer.check)
    profile = Profile(objective, points, shared, effort)
    levenberg_marquardt(profile, effort)
    return profile.points, profile.least


def _expected(objective: Objective, points: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
    """(programs, parameters): by the normal equations, the rise of the loss were each shared too,
    and the value that it would have.
    """
    gram, (groups, _, size) = objective.gram(points.flatten(0, 1)), points.shape
    rises, values, middle = [], [], points.median(0).values
    for chosen in torch.eye(size, dtype=torch.bool):
        common = (shared | chosen).expand_as(points).flatten(0, 1)
        step = ((middle - points) * chosen).flatten(0, 1)
        moved = Linearised.moved(gram, step)
        whole = schur_complement(moved, ~common, groups, objective.precision, solved=True)
        ridge = 4 * objective.precision * whole.diagonal(dim1=1, dim2=2)[:, 1:]
        further = objective.backend.solve(whole, ridge).nan_to_num(0.0, 0.0, 0.0)
        before = gram[:, 0, 0].view(groups, -1).sum(0)
        rises.append(whole[:, 0, 0] - (further * whole[:, 1:, 0]).sum(1) - before)
        values.append(middle[:, chosen] + further[:, chosen])
    return torch.stack(rises, 1).clamp(min=0), torch.cat(values, 1)
