"""From the formulas that were chosen to the front that is returned, scored on all rows."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.population import Population
from torchgp.language.expression import Expression
from torchgp.language.front import Member
from torchgp.language.noise import Noise
from torchgp.model_selection.exactness import convinces
from torchgp.model_selection.misfit import misfit_share
from torchgp.model_selection.noise import noise_about
from torchgp.model_selection.pareto import shortfall, undominated
from torchgp.model_selection.pick import FINALISTS, Choice
from torchgp.model_selection.presentation import least_digits
from torchgp.model_selection.sharing import with_shared_constants
from torchgp.problems.groups import GroupScorer
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer

FAR_BEHIND = 2.0  # times the loss of a formula that is no larger
MOSTLY_MISFIT = 0.7  # of the errors' variance; a little is usual in any measured table
BEYOND_DOUBT = 3.7  # standard errors; at 2.5, noise passes in one small table of a hundred
MOST_OUTLIERS = 100_000  # that are named, so that a model file has room for them
SCREENING_ROWS = 1 << 16  # of a larger table, which tell what is worth scoring on all


def results(choice: Choice, sampled: bool) -> dict[str, Any]:
    """The fields of a `Result` that say what was found.

    `sampled` says that the choice was made on some of the rows only.
    """
    scorer, simplest = choice.scorer, choice.scorer.simplest()
    allowed = scorer.grammar.within_limits(simplest) & scorer.grammar.has_shapes(simplest)
    programs, table = Population.stack([choice.programs, simplest[allowed]]), scorer.table
    if isinstance(scorer, GroupScorer):
        places = _front(scorer.loss(programs, scorer.sample), scorer.sizes(programs), 0)
        places += [*range(len(programs))[:FINALISTS], len(programs) - 1]
        programs = with_shared_constants(programs[sorted(set(places))], scorer)
    elif len(table) > SCREENING_ROWS and scorer.rows_apart:
        kept = undominated(scorer.loss(programs, table.thinned(SCREENING_ROWS)), programs.sizes)
        kept[:FINALISTS] = kept[-1] = True
        programs = programs[kept]
    loss, sizes = scorer.loss(programs, table), scorer.sizes(programs)
    loss = loss.where(scorer.grammar.has_shapes(programs), torch.inf)
    level = loss.clamp(min=scorer.least_loss)
    sound = loss.isfinite() & ((loss <= loss[-1]) | ~allowed)
    if sampled:  # it may blow up on rows that the search never saw
        sound &= shortfall(level, sizes, level, sizes) <= FAR_BEHIND
    constant = ~programs.arities.any(1) & ~programs.is_variable.any(1) & allowed
    pick = int((sound | constant).long().argmax())
    if constant[pick] and not sound[pick]:  # it was rounded, and the best constant is no longer
        pick = len(programs) - 1

    order = _front(loss.masked_fill((sizes > sizes[pick]) & choice.exact, math.inf), sizes, pick)
    front = _members(programs[order], scorer, loss[order])
    ties = {_form(each): each for each in _members(choice.ties[: None if pick == 0 else 0], scorer)}
    ties.pop(_form(front[order.index(pick)]), None)
    found: dict[str, Any] = {
        "front": front,
        "pick": order.index(pick),
        "ties": tuple(ties.values()),
        "guesses": _members(choice.guesses, scorer),
        "approximate": _is_approximation(programs[pick], scorer, choice.exact),
    }
    if isinstance(scorer, TargetScorer) and scorer.learns_noise:
        none = (Noise(0.0),) * len(scorer.columns)
        noise = none if choice.exact else noise_about(programs[pick], scorer)
        found["noise"] = tuple(map(Noise.times, noise, scorer.scales))
        marks = torch.cat([scorer.set_aside(piece) for piece in table.pieces()])
        found["outliers"] = tuple(marks.nonzero()[:MOST_OUTLIERS, 0].tolist())
    return found


def _is_approximation(pick: Population, scorer: Scorer, exact: bool) -> bool:
    """A long formula can match every digit of a smooth table without being its law."""
    if not (isinstance(scorer, TargetScorer) and scorer.rows_apart and scorer.repeats == 1):
        return False
    if not exact:
        return misfit_share(pick, scorer, scorer.table, BEYOND_DOUBT) > MOSTLY_MISFIT
    return not convinces(pick, scorer, scorer.unexplained(scorer.least_loss))


def _front(loss: Tensor, sizes: Tensor, pick: int) -> list[int]:
    """Places in order of size, along which the loss falls.

    The pick and the most accurate formula come first to their places, and then the others in
    their own order. So a formula may stay, though one that is harder to describe is a shade closer.
    """
    points = list(zip(sizes.tolist(), loss.tolist(), strict=True))
    closest = min(range(len(points)), key=lambda place: points[place][::-1])
    kept = [pick]
    for place in (closest, *range(len(points))):
        size, value = points[place]
        if value < math.inf and all(
            (size < other and value > least) or (size > other and value < least)
            for other, least in map(points.__getitem__, kept)
        ):
            kept.append(place)
    return sorted(kept, key=points.__getitem__)


def _form(member: Member) -> Expression:
    """What tells one tie from another. With groups, the constants are fitted anew."""
    formula = member.expression
    return (
        formula.with_constants(round(c, 2) for c in formula.constants) if member.groups else formula
    )


def _members(
    programs: Population, scorer: Scorer, loss: Tensor | None = None
) -> tuple[Member, ...]:
    if len(programs) == 0:
        return ()
    table = scorer.table
    if loss is None and isinstance(scorer, GroupScorer):
        programs = with_shared_constants(programs, scorer)
    members = scorer.shown(programs, scorer.loss(programs, table) if loss is None else loss, table)
    if not scorer.rows_apart:
        return tuple(members)
    digits = least_digits(programs, scorer, table).tolist()
    return tuple(replace(m, least_digits=d) for m, d in zip(members, digits, strict=True))
