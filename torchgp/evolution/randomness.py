"""Random tensors from one generator, on its device."""

import hashlib
import random

import torch
from torch import Generator, Tensor

from torchgp.engine.kernels import kernel


class Random:
    """A seeded stream of random tensors that leaves the global generators alone."""

    def __init__(self, device: torch.device, *key: int) -> None:
        """The same `key`, such as a seed and a generation, gives the same draws."""
        digest = hashlib.blake2b(repr(key).encode(), digest_size=7).digest()
        self._key, self._forks, self._host = key, 0, random.Random(digest)
        self.device, self.generator = device, Generator(device).manual_seed(int.from_bytes(digest))

    def number(self) -> float:
        """One in [0, 1), drawn on the host."""
        return self._host.random()

    def fork(self) -> "Random":
        """Another source, for a task that may run beside this one's."""
        self._forks += 1
        return Random(self.device, *self._key, self._forks)

    def uniform(self, *shape: int) -> Tensor:
        """In [0, 1)."""
        return torch.rand(shape, generator=self.generator, dtype=torch.float64, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        """Of mean 0 and variance 1."""
        return torch.randn(shape, generator=self.generator, dtype=torch.float64, device=self.device)

    def happens(self, probability: float | Tensor, *shape: int) -> Tensor:
        """True with `probability`."""
        return self.uniform(*shape) < probability

    def sign(self, *shape: int) -> Tensor:
        """1 or -1."""
        return self.below(2, *shape) * 2 - 1

    def below(self, limit: int, *shape: int) -> Tensor:
        """Whole numbers from 0 to `limit` - 1."""
        return torch.randint(limit, shape, generator=self.generator, device=self.device)

    def weighted(self, odds: Tensor, *shape: int) -> Tensor:
        """Indices into `odds` (choices,), drawn in proportion to it."""
        return self.by_row(odds[None], torch.zeros(shape, dtype=torch.long, device=self.device))

    def by_row(self, odds: Tensor, rows: Tensor) -> Tensor:
        """For each of `rows`, a choice by that row of `odds` (rows, choices); 0 if it has none."""
        drawn = kernel("drawing", "choices")(
            odds.double(), rows.flatten(), self.uniform(rows.numel())
        )
        return drawn.view(rows.shape)

    def among(self, odds: Tensor) -> Tensor:
        """For each row of `odds` (rows, choices), one choice; the first if all odds are zero."""
        return self.by_row(odds, torch.arange(len(odds), device=self.device))
