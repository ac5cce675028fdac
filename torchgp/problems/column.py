"""What is read from one column of the target."""

import math
from functools import cached_property

from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT, Vocabulary
from torchgp.engine.data import Data
from torchgp.engine.linking import link
from torchgp.engine.trees import Trees
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort, RowObjective
from torchgp.fitting.refinement import row_losses
from torchgp.language.expression import Expression
from torchgp.language.losses import SQUARED
from torchgp.problems.precision import Precision
from torchgp.problems.rows import INSPECTED_ROWS

_CENTRE_ROWS = 1 << 16


class Column:
    """The statistics of one target, each computed when it is first needed."""

    def __init__(self, data: Data, backend: Backend) -> None:
        self.data, self.backend = data, backend
        self.some = data.target[:: max(len(data) // INSPECTED_ROWS, 1)].double()

    def _average(self, centre: float, power: int) -> float:
        total = 0.0
        for rows in self.data.pieces():
            terms = (rows.target.double() - centre) ** power
            total += float((terms if rows.weights is None else terms * rows.weights).sum())
        return total / float(self.data.total_weight)

    @cached_property
    def mean(self) -> float:
        """Weighted."""
        first = float(self.some[0])  # measured from one value, a constant target's mean is exact
        return first + self._average(first, 1)

    @cached_property
    def variance(self) -> float:
        """Weighted."""
        return self._average(self.mean, 2)

    @cached_property
    def centre(self) -> float:
        """The constant with the least loss."""
        if self.data.loss is SQUARED or self.variance == 0:
            return self.mean
        starts = [Expression((value,), ()) for value in (float(self.some.median()), self.mean)]
        trees = Trees.of(starts, Vocabulary(()), self.data.device)
        view = link(trees, trees.codes == CONSTANT), self.data.thinned(_CENTRE_ROWS)
        found = levenberg_marquardt(RowObjective([view], self.backend), Effort(50, tolerance=1e-12))
        return float(found.parameters[found.loss.argmin()])

    @cached_property
    def baseline(self) -> float:
        """The loss of the best constant."""
        if self.data.loss is SQUARED:
            return self.variance
        centre = self.some.new_tensor([[self.centre]])
        return sum(float(row_losses(centre, p).sum()) for p in self.data.pieces()) / len(self.data)

    @cached_property
    def precision(self) -> Precision:
        """How finely the values were recorded."""
        return Precision.of(self.data.target)

    def error(self, y: Tensor) -> Tensor:
        """How far each of the target's values `y` may be from what it stands for."""
        # A small target can be the difference of terms of ordinary size, and have their error.
        ordinary = float(self.some.abs().median()) or math.sqrt(self.variance) or 1e-100
        # But a relative loss says that each value is good to a share of itself, however small.
        return self.precision.error(y.double(), ordinary * (self.data.loss.name != "relative"))

    def loss_at(self, errors: Tensor | float) -> float:
        """The mean loss of predictions that are off by `errors` from `some`."""
        return float(self.data.loss(self.some + errors, self.some).nan_to_num(0, 0, 0).mean())

    @cached_property
    def least_loss(self) -> float:
        """Below this, losses differ by the target's rounding alone."""
        errors = self.error(self.some)
        if self.data.loss is SQUARED:
            return max(float(errors.square().mean()), 1e-300)
        # A loss such as the deviance cancels, and has a rounding error of its own.
        noise = max(self.loss_at(errors * k) for k in (1, 2, 3)) / 3
        return max(noise, 1e-15 * self.baseline * (self.data.loss.name == "poisson"), 1e-300)
