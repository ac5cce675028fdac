"""Which variables a target seems to depend on, judged by ranks so that scale cannot mislead."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_CHANCE_LEVEL = 6.0  # the squared z-score that an unrelated variable seldom passes


def _signals(columns: Tensor) -> Tensor:
    """(2, columns, rows): each column's ranks, and their distance from the middle."""
    columns = columns.contiguous()
    ordered = columns.sort(1).values
    ranks = (
        torch.searchsorted(ordered, columns) + torch.searchsorted(ordered, columns, right=True)
    ).float()
    ranks = ranks - ranks.mean(1, keepdim=True)
    return normalize(torch.stack([ranks, ranks.abs() - ranks.abs().mean(1, keepdim=True)]), dim=2)


class Relevance:
    """Rank correlations that tell which of many variables matter."""

    def __init__(self, X: Tensor) -> None:
        self._signals = _signals(X.T)

    def to(self, targets: Tensor) -> Tensor:
        """(variables,): odds from how far each is linked to any of `targets` (targets, rows)."""
        correlations = self._signals @ _signals(targets).flatten(0, 1).T
        evidence = correlations.square().amax((0, 2)) * targets.shape[1] - _CHANCE_LEVEL
        count = self._signals.shape[1]
        varies = self._signals[0].any(1)
        return (
            (evidence.clamp(min=0) / _CHANCE_LEVEL).log1p().square()
            + varies.float() * min(8 / count, 1)
            + 1e-6
        )
