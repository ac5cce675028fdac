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
from torchgp.engine.shapes import select, table
from torchgp.evolution.chance import Chance
from torchgp.evolution.guided.library import Library
from torchgp.evolution.guided.products import power_product, weighted_sum
from torchgp.evolution.guided.pursuit import nested_fits, pursue
from torchgp.evolution.guided.sites import MULTIPLY, Sites, moves, pose


GUESSED_FACTORS = 100
ROOT_SHARE = 0.25  # of sites
RELATIVE_SHARE = 0.4  # of sites, where rows with a small target count for more
SIGNIFICANCE = 6.0  # a step must lower the squared residual by this many rows' worth
#: A nat of an entry's description counts as this share of the residual: from accuracy to parsimony.
HANDICAPS = (0.004, 0.4)


class Plan(NamedTuple):
    """How a site is searched: from how many first choices, and the numbers of entries in children."""

    beam: int
    sums: tuple[int, ...]
    products: tuple[int, ...]


#: With a small library, a search goes far and drops the entries that later ones made needless.
#: Several invented terms together are a mere approximation, so those get short and wide searches.
DEEP, ORDINARY, WIDE = (
    Plan(2, (1, 2, 4, 9), (1, 2, 3)),
    Plan(2, (1, 2, 3, 5), (1, 2, 3)),
    Plan(4, (1, 2), (1, 2)),
)


class Fits(NamedTuple):
    """The regressions that are worth a child. All are (fits, ...)."""

    site: Tensor
    entries: Tensor  # (fits, steps): places in the library
    offset: Tensor
    given: Tensor  # (fits, given): the coefficients of the entries that every fit has
    coefficients: Tensor  # (fits, steps); zero for an entry that is left out


