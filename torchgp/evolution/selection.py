"""Who breeds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchgp.errors import SettingsError
from torchgp.evolution.randomness import Random
from torchgp.evolution.ranking import Ranking, by_dominators, by_fronts, by_loss
from torchgp.evolution.supplied import vector
from torchgp.settings import Settings

#: Islands are no larger than this where selection compares every two islanders.
LARGEST_ISLAND, LARGEST_LEXICASE_ISLAND = 96, 1024
LEXICASE_CASES = 32  # that one selection looks at


@dataclass(frozen=True)
class Candidates:
    """The population as selection sees it. The tensors are (programs,)."""

    loss: Tensor
    sizes: Tensor
    rank: Tensor  # within the island, lower first
    island_of: Tensor  # each program's island, in ascending order
    find_errors: Callable[[], Tensor]
    tournament_size: int

    @cached_property
    def errors(self) -> Tensor:  # (programs, cases)
        """The error of each program on each case, found when first asked for."""
        return self.find_errors()

    def spans(self, islands: Tensor) -> tuple[Tensor, Tensor]:
        """Where each of `islands` begins, and how many live there; both (winners, 1)."""
        first, last = (torch.searchsorted(self.island_of, each) for each in (islands, islands + 1))
        return first[:, None], (last - first)[:, None]


def tournament(among: Candidates, islands: Tensor, rng: Random) -> Tensor:
    """For each of `islands`, the best of some drawn from the programs that live there."""
    first, counts = among.spans(islands)
    entrants = first + rng.below(2**62, len(islands), among.tournament_size) % counts
    return entrants.gather(1, among.rank[entrants].argmin(1, keepdim=True))[:, 0]


def truncation(share: float, among: Candidates, islands: Tensor, rng: Random) -> Tensor:
    """Any of the best `share` of each island."""
    first, counts = among.spans(islands)
    order = (among.island_of * (among.rank.max() + 1) + among.rank).argsort(stable=True)
    return order[first + rng.below(2**62, len(islands), 1) % (share * counts).ceil().long()][:, 0]


def lexicase(among: Candidates, islands: Tensor, rng: Random) -> Tensor:
    """Case after random case drops those that trail the best left by more than its usual spread."""
    first, counts = among.spans(torch.arange(int(among.island_of[-1]) + 1, device=rng.device))
    seats, errors = torch.arange(int(counts.max()), device=rng.device), among.errors.T
    finite = errors.where(errors.isfinite(), torch.nan)
    spread = (finite - finite.nanmedian(1, keepdim=True).values).abs().nanmedian(1).values
    spread = spread.nan_to_num(0.0).float()
    # (cases * islands, seats); finite, so that an empty seat's infinity can never be the best
    errors = errors[:, first + seats % counts].float().clamp(max=1e30).flatten(0, 1)
    out = torch.where(seats < counts, 0.0, torch.inf)[islands]
    for case in rng.below(len(spread), LEXICASE_CASES, len(islands)):
        own = errors.index_select(0, case * len(first) + islands).add_(out)
        out.masked_fill_(own > (own.amin(1) + spread[case])[:, None], torch.inf)
    return first[islands, 0] + rng.among(out == 0)


def supplied(
    function: Callable[..., Any], among: Candidates, islands: Tensor, rng: Random
) -> Tensor:
    """Calls `function` with the losses and sizes of each island, a count and a generator."""
    winners = torch.empty_like(islands)
    for island in islands.unique():
        (own,), count = (among.island_of == island).nonzero().T, int((islands == island).sum())
        arguments = among.loss[own], among.sizes[own], count, rng.generator
        chosen = vector("selection", function, count, rng.device, *arguments)
        if chosen.is_floating_point() or chosen.min() < 0 or chosen.max() >= len(own):
            raise SettingsError(f"selection: it must return whole numbers from 0 to {len(own) - 1}")
        winners[islands == island] = own[chosen.long()]
    return winners


class Selection(NamedTuple):
    """How parents are chosen, and how survivors are ranked."""

    choose: Callable[[Candidates, Tensor, Random], Tensor]
    ranking: Ranking = by_loss
    by_size: bool = True  # whether a program's cost is its size, or else its description
    largest_island: int = 2**31
    generational: bool = False  # whether children replace their parents


def selection_of(settings: Settings) -> Selection:
    """The scheme that the settings name, or the user's own."""
    known = {
        "pareto": Selection(
            tournament, by_dominators, by_size=False, largest_island=LARGEST_ISLAND
        ),
        "tournament": Selection(tournament),
        "truncation": Selection(partial(truncation, settings.truncation)),
        "lexicase": Selection(lexicase, largest_island=LARGEST_LEXICASE_ISLAND, generational=True),
        "nsga2": Selection(tournament, by_fronts, largest_island=LARGEST_ISLAND),
    }
    given = settings.selection
    found = (
        Selection(partial(supplied, given), generational=True) if callable(given) else known[given]
    )
    return (
        found._replace(generational=settings.survival == "generational")
        if settings.survival
        else found
    )
