"""Which constants of a grouped formula are the same in all groups, by description length.

A constant of each group's own is described as a draw around the groups' mean. If sharing it raises
chi-squared by Q, with n groups beyond the first, then the best spread of those draws saves
(Q - n - n*log(Q/n))/2 nats, and must itself be stated.
"""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.codes import FIXED
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, Objective
from torchgp.fitting.shared import Linearised, Profile, schur_complement
from torchgp.problems.classification import ClassScorer
from torchgp.problems.groups import OFF_ROUND, GroupScorer

SPREAD_NATS = 2.0  # a constant that is truly common is then shared 99 times in 100
JOINT = Effort(12, tolerance=1e-9)
SAME_LOSS = 1e-5
SLACK = 4.0  # by which the normal equations may overstate Q, in a constant that is still tried


def with_shared_constants(programs: Population, scorer: GroupScorer) -> Population:
    """Those that the groups are not shown to differ in become fixed, at their joint fit.

    They are tried one by one, the most alike first.
    """
    table, groups = scorer.table, scorer.groups_in(scorer.table)
    if not (scorer.shares_constants and groups > 1 and len(programs)):
        return programs
    programs = _from_typical_group(programs, scorer)
    fit = scorer.fit(programs, scorer.sample)
    objective: Objective = scorer.by_group(programs, table, fit.tuned)
    points = fit.parameters
    if scorer.sample is not table:  # one pass over all rows tells enough
        objective = Linearised(objective, points.flatten(0, 1))
    untried = torch.arange(points.shape[2]) < fit.tuned.sum(1, keepdim=True)
    shared = torch.zeros_like(untried)
    if not untried.any():
        return programs
    points, loss = _joined(objective, points, shared, scorer)
    variance = _variance(loss, scorer.observations(table) - groups * untried.sum(1), scorer)
    first = loss

    while untried.any():
        rises, values = _expected(objective, points, shared)
        untried &= _is_common(rises / variance[:, None] / SLACK, groups)
        if not untried.any():
            break
        chosen = untried & (
            rises.where(untried, torch.inf).argmin(1, True) == torch.arange(len(rises.T))
        )
        untried &= ~chosen
        trial, tried = _joined(objective, values.where(chosen, points), shared | chosen, scorer)
        kept = chosen.any(1) & _is_common((tried - loss) / variance, groups)
        points, loss = trial.where(kept[:, None], points), tried.where(kept, loss)
        shared |= chosen & kept[:, None]

    marks = fit.tuned & shared.gather(1, (fit.tuned.cumsum(1) - 1).clamp(min=0))
    fixed = fit.at(points[0].where(shared, points.median(0).values * OFF_ROUND))
    fixed = fixed.with_nodes(fixed.codes.masked_fill(marks, FIXED), fixed.constants)
    # The scorer starts each group from the medians, and must find the same fit from there.
    rise = (scorer.loss(fixed, scorer.sample) - fit.loss) * scorer.sample.total_weight
    allowed = loss - first + SLACK * groups * shared.sum(1) * variance
    return fixed.where(shared.any(1) & (rise <= allowed) & _keeps_rules(fixed, scorer), programs)


def _keeps_rules(programs: Population, scorer: GroupScorer) -> Tensor:
    kept = scorer.grammar.has_shapes(programs)
    return kept & scorer.obeys(programs) if scorer.grammar.rules_on_constants else kept


def _from_typical_group(programs: Population, scorer: GroupScorer) -> Population:
    """With one group's constants as the start of all, so that like terms take one order in all."""
    fit = scorer.fit(programs, scorer.sample)
    points, middle = fit.parameters, fit.parameters.median(0).values
    typical = ((points - middle).abs() / (points.abs() + middle.abs())).nansum(2).argmin(0)
    moved = fit.at(points[typical, torch.arange(len(programs))] * OFF_ROUND)
    as_good = scorer.loss(moved, scorer.sample) <= (1 + SAME_LOSS) * fit.loss + scorer.least_loss
    return moved.where(as_good & _keeps_rules(moved, scorer), programs)


def _is_common(rise: Tensor, groups: int) -> Tensor:
    others = groups - 1
    saved = (rise - others - others * (rise / others).log()) / 2
    return (rise <= others) | (saved < SPREAD_NATS)


def _variance(sums: Tensor, freedom: Tensor, scorer: GroupScorer) -> Tensor:
    """(programs,): the sum of losses that is 1 of chi-squared; NaN where the rows cannot tell."""
    if isinstance(scorer, ClassScorer):
        return torch.full_like(sums, 0.5)
    sums = sums.clamp(min=float(scorer.least_loss * scorer.table.total_weight))
    return (scorer.table.loss.degree / 2 * sums / freedom).where(freedom > 0, torch.nan)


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
