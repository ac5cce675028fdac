"""The models that anyone would try first: linear, a power law, and logistic regression.

No search chose their form, so they do not pay for it term by term.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchgp.engine.data import Data
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.noise import Floats
from torchgp.language.operators import OPERATORS
from torchgp.model_selection.likelihood import GROSS_SHARE
from torchgp.problems.weighting import host, row_weights

ROWS, MOST_COLUMNS = 4096, 200
NODES_PER_TERM = 4
#: What it costs to say that the model is one of these.
BASELINE_NATS = 3.0
#: The prior standard deviations of a logistic coefficient that are tried, on standardised inputs.
WIDTHS = (0.1, 0.25, 0.6, 1.5, 4.0, 12.0, 40.0, 150.0, 600.0)
_INTERCEPT_WIDTH = 3.0
_NEWTON_STEPS = 40
_ADD, _MUL, _POW, _EXP = (OPERATORS[name] for name in ("add", "mul", "pow", "exp"))


class Logistic(NamedTuple):
    """A logistic regression with a ridge, whose strength the data chose."""

    formula: Expression
    nats: float  # its whole description length: minus the logarithm of its evidence


@np.errstate(all="ignore")
def regressions(data: Data, variables: tuple[str, ...], terms: int) -> list[Expression]:
    """Starts for a linear model and for a power law of one target, with at most so many terms."""
    data = data.sampled(ROWS)
    X, y, weights = host(data.X), host(data.target), row_weights(data.as_squares)
    columns, offset, slopes = _least_squares(X, y, weights, terms)
    forms = [_sum(offset, columns, slopes)]
    side = float(np.sign(np.sign(y).sum()))
    if side and (side * y >= 0).mean() >= 1 - GROSS_SHARE:
        # A column that is not positive has no power, so it enters by its exponential.
        positive, sizes = X.min(0) > 0, side * y
        logs = np.log(sizes.clip(min=sizes[sizes > 0].min() / 2))
        inputs, kept = np.where(positive, np.log(X), X), np.sign(weights) * (sizes >= 0)
        columns, offset, slopes = _least_squares(inputs, logs, kept, terms)
        nodes: tuple[Node, ...] = (side * float(np.exp(offset)),)
        for column, slope in zip(columns, slopes, strict=True):
            raised = (_POW,) if positive[column] else (_MUL, _EXP)
            nodes += (Variable(column), slope, *raised, _MUL)
        forms.append(nodes)
    return [Expression(nodes, variables) for nodes in forms]


def _least_squares(
    X: Floats, y: Floats, weights: Floats, terms: int
) -> tuple[list[int], float, list[float]]:
    """The columns, the offset and the slopes."""
    Z, middle, spread = _standardised(X, weights)
    root, level = np.sqrt(weights / weights.max())[:, None], np.average(y, weights=weights)
    columns = _forward_selection(Z * root, (y - level)[:, None] * root, min(terms, len(y) // 3))
    slopes = np.linalg.lstsq(Z[:, columns] * root, (y - level) * root[:, 0])[0] / spread[columns]
    return columns, float(level - slopes @ middle[columns]), slopes.tolist()


def _standardised(X: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    middle = np.average(X, 0, weights)
    spread = np.sqrt(np.average((X - middle) ** 2, 0, weights))
    usable = (spread > 1e-12 * np.abs(middle)) & np.isfinite(spread)
    return np.where(usable, (X - middle) / spread, 0.0), middle, spread


def _forward_selection(Z: Floats, targets: Floats, most: int) -> list[int]:
    """Up to `most` columns, each of which explains most of what those before it leave."""
    lengths, chosen = np.square(Z).sum(0), list[int]()
    targets = targets / (np.abs(targets).max() or 1)
    for _ in range(min(most, Z.shape[1])):
        left = np.square(Z).sum(0)
        gains = np.where(left > 1e-9 * lengths, np.square(Z.T @ targets).sum(1) / left, -1)
        if not gains.max() >= 0:
            break
        chosen.append(best := int(gains.argmax()))
        Z = Z - np.outer(Z[:, best], Z[:, best] @ Z / left[best])
    return sorted(chosen)


def _sum(offset: float, columns: Sequence[int], slopes: Sequence[float]) -> tuple[Node, ...]:
    pairs = zip(columns, slopes, strict=True)
    return (offset, *(n for column, slope in pairs for n in (Variable(column), slope, _MUL, _ADD)))


@np.errstate(all="ignore")
def logistic_regression(
    data: Data, classes: int, variables: tuple[str, ...], terms: int
) -> Logistic:
    """A score for each class but, of two, the first. The ridge keeps the margin wide."""
    X, weights = host(data.X), row_weights(data)
    truth = np.eye(classes)[host(data.target).astype(int)]
    Z, middle, spread = _standardised(X, weights)
    columns = _forward_selection(Z, truth - truth.mean(0), min(terms, MOST_COLUMNS // classes))
    design = np.column_stack([np.ones(len(Z)), Z[:, columns]])
    # Choosing some of the columns is a search too.
    chosen = math.log(math.comb(int(Z.any(0).sum()), len(columns)))
    scores = np.zeros((design.shape[1], classes - (classes == 2)))
    best = math.inf, scores
    for width in WIDTHS:
        widths = np.array([max(_INTERCEPT_WIDTH, width), *[width] * len(columns)])
        scores, nats = _ridge_softmax(design, truth, weights, widths, scores)
        if nats > best[0] + 3:
            break
        best = min(best, (nats, scores), key=lambda each: each[0])
    slopes = best[1][1:] / spread[columns, None]
    offsets = best[1][0] - middle[columns] @ slopes
    members = map(_sum, offsets.tolist(), [columns] * classes, slopes.T.tolist())
    formula = Expression(tuple(node for each in members for node in each), variables)
    return Logistic(formula, best[0] + chosen / 2)


def _ridge_softmax(
    design: Floats, truth: Floats, weights: Floats, widths: Floats, start: Floats
) -> tuple[Floats, float]:
    """The likeliest coefficients (inputs, scores) by Newton's method, and Laplace's evidence."""
    inputs, scores = start.shape
    ridge = np.repeat(widths**-2, scores)

    def cost(coefficients: Floats) -> tuple[float, Floats]:
        values = np.pad(design @ coefficients, ((0, 0), (truth.shape[1] - scores, 0)))
        values -= values.max(1, keepdims=True)
        values -= np.log(np.exp(values).sum(1, keepdims=True))
        penalty = 0.5 * ridge @ coefficients.ravel() ** 2
        return penalty - weights @ (values * truth).sum(1), np.exp(values[:, -scores:])

    coefficients, (nats, shares) = start, cost(start)
    for _ in range(_NEWTON_STEPS):
        pull = design.T @ (weights[:, None] * (truth[:, -scores:] - shares))
        pull = pull.ravel() - ridge * coefficients.ravel()
        joint = (design[:, :, None] * shares[:, None]).reshape(len(design), -1)
        own = ((design.T * weights) @ joint).reshape(inputs, inputs, scores)
        curvature = np.einsum("ijk,kl->ikjl", own, np.eye(scores)).reshape(len(ridge), -1)
        curvature += np.diag(ridge) - (joint.T * weights) @ joint
        step = np.linalg.solve(curvature, pull)
        if step @ pull < 1e-6:
            break
        for share in 0.5 ** np.arange(20):
            trial = coefficients + share * step.reshape(inputs, scores)
            if (found := cost(trial))[0] < nats:
                coefficients, (nats, shares) = trial, found
                break
    return coefficients, float(nats + 0.5 * (np.linalg.slogdet(curvature)[1] - np.log(ridge).sum()))
