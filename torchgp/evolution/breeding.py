"""From parents to children that are simple, within the limits, and new."""

from functools import partial

from torch import Tensor

from torchgp.engine.threads import in_parallel
from torchgp.evolution.environment import SIMPLIFIER_SLACK, Environment
from torchgp.evolution.guided.children import guided_children
from torchgp.evolution.offspring import Offspring
from torchgp.evolution.random_children import random_children
from torchgp.evolution.randomness import Random
from torchgp.evolution.state import State
from torchgp.rewriting.hashing import hashes, remember
from torchgp.rewriting.simplify import merge_constants, simplify

RETRY_SHARE = 0.05  # of children that have been seen before


def breed(state: State, env: Environment, rng: Random) -> tuple[Offspring, Tensor]:
    """The children that their island has not scored since it began, and the new table of hashes."""
    # The first population is random already, so varying it at random tells nothing new.
    is_first = state.samples.libraries and env.scorer.sampled and not state.islands.age.any()
    ways = (guided_children,) if is_first else (guided_children, random_children)
    makers = [partial(make, state, env, rng.fork()) for make in ways]
    offspring = Offspring.stack(
        [each for batches in in_parallel(makers, env.stage_threads) for each in batches]
    )
    env.check()
    offspring = offspring[
        offspring.programs.sizes <= state.islands.caps[offspring.island_of] + SIMPLIFIER_SLACK
    ]
    (offspring, keys, kept), seen = simplified(offspring, state, env), state.seen
    if env.settings.simplify:
        birth = state.generation - state.islands.age
        salt = (birth * env.islands)[offspring.island_of] + offspring.island_of
        seen, new = remember(seen, keys + salt * 0x9E3779B97F4A7C1)
        kept &= new | rng.happens(RETRY_SHARE, len(new))
    return offspring[kept], seen


def simplified(
    offspring: Offspring, state: State, env: Environment
) -> tuple[Offspring, Tensor, Tensor]:
    """The children simplified and weighted, their hashes, and which are within the limits."""
    settings, grammar, programs = env.settings, env.grammar, offspring.programs
    weigh = settings.linear_scaling and env.iterations_after(state.generation) > 0
    if settings.simplify:
        programs = simplify(programs, grammar, env.backend, weigh)
    elif weigh:
        programs = merge_constants(programs, grammar, weigh)
    keys = hashes(programs, exact=not env.iterations)
    if weigh and settings.inheritance == "lamarckian":
        programs = env.scorer.weigh(programs, state.samples.few)
    if grammar.keeps_whole:
        programs = programs.with_constants(programs.constants.round() + 0.0)
    fits = grammar.within_limits(programs) & (
        programs.sizes <= state.islands.caps[offspring.island_of]
    )
    return Offspring(programs, offspring.island_of), keys, fits
