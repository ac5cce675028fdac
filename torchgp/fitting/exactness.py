"""Whether a formula fits the data as well as the data was written down."""

import math
from typing import NamedTuple

from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.problems.regression import Regression

ROWS_PER_CONSTANT = 3
#: A loss within this factor of the target's rounding, or below this share of its variance, may be
#: an exact fit that refinement has not finished.
NEAR_ROUNDING, NEAR_ZERO = 1e4, 1e-9
POLISH_ITERATIONS = 20
FREE_NATS, NATS_PER_DIGIT = 25.0, 6.0  # approximations take about twice as many
WORST_ROW = 8.0  # tolerances


class Exact(NamedTuple):
    program: Population  # with its constants polished
    data: Data  # the rows, weighted by the inverse square of their tolerance
    loss: float  # on `data`, that of residuals as large as their tolerance


def may_be_exact(loss: float, problem: Regression) -> bool:
    return loss <= max(NEAR_ROUNDING * problem.least_loss, NEAR_ZERO * problem.variance)


def convinces(nats: float, unexplained: float) -> bool:
    """Whether a formula is too short to fit as closely as it does by approximation."""
    digits = -0.5 * math.log10(max(unexplained, 1e-30))
    return nats <= FREE_NATS + NATS_PER_DIGIT * digits


def exact_fit(
    program: Population, problem: Regression, reference: Data, backend: Backend
) -> Exact | None:
    """The polished `program`, if on `reference` rounding explains all of its residuals."""
    constants = int((program.codes == CONSTANT).sum())
    if int(program.sizes) > 1 and ROWS_PER_CONSTANT * constants > len(reference):
        return None
    if not may_be_exact(float(backend.loss(link(program), reference)), problem):
        return None
    tolerance = problem.tolerance(program, reference, backend)
    unit = float(tolerance.median())
    data = Data(reference.X, reference.target, (unit / tolerance).square())
    program, _ = levenberg_marquardt(
        program, data, backend, POLISH_ITERATIONS, damping=1e-9, tolerance=1e-3
    )
    if not explained(reference.target - backend.values(link(program), reference)[0], tolerance):
        return None
    return Exact(program, data, unit**2 * len(data) / float(data.total_weight))


def explained(residual: Tensor, tolerance: Tensor) -> bool:
    ratio = (residual / tolerance).abs()
    return bool((ratio.square().mean() <= 1) & (ratio.max() <= WORST_ROW))
