"""From what a search found to the formula that is picked, and those that stand beside it."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE
from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS
from torchgp.model_selection import baselines, prior
from torchgp.model_selection.description import Description, Evidence
from torchgp.model_selection.exactness import Exact, exact_fit
from torchgp.model_selection.likelihood import error_nats
from torchgp.model_selection.noise import opposite, with_learnt_noise
from torchgp.model_selection.pareto import undominated
from torchgp.model_selection.polish import SMALL_TABLE, Candidate, Polisher, length
from torchgp.model_selection.presentation import presented
from torchgp.model_selection.probes import Probes
from torchgp.model_selection.small_forms import small_forms
from torchgp.model_selection.waves import with_a_wave
from torchgp.problems.classification import ClassScorer
from torchgp.problems.rows import RowScorer
from torchgp.problems.scorer import Scorer
from torchgp.problems.targets import TargetScorer
from torchgp.problems.weighting import host

FINALISTS = 3  # formulas that get the full polish
FINALIST_NATS = 60.0  # and they are within this of the best
TIE_NATS = 4.0  # within this of the pick, the data cannot tell a formula from it
MOST_TIES = 4
SAME_NATS = 0.03  # formulas whose likelihoods are this close are taken for one
DRIFT_ROUNDS = 2
MOST_WAVES = 3  # that are added to a trend
SMALL = 7  # the prunings of formulas up to this size fill the front's smallest sizes
SHORT = 16  # formulas up to this size are rounded and rewritten, whether finalists or not
SHORTLIST = 80  # of the population and the small forms, which are judged in full
NOISE_CANDIDATES = 6  # formulas with which the noise is learnt
FORMS_PER_GENERATION = 100  # so that a brief search has a brief finish
STILL_EXACT = 5.0  # times the loss of an exact fit, which polishing it may not pass
POLISH_ROWS = 1 << 20  # the pick's constants are fitted to all rows, up to this many


@dataclass(frozen=True)
class Findings:
    """What a search hands over."""

    scorer: Scorer
    data: Data  # the rows on which formulas are compared: all, unless the table is large
    probes: Probes | None
    archive: Population
    best: Population  # the archive's shortest description, by the quick estimate
    exact: Exact | None  # that, if it is `certainly_exact`
    least_loss: float
    population: Population
    guesses: Population
    generations: int
    positive_columns: Collection[int]


class Choice(NamedTuple):
    """The formulas for the front, of which the first is the pick."""

    scorer: Scorer  # with the noise as it was learnt last
    programs: Population
    ties: Population
    guesses: Population  # refined
    exact: bool = False


def choose(found: Findings) -> Choice:
    """An exact fit is made as short as it can be. Any other is weighed against its rivals."""
    grammar = found.scorer.grammar
    tidier = Tidier(
        grammar.by_name, found.positive_columns if grammar.architecture.on_columns else ()
    )
    quick = Polisher(_quick(found.scorer, found.data, found.least_loss), tidier)
    small = quick.prunings(found.archive[found.archive.sizes <= SMALL])
    if found.exact:
        return _shortest_exact(found.exact, Population.stack([found.archive, small]), found, quick)
    polisher, candidates = _judged(found, quick)
    return _best_supported(candidates, small, found, polisher)


def certainly_exact(program: Population, scorer: Scorer, data: Data) -> Exact | None:
    """As `exact_fit`. But a few rows are easily parted, so a classifier must beat the baseline."""
    exact = exact_fit(program, scorer, data)
    if exact is None or not isinstance(scorer, ClassScorer) or scorer.repeats > 1:
        return exact
    own = _quick(scorer, data, 0.0).formula_nats(program)
    return exact if all(own < each.nats + TIE_NATS for each in _logistic(scorer, data)) else None


def _quick(scorer: Scorer, data: Data, least_loss: float) -> Description:
    return Description(scorer, data, least_loss, scorer.least_loss)


def _shortest_exact(exact: Exact, others: Population, found: Findings, quick: Polisher) -> Choice:
    ceiling = STILL_EXACT * exact.loss
    description = Description(exact.scorer, exact.data, 0.0, exact.loss, ceiling)
    polisher = Polisher(description, quick.tidier)
    pick = polisher.shortened(polisher.fitted(exact.program, 0)[0]).formula
    others = others[others.sizes < pick.size + 4]
    others = others[undominated(found.scorer.loss(others, found.data), others.sizes)]
    rest = list(map(quick.tidy, others.expressions()))
    programs = quick.programs(list(dict.fromkeys([presented(pick, polisher), *rest])))
    scorer = exact.scorer
    if exact.sets_aside:
        assert isinstance(found.scorer, TargetScorer)
        scorer = found.scorer.with_gross_errors_alone()
    return Choice(scorer, programs, programs[:0], _refined_guesses(found, scorer), exact=True)


def _judged(found: Findings, quick: Polisher) -> tuple[Polisher, list[Candidate]]:
    """Every rival with its description length, shortest first, and the polisher that gave those."""
    scorer, data, programs = found.scorer, found.data, found.archive
    if not isinstance(scorer, RowScorer) or found.probes is None:
        return quick, sorted(quick.tidied(quick.fitted(programs, 4), 0), key=length)

    def under(scorer: RowScorer, programs: Population) -> Polisher:
        assert found.probes is not None
        level = float(scorer.loss(programs, data).min())
        evidence = Evidence(scorer, data, level, scorer.least_loss, probes=found.probes)
        return Polisher(evidence, quick.tidier)

    def ranked(polisher: Polisher, programs: Population, iterations: int) -> list[Candidate]:
        rivals = polisher.fitted(programs, iterations)
        return sorted([*rivals, *_baselines(polisher, starts)], key=length)

    starts = _regression_starts(scorer, data)
    scorer = _with_noise(scorer, Population.stack([_likeliest(programs, quick, 4), starts]), quick)
    polisher = under(scorer, programs)
    programs = polisher.loosened(programs)
    if len(data) <= SMALL_TABLE:
        programs = Population.stack([programs, _shortlist(found, polisher)])
    formulas = polisher.refined(programs, data, Effort(8, 1e-6))[0].expressions()
    tidy = polisher.programs(list(dict.fromkeys(map(polisher.tidy, formulas))))
    candidates = _with_waves(ranked(polisher, tidy, 2), polisher)

    top = polisher.programs([each.formula for each in candidates[:NOISE_CANDIDATES]])
    relearnt = _with_noise(
        scorer, Population.stack([top, starts, *_witnesses(top, polisher)]), polisher
    )
    if relearnt.is_weighted or scorer.is_weighted:
        polisher = under(relearnt, top)
        candidates = ranked(polisher, _contenders(candidates, polisher), 8)
    for _ in range(DRIFT_ROUNDS):  # the first leader may have followed part of the drift
        evidence, leader = polisher.description, polisher.programs([candidates[0].formula])
        assert isinstance(evidence, Evidence)
        if (drifting := evidence.with_drift_of(leader)).drifts == evidence.drifts:
            break
        polisher = Polisher(drifting, quick.tidier)
        candidates = ranked(polisher, _contenders(candidates, polisher), 0)
    return polisher, candidates


def _witnesses(programs: Population, polisher: Polisher) -> list[Population]:
    """Formulas that speak for other noise than the one under which `programs` were fitted.

    They are those programs fitted under the opposite kind, and the best without a term that
    serves a few rows alone.
    """
    scorer, data = polisher.scorer, polisher.data
    if not (isinstance(scorer, TargetScorer) and scorer.learns_noise):
        return []
    found, some = [polisher.prunings(programs[:1])], data.thinned(SMALL_TABLE)
    if len(found[0]):
        nats = host(polisher.description.formula_nats(found[0]))
        for errors in scorer.residuals(found[0], some):
            nats = nats + error_nats(host(errors), 1e-300, gross=True)[0]
        found[0] = found[0][nats.argsort()[:2].tolist()]
    if some is data:
        effort = Effort(8 * scorer.refines, 1e-6)
        found.append(opposite(scorer).refine(programs, data, levenberg_marquardt, effort).programs)
    return found


def _contenders(candidates: list[Candidate], polisher: Polisher) -> Population:
    """The first of the sorted `candidates`, and the first few of each size."""
    sizes = [each.formula.size for each in candidates]
    kept = (p for p, size in enumerate(sizes) if p < SHORTLIST // 2 or sizes[:p].count(size) < 3)
    return polisher.programs([candidates[place].formula for place in kept])


def _with_waves(candidates: list[Candidate], polisher: Polisher) -> list[Candidate]:
    """With the best formula that has no wave, and the waves that its errors show, one by one."""
    scorer, grammar = polisher.scorer, polisher.grammar
    suited = (
        isinstance(scorer, TargetScorer) and scorer.rows_apart and grammar.architecture.is_plain
    )
    if not (suited and grammar.has("sin", "add", "mul") and scorer.refines):
        return candidates
    assert isinstance(scorer, TargetScorer)
    waves, (rows,) = {OPERATORS["sin"], OPERATORS["cos"]}, scorer.by_target(polisher.data)
    found = [each for each in candidates if waves.isdisjoint(each.formula.nodes)][:1]
    for _ in range(MOST_WAVES * len(found)):
        rivals = polisher.fitted(polisher.programs(with_a_wave(found[-1].formula, rows)), 20)
        if not rivals:
            break
        found.append(min(rivals, key=length))
    return sorted(candidates + found[1:], key=length)


def _likeliest(programs: Population, polisher: Polisher, count: int) -> Population:
    """The `count` shortest descriptions by the quick estimate, no two of which have one loss."""
    loss = polisher.scorer.loss(programs, polisher.data)
    order = polisher.description.estimate(programs, loss).argsort(stable=True)
    levels = (1e5 * loss[order].log()).round()
    first = ~(levels[:, None] == levels).tril(-1).any(1) & loss[order].isfinite()
    return programs[order[first][:count]]


def _with_noise(scorer: RowScorer, programs: Population, polisher: Polisher) -> RowScorer:
    if not (isinstance(scorer, TargetScorer) and scorer.learns_noise and len(programs)):
        return scorer
    nats = host(polisher.description.prior_nats(programs))
    return with_learnt_noise(scorer, programs, nats, scorer.table, last=True)


def _shortlist(found: Findings, polisher: Polisher) -> Population:
    """The best of the population and of the small forms, which a small table has time for."""
    scorer, programs = polisher.scorer, polisher.loosened(found.population)
    programs = programs[scorer.grammar.within_limits(programs)]
    lists = [_likeliest(programs, polisher, SHORTLIST // 2)] if len(programs) else [programs]
    if isinstance(scorer, TargetScorer) and scorer.grammar.architecture.is_plain and scorer.refines:
        used = found.best.codes[found.best.is_variable].unique() - FIRST_VARIABLE
        every = found.data.X.shape[1]
        columns = list(range(every)) if every <= 2 else used.tolist()
        most = FORMS_PER_GENERATION * found.generations
        if 1 <= len(columns) <= 2 and most:
            forms = small_forms(scorer, found.data, columns, most)
            lists += [] if forms is None else [_likeliest(forms, polisher, SHORTLIST)]
    return Population.stack(lists)


def _allowed(formulas: list[Expression], scorer: Scorer) -> Population:
    grammar = scorer.grammar
    free = (
        not (grammar.architecture.is_template or grammar.architecture.subroutines)
        and scorer.refines
    )
    formulas = [each for each in formulas if free and grammar.allows(each.nodes)]
    programs = Population.of(formulas, grammar.vocabulary, grammar.device)
    return programs[grammar.within_limits(programs)] if formulas else programs


def _most_terms(scorer: Scorer) -> int:
    grammar = scorer.grammar
    room = grammar.max_size // len(grammar.architecture.outputs)
    return min((room - 1) // baselines.NODES_PER_TERM, grammar.max_depth - 2)


def _regression_starts(scorer: RowScorer, data: Data) -> Population:
    """A linear model and a power law of each target."""
    if not isinstance(scorer, TargetScorer):
        return _allowed([], scorer)
    variables, terms = scorer.grammar.vocabulary.variables, _most_terms(scorer)
    by_target = [baselines.regressions(each, variables, terms) for each in scorer.by_target(data)]
    teams = zip(*by_target, strict=False)
    joined = [tuple(node for member in team for node in member.nodes) for team in teams]
    return _allowed([Expression(nodes, variables) for nodes in joined], scorer)


def _logistic(scorer: ClassScorer, data: Data) -> list[Candidate]:
    arguments = scorer.classes, scorer.grammar.vocabulary.variables, _most_terms(scorer)
    found = baselines.logistic_regression(scorer.labelled(data), *arguments)
    return [Candidate(*found, is_baseline=True)] * len(_allowed([found.formula], scorer))


def _baselines(polisher: Polisher, starts: Population) -> list[Candidate]:
    scorer, evidence = polisher.scorer, polisher.description
    if isinstance(scorer, ClassScorer):
        pooled = _logistic(scorer, polisher.data) if scorer.repeats == 1 else []
        if scorer.rows_apart:
            return pooled
        return polisher.fitted(polisher.programs([each.formula for each in pooled]))
    if len(starts) == 0:
        return []
    assert isinstance(evidence, Evidence)
    programs, loss = polisher.refined(starts, polisher.data, Effort(30, 1e-6))
    traits = evidence.traits(programs)
    spent = prior.structure_nats(traits)
    # Only a model of all the columns was chosen by nobody.
    whole = programs.is_variable.sum(1) == polisher.data.X.shape[1] * len(
        scorer.architecture.outputs
    )
    saved = (spent - baselines.BASELINE_NATS).clamp(min=0) * whole
    nats = prior.nats(traits) + evidence.misfit(programs, loss) - saved
    return list(map(Candidate, programs.expressions(), nats.tolist()))


def _best_supported(
    candidates: list[Candidate], small: Population, found: Findings, polisher: Polisher
) -> Choice:
    scorer, searched = polisher.scorer, [each for each in candidates if not each.is_baseline]
    finalists = [c for c in searched[:FINALISTS] if c.nats < candidates[0].nats + FINALIST_NATS]
    rest = searched[len(finalists) :] + polisher.fitted(small, 2)
    short = [each for each in rest if each.formula.size <= SHORT][: SHORTLIST // 2]
    everyone = [
        *map(polisher.shortened, finalists),
        *polisher.tidied(polisher.rounded(short, False), 2),
        *candidates,
        *rest,
    ]
    everyone = sorted((each for each in everyone if each.nats < math.inf), key=length)
    pick, *others = [each.formula for each in everyone] or found.archive.expressions()
    if scorer.rows_apart and len(found.data) < len(scorer.table):
        rows, effort = scorer.table.thinned(POLISH_ROWS), Effort(2, 1e-9, 1e-4)
        (pick,) = polisher.refined(polisher.programs([pick]), rows, effort)[0].expressions()
    pick = presented(pick, polisher)
    close = [each.formula for each in everyone[1:] if each.nats < everyone[0].nats + TIE_NATS]
    ties = [presented(each, polisher) for each in _unlike(close, pick, polisher)]
    programs = polisher.programs(list(dict.fromkeys([pick, *ties, *others])))
    return Choice(scorer, programs, polisher.programs(ties), _refined_guesses(found, scorer))


def _unlike(formulas: list[Expression], pick: Expression, polisher: Polisher) -> list[Expression]:
    """The first few that are not the pick or each other, respelt or with a needless term."""
    if not formulas or polisher.grammar.architecture.is_template:
        return []
    scorer, programs = polisher.scorer, polisher.programs([pick, *formulas], loose=True)
    nats = scorer.observations(polisher.data) / 2 * scorer.loss(programs, polisher.data).log()
    same = ((nats[:, None] - nats).abs() < SAME_NATS).tril(-1).any(1)
    extra = (programs.codes == CONSTANT).sum(1) > (programs.codes[0] == CONSTANT).sum()
    needless = extra & (nats <= nats[0]) & (nats > nats[0] - TIE_NATS / 2)
    kept = (~(same | needless))[1:].tolist()
    return [each for each, keep in zip(formulas, kept, strict=True) if keep][:MOST_TIES]


def _refined_guesses(found: Findings, scorer: Scorer) -> Population:
    if len(found.guesses) == 0:
        return found.guesses
    effort = Effort(60 * scorer.refines)
    return scorer.refine(found.guesses, found.data, levenberg_marquardt, effort).programs
