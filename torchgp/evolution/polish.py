"""Shortens the description of a few formulas: prunes them, rounds their constants, tidies them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.codes import FIXED, MUL, POW
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, splice, subtree
from torchgp.engine.grammar import FIXED_NATS
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort
from torchgp.fitting.rounding import roundings
from torchgp.language.algebra import numbers
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.problems.scorer import Judgement
from torchgp.rewriting.simplify import simplify

ROUNDS = 8
REWRITES = 6
ITERATIONS = 8
SCREENING_ROWS = 384  # prunings are compared on these, and the best few on all
SCREENED = 3
FAITHFUL = 1.001  # times a loss, which a rewritten formula may have: groups are fitted anew
UNKNOWN_ERROR = 1e-3  # of a constant, as a share of it, where the fitness tells nothing of that
#: A tidy formula stands for its original unless its description is this much longer.
TIDINESS_NATS = 3.0
#: The pick may grow by this many nodes to read better, if it is short enough to be read at all.
PRESENTATION_NODES, READABLE = 8, 32


class Candidate(NamedTuple):
    formula: Expression
    nats: float  # of the formula and its residuals


@dataclass(frozen=True)
class Polisher:
    env: Environment
    data: Data
    judgement: Judgement
    constant_nats: float  # of a constant that is not round
    tidier: Tidier
    caution: Callable[[Population], Tensor | float]  # the factor for blowing up near the data
    ceiling: float = math.inf  # the highest loss that is allowed

    def tidy(
        self, formula: Expression, rewrites: int = 0, spell_numbers: bool = False
    ) -> Expression:
        """With like terms merged, if the limits allow that."""
        tidy, grammar = self.tidier.tidy(formula, rewrites, spell_numbers), self.env.grammar
        if grammar.is_simple:
            within = tidy.size <= grammar.max_size and tidy.depth <= grammar.max_depth
            return tidy if within else formula
        return tidy if grammar.within_limits(self.programs([tidy])) else formula

    def presented(self, formula: Expression) -> Expression:
        """As it reads best, with fractions and pi written out, though that takes more nodes."""
        plain = self.tidy(
            formula,
            REWRITES * (formula.size <= READABLE * len(formula.members)),
            spell_numbers=True,
        )
        new, old = self.env.loss(self.programs([plain, formula]), self.data).tolist()
        faithful = new <= max(old * FAITHFUL, self.judgement.floor)
        return plain if faithful and plain.size <= formula.size + PRESENTATION_NODES else formula

    def programs(self, formulas: Sequence[Expression], loose: bool = False) -> Population:
        """Round constants are fixed; or, if `loose`, only the round exponents."""
        programs = Population.of(formulas, self.env.grammar.vocabulary, self.env.device)
        values = programs.constants[programs.is_constant].tolist()
        fixed = torch.zeros_like(programs.is_constant)
        fixed[programs.is_constant] = fixed.new_tensor([self._is_round(each) for each in values])
        if loose:
            fixed &= programs.codes.roll(-1, 1) == POW
        return programs.with_nodes(programs.codes.masked_fill(fixed, FIXED), programs.constants)

    def _is_round(self, value: float) -> bool:
        return numbers.nats(value) < self.constant_nats

    def refined(
        self, programs: Population, data: Data, effort: Effort
    ) -> tuple[Population, Tensor]:
        effort = effort if self.env.iterations else Effort(0)
        return self.env.scorer.refine(programs, data, levenberg_marquardt, effort)[:2]

    def description(self, programs: Population, loss: Tensor, data: Data) -> Tensor:
        _, floor, degree = self.judgement
        level = loss.clamp(min=floor)
        return self.env.scorer.description(programs, level, data, self.constant_nats, degree)

    def fitted(self, programs: Population, iterations: int = ITERATIONS) -> list[Candidate]:
        env = self.env
        if len(programs) == 0:
            return []
        programs, loss = self.refined(programs, self.data, Effort(iterations, 1e-8))
        factor, floor, _ = self.judgement
        level = (loss * factor(programs)).clamp(min=floor) * self.caution(programs)
        nats = self.description(programs, level, self.data)
        nats = nats.where(env.grammar.within_limits(programs) & (loss <= self.ceiling), torch.inf)
        spelling = programs.constants[programs.codes == FIXED].tolist()
        extra = torch.zeros_like(programs.constants)
        extra[programs.codes == FIXED] = extra.new_tensor(
            [min(numbers.nats(v), self.constant_nats) - FIXED_NATS for v in spelling]
        )
        return list(map(Candidate, programs.expressions(), (nats + extra.sum(1)).tolist()))

    def tidied(self, candidates: Sequence[Candidate], rewrites: int) -> list[Candidate]:
        if not candidates:
            return []
        tidy = self.fitted(
            self.programs([self.tidier.tidy(each.formula, rewrites) for each in candidates]), 2
        )
        pairs = zip(tidy, candidates, strict=True)
        return [new if new.nats < old.nats + TIDINESS_NATS else old for new, old in pairs]

    def rounded(self, candidates: Sequence[Candidate], thorough: bool) -> list[Candidate]:
        """Each with its constants rounded. Unless `thorough`, all that can be, or none."""
        if self.env.iterations == 0 or not candidates:
            return list(candidates)
        programs = self.programs([each.formula for each in candidates])
        grams = self.env.scorer.gram(programs, self.data)
        owners: list[int] = []
        formulas: list[Expression] = []
        for owner, gram in enumerate(
            [None] * len(programs) if grams is None else grams.cpu().numpy()
        ):
            options = list(self._roundings(candidates[owner].formula, gram))[
                0 if thorough else -1 :
            ]
            owners, formulas = owners + [owner] * len(options), formulas + options
        best = list(candidates)
        if formulas:
            for owner, new in zip(owners, self.fitted(self.programs(formulas), 3), strict=True):
                best[owner] = min(best[owner], new, key=length)
        return best

    def _roundings(self, formula: Expression, gram: np.ndarray | None) -> Iterator[Expression]:
        places = [
            i for i, n in enumerate(formula.nodes) if isinstance(n, float) and not self._is_round(n)
        ]
        used, rows = slice(1, 1 + len(places)), self.env.scorer.observations(self.data)
        start = np.array([formula.nodes[i] for i in places], dtype=float)
        with np.errstate(all="ignore"):
            if gram is None:
                gram, noise = np.diag([0, *start**-2]), UNKNOWN_ERROR**2
            else:
                noise = max(gram[0, 0], self.judgement.floor) / max(rows - len(places), 1)
            options = list(roundings(start, gram[used, used], noise, self.constant_nats))
        for values in options:
            if np.isfinite(values).all():
                new = dict(zip(places, values.tolist(), strict=True))
                nodes = tuple(new.get(i, n) for i, n in enumerate(formula.nodes))
                yield self.tidier.tidy(Expression(nodes, formula.variables))

    def prunings(self, programs: Population) -> Population:
        """Each program with one operator replaced by an argument, or one subtree by its mean."""
        env, grammar = self.env, self.env.grammar
        in_tree = (programs.parents != programs.positions) | (programs.arities > 0)
        owner, node = in_tree.nonzero().unbind(1)
        programs, parent = programs[owner], programs.parents[owner, node]
        child = subtree(programs, node)
        mean = env.values(child, env.scorer.probe(self._screening)).mean(1)
        real = ~programs.is_constant.gather(1, node[:, None])[:, 0]
        flattened = splice(programs, node, grammar.constant(mean))[real & mean.isfinite()]
        hoisted = splice(programs, parent, child)[real & (parent != node)]
        # Two functions that undo each other, as a root and a square may, can only go together.
        above = programs.parents.gather(1, parent[:, None])[:, 0]
        twice = real & (above == node + 2) & (programs.start_of(above) == programs.start_of(node))
        pruned = Population.stack([flattened, hoisted, splice(programs, above, child)[twice]])
        return simplify(pruned[grammar.sorts.respected(pruned)], grammar, env.backend)

    def namings(self, programs: Population) -> Iterator[Population]:
        """Each program with one constant written as a multiple of a named one."""
        grammar, (owner, node) = self.env.grammar, programs.is_constant.nonzero().unbind(1)
        for op in grammar.operators:
            if op.arity == 0 and op.is_real and (value := op.function()):
                named = grammar.leaves(0 * node + grammar.vocabulary.code(op), 0 * node)
                multiple = grammar.constant(programs.constants[owner, node] / value)
                yield splice(programs[owner], node, apply(MUL, multiple, named))

    @cached_property
    def _screening(self) -> Data:
        env = self.env
        if env.scorer.rows_apart:
            return self.data.thinned(SCREENING_ROWS)
        return env.scorer.spread(self.data, SCREENING_ROWS, env.chance(-2).generator).of(self.data)

    def pruned(self, candidate: Candidate) -> list[Candidate]:
        env, some = self.env, self._screening
        loose = self.programs([candidate.formula], loose=True)
        best = [
            each
            for named in self.namings(loose)
            for each in self.fitted(self.programs(named.expressions()), 0)
        ]
        programs = self.prunings(loose)
        programs = programs[env.grammar.within_limits(programs)]
        if len(programs):
            programs = env.scorer.weigh(programs, some) if env.iterations else programs
            programs, loss = self.refined(programs, some, Effort(ITERATIONS, 1e-6, 1e-4))
            order = self.description(programs, loss, some).argsort(stable=True)
            best += self.fitted(programs[order[:SCREENED]])
        return [each for each in best if math.isfinite(each.nats)]

    def shortened(self, candidate: Candidate) -> Candidate:
        """The end of a descent by pruning, rounding and tidying."""
        best = self._settled(candidate)
        for _ in range(ROUNDS + 2 * len(candidate.formula.members) - 2):
            constants = len(best.formula.constants) * self.constant_nats
            hopefuls = [each for each in self.pruned(best) if each.nats < best.nats + constants]
            rival = min(self.rounded(hopefuls, False) if hopefuls else [best], key=length)
            if not rival.nats < best.nats - 0.01:
                break
            best = self._settled(rival)
        return best

    def _settled(self, candidate: Candidate) -> Candidate:
        for _ in range(3):
            before = candidate.nats
            (candidate,) = self.tidied(self.rounded([candidate], True), REWRITES)
            if not candidate.nats < before - 0.01:
                break
        return candidate


def length(candidate: Candidate) -> float:
    return candidate.nats