@dataclass(frozen=True)
class Guide:
    grammar: Grammar
    backend: Backend
    data: Data
    chance: Chance
    terms: Library
    factors: Library
    bases: Library  # factors whose exponents every product fits
    plan: Plan

    def children(
        self, parents: Population, afresh: Tensor, products: bool
    ) -> tuple[Population, Tensor]:
        """Children, and the parent of each. Where `afresh` holds, the parent is a mere factor."""
        chance, listed, count = self.chance, moves(self.grammar, products), len(parents)
        odds = tuple((m.odds, m.odds * (m.join == MULTIPLY and not m.linearised)) for m in listed)
        move = chance.among(table(odds, chance.device, torch.float32).T[afresh.long()])
        node = chance.among((parents.codes != PAD) + 1.0 * (parents.arities > 0))
        node = node.where(~afresh & ~chance.happens(ROOT_SHARE, count), parents.sizes - 1)
        sites = pose(
            parents,
            node,
            listed,
            move,
            self._emphasis(count),
            self.data,
            self.grammar,
            self.backend,
        )
        site, new = self._products(sites) if products else self._sums(sites)
        sign = self.grammar.constant(sites.wanted.sign().nansum(1).sign()[site])
        grafts = substitute(
            self.grammar.forms([m.form for m in listed])[move[site]], [sites.old[site], new, sign]
        )
        return splice(parents[site], node[site], grafts), site

    def guessed_factors(self, known: Population, parents: Population) -> Population:
        """`known` times or over a factor of each parent, or else a cheap one from the library."""
        chance, count, chain = self.chance, len(parents), chains(parents)
        operands = (
            ((chain.above == MUL) | (chain.above == DIV)) & ~chain.inside & ~parents.is_constant
        )
        node = chance.among(operands * (1.0 + 2 * (parents.arities > 0)))
        own = chance.happens(0.6, count) & operands.any(1) | (len(self.factors) == 0)
        cheap = (min(len(self.factors), GUESSED_FACTORS) ** chance.uniform(count)).long() - 1
        guess = subtree(parents, node)
        guess = guess.where(own, self.factors.trees[cheap]) if len(self.factors) else guess
        divides = chain.inverted.gather(1, node[:, None])[:, 0].where(
            own, chance.happens(0.6, count)
        )
        return apply(torch.where(divides, DIV, MUL), known, guess)

    def _emphasis(self, count: int) -> Tensor:
        size = self.data.target.abs()
        size = size + 0.05 * size.sort().values[len(size) // 2] + 1e-12 * size.max() + 1e-300
        power = (
            self.chance.happens(RELATIVE_SHARE, count, 1) * (1 + self.chance.below(2, count, 1)) / 2
        )
        emphasis = (size / size.max()) ** -power
        return emphasis if self.data.weights is None else emphasis * self.data.weights.sqrt()

    def _fit(
        self, sites: Sites, library: Library, given: Tensor, steps: tuple[int, ...], least: int
    ) -> Fits:
        """Fits of an offset, the columns `given` and from `least` to `steps` library entries."""
        chance, (count, rows) = self.chance, sites.target.shape
        carried = torch.cat([torch.ones_like(sites.carrier[:1]), given]) * sites.carrier[:, None]
        fixed = torch.cat([carried, sites.followers], 1)
        # The first search starts from the best entry, and the others from runners-up.
        beam = self.plan.beam
        starts = (1 + chance.uniform(count, 7).argsort(1)[:, :beam]).sort(1).values
        starts = starts.where(
            chance.happens(0.5, count, 1), torch.arange(beam, device=chance.device)
        )
        starts[:, 0] = 0
        low, high = HANDICAPS
        handicap = (
            (
                library.nats.float().clamp(max=1e4)
                * (low * (high / low) ** chance.uniform(count, 1) ** 2)
            )
            .clamp(max=60)
            .exp()
        )
        entries = pursue(
            sites.target, sites.carrier, fixed, library.columns, handicap, starts, steps[-1]
        )

        site = torch.arange(count, device=chance.device).repeat_interleave(self.plan.beam)
        entries = entries.flatten(0, 1)
        columns = torch.cat([fixed[site], library.columns[entries] * sites.carrier[site, None]], 1)
        place = torch.arange(columns.shape[1], device=chance.device) - fixed.shape[1]
        members = place < table((0, *steps), chance.device, torch.long)[:, None]
        optional = (place >= 0) | (place == place[0]) & (least > 0)
        needless = SIGNIFICANCE / max(rows, 2 * SIGNIFICANCE)
        solution, left = nested_fits(
            sites.target[site], columns, members, optional, needless, steps[-1] // 2 + 1
        )

        gains = left[:, 1:] < (1 - needless) * left[:, :-1]
        bare = (torch.arange(len(site), device=chance.device) % self.plan.beam == 0) & (least == 0)
        worthy = torch.column_stack([bare, gains]) & solution.isfinite().all(2)
        chosen = select(worthy.flatten())
        search, subset = chosen // worthy.shape[1], chosen % worthy.shape[1]
        found = solution[search, subset]
        coefficients = found[:, -steps[-1] :] / library.scale[entries[search]]
        return Fits(
            site[search], entries[search], found[:, 0], found[:, 1 : 1 + len(given)], coefficients
        )

    def _sums(self, sites: Sites) -> tuple[Tensor, Population]:
        fits = self._fit(sites, self.terms, sites.carrier[:0], self.plan.sums, least=1)
        sums = weighted_sum(
            fits.offset, self.terms.trees, fits.entries, fits.coefficients, self.grammar
        )
        return fits.site, sums

    def _products(self, sites: Sites) -> tuple[Tensor, Population]:
        """Each fit gives a product with its exponents rounded and, if that differs, one without."""
        grammar, bases = self.grammar, self.bases
        exponentials = [self.terms] if grammar.has("exp") else []
        library = Library.stack([bases, self.factors, *exponentials])
        if len(library) == 0:
            return sites.old.sizes[:0], sites.old[:0]
        fits = self._fit(sites, library, bases.columns, self.plan.products, least=0)
        own = torch.arange(len(bases), device=grammar.device).expand(len(fits.site), -1)
        entries = torch.cat([own, fits.entries], 1)
        raw = torch.cat([fits.given / bases.scale, fits.coefficients], 1)

        exponential, positive = ~library.is_factor[entries], library.positive[entries]
        half = (2 * raw).round() / 2
        rounded = half.where(positive & ((half - raw).abs() < 0.15), raw.round())
        rounded = raw.where(exponential, rounded)
        loose = raw.where(
            positive & ((rounded - raw).abs() * library.scale[entries] > 0.01), rounded
        )
        differs = select((loose != rounded).any(1) & grammar.has("pow"))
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
