"""Children made of the library entries that best explain what a site is asked for."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.chains import chains
from torchgp.engine.codes import DIV, MUL, PAD
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, splice, substitute, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.guided.library import Library
from torchgp.evolution.guided.products import power_product, weighted_sum
from torchgp.evolution.guided.regressions import best_fits
from torchgp.evolution.guided.sites import MULTIPLY, REPLACE, Sites, moves, pose
from torchgp.evolution.randomness import Random

GUESSED_FACTORS = 100  # the cheapest of the library
ROOT_SHARE = 0.25  # of sites
RELATIVE_SHARE = 0.4  # of sites, where rows with a small target count for more
EVENED_SHARE = 0.4  # of inner sites, where no few rows may own the regression
OWN_FACTOR_SHARE = 0.6  # of guessed factors, which are a parent's
DIVIDING_SHARE = 0.6  # of the others
HALF_WITHIN = 0.15  # an exponent this near a half is rounded to it, and any other to a whole


class Beam(NamedTuple):
    """From how many first choices a site is searched, and the numbers of entries in children."""

    width: int
    sums: tuple[int, ...]
    products: tuple[int, ...]


ORDINARY = Beam(2, (1, 2, 3, 5), (1, 2, 3))
#: With a small library, a search goes far and drops the entries that later ones made needless.
DEEP = Beam(2, (1, 2, 4, 9), (1, 2, 3))
#: Several invented terms together are a mere approximation, so their searches are short and many.
WIDE = Beam(4, (1, 2), (1, 2))


def real_places(trees: Population, grammar: Grammar) -> Tensor | bool:
    """Marks the nodes of real trees that have only real nodes above them."""
    nonterminals = grammar.nonterminals
    if len(nonterminals.types) == 1:
        return True
    return trees.inherited(~nonterminals.is_real(nonterminals.of(trees, roots_are_real=True))) == 0


@dataclass(frozen=True)
class Proposer:
    """One generation's library, and the means to make children of it."""

    grammar: Grammar
    backend: Backend
    data: Data
    rng: Random
    terms: Library
    factors: Library
    bases: Library  # factors whose exponents every product fits
    beam: Beam

    def children(
        self,
        parents: Population,
        afresh: Tensor,
        given: Tensor,
        target: Tensor,
        weights: Tensor | None,
        products: bool,
    ) -> tuple[Population, Tensor]:
        """Children nearer to `target` (parents, rows), and the parent of each.

        Where `afresh` holds, the parent is a mere factor. A `given` node other than -1 is replaced.
        """
        rng, listed, count = self.rng, moves(self.grammar, products), len(parents)
        kinds = [(True, m.join == MULTIPLY and not m.linearised, m.join == REPLACE) for m in listed]
        odds = torch.tensor(kinds).T * torch.tensor([m.odds for m in listed])
        move = rng.by_row(odds, afresh + 2 * (given >= 0))
        places = (parents.codes != PAD) & real_places(parents, self.grammar)
        node = rng.among(places * (1.0 + (parents.arities > 0)))
        node = node.where(~afresh & ~rng.happens(ROOT_SHARE, count), parents.sizes - 1)
        node = given.where(given >= 0, node)
        emphasis = self._emphasis(target, weights)
        sites = pose(
            parents, node, listed, move, target, emphasis, self.data, self.grammar, self.backend
        )
        sites = sites.evened(rng.happens(EVENED_SHARE, count) & (node != parents.sizes - 1))
        site, new = self._products(sites) if products else self._sums(sites)
        sign = self.grammar.constant(sites.wanted.sign().nansum(1).sign()[site])
        forms = self.grammar.forms([m.form for m in listed])
        grafts = substitute(forms[move[site]], [sites.old[site], new, sign])
        return splice(parents[site], node[site], grafts), site

    def guessed_factors(self, known: Population, parents: Population) -> Population:
        """`known` times or over a factor of each parent, or else a cheap one from the library."""
        rng, count, chain = self.rng, len(parents), chains(parents)
        in_product = (chain.above == MUL) | (chain.above == DIV)
        operands = in_product & ~chain.inside & ~parents.is_constant
        node = rng.among(operands * (1.0 + 2 * (parents.arities > 0)))
        own = rng.happens(OWN_FACTOR_SHARE, count) & operands.any(1) | (len(self.factors) == 0)
        cheap = (min(len(self.factors), GUESSED_FACTORS) ** rng.uniform(count)).long() - 1
        guess = subtree(parents, node)
        guess = guess.where(own, self.factors.trees[cheap]) if len(self.factors) else guess
        inverted = chain.inverted.gather(1, node[:, None])[:, 0]
        divides = inverted.where(own, rng.happens(DIVIDING_SHARE, count))
        return apply(torch.where(divides, DIV, MUL), known, guess)

    def _emphasis(self, target: Tensor, weights: Tensor | None) -> Tensor:
        """(sites, rows): the root of each row's weight."""
        size, count = target.abs(), len(target)
        most, middle = size.amax(1, keepdim=True), size.sort(1).values[:, size.shape[1] // 2, None]
        size = (size + 0.05 * middle) / (most + 1e-300) + 1e-12
        relative = self.rng.happens(RELATIVE_SHARE, count, 1)
        power = relative * (1 + self.rng.below(2, count, 1)) / 2
        if weights is None:
            return size**-power
        return size**-power * (weights / weights.amax(1, keepdim=True)).nan_to_num(0.0).sqrt()

    def _sums(self, sites: Sites) -> tuple[Tensor, Population]:
        fits = best_fits(
            sites, self.terms, None, self.beam.width, self.beam.sums, self.rng, self.backend
        )
        sums = weighted_sum(fits.offset, self.terms.trees, fits.entries, fits.coefficients)
        return fits.site, sums

    def _products(self, sites: Sites) -> tuple[Tensor, Population]:
        """Each fit gives a product with its exponents rounded and, if that differs, one without."""
        grammar, bases, beam = self.grammar, self.bases, self.beam
        exponentials = [self.terms] if grammar.has("exp") else []
        library = Library.stack([bases, self.factors, *exponentials])
        if len(library) == 0:
            return sites.old.sizes[:0], sites.old[:0]
        fits = best_fits(
            sites, library, bases.columns, beam.width, beam.products, self.rng, self.backend
        )
        own = torch.arange(len(bases), device=grammar.device).expand(len(fits.site), -1)
        entries = torch.cat([own, fits.entries], 1)
        raw = torch.cat([fits.given / bases.scale, fits.coefficients], 1)

        exponential, positive = ~library.is_factor[entries], library.positive[entries]
        half = (2 * raw).round() / 2
        rounded = half.where(positive & ((half - raw).abs() < HALF_WITHIN), raw.round())
        rounded = raw.where(exponential, rounded)
        loose = raw.where(
            positive & ((rounded - raw).abs() * library.scale[entries] > 0.01), rounded
        )
        differs = ((loose != rounded).any(1) & grammar.has("pow")).nonzero()[:, 0]
        fit = torch.cat([torch.arange(len(raw), device=grammar.device), differs])
        exponents, entries = torch.cat([rounded, loose[differs]]), entries[fit]
        site = fits.site[fit]

        size = (fits.offset[fit] - (exponents * library.centre[entries]).sum(1)).exp()
        flips = (library.first_sign[entries] < 0) & (exponents % 2 == 1) & ~exponential[fit]
        sign = 1 - 2 * ((flips.sum(1) + (sites.wanted[site, 0] < 0)) % 2)
        first = grammar.constant(sign * size)
        return site, power_product(
            first, library.trees, entries, exponents, grammar, exponential[fit]
        )
