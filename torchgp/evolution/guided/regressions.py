"""Searches the library for each site, and keeps the fits that are worth a child."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.kernels import kernel
from torchgp.evolution.guided.library import Library
from torchgp.evolution.guided.pursuit import pursue
from torchgp.evolution.guided.sites import Sites
from torchgp.evolution.randomness import Random

RUNNERS_UP = 7  # that a search may start from
SIGNIFICANCE = 6.0  # a step must lower the squared residual by this many rows' worth
#: A nat of an entry's description counts as this share of the residual: from accuracy to parsimony.
HANDICAPS = (0.004, 0.4)


class Fits(NamedTuple):
    """All are (fits, ...)."""

    site: Tensor
    entries: Tensor  # (fits, steps): places in the library
    offset: Tensor
    given: Tensor  # (fits, given): the coefficients of the columns that every fit has
    coefficients: Tensor  # (fits, steps); zero for an entry that is left out


def best_fits(
    sites: Sites,
    library: Library,
    given: Tensor | None,
    beam: int,
    steps: tuple[int, ...],
    rng: Random,
    backend: Backend,
) -> Fits:
    """Fits of an offset and of as many entries as each of `steps` says, from `beam` first choices.

    Columns that are `given` (columns, rows) are in every fit, and make one with no entries too.
    Without any, the offset is dropped where it is needless.
    """
    (count, rows), device = sites.target.shape, rng.device
    ones = torch.ones_like(sites.lever[:1])
    levered = (ones if given is None else torch.cat([ones, given])) * sites.lever[:, None]
    fixed = torch.cat([levered, sites.followers], 1)
    starts, handicap = _starts(count, beam, rng), _handicap(library, count, rng)
    choices = library.columns, handicap, starts, steps[-1]
    entries = pursue(sites.target, sites.lever, fixed, *choices, backend)

    searches = torch.arange(count * beam, device=device)
    site, place = searches // beam, np.arange(fixed.shape[1] + steps[-1])
    optional = (place >= fixed.shape[1]) | (place == 0) & (given is None)
    needless, drops = SIGNIFICANCE / max(rows, 2 * SIGNIFICANCE), steps[-1] // 2 + 1
    regressions = sites.target, fixed, sites.lever, library.columns, entries
    solution, left = kernel("pursuit", "nested_fits")(
        *regressions, np.array([0, *steps]), optional, needless, drops
    )

    gains = left[:, 1:] < (1 - needless) * left[:, :-1]
    bare = (searches % beam == 0) & (given is not None)
    worthy = torch.column_stack([bare, gains]) & solution.isfinite().all(2)
    chosen = worthy.flatten().nonzero()[:, 0]
    search = chosen // worthy.shape[1]
    found, entries = solution.flatten(0, 1)[chosen], entries[search]
    coefficients = found[:, -steps[-1] :] / library.scale[entries]
    return Fits(site[search], entries, found[:, 0], found[:, 1 : levered.shape[1]], coefficients)


def _starts(count: int, beam: int, rng: Random) -> Tensor:
    """A site's first search starts from its best entry, and the others from runners-up."""
    drawn = 1 + rng.uniform(count, RUNNERS_UP).argsort(1)[:, :beam].sort(1).values
    ranks = torch.arange(beam, device=rng.device)
    return drawn.where(rng.happens(0.5, count, 1) & (ranks > 0), ranks)


def _handicap(library: Library, count: int, rng: Random) -> Tensor:
    low, high = HANDICAPS
    per_nat = low * (high / low) ** rng.uniform(count, 1) ** 2
    return (library.nats.float() * per_nat.float()).clamp(max=60).exp()
