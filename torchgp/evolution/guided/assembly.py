"""A team of the best proposal for each member.

One member that is right hardly shows in a loss that the others spoil, so selection alone would take
many generations to bring them together.
"""

import torch
from torch import Tensor

from torchgp.engine.data import Data
from torchgp.engine.editing import splice
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.problems.scorer import DesiredValues

RESOLUTION = 1e-10  # of a squared error, as a share of the target's square


def assembled(
    trees: Population,
    site: Tensor,
    parts: Tensor,
    desired: DesiredValues,
    data: Data,
    env: Environment,
) -> Population:
    """One individual. Each of `trees` fits the values desired at its `site`, on its part."""
    target = desired.target[site]
    weights = 1 if desired.weights is None else desired.weights[site]
    missed = (weights * (env.values(trees, data) - target).square()).sum(1)
    share = (missed / (weights * target.square()).sum(1)).clamp(min=RESOLUTION)
    nats = (0.5 * len(data) * share.log() + env.grammar.nats(trees)).nan_to_num(torch.inf)
    team = desired.programs[:1]
    room = env.grammar.max_size // len(env.grammar.architecture.parts)
    for part in parts.unique().tolist():
        best = nats.masked_fill((parts[site] != part) | (trees.sizes > room), torch.inf).argmin()
        if parts[site[best]] == part:
            team = splice(team, team.root_of(part), trees[best[None]])
    return team
