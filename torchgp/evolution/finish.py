"""From the archive to the front that is returned, and the default pick."""

import math

import torch

from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.evolution.polish import Candidate, Polisher
from torchgp.evolution.selection import undominated
from torchgp.evolution.state import State
from torchgp.fitting.exactness import exact_fit
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.front import Member

FINALISTS = 3  # formulas that get the full polish
FINALIST_NATS = 60.0  # and they are within this of the best
SMALL = 7  # the prunings of formulas up to this size fill the front's smallest sizes


def finish(state: State, env: Environment) -> tuple[tuple[Member, ...], int]:
    """The front, scored in float64 on all rows, and the place in it of the shortest description."""
    problem, reference, archive = env.problem, state.samples.reference, state.archive
    positive = (problem.X.amin(0) >= 0).nonzero()[:, 0].tolist()
    tidier = Tidier(frozenset(env.settings.operators), frozenset(positive))
    constant_nats = env.constant_nats(state.best_loss, len(reference))
    polisher = Polisher(env, reference, problem.least_loss, constant_nats, tidier)

    small = polisher.prunings(archive.programs[archive.programs.sizes <= SMALL])
    exact = exact_fit(archive.leader, problem, reference, env.backend)
    if exact:
        judge = Polisher(env, exact.data, exact.loss, constant_nats, tidier)
        best = judge.shortened(judge.fitted(exact.program, 0)[0])
        others = Population.stack([archive.programs, small])
        others = others[others.sizes < best.formula.size]
        formulas = [tidier.tidy(each) for each in others.expressions()] + others.expressions()
        return _front(best.formula, formulas, tidier, env, exact=True)

    candidates = polisher.tidied(polisher.fitted(archive.programs, 4), 0)
    candidates.sort(key=lambda each: each.nats)
    finalists = [c for c in candidates[:FINALISTS] if c.nats < candidates[0].nats + FINALIST_NATS]
    shortened = [polisher.shortened(each) for each in finalists]
    rest: list[Candidate] = candidates[len(finalists) :] + polisher.fitted(small, 2)
    best = min(shortened + rest, key=lambda each: each.nats)
    return _front(
        best.formula, [each.formula for each in shortened + rest], tidier, env, exact=False
    )


def _front(
    pick: Expression, others: list[Expression], tidier: Tidier, env: Environment, exact: bool
) -> tuple[tuple[Member, ...], int]:
    grammar = env.grammar
    spelt = tidier.tidy(pick, spell_numbers=True)
    if (
        spelt.size > tidier.tidy(pick).size - 1
        and spelt.size <= min(grammar.max_size, pick.size + 6)
        and spelt.depth <= grammar.max_depth
    ):
        pick = spelt
    formulas = list(dict.fromkeys([pick, *others]))
    programs = Population.of(formulas, grammar.vocabulary, env.device)
    loss = env.loss(programs, env.table).where(grammar.within_limits(programs), torch.inf)
    # The pick stays, even where a formula that is harder to describe is as small and a shade closer.
    rivals = (programs.sizes <= pick.size) & (loss <= loss[0]) | (programs.sizes == pick.size)
    rivals |= (programs.sizes > pick.size) & exact
    rivals[0] = False
    kept = undominated(loss.masked_fill(rivals, math.inf), programs.sizes).nonzero()[:, 0].tolist()
    losses = loss.tolist()
    members = [Member(formulas[i], losses[i], env.problem.r2(losses[i])) for i in kept]
    front = tuple(sorted(members, key=lambda member: member.size))
    return front, front.index(members[0])
