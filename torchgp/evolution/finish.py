"""From the archive to the front that is returned, and the default pick."""

import math
from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from torchgp.engine.population import Population
from torchgp.evolution.assessment import champion
from torchgp.evolution.environment import Environment
from torchgp.evolution.polish import Polisher, length
from torchgp.evolution.samples import REFERENCE_ROWS
from torchgp.evolution.selection import shortfall, undominated
from torchgp.evolution.state import State
from torchgp.fitting.exactness import exact_fit
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.problems.outliers import Outliers

FINALISTS = 3  # formulas that get the full polish
FINALIST_NATS = 60.0  # and they are within this of the best
SMALL = 7  # the prunings of formulas up to this size fill the front's smallest sizes
SHORT = 16  # formulas up to this size are rounded and rewritten, whether finalists or not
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
    problem, reference, archive = env.problem, state.samples.reference, state.archive
    programs = archive.programs[archive.loss.isfinite()]
    tidier = Tidier(frozenset(env.settings.operators), problem.positive_columns)
    constant_nats = env.constant_nats(state.best_loss, len(reference.data))
    polisher = Polisher(
        env, reference.data, problem.least_loss, constant_nats, tidier, _caution(state, env)
    )
    small = polisher.prunings(programs[programs.sizes <= SMALL])
    small = small[env.grammar.within_limits(small)]

    if exact := exact_fit(champion(state, env), problem, reference.data, env.backend):
        judge = replace(polisher, data=exact.data, floor=exact.loss, caution=lambda _: 1.0)
        pick = judge.shortened(judge.fitted(exact.program, 0)[0]).formula
        others = Population.stack([programs, small]).expressions()
        others = [polisher.tidy(each) for each in others if each.size < pick.size + 4]
        return _front([judge.presented(pick), *others], env, exact=True)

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
    pick, *others = (each.formula for each in everyone if each.nats < math.inf)
    if len(env.table) > len(reference.data) and env.settings.refine_iterations:
        refitted, _ = env.refine(polisher.programs([pick]), env.table.thinned(POLISH_ROWS), 2, 1e-9)
        (pick,) = refitted.expressions()
    return _front([polisher.presented(pick), *others], env, exact=False)


def _caution(state: State, env: Environment) -> Callable[[Population], Tensor]:
    """The factor on a loss for blowing up near the data, and for fitting outliers."""
    reference = state.samples.reference
    weights = 1 if reference.data.weights is None else reference.data.weights

    def squares(programs: Population) -> Tensor:
        return (reference.data.target - env.values(programs, reference.data)).square() * weights

    outliers = Outliers.of(squares(state.archive.leader)[0])

    def caution(programs: Population) -> Tensor:
        factor = reference.caution(programs, state.unexplained, env, thorough=True)
        return factor * outliers.factor(squares(programs)) if outliers else factor

    return caution


def _front(
    formulas: list[Expression], env: Environment, exact: bool
) -> tuple[tuple[Member, ...], int]:
    """The pick is the first of `formulas` that, on all rows, does not fall far behind."""
    mean = Expression((env.problem.mean,), env.problem.variables)
    programs = Population.of([*dict.fromkeys(formulas), mean], env.grammar.vocabulary, env.device)
    if len(env.table) > SCREENING_ROWS:
        kept = undominated(env.loss(programs, env.table.thinned(SCREENING_ROWS)), programs.sizes)
        kept[:FINALISTS] = kept[-1] = True
        programs = programs[kept]
    loss, sizes = env.loss(programs, env.table), programs.sizes
    sound = loss <= loss[-1]
    if len(env.table) > REFERENCE_ROWS:  # it may blow up on rows that the search never saw
        level = loss.clamp(min=env.problem.least_loss)
        sound &= shortfall(level, sizes, level, sizes) <= FAR_BEHIND
    pick = int(sound.long().argmax())
    # The pick stays, even where one that is harder to describe is as small and a shade closer.
    rivals = (sizes <= sizes[pick]) & (loss <= loss[pick]) | (sizes == sizes[pick])
    rivals |= (sizes > sizes[pick]) & exact
    rivals[pick] = False
    kept = undominated(loss.masked_fill(rivals, math.inf), sizes)
    pairs = zip(programs[kept].expressions(), loss[kept].tolist(), strict=True)
    members = [Member(formula, value, env.problem.r2(value)) for formula, value in pairs]
    front = tuple(sorted(members, key=lambda member: member.size))
    return front, [member.size for member in front].index(int(sizes[pick]))
