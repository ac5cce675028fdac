"""Who breeds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchgp.errors import SettingsError
from torchgp.evolution.chance import Chance
from torchgp.evolution.ranking import Ranking, by_dominators, by_fronts, by_loss
from torchgp.evolution.supplied import vector
from torchgp.settings import Settings

LEXICASE_CASES = 32  # that one selection looks at


@dataclass(frozen=True)
class Candidates:
    """The population as selection sees it. The tensors are (programs,)."""

    loss: Tensor
    sizes: Tensor
    rank: Tensor  # within the island, lower first
    homes: Tensor  # each program's island, in ascending order
    find_errors: Callable[[], Tensor]
    tournament_size: int

    @cached_property
    def errors(self) -> Tensor:  # (programs, cases)
        return self.find_errors()

    def spans(self, islands: Tensor) -> tuple[Tensor, Tensor]:
        """Where each of `islands` begins, and how many live there; both (winners, 1)."""
        first, last = (torch.searchsorted(self.homes, each) for each in (islands, islands + 1))
        return first[:, None], (last - first)[:, None]


def tournament(among: Candidates, islands: Tensor, chance: Chance) -> Tensor:
    """For each of `islands`, the best of some drawn from the programs whose home it is."""
    first, counts = among.spans(islands)
    entrants = first + chance.below(2**62, len(islands), among.tournament_size) % counts
    return entrants.gather(1, among.rank[entrants].argmin(1, keepdim=True))[:, 0]


def truncation(share: float, among: Candidates, islands: Tensor, chance: Chance) -> Tensor:
    """Any of the best `share` of each island."""
    first, counts = among.spans(islands)
    order = (among.homes * (among.rank.max() + 1) + among.rank).argsort(stable=True)
    return order[first + chance.below(2**62, len(islands), 1) % (share * counts).ceil().long()][
        :, 0
    ]


def lexicase(among: Candidates, islands: Tensor, chance: Chance) -> Tensor:
    """Case after random case drops those that trail the best left by more than its usual spread."""
    (first, counts), errors = among.spans(islands), among.errors.T.contiguous()
    seats = torch.arange(int(counts.max()), device=chance.device)
    rivals, left = first + seats % counts, seats < counts
    finite = errors.where(errors.isfinite(), torch.nan)
    spread = (finite - finite.nanmedian(1, keepdim=True).values).abs().nanmedian(1).values
    for case in chance.below(len(errors), LEXICASE_CASES, len(islands), 1):
        own = errors[case, rivals].masked_fill(~left, torch.inf)
        left &= own <= own.amin(1, keepdim=True) + spread[case].nan_to_num(0.0)
    return rivals.gather(1, chance.among(left)[:, None])[:, 0]


def supplied(
    function: Callable[..., Any], among: Candidates, islands: Tensor, chance: Chance
) -> Tensor:
    """Calls `function` with the losses and sizes of each island, a count and a generator."""
    winners = torch.empty_like(islands)
    for island in islands.unique():
        (own,), count = (among.homes == island).nonzero().T, int((islands == island).sum())
        arguments = among.loss[own], among.sizes[own], count, chance.generator
        chosen = vector("selection", function, count, chance.device, *arguments)
        if chosen.is_floating_point() or chosen.min() < 0 or chosen.max() >= len(own):
            raise SettingsError(f"selection: it must return whole numbers from 0 to {len(own) - 1}")
        winners[islands == island] = own[chosen.long()]
    return winners


class Selection(NamedTuple):
    choose: Callable[[Candidates, Tensor, Chance], Tensor]
    ranking: Ranking = by_loss
    by_size: bool = True  # whether a program's cost is its size, or else its description
    pairwise: bool = False  # whether its work grows with the square of an island's size
    generational: bool = False  # whether children replace their parents


def selection_of(settings: Settings) -> Selection:
    known = {
        "pareto": Selection(tournament, by_dominators, by_size=False, pairwise=True),
        "tournament": Selection(tournament),
        "truncation": Selection(partial(truncation, settings.truncation)),
        "lexicase": Selection(lexicase, pairwise=True, generational=True),
        "nsga2": Selection(tournament, by_fronts, pairwise=True),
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
