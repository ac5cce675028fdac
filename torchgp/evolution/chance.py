"""Random tensors from one generator, on its device."""

import hashlib
import random

import torch
from torch import Generator, Tensor


class Chance:
    def __init__(self, device: torch.device, *key: int) -> None:
        """The same `key`, such as a seed and a generation, gives the same draws."""
        digest = hashlib.blake2b(repr(key).encode(), digest_size=7).digest()
        self._key, self._forks, self._host = key, 0, random.Random(digest)
        self.device, self.generator = device, Generator(device).manual_seed(int.from_bytes(digest))

    def number(self) -> float:
        """One in [0, 1), drawn on the host."""
        return self._host.random()

    def fork(self) -> "Chance":
        """Another source, for a task that may run beside this one's."""
        self._forks += 1
        return Chance(self.device, *self._key, self._forks)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)

    def happens(self, probability: float | Tensor, *shape: int) -> Tensor:
        return self.uniform(*shape) < probability

    def sign(self, *shape: int) -> Tensor:
        return self.below(2, *shape) * 2 - 1

    def below(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, generator=self.generator, device=self.device)

    def weighted(self, odds: Tensor, *shape: int) -> Tensor:
        """Indices into `odds` (choices,), drawn in proportion to it."""
        # Whole numbers add up the same in any order, which floats on CUDA do not.
        bounds = (odds * (2**30 / odds.max())).long().cumsum(0)
        return torch.searchsorted(bounds, self.below(2**62, *shape) % bounds[-1], right=True)

    def by_row(self, odds: Tensor, rows: Tensor) -> Tensor:
        """For each of `rows`, a choice by that row of `odds` (rows, choices); 0 if it has none."""
        counts = (odds * 2**24).ceil().long()
        totals, bounds = counts.sum(1), counts.flatten().cumsum(0)
        total, end = totals[rows], totals.cumsum(0)[rows]
        drawn = end - 1 - self.below(2**62, *rows.shape) % total.clamp(min=1)
        return torch.searchsorted(bounds, drawn, right=True) % odds.shape[1] * (total > 0)

    def among(self, odds: Tensor) -> Tensor:
        """For each row of `odds` (rows, choices), one choice; the first if all odds are zero."""
        bounds = (odds * 1024).long().cumsum(1)
        drawn = self.below(2**62, len(odds), 1) % bounds[:, -1:].clamp(min=1)
        return (bounds <= drawn).sum(1) % odds.shape[1]
