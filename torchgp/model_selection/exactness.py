"""Whether a formula fits the data as well as the data was written down."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.problems.groups import GroupScorer
from torchgp.problems.precision import Precision
from torchgp.problems.rows import RowScorer
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer

ROWS_PER_CONSTANT = 3
#: A squared error within this factor of the target's rounding, or below this share of its
#: variance, may be an exact fit that refinement has not finished.
NEAR_ROUNDING, NEAR_ZERO = 1e4, 1e-9
POLISH = Effort(20, damping=1e-9, tolerance=1e-3)
FREE_NATS, NATS_PER_DIGIT = 25.0, 6.0  # approximations take about twice as many
DIGITS_PER_CONSTANT = 1.7  # that any smooth curve of one variable may yield to
WORST_ROW = 8.0  # tolerances


class Exact(NamedTuple):
    """A fit that nothing could better."""

    program: Population  # with its constants polished
    scorer: Scorer  # that learnt no noise
    data: Data  # the rows, weighted for the polish
    loss: float  # on `data`, that below which all fits are as exact
    sets_aside: bool = False  # whether it leaves out gross errors


def may_be_exact(loss: float, scorer: Scorer) -> bool:
    """A quick test of the best loss, which any exact fit passes."""
    if not isinstance(scorer, TargetScorer):
        return loss <= scorer.least_loss
    near = NEAR_ROUNDING ** (scorer.table.loss.degree / 2) * scorer.least_loss
    return loss <= near or scorer.unexplained(loss) <= NEAR_ZERO


def convinces(program: Population, scorer: Scorer, unexplained: float) -> bool:
    """Whether a program is too short to fit as closely as it does by approximation."""
    digits = -0.5 * math.log10(max(unexplained, 1e-30))
    outputs, constants = len(scorer.architecture.outputs), int((program.codes == CONSTANT).sum())
    is_curve = outputs == len(program.codes[program.is_variable].unique()) == 1
    if is_curve and digits < DIGITS_PER_CONSTANT * constants:
        return False
    return float(scorer.grammar.nats(program)) <= FREE_NATS * outputs + NATS_PER_DIGIT * digits


def exact_fit(program: Population, scorer: Scorer, reference: Data) -> Exact | None:
    """The polished `program`, if nothing could fit `reference` better, gross errors aside."""
    if not isinstance(scorer, TargetScorer):
        fits = bool(scorer.loss(program, reference) <= scorer.least_loss)
        return Exact(program, scorer, reference, scorer.least_loss) if fits else None
    found = _within_rounding(program, scorer.plain, reference)
    if found is None and (gross := scorer.set_aside(reference)).any():
        found = _within_rounding(program, scorer.plain, reference[~gross])
        return found and found._replace(sets_aside=True)
    return found


def _within_rounding(program: Population, scorer: TargetScorer, reference: Data) -> Exact | None:
    constants, loss = int(scorer.parameters(program, reference)), scorer.loss(program, reference)
    if isinstance(scorer, GroupScorer):
        fits = 2 * constants <= scorer.observations(reference) and bool(loss <= scorer.least_loss)
        return Exact(program, scorer, reference, scorer.least_loss) if fits else None
    if program.arities.any() and ROWS_PER_CONSTANT * constants > scorer.observations(reference):
        return None
    if not may_be_exact(float(loss), scorer):
        return None
    targets = scorer.targets(reference)
    tolerance = torch.stack([c.error(y) for c, y in zip(scorer.columns, targets, strict=True)])
    tolerance += _from_inputs(program, scorer, reference.X)
    unit = float(tolerance.median())
    data = Data(reference.X, reference.target, (unit / tolerance).square().T.squeeze(1))
    program = scorer.refine(
        program, data, levenberg_marquardt, POLISH if scorer.refines else Effort(0)
    ).programs
    if not all(map(explained, targets - scorer.outputs(program, reference)[0], tolerance)):
        return None
    return Exact(program, scorer, data, unit**2 * tolerance.numel() / float(data.total_weight))


def _from_inputs(program: Population, scorer: RowScorer, X: Tensor) -> Tensor:
    """(outputs, rows): how far the rounding of the inputs moves the program's values."""
    values = scorer.outputs(program, Data(X))[0]
    total = torch.zeros_like(values)
    codes = torch.cat([each.trees.codes[0] for each in scorer.linked_outputs(program)])
    for column in (codes[codes >= FIRST_VARIABLE].unique() - FIRST_VARIABLE).tolist():
        nudged = X.clone()
        nudged[:, column] += Precision.of(scorer.table.X[:, column]).error(X[:, column])
        change = (scorer.outputs(program, Data(nudged))[0] - values).abs().nan_to_num(0.0, 0.0)
        # A step, as where a nudge crosses a threshold, is no rounding error.
        total += (
            change.where(change < 1e-3 * values.abs().amax(1, keepdim=True), 0.0)
            if scorer.grammar.nonterminals.types[1:]
            else change
        )
    return total


def explained(residual: Tensor, tolerance: Tensor) -> bool:
    """Whether the residuals are within their tolerance on the whole, and none far outside it."""
    ratio = (residual / tolerance).abs()
    return bool((ratio.square().mean() <= 1) & (ratio.max() <= WORST_ROW))
