"""Tells misfit from noise: neighbouring rows share a formula's misfit, and not their noise."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from torchgp.engine.codes import FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.language.noise import Floats
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import host

ROWS, NEIGHBOURED_ROWS, MOST_COLUMNS = 2048, 400, 16
ROUNDED_OFF = 0.1  # of the rows, which a right formula may miss by over half a last digit
SIGNIFICANCE = 2.5  # standard errors of a correlation


def shared_with_neighbours(
    errors: Floats, X: Floats, columns: Sequence[int], significance: float = SIGNIFICANCE
) -> float:
    """The correlation of standardised `errors` with the nearest row's; 0 if it may be chance."""
    X = X[:, list(columns) or slice(MOST_COLUMNS)]
    ranks = np.stack([np.searchsorted(np.sort(each), each) for each in X.T], 1).astype(np.float32)
    some = np.arange(0, len(X), -(len(X) // -NEIGHBOURED_ROWS))
    distances = np.square(ranks).sum(1) - 2 * ranks[some] @ ranks.T
    distances[np.arange(len(some)), some] = np.inf
    errors = errors.clip(-2, 2)
    errors -= errors.mean()
    shared = float(np.mean(errors[some] * errors[distances.argmin(1)]) / errors.var())
    return shared if shared > significance / math.sqrt(len(some)) else 0.0


@np.errstate(all="ignore")
def misfit_share(
    program: Population, scorer: Scorer, data: Data, significance: float = SIGNIFICANCE
) -> float:
    """About how much of one program's error is misfit, from 0 to 1; the most among its targets."""
    if not (isinstance(scorer, TargetScorer) and scorer.rows_apart and data.X.shape[1]):
        return 0.0
    data = data.sampled(ROWS).changed(dtype=torch.float64)
    targets, X, shared = scorer.targets(data), host(data.X), 0.0
    columns = (program.codes[program.is_variable].unique() - FIRST_VARIABLE).tolist()
    # A row that was entered twice shares even its noise.
    once = np.unique(X @ np.sqrt(2 + np.arange(X.shape[1])) + host(targets).sum(0), True)[1]
    for y, values, column in zip(
        targets, scorer.outputs(program, data)[0], scorer.columns, strict=True
    ):
        errors = (host(y) - host(values))[once]
        # Neighbours also share the error of rounding to a coarse last digit, as in counts near 0.
        missed = np.abs(errors) > host(column.precision.last_digit(y))[once] / 2
        if missed.mean() > ROUNDED_OFF:
            signs = np.sign(errors - np.median(errors)) * missed  # which weigh every row alike
            inputs = [c for c in columns if c < X.shape[1]]
            shared = max(shared, shared_with_neighbours(signs, X[once], inputs, significance))
    return math.sin(math.pi / 2 * min(shared, 1))  # as for normal errors with such signs
