"""Keeps a few gross errors from deciding which formula is picked.

Under a squared loss, a term that fits one outlier by luck can save more than it costs to describe.
Under a robust one, the outliers' share of the loss hides how well the other rows are fitted.
"""

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.problems.column import Column
from torchgp.problems.scorer import Judgement, Scorer

SHARE = 0.02  # of rows, at most, are taken for outliers
GROSS = 4.0  # standard deviations
TAIL = 0.25  # beyond its limit, a square grows by this share of the limit for each factor of e
#: Under a robust loss, a row counts as this many times the loss at this quantile, at most.
ROBUST_LIMIT, ROBUST_QUANTILE = 8.0, 0.75
#: Outliers pull a robust fit off by about this share of the values, or of Huber's delta.
RESOLUTION, HUBER_BIAS = 1e-5, 0.25


def judge_outliers(
    scorer: Scorer, leader: Population, data: Data, column: Column | None
) -> Judgement:
    errors = scorer.errors(leader, data)
    if data.loss.robust and column is not None:
        return _robust(scorer, errors, data, column)
    limit = GROSS**2 * errors.mean()
    excess = errors.mean() - _tempered(errors, limit)[0]

    def factor(programs: Population) -> Tensor | float:
        """Each loss with the best formula's outliers for its own, over that loss."""
        if not excess > 0.01 * errors.mean():
            return 1.0
        own = scorer.errors(programs, data)
        return ((_tempered(own, limit) + excess) / own.mean(1)).nan_to_num(1.0, 1.0)

    return Judgement(factor, scorer.least_loss, data.loss.degree)


def _tempered(squares: Tensor, limit: Tensor) -> Tensor:
    largest = squares.topk(int(SHARE * squares.shape[1]) + 1).values
    limit = torch.maximum(largest[:, -1:], limit)
    tempered = torch.minimum(largest, limit * (1 + TAIL * (largest / limit).clamp(min=1).log()))
    return (squares.sum(1) - (largest - tempered).sum(1)) / squares.shape[1]


def _robust(scorer: Scorer, leader_errors: Tensor, data: Data, column: Column) -> Judgement:
    place = int(ROBUST_QUANTILE * (len(data) - 1)) + 1

    def factor(programs: Population) -> Tensor:
        own = scorer.errors(programs, data)
        limit = ROBUST_LIMIT * own.kthvalue(place, 1, keepdim=True).values
        return (own.minimum(limit).mean(1) / own.mean(1)).nan_to_num(1.0, 1.0)

    delta = data.loss.parameter * (data.loss.name == "huber")
    floor = column.loss_at(max(RESOLUTION * float(column.some.abs().median()), HUBER_BIAS * delta))
    is_square = float(leader_errors.median()) < column.loss_at(delta)
    return Judgement(factor, max(floor, scorer.least_loss), 2 if is_square else data.loss.degree)
