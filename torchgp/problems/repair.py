"""Mends the constants of programs that break a shape, which keeps forms that would be lost.

Each round is a step of sequential quadratic programming. The prover finds the worst point of each
broken shape; the shape is linearised at all points so far; and LM fits under a penalty there.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, FIRST_VARIABLE, MUL
from torchgp.engine.data import Data
from torchgp.engine.editing import apply
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link_outputs, write_back
from torchgp.engine.population import Population
from torchgp.engine.prover import BROKEN, PROVED
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.fitting.penalised import Penalised

if TYPE_CHECKING:
    from torchgp.problems.scorer import Refined, Scorer

ROUNDS, ITERATIONS = 2, 3
MOST_REPAIRS = 20  # in one batch, for the most promising
FEW_BOXES = 6  # that are searched for a counterexample
#: A shape is asked to hold by as much as a change of this share in every constant could undo, so
#: that it survives rounding. But a close fit is not moved by more than a few times its breach.
MARGIN, BREACHES = 3e-3, 3.0
#: The penalty for a breach that all the constants together could just undo, in baseline losses.
STIFFNESS = 1e4


def with_shapes(
    scorer: "Scorer", before: Population, found: "Refined", data: Data, effort: Effort
) -> "Refined":
    """Each program mended, or as it was `before` if that is better. A broken one has no loss."""
    programs, loss = _repaired(scorer, found.programs, found.loss, data, effort)
    back = found.first_loss < loss
    back &= (before.constants != found.programs.constants).any(1)
    back[back.clone()] = scorer.grammar.has_shapes(before[back])
    programs = programs.with_constants(before.constants.where(back[:, None], programs.constants))
    return found._replace(programs=programs, loss=found.first_loss.where(back, loss))


def with_required(programs: Population, grammar: Grammar) -> Population:
    """With a term of its own, yet to be weighted, for each required input that one lacks."""
    if (
        grammar.prover is not None
        and grammar.has("add", "mul")
        and not grammar.architecture.is_template
    ):
        for code in grammar.prover.required:
            columns = torch.full_like(programs.sizes, code - FIRST_VARIABLE)
            term = apply(MUL, grammar.variable(columns), grammar.constant(0 * columns + 1))
            programs = programs.where((programs.codes == code).any(1), apply(ADD, programs, term))
    return programs


def _repaired(
    scorer: "Scorer", programs: Population, loss: Tensor, data: Data, effort: Effort
) -> tuple[Population, Tensor]:
    prover, tuned = scorer.grammar.prover, scorer.tuned(programs)
    assert prover is not None
    outputs = link_outputs(programs, scorer.architecture, tuned)
    parameters, loss = outputs[0].parameters, loss.clone()  # which the outputs share
    verdicts, order = prover.verdicts(programs, boxes=1), _most_promising(programs, loss)
    pending = order[verdicts[order] != PROVED][:MOST_REPAIRS]
    rounds = ROUNDS if effort.iterations and scorer.groups_in(data) == 1 else 0
    effort = replace(effort, iterations=ITERATIONS, damping=1e-7, tolerance=1e-6)
    known, margins = None, loss.new_zeros(0)
    for turn in range(rounds + 1 if rounds and len(pending) else 0):
        verdicts[pending], new = prover.examine(outputs, pending, FEW_BOXES)
        pending = pending[torch.isin(pending, new.owner)]
        if turn == rounds or len(pending) == 0:
            break
        known = new if known is None else known.joined(new)
        excess = prover.linearised(outputs, known).nan_to_num(0.0, 0.0, 0.0)
        reach = (excess[:, 1:] * parameters[known.owner]).abs().sum(1)
        wanted = (MARGIN * reach).minimum(BREACHES * excess[:, 0].abs() + 1e-14 * reach)
        margins = torch.cat([margins, wanted[len(margins) :]])

        objective = scorer.objective(programs[pending], data, tuned[pending])
        weight = STIFFNESS * max(scorer.baseline, scorer.least_loss) * objective.total_weight
        excess[:, 0], count = margins - excess[:, 0], objective.start.shape[1]
        shortfalls = excess[:, : 1 + count] * (weight**0.5 / reach)[:, None]
        kept, owner = ((known.owner[:, None] == pending) & (reach > 0)[:, None]).nonzero().T
        penalised = Penalised(objective, owner, shortfalls[kept])
        parameters[pending, :count] = scorer.minimised(penalised, levenberg_marquardt, effort)[0]
        programs = programs.with_constants(write_back(programs, tuned, parameters))
        loss[pending] = objective.loss(parameters[pending, :count])
    return programs, loss.where(verdicts != BROKEN, torch.inf)


def _most_promising(programs: Population, loss: Tensor) -> Tensor:
    """The places of those that have a loss, by how far that is above the least of their size."""
    order = programs.sizes.argsort(stable=True)
    order = order[loss[order].isfinite()]
    return order[(loss[order] / loss[order].cummin(0).values).nan_to_num(1.0).argsort(stable=True)]
