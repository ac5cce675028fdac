"""The first state of a search, and the step from each to the next."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchgp.engine.data import Data
from torchgp.engine.editing import trimmed
from torchgp.engine.population import Population
from torchgp.evolution.archive import Archive
from torchgp.evolution.assessment import assess, confirm
from torchgp.evolution.breeding import breed
from torchgp.evolution.environment import Environment
from torchgp.evolution.initial_population import random_population, with_guesses
from torchgp.evolution.islands import Islands, island_scores
from torchgp.evolution.randomness import Random
from torchgp.evolution.ranking import survivors
from torchgp.evolution.samples import Origin, Reference, resample
from torchgp.evolution.state import Refinement, State
from torchgp.model_selection.noise import with_learnt_noise
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer

RESAMPLE_AT, RESAMPLE_EVERY = (2, 5), 10  # generations
#: A large table is read whole, to find rows that the sample misses, at this many rows a generation.
AUDIT_ROWS = 100_000
RESAMPLING, AUDITING, AFTER_AUDIT = 1, 2, 3  # a generation's further streams of random numbers
NOISE_WITNESSES = (0, 0.1, 0.5, 0.85)  # of the way through the archive, by description length
STILL_GAINING = 0.98  # a loss that refinement takes below this share of itself may fall further


def start(env: Environment) -> State:
    """Generation 0: random programs, and the user's guesses."""
    reference, simplest = Reference.first(env), env.scorer.simplest()
    env = env.under(_with_noise(env.scorer, simplest, np.zeros(1), reference.data))
    simplest = env.scorer.simplest()
    samples = resample(reference, Origin(simplest, 1.0, (0, RESAMPLING)), env)
    population, loss = random_population(samples, env, env.rng(0))
    # Where a constant is not allowed, it holds the archive's place until something is.
    allowed = env.grammar.within_limits(simplest) & env.grammar.has_shapes(simplest)
    penalty = torch.where(allowed, 1.0, torch.inf).double()
    state = State(
        generation=0,
        evaluations=len(population),
        population=population,
        loss=loss,
        rank=loss.argsort(stable=True).argsort(),
        fresh=torch.zeros_like(loss, dtype=torch.bool),
        archive=Archive(simplest, env.loss(simplest, reference.data) * penalty, penalty),
        samples=samples,
        islands=Islands.new(env),
        record=torch.inf,
        stall=0,
        refinement=Refinement(0, loss.new_zeros(()), 0.0),
        scorer=env.scorer,
    )
    return with_guesses(state, env)


def step(state: State, env: Environment) -> State:
    """The next generation, which follows from `state` and the seed alone."""
    rng = env.rng(state.generation + 1)
    state = _refreshed(state, env.under(state.scorer))
    env = env.under(state.scorer)
    return _restart_stalled(_evolved(state, env, rng), env, rng)


def _evolved(state: State, env: Environment, rng: Random) -> State:
    """Select, vary and simplify; refine and score; survive; archive."""
    offspring = breed(state, env, rng)
    inherited, everyone, loss, refinement = assess(offspring.programs, state, env, rng)
    penalty = state.samples.reference.penalty(everyone, state.unexplained, env, thorough=False)
    level, island_of = env.level(loss) * penalty, torch.cat([env.island_of, offspring.island_of])
    doomed = (
        pad(state.rank > 0, (0, len(offspring.island_of))) if env.selection.generational else None
    )
    kept, rank = survive(everyone, level, island_of, env, doomed)
    # Shapes are proved only of those that would live, and then of any that take their places.
    if env.grammar.prover:
        unchanged = loss[: len(state.loss)].isclose(state.loss, 1e-7, 0)
        seen = pad(unchanged, (0, len(offspring.island_of)))
        for is_last in (False, True):
            new, broken = kept[~seen[kept]], ~seen & is_last
            seen[new], broken[new] = True, ~env.grammar.has_shapes(everyone[new])
            loss[broken] = level[broken] = torch.inf
            kept, rank = survive(everyone, level, island_of, env, doomed)
    archive = confirm(everyone, loss, level, state, env)

    gaining = loss[: len(state.loss)] < STILL_GAINING * state.loss
    record = float(state.description(archive.programs, archive.loss).min())
    gained = record < state.record - 1
    return replace(
        state,
        generation=state.generation + 1,
        evaluations=state.evaluations + len(offspring.programs),
        population=trimmed(inherited[kept]),
        loss=loss[kept],
        rank=rank,
        fresh=torch.cat([gaining, torch.ones_like(offspring.island_of, dtype=torch.bool)])[kept],
        archive=archive,
        record=record if gained else state.record,
        stall=0 if gained else state.stall + 1,
        refinement=refinement,
    )


