"""Random trees: full, grown, or ramped half-and-half."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, FIRST_OPERATOR, FIRST_VARIABLE, FIXED, PAD
from torchgp.engine.editing import apply, trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.kernels import kernel
from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.evolution.randomness import Random
from torchgp.evolution.supplied import vector
from torchgp.settings import Settings

CONSTANT_SHARE = 0.25  # of leaves
CONSTANT_SPREAD = 2.0  # the standard deviation of an ephemeral constant
WHOLE_SHARE = 0.25  # of constants, which are fixed at a whole number


@dataclass(frozen=True)
class TreeSampler:
    """Draws leaves and trees for places of given nonterminals."""

    grammar: Grammar
    settings: Settings
    rng: Random
    relevance: Tensor  # (variables,): the odds of each

    @cached_property
    def _leaf_odds(self) -> Tensor:
        """(nonterminals, codes): variables by relevance, named constants and ephemeral ones."""
        odds = (self.grammar.nonterminals.depths == 1).double()
        if len(self.relevance):
            columns = slice(FIRST_VARIABLE, FIRST_VARIABLE + len(self.relevance))
            odds[:, columns] *= self.relevance / self.relevance.mean()
        others = odds[:, FIRST_OPERATOR:]
        others *= (1 - CONSTANT_SHARE) / others.sum(1, keepdim=True).clamp(min=1e-30)
        odds[:, CONSTANT] *= CONSTANT_SHARE
        odds[:, FIXED] = 0
        return odds

    def leaves(self, nonterminals: Tensor) -> tuple[Tensor, Tensor]:
        """Codes and constants in the shape of `nonterminals`; padding where one has no leaf."""
        return self._with_constants(self.rng.by_row(self._leaf_odds, nonterminals))

    def _with_constants(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        constants, is_constant = self.constants(*codes.shape), codes == CONSTANT
        if self.settings.constant_range is None and self.settings.constant_sampler is None:
            whole = is_constant & self.rng.happens(WHOLE_SHARE, *codes.shape)
            codes = codes.masked_fill(whole, FIXED)
            constants = (constants.abs().ceil() * constants.sign()).where(whole, constants)
        return codes, constants * is_constant

    def constants(self, *shape: int) -> Tensor:
        """Ephemeral random constants, drawn as the settings say."""
        settings, rng, whole = self.settings, self.rng, self.settings.integer_constants
        if (sampler := settings.constant_sampler) is not None:
            count = torch.Size(shape).numel()
            drawn = vector("constant_sampler", sampler, count, rng.device, count, rng.generator)
            if not drawn.isfinite().all():
                raise SettingsError("constant_sampler: it must return finite numbers")
            values = drawn.double().view(shape)
        elif settings.constant_range is not None:
            low, high = settings.constant_range
            values = low - whole / 2 + (high - low + whole) * rng.uniform(*shape).double()
            values = values.clamp(low, high)
        else:
            values = CONSTANT_SPREAD * rng.normal(*shape).double()
        return values.round() + 0.0 if whole else values

    def trees(self, nonterminals: Tensor, depth: int, method: str) -> Population:
        """One for each of `nonterminals`, of up to `depth` levels, or as many as its type needs."""
        grammar, rng, count = self.grammar, self.rng, len(nonterminals)
        known, room = grammar.nonterminals, grammar.max_size // len(grammar.architecture.parts)
        fan, depth = max(op.arity for op in grammar.branches), min(depth, grammar.max_depth)
        while sum(fan**level for level in range(depth)) > room:
            depth -= 1
        levels = torch.full((count,), depth, device=rng.device)
        full = torch.full((count,), method == "full", device=rng.device)
        if method == "ramped":
            levels, full = levels - rng.below(max(depth - 1, 1), count), rng.happens(0.5, count)
        levels = levels.maximum(known.least_depths[nonterminals].long())
        most = sum(fan**level for level in range(max(depth, known.deepest, 1)))
        tables = *self._running_odds, known.takes, len(known.types), rng.uniform(count, most, 2)
        codes = kernel("drawing", "random_trees")(nonterminals, levels, full, *tables)
        return trimmed(Population(*self._with_constants(codes), grammar.vocabulary))

    @cached_property
    def _running_odds(self) -> tuple[Tensor, Tensor]:
        return self._leaf_odds.cumsum(1), self.operator_odds.cumsum(2)

    @cached_property
    def operator_odds(self) -> Tensor:
        """(levels, nonterminals, codes): of those whose arguments can end within so many levels."""
        grammar, known = self.grammar, self.grammar.nonterminals
        odds = grammar.odds.new_zeros(FIRST_VARIABLE).scatter(0, grammar.codes, grammar.odds)
        levels = torch.arange(known.deepest + 1, device=grammar.device)[:, None, None]
        return odds * (known.depths[:, :FIRST_VARIABLE] <= levels)

    def individuals(self, count: int, depth: int, method: str) -> Population:
        """Whole individuals, a tree for each part, by "full", "grow" or "ramped"."""
        roots = self.grammar.nonterminals.roots
        trees = self.trees(roots.repeat_interleave(count), depth, method)
        parts = [trees[place * count : (place + 1) * count] for place in range(len(roots))]
        return apply(PAD, *parts) if len(parts) > 1 else trees
