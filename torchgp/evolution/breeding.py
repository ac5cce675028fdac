"""From parents to children that are simple, within the limits, and new."""

from functools import partial

import torch
from torch import Tensor

from torchgp.engine.shapes import select
from torchgp.engine.threads import in_parallel
from torchgp.evolution.brood import Brood
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import SIMPLIFIER_SLACK, Environment
from torchgp.evolution.guided.children import guided_children
from torchgp.evolution.offspring import random_children
from torchgp.evolution.state import State
from torchgp.rewriting.hashing import hashes, remember
from torchgp.rewriting.simplify import simplify, weighted

SIZE_CLASSES = (0.2, 0.5)  # the quantiles that part them
LEAST_CLASSIFIED = 200  # children
RETRY_SHARE = 0.05  # of children that have been seen before


def breed(state: State, env: Environment, chance: Chance) -> tuple[Brood, Tensor]:
    """The children that their island has not scored since it began, and the new table of hashes."""
    most = None if env.stages_in_parallel else 1
    makers = [
        partial(make, state, env, chance.fork()) for make in (guided_children, random_children)
    ]
    brood = Brood.stack([each for broods in in_parallel(makers, most) for each in broods])
    env.check()
    sizes, order = brood.programs.sizes.sort(descending=True, stable=True)
    order = order[select(sizes <= state.islands.caps[brood.homes[order]] + SIMPLIFIER_SLACK)]
    # Grooming costs by the padded width, so programs of like size go together.
    classes = () if len(order) < LEAST_CLASSIFIED else SIZE_CLASSES
    parts = order.tensor_split([int(quantile * len(order)) for quantile in classes])
    groomers = [partial(groom, brood[part], state, env) for part in parts]
    broods, keys, fits = zip(*in_parallel(groomers, most), strict=True)
    brood, kept, seen = Brood.stack(list(broods)), torch.cat(fits), state.seen

    if env.settings.simplify:
        birth = state.generation - state.islands.age
        salt = (birth * env.islands)[brood.homes] + brood.homes
        seen, new = remember(seen, torch.cat(keys) + salt * 0x9E3779B97F4A7C1)
        kept &= new | chance.happens(RETRY_SHARE, len(new))
    return brood[select(kept)], seen


def groom(brood: Brood, state: State, env: Environment) -> tuple[Brood, Tensor, Tensor]:
    """The children simplified and weighted, their hashes, and which are within the limits."""
    settings, grammar, programs = env.settings, env.grammar, brood.programs
    weigh = settings.linear_scaling and env.iterations_after(state.generation) > 0
    if settings.simplify:
        programs = simplify(programs, grammar, env.backend, weigh)
    elif weigh:
        programs = weighted(programs, grammar)
    keys = hashes(programs, several=not grammar.anatomy.is_plain, exact=not env.iterations)
    if weigh and settings.inheritance == "lamarckian":
        programs = env.scorer.weigh(programs, state.samples.few)
    if grammar.keeps_whole:
        programs = programs.with_constants(programs.constants.round() + 0.0)
    fits = grammar.within_limits(programs) & (programs.sizes <= state.islands.caps[brood.homes])
    return Brood(programs, brood.homes), keys, fits
