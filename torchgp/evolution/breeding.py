"""From parents to children that are simple and within the limits."""

from functools import partial

from torch import Tensor

from torchgp.engine.threads import in_parallel
from torchgp.evolution.environment import SIMPLIFIER_SLACK, Environment
from torchgp.evolution.guided.children import guided_children
from torchgp.evolution.implicit.children import implicit_children
from torchgp.evolution.offspring import Offspring
from torchgp.evolution.random_children import random_children
from torchgp.evolution.randomness import Random
from torchgp.evolution.state import State
from torchgp.problems.repair import with_required
from torchgp.rewriting.simplify import merge_constants, simplify


def breed(state: State, env: Environment, rng: Random) -> Offspring:
    """A generation's children, by guided mutation and by random variation."""
    # The first population is random already, so varying it at random tells nothing new.
    is_first = state.samples.libraries and env.scorer.sampled and not state.islands.age.any()
    ways = (guided_children,) if is_first else (guided_children, random_children, implicit_children)
    makers = [partial(make, state, env, rng.fork()) for make in ways]
    offspring = Offspring.stack(
        [each for batches in in_parallel(makers, env.stage_threads) for each in batches]
    )
    env.check()
    offspring = offspring[
        offspring.programs.sizes <= state.islands.caps[offspring.island_of] + SIMPLIFIER_SLACK
    ]
    offspring, kept = simplified(offspring, state, env)
    return offspring[kept]


def simplified(offspring: Offspring, state: State, env: Environment) -> tuple[Offspring, Tensor]:
    """The children simplified and weighted, and which are within the limits."""
    settings, grammar, programs = env.settings, env.grammar, offspring.programs
    weigh = settings.linear_scaling and env.iterations_after(state.generation) > 0
    if settings.simplify:
        programs = simplify(programs, grammar, env.backend, weigh)
    elif weigh:
        programs = merge_constants(programs, grammar, weigh)
    programs = with_required(programs, grammar)
    if weigh and settings.inheritance == "lamarckian":
        programs = env.scorer.weigh(programs, state.samples.few)
    if grammar.keeps_whole:
        programs = programs.with_constants(programs.constants.round() + 0.0)
    fits = grammar.within_limits(programs) & (
        programs.sizes <= state.islands.caps[offspring.island_of]
    )
    return Offspring(programs, offspring.island_of), fits
