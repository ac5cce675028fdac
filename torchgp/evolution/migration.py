"""Searches in several processes, which stop together and exchange their archives."""

from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.archive import CAPACITY_PER_NODE, Archive
from torchgp.evolution.environment import Environment
from torchgp.evolution.generation import survive
from torchgp.evolution.state import State

MIGRATE_EVERY = 5  # generations
#: Of the reasons that ranks have to stop, the first here prevails. The first two cut a generation.
REASONS = ("interrupted", "max_time", "exact", "loss", "generations", None, "stall")


class Peers(Protocol):
    """The processes of one search, this one among them."""

    rank: int

    def all_started(self) -> None:
        """Waits until every rank has its table and its kernels."""

    def gather(self, message: Tensor) -> Tensor:
        """(ranks, ...): everyone's `message`, on the CPU. Raises `RankLostError`."""


def agree(reason: str | None, peers: Peers) -> str | None:
    """The reason for which all stop, if any. A stall counts only when all have stalled."""
    return REASONS[int(peers.gather(torch.tensor([REASONS.index(reason)])).min())]


def migrate(state: State, env: Environment, peers: Peers) -> State:
    """The other ranks' archives join this one's, and compete for places on its first island."""
    width, own = env.grammar.max_size, state.archive.programs[state.archive.loss.isfinite()]
    own = own.resized(width)
    message = pad(
        torch.stack([own.codes.double(), own.constants]),
        (0, 0, 0, CAPACITY_PER_NODE * width - len(own)),
    )
    others = peers.gather(message)
    others = torch.cat([others[: peers.rank], others[peers.rank + 1 :]])
    codes, constants = others.transpose(0, 1).flatten(1, 2)
    migrants = trimmed(own.with_nodes(codes.long(), constants)[codes[:, 0] > 0])

    reference = state.samples.reference
    penalty = reference.penalty(migrants, state.unexplained, env, thorough=True)
    archive = state.archive.add(Archive(migrants, env.loss(migrants, reference.data), penalty), env)
    migrants = archive.programs  # of many ranks' programs, only the best are worth a place
    everyone = Population.stack([state.population, migrants])
    loss = torch.cat([state.loss, env.loss(migrants, state.samples.many)])
    island_of = pad(env.island_of, (0, len(migrants)))
    kept, rank = survive(everyone, env.level(loss), island_of, env)
    fresh = pad(state.fresh, (0, len(migrants)))[kept]
    return replace(
        state, population=everyone[kept], loss=loss[kept], rank=rank, fresh=fresh, archive=archive
    )
