"""From parents to children that are simple, within the limits, and new."""

from functools import partial

from torch import Tensor

from torchgp.engine.threads import in_parallel
from torchgp.evolution.brood import Brood
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import SIMPLIFIER_SLACK, Environment
from torchgp.evolution.guided.children import guided_children
from torchgp.evolution.offspring import random_children
from torchgp.evolution.state import State
from torchgp.rewriting.hashing import hashes, remember
from torchgp.rewriting.simplify import merge_constants, simplify

RETRY_SHARE = 0.05  # of children that have been seen before


def breed(state: State, env: Environment, chance: Chance) -> tuple[Brood, Tensor]:
    """The children that their island has not scored since it began, and the new table of hashes."""
    # Founders are random already, so varying them at random tells nothing new.
    founding = state.samples.cores and env.scorer.sampled and not state.islands.age.any()
    ways = (guided_children,) if founding else (guided_children, random_children)
    makers = [partial(make, state, env, chance.fork()) for make in ways]
    brood = Brood.stack(
        [each for broods in in_parallel(makers, env.stage_threads) for each in broods]
    )
    env.check()
    brood = brood[brood.programs.sizes <= state.islands.caps[brood.homes] + SIMPLIFIER_SLACK]
    (brood, keys, kept), seen = groom(brood, state, env), state.seen
    if env.settings.simplify:
        birth = state.generation - state.islands.age
        salt = (birth * env.islands)[brood.homes] + brood.homes
        seen, new = remember(seen, keys + salt * 0x9E3779B97F4A7C1)
        kept &= new | chance.happens(RETRY_SHARE, len(new))
    return brood[kept], seen


def groom(brood: Brood, state: State, env: Environment) -> tuple[Brood, Tensor, Tensor]:
    """The children simplified and weighted, their hashes, and which are within the limits."""
    settings, grammar, programs = env.settings, env.grammar, brood.programs
    weigh = settings.linear_scaling and env.iterations_after(state.generation) > 0
    if settings.simplify:
        programs = simplify(programs, grammar, env.host_backend, weigh)
    elif weigh:
        programs = merge_constants(programs, grammar, weigh)
    keys = hashes(programs, exact=not env.iterations)
    if weigh and settings.inheritance == "lamarckian":
        programs = env.scorer.weigh(programs, state.samples.few)
    if grammar.keeps_whole:
        programs = programs.with_constants(programs.constants.round() + 0.0)
    fits = grammar.within_limits(programs) & (programs.sizes <= state.islands.caps[brood.homes])
    return Brood(programs, brood.homes), keys, fits