def survive(
    programs: Population,
    level: Tensor,
    island_of: Tensor,
    env: Environment,
    doomed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Which of `programs` fill the population's places, and their ranks."""
    cost = programs.sizes if env.selection.by_size else env.grammar.nats(programs)
    level = level + env.settings.size_penalty * programs.sizes
    return survivors(
        env.selection.ranking, level, cost, island_of, env.island_of, env.islands, doomed
    )


def audit(state: State, leader: Population, env: Environment) -> State:
    """The state on new reference rows, among which are those that `leader` gets most wrong."""
    rng = env.rng(state.generation, AUDITING)
    env = env.under(_relearnt(state, env.table))
    reference = state.samples.reference.audited(leader, env, rng)
    state = replace(state, samples=replace(state.samples, reference=reference))
    return _resampled(_rescored(state, env), env, AFTER_AUDIT)


def _refreshed(state: State, env: Environment) -> State:
    """With the noise learnt again, and new samples, where they are due."""
    generation, rows, reference = state.generation, len(env.table), state.samples.reference
    audit_every = RESAMPLE_EVERY * max(-(rows // -(AUDIT_ROWS * RESAMPLE_EVERY)), 3)
    if generation and generation % audit_every == 0 and reference.misses_rows(env):
        return audit(state, state.archive.leader, env)
    if not (generation in RESAMPLE_AT or (generation > 0 and generation % RESAMPLE_EVERY == 0)):
        return state
    # Once an audit has seen every row, only another knows better which errors are gross.
    if state.stall < RESAMPLE_EVERY and reference.rows.weights is None:
        scorer = _relearnt(state, reference.data)
        if scorer.is_weighted or state.scorer.is_weighted:
            state = _rescored(state, env := env.under(scorer))
    return _resampled(state, env, RESAMPLING)


def _relearnt(state: State, rows: Data) -> Scorer:
    """The scorer under the noise that the archive's best formulas show."""
    programs, loss = state.archive.programs, state.archive.loss
    order = state.description(programs, loss).argsort(stable=True)[: int(loss.isfinite().sum())]
    # A formula that bends to a gross error hides it, so simpler ones are asked too.
    places = {round(share * (len(order) - 1)) for share in NOISE_WITNESSES if len(order)}
    best = programs[order[sorted(places)]]
    return _with_noise(state.scorer, best, state.prices.formula_nats(best).numpy(force=True), rows)


def _with_noise(scorer: Scorer, programs: Population, nats: np.ndarray, rows: Data) -> Scorer:
    if isinstance(scorer, TargetScorer) and scorer.learns_noise and len(programs):
        return with_learnt_noise(scorer, programs, nats, rows)
    return scorer


def _rescored(state: State, env: Environment) -> State:
    """With the archive scored by the environment's scorer, on the state's reference rows."""
    loss = env.loss(state.archive.programs, state.samples.reference.data)
    archive = replace(state.archive, loss=loss.where(state.archive.loss.isfinite(), torch.inf))
    state = replace(state, archive=archive, scorer=env.scorer)
    return replace(state, record=float(state.description(archive.programs, archive.loss).min()))


def _resampled(state: State, env: Environment, stream: int) -> State:
    origin = Origin(state.archive.leader, state.unexplained, (state.generation, stream))
    samples = resample(state.samples.reference, origin, env)
    if not env.scorer.sampled:
        return replace(state, samples=samples)
    inherits = env.settings.inheritance == "lamarckian"
    iterations = min(env.iterations, 2) * (
        env.settings.refine_share == env.settings.refine_every == 1
    )
    refined, loss, _ = env.refine(
        state.population, samples.many, iterations if inherits else env.iterations
    )
    population, loss = (
        refined if inherits else state.population,
        loss.where(state.loss.isfinite(), torch.inf),
    )
    shift = island_scores(population, loss, env) - island_scores(state.population, state.loss, env)
    islands = replace(state.islands, record=state.islands.record + shift.nan_to_num(0, 0, 0))
    return replace(state, samples=samples, population=population, loss=loss, islands=islands)


def _restart_stalled(state: State, env: Environment, rng: Random) -> State:
    score = island_scores(state.population, state.loss, env)
    islands = state.islands.advance(score, state.unexplained > env.noisy, env)
    if islands.age.all():
        return replace(state, islands=islands)
    lives = islands.age[env.island_of] > 0
    newcomers, loss = random_population(state.samples, env, rng)
    population, loss = state.population.where(lives, newcomers), state.loss.where(lives, loss)
    return replace(state, population=population, loss=loss, islands=islands)
