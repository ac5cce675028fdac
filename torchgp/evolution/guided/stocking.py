"""Stocks a generation's library: which variables to combine, and which expressions to enter."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import FIRST_VARIABLE, PAD
from torchgp.engine.data import Data
from torchgp.engine.editing import subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.evolution.chance import Chance
from torchgp.evolution.guided.enumeration import small_expressions
from torchgp.evolution.guided.invention import LARGEST_TERM, invent
from torchgp.evolution.guided.library import Library, irreducible
from torchgp.evolution.guided.proposals import Guide

COMBINED_VARIABLES = 10  # the enumeration combines this many at a time
SINGLE_VARIABLES = 64  # this many are entered on their own
PROBE_ROWS = 16


@dataclass(frozen=True)
class Core:
    """The enumerated entries, on one sample. Each library is in order of cost."""

    terms: Library
    factors: Library
    variables: Library

    @classmethod
    def of(
        cls,
        monomials: int,
        relevance: Tensor,
        data: Data,
        grammar: Grammar,
        backend: Backend,
        chance: Chance,
    ) -> "Core":
        order = (relevance / chance.uniform(len(relevance))).argsort(descending=True, stable=True)
        combined = order[:COMBINED_VARIABLES].sort().values

        def entered(trees: Population, is_factor: bool) -> Library:
            return Library.of(trees, is_factor, data, grammar, backend)

        def renamed(trees: Population) -> Population:
            codes = FIRST_VARIABLE + combined.take((trees.codes - FIRST_VARIABLE).clamp(min=0))
            return trees.with_nodes(codes.where(trees.is_variable, trees.codes), trees.constants)

        terms, factors = small_expressions(grammar, len(combined), monomials)
        terms = Population.stack([grammar.variable(order[:SINGLE_VARIABLES]), renamed(terms)])
        variables = entered(grammar.variable(combined), True)
        return cls(
            entered(terms, False).distinct(),
            entered(renamed(irreducible(factors)), True).distinct(),
            variables[variables.nats.isfinite()],
        )


def stock(
    core: Core,
    share: float,
    parents: Population,
    inventions: int,
    relevance: Tensor,
    data: Data,
    grammar: Grammar,
    backend: Backend,
    chance: Chance,
) -> Guide:
    """A guide with the cheapest `share` of `core`, and terms invented from it and from `parents`."""
    terms, factors = (each[: int(share * len(each)) + 1] for each in (core.terms, core.factors))
    if inventions and len(terms):
        probe = Data(data.X[:PROBE_ROWS], dtype=torch.float64)

        def simple(count: int) -> Population:
            """Variables, and cheap terms more often than dear ones."""
            drawn = (len(terms) ** chance.uniform(count)).long() - 1
            variables = grammar.variable(chance.weighted(relevance, count))
            return variables.where(chance.happens(0.4, count), terms.trees[drawn])

        donors = parents[chance.below(len(parents), inventions // 2)]
        small = donors.positions - donors.starts < LARGEST_TERM
        parts = subtree(donors, chance.among(small & (donors.codes != PAD) & ~donors.is_constant))
        seeds = Population.stack([parts, simple(inventions - len(parts))])
        partners = Population.stack([parts[: inventions // 8], simple(inventions // 2 + 1)])
        new = invent(
            seeds, partners, lambda trees: backend.values(link(trees), probe), grammar, chance
        )
        terms = Library.stack([terms, Library.of(new, False, data, grammar, backend).distinct()])
        new = irreducible(new)
        factors = Library.stack([factors, Library.of(new, True, data, grammar, backend).distinct()])
    return Guide(grammar, backend, data, chance, terms, factors, core.variables)
