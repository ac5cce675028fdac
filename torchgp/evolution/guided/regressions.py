"""Searches the library for each site, and keeps the fits that are worth a child."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.shapes import select, table
from torchgp.evolution.chance import Chance
from torchgp.evolution.guided.library import Library
from torchgp.evolution.guided.pursuit import RUNNERS_UP, nested_fits, pursue
from torchgp.evolution.guided.sites import Sites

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
    chance: Chance,
) -> Fits:
    """Fits of an offset and of as many entries as each of `steps` says, from `beam` first choices.

    Columns that are `given` (columns, rows) are in every fit, and make one with no entries too.
    Without any, the offset is dropped where it is needless.
    """
    (count, rows), device = sites.target.shape, chance.device
    ones = torch.ones_like(sites.carrier[:1])
    carried = (ones if given is None else torch.cat([ones, given])) * sites.carrier[:, None]
    fixed = torch.cat([carried, sites.followers], 1)
    starts, handicap = _starts(count, beam, chance), _handicap(library, count, chance)
    entries = pursue(
        sites.target, sites.carrier, fixed, library.columns, handicap, starts, steps[-1]
    )

    searches, entries = torch.arange(count * beam, device=device), entries.flatten(0, 1)
    site = searches // beam
    columns = torch.cat([fixed[site], library.columns[entries] * sites.carrier[site, None]], 1)
    place = torch.arange(columns.shape[1], device=device) - fixed.shape[1]
    members = place < table((0, *steps), device, torch.long)[:, None]
    optional = (place >= 0) | (place == place[0]) & (given is None)
    needless, drops = SIGNIFICANCE / max(rows, 2 * SIGNIFICANCE), steps[-1] // 2 + 1
    solution, left = nested_fits(sites.target[site], columns, members, optional, needless, drops)

    gains = left[:, 1:] < (1 - needless) * left[:, :-1]
    bare = (searches % beam == 0) & (given is not None)
    worthy = torch.column_stack([bare, gains]) & solution.isfinite().all(2)
    chosen = select(worthy.flatten())
    search = chosen // worthy.shape[1]
    found, entries = solution.flatten(0, 1)[chosen], entries[search]
    coefficients = found[:, -steps[-1] :] / library.scale[entries]
    return Fits(site[search], entries, found[:, 0], found[:, 1 : carried.shape[1]], coefficients)


def _starts(count: int, beam: int, chance: Chance) -> Tensor:
    """A site's first search starts from its best entry, and the others from runners-up."""
    drawn = 1 + chance.uniform(count, RUNNERS_UP).argsort(1)[:, :beam].sort(1).values
    ranks = torch.arange(beam, device=chance.device)
    return drawn.where(chance.happens(0.5, count, 1) & (ranks > 0), ranks)


def _handicap(library: Library, count: int, chance: Chance) -> Tensor:
    low, high = HANDICAPS
    per_nat = low * (high / low) ** chance.uniform(count, 1) ** 2
    return (library.nats.float() * per_nat).clamp(max=60).exp()
