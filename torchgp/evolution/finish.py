"""From the archive to the front that is returned, and the default pick."""

import math
from dataclasses import replace

from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.evolution.environment import Environment
from torchgp.evolution.polish import Polisher, length
from torchgp.evolution.ranking import shortfall, undominated
from torchgp.evolution.samples import REFERENCE_ROWS
from torchgp.evolution.state import State
from torchgp.fitting.objective import Effort
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.problems.scorer import Judgement

FINALISTS = 3  # formulas that get the full polish
FINALIST_NATS = 60.0  # and they are within this of the best
SMALL = 7  # the prunings of formulas up to this size fill the front's smallest sizes
SHORT = 16  # formulas up to this size are rounded and rewritten, whether finalists or not
STILL_EXACT = 5.0  # times the loss of an exact fit, which polishing it may not pass
FAR_BEHIND = 2.0  # times the loss of a formula that is no larger
SCREENING_ROWS = 1 << 16  # of a larger table, which tell what is worth scoring on all
POLISH_ROWS = 1 << 20  # the pick's constants are fitted to all rows, up to this many
#: The polish takes about as long as this many generations, and the front has about this many nodes.
FINISH_GENERATIONS, FINISH_NODES = 4, 1000
NODE_ROWS_A_SECOND = {"cpu": 5e9, "cuda": 1e11}  # on a modest device


def finish_seconds(env: Environment, generation_seconds: float) -> float:
    """About how long `finish` takes, with some to spare."""
    rate = NODE_ROWS_A_SECOND[env.device.type]
    return FINISH_GENERATIONS * generation_seconds + FINISH_NODES * len(env.table) / rate


def finish(state: State, env: Environment) -> tuple[tuple[Member, ...], int]:
    """The front, scored in float64 on all rows, and the place in it of the shortest description."""
    programs = state.archive.programs[state.archive.loss.isfinite()]
    if len(programs) == 0:
        raise SettingsError(
            "no formula that keeps to the template, types, units and limits is defined on every "
            "row yet; loosen them, or search for longer"
        )
    if not env.settings.polish:
        penalised = state.archive.loss + env.settings.size_penalty * state.archive.programs.sizes
        order = penalised[state.archive.loss.isfinite()].argsort(stable=True)
        return _front(programs[order], env, exact=False)
    polisher, reference = _polisher(state, env), state.samples.reference
    small = polisher.prunings(programs[programs.sizes <= SMALL])
    small = small[env.grammar.within_limits(small)]

    if exact := env.scorer.exact(state.champion, reference.data):
        even = Judgement(lambda _: 1.0, exact.loss, exact.data.loss.degree)
        judge = replace(polisher, data=exact.data, judgement=even, caution=even.factor)
        judge = replace(judge, ceiling=STILL_EXACT * exact.loss)
        pick = judge.shortened(judge.fitted(exact.program, 0)[0]).formula
        others = Population.stack([programs, small]).expressions()
        others = [polisher.tidy(each) for each in others if each.size < pick.size + 4]
        return _front(_distinct([judge.presented(pick), *others], polisher), env, exact=True)

    candidates = sorted(polisher.tidied(polisher.fitted(programs, 4), 0), key=length)
    finalists = [c for c in candidates[:FINALISTS] if c.nats < candidates[0].nats + FINALIST_NATS]
    rest = candidates[len(finalists) :] + polisher.fitted(small, 2)
    short = [each for each in rest if each.formula.size <= SHORT]
    everyone = [
        *map(polisher.shortened, finalists),
        *polisher.tidied(polisher.rounded(short, False), 2),
        *rest,
    ]
    everyone.sort(key=length)
    pick, *others = [
        each.formula for each in everyone if each.nats < math.inf
    ] or programs.expressions()
    if reference.misses_rows(env):
        rows, effort = env.table.thinned(POLISH_ROWS), Effort(2, 1e-9, 1e-4)
        (pick,) = polisher.refined(polisher.programs([pick]), rows, effort)[0].expressions()
    return _front(_distinct([polisher.presented(pick), *others], polisher), env, exact=False)


def _polisher(state: State, env: Environment) -> Polisher:
    reference, leader = state.samples.reference, state.archive.leader
    judgement = env.scorer.judgement(leader, reference.data)
    level = max(state.least_loss * min(float(judgement.factor(leader)), 1), judgement.floor)
    return Polisher(
        env,
        reference.data,
        judgement,
        env.scorer.constant_nats(level, reference.data, judgement.degree),
        Tidier(
            env.grammar.by_name,
            env.problem.positive_columns if env.grammar.anatomy.on_columns else (),
        ),
        lambda programs: reference.caution(programs, state.unexplained, env, thorough=True),
    )


def _distinct(formulas: list[Expression], polisher: Polisher) -> Population:
    return polisher.programs(list(dict.fromkeys(formulas)))


def _front(programs: Population, env: Environment, exact: bool) -> tuple[tuple[Member, ...], int]:
    """The pick is the first of `programs` that, on all rows, does not fall far behind."""
    scorer, simplest = env.scorer, env.scorer.simplest()
    allowed = env.grammar.within_limits(simplest)
    programs = Population.stack([programs, simplest[allowed]])
    if len(env.table) > SCREENING_ROWS and scorer.rows_apart:
        kept = undominated(env.loss(programs, env.table.thinned(SCREENING_ROWS)), programs.sizes)
        kept[:FINALISTS] = kept[-1] = True
        programs = programs[kept]
    loss, sizes = env.loss(programs, env.table), scorer.sizes(programs)
    sound = loss.isfinite() & ((loss <= loss[-1]) | ~allowed)
    if len(env.table) > REFERENCE_ROWS:  # it may blow up on rows that the search never saw
        sound &= shortfall(env.level(loss), sizes, env.level(loss), sizes) <= FAR_BEHIND
    constant = ~programs.arities.any(1) & ~programs.is_variable.any(1) & allowed
    pick = int((sound | constant).long().argmax())
    if constant[pick] and not sound[pick]:  # it was rounded, and the best constant is no longer
        pick = len(programs) - 1
    # The pick stays, even where one that is harder to describe is as small and a shade closer.
    rivals = (sizes <= sizes[pick]) & (loss <= loss[pick]) | (sizes == sizes[pick])
    rivals |= (sizes > sizes[pick]) & exact
    rivals[pick] = False
    kept = undominated(loss.masked_fill(rivals, math.inf), sizes)
    kept[pick] = True
    order = kept.nonzero()[:, 0][sizes[kept].argsort()]
    return tuple(scorer.members(programs[order], loss[order], env.table)), order.tolist().index(
        pick
    )
