"""Shortens the description of a few formulas: prunes them, rounds their constants, tidies them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CONSTANT, FIXED, POW, SUB
from torchgp.engine.data import Data
from torchgp.engine.population import Population
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.language.algebra import numbers
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS
from torchgp.model_selection import neighbours
from torchgp.model_selection.description import Description
from torchgp.model_selection.rounding import roundings

ROUNDS = 8
REWRITES = 6
ITERATIONS = 8
SCREENING_ROWS = 384  # prunings are compared on these, and the best few on all
SCREENED = 3
SMALL_TABLE = 1024  # rows, up to which a formula is also tried with one more constant
UNKNOWN_ERROR = 1e-3  # of a constant, as a share of it, where the fitness tells nothing of that
#: A tidy formula stands for its original unless its description is this much longer.
TIDINESS_NATS = 3.0


class Candidate(NamedTuple):
    """A formula with fitted constants."""

    formula: Expression
    nats: float  # of the formula and its residuals
    is_baseline: bool = False  # whose constants a prior has shrunk, so that they stay as they are


class Polisher:
    """Works on a few formulas at a time, for the shortest `description`."""

    def __init__(self, description: Description, tidier: Tidier) -> None:
        self.description, self.tidier = description, tidier
        self.scorer, self.data = description.scorer, description.data
        self.grammar = self.scorer.grammar

    def tidy(
        self, formula: Expression, rewrites: int = 0, spell_numbers: bool = False
    ) -> Expression:
        """With like terms merged, if the limits allow that."""
        tidy, grammar = self.tidier.tidy(formula, rewrites, spell_numbers), self.grammar
        if grammar.is_simple:
            within = tidy.size <= grammar.max_size and tidy.depth <= grammar.max_depth
            return tidy if within else formula
        return tidy if grammar.within_limits(self.programs([tidy])) else formula

    def programs(self, formulas: Sequence[Expression], loose: bool = False) -> Population:
        """Round constants are fixed; or, if `loose`, only those that belong to the form."""
        programs = Population.of(formulas, self.grammar.vocabulary, self.grammar.device)
        values = programs.constants[programs.is_constant].tolist()
        fixed = torch.zeros_like(programs.is_constant)
        fixed[programs.is_constant] = fixed.new_tensor([self._is_round(each) for each in values])
        if loose:
            fixed &= self._of_the_form(programs)
        return programs.with_nodes(programs.codes.masked_fill(fixed, FIXED), programs.constants)

    def loosened(self, programs: Population) -> Population:
        """With every constant tuned that does not belong to the form."""
        loose = (programs.codes == FIXED) & ~self._of_the_form(programs)
        return programs.with_nodes(programs.codes.masked_fill(loose, CONSTANT), programs.constants)

    def _of_the_form(self, programs: Population) -> Tensor:
        """Marks exponents and, where fitted constants are not rounded again, a 1 in a sum."""
        above = programs.codes.gather(1, programs.parents)
        ones = (programs.constants.abs() == 1) & ((above == ADD) | (above == SUB))
        return (programs.codes.roll(-1, 1) == POW) | ones & self.description.keeps_fitted

    def _is_round(self, value: float) -> bool:
        return numbers.nats(value) < self.description.constant_nats

    def refined(
        self, programs: Population, data: Data, effort: Effort
    ) -> tuple[Population, Tensor]:
        """With their losses."""
        effort = effort if self.scorer.refines else Effort(0)
        return self.scorer.refine(programs, data, levenberg_marquardt, effort)[:2]

    def fitted(self, programs: Population, iterations: int = ITERATIONS) -> list[Candidate]:
        """One that breaks a limit has no finite description."""
        if len(programs) == 0:
            return []
        programs, loss = self.refined(programs, self.data, Effort(iterations, 1e-8))
        nats = self.description.nats(programs, loss)
        allowed = self.grammar.within_limits(programs) & self.grammar.has_shapes(programs)
        nats = nats.where(allowed, torch.inf)
        return list(map(Candidate, programs.expressions(), nats.tolist()))

    def tidied(self, candidates: Sequence[Candidate], rewrites: int) -> list[Candidate]:
        """Each after so many `rewrites`, unless that makes its description much longer."""
        if not candidates:
            return []
        formulas = [self.tidier.tidy(each.formula, rewrites) for each in candidates]
        pairs = zip(self.fitted(self.programs(formulas), 2), candidates, strict=True)
        return [new if new.nats < old.nats + TIDINESS_NATS else old for new, old in pairs]

    def rounded(self, candidates: Sequence[Candidate], thorough: bool) -> list[Candidate]:
        """Each with its constants rounded. Unless `thorough`, all that can be, or none."""
        best, keeps = list(candidates), self.description.keeps_fitted
        if not (self.scorer.refines and best) or (keeps and self.grammar.architecture.is_template):
            return best
        programs = self.programs([each.formula for each in candidates])
        grams = self.scorer.information(programs, self.data, programs.codes == CONSTANT, programs)
        owners: list[int] = []
        formulas: list[Expression] = []
        for owner, gram in enumerate([None] * len(best) if grams is None else grams.cpu().numpy()):
            options = list(self._roundings(best[owner].formula, gram))[0 if thorough else -1 :]
            options = options or [best[owner].formula]  # whose constants may all be round already
            owners, formulas = owners + [owner] * len(options), formulas + options
        for owner, new in zip(owners, self.fitted(self.programs(formulas), 3), strict=True):
            best[owner] = min(best[owner], new, key=length)
        return best

    def _roundings(self, formula: Expression, gram: np.ndarray | None) -> Iterator[Expression]:
        nodes, description = formula.nodes, self.description
        places = [i for i, n in enumerate(nodes) if isinstance(n, float) and not self._is_round(n)]
        start = np.array([nodes[i] for i in places], dtype=float)
        exponents = [nodes[i + 1 : i + 2] == (OPERATORS["pow"],) for i in places]
        rules = exponents, description.constant_nats, description.keeps_fitted
        with np.errstate(all="ignore"):
            gram = np.diag((UNKNOWN_ERROR * start) ** -2) if gram is None else gram
            options = list(roundings(start, gram[: len(places), : len(places)], *rules))
        for values in options:
            if np.isfinite(values).all():
                new = dict(zip(places, values.tolist(), strict=True))
                rounded = tuple(new.get(i, n) for i, n in enumerate(nodes))
                yield self.tidier.tidy(Expression(rounded, formula.variables))

    def prunings(self, programs: Population) -> Population:
        """Those that keep to the limits."""
        pruned = neighbours.prunings(programs, self.scorer, self._screening)
        return pruned[self.grammar.within_limits(pruned)]

    @cached_property
    def _screening(self) -> Data:
        if self.scorer.rows_apart:
            return self.data.thinned(SCREENING_ROWS)
        rng = torch.Generator(self.grammar.device).manual_seed(0)
        return self.scorer.spread(self.data, SCREENING_ROWS, rng).of(self.data)

    def neighbours(self, candidate: Candidate) -> list[Candidate]:
        """The most promising formulas that are one edit away."""
        some, loose = self._screening, self.programs([candidate.formula], loose=True)
        named = [e for each in neighbours.namings(loose, self.grammar) for e in each.expressions()]
        best = self.fitted(self.programs(named), 0)
        if len(programs := self.prunings(loose)):
            programs = self.scorer.weigh(programs, some) if self.scorer.refines else programs
            programs, loss = self.refined(programs, some, Effort(ITERATIONS, 1e-6, 1e-4))
            order = self.description.estimate(programs, loss, some).argsort(stable=True)
            programs = programs[order[: SCREENED * (1 + 2 * self._is_thorough)]]
            if self._is_thorough:
                programs = Population.stack([programs, neighbours.freeings(loose, self.grammar)])
            best += self.fitted(programs)
        return [each for each in best if math.isfinite(each.nats)]

    @property
    def _is_thorough(self) -> bool:
        small = len(self.data) <= SMALL_TABLE
        return small and self.description.keeps_fitted and self.scorer.refines

    def shortened(self, candidate: Candidate) -> Candidate:
        """The end of a descent by pruning, rounding and tidying."""
        best = self._settled(candidate)
        for _ in range(ROUNDS + 2 * len(candidate.formula.members) - 2):
            slack = len(best.formula.constants) * self.description.constant_nats
            hopefuls = [each for each in self.neighbours(best) if each.nats < best.nats + slack]
            rival = min(self.rounded(hopefuls, False) if hopefuls else [best], key=length)
            if not rival.nats < best.nats - 0.01:
                break
            best, before = self._settled(rival), best
            if best.nats >= before.nats:
                return before
        return best

    def _settled(self, candidate: Candidate) -> Candidate:
        for _ in range(3):
            before = candidate.nats
            (candidate,) = self.tidied(self.rounded([candidate], True), REWRITES)
            if not candidate.nats < before - 0.01:
                break
        return candidate


def length(candidate: Candidate) -> float:
    """The key that sorts the best first."""
    return candidate.nats
