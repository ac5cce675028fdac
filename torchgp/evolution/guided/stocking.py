"""Stocks a generation's library with enumerated, invented and reused expressions."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, DIV, FIRST_VARIABLE, FIXED, PAD
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, substitute, subtree, trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.engine.shapes import select
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.enumeration import small_expressions
from torchgp.evolution.guided.invention import LARGEST_TERM, invent
from torchgp.evolution.guided.library import Library, irreducible
from torchgp.evolution.guided.proposals import DEEP, ORDINARY, WIDE, Guide
from torchgp.evolution.guided.symmetry import reduce_variables

COMBINED_VARIABLES = 10  # the enumeration combines this many at a time
SINGLE_VARIABLES = 64  # this many are entered on their own
PROBE_ROWS = 16
SYMMETRY_ROWS = 96
NARROW = 1e-3  # a column's range, as a share of its size
SMALL_LIBRARY = 700
REUSED_PARTS, REUSE_PARTNERS = 12, 40  # each of these subtrees meets each of these cheap terms


@dataclass(frozen=True)
class Core:
    """The enumerated entries, on one sample. Each library is in order of cost."""

    terms: Library
    factors: Library
    bases: Library  # factors whose exponents every product fits
    arguments: Population  # what the entries are made of: variables, or small expressions
    odds: Tensor  # (arguments,)
    factor: Population | None = None  # what the target is thought to be a multiple of


def cores(
    relevance: Tensor,
    leader: Population,
    unexplained: float,
    data: Data,
    env: Environment,
    chance: Chance,
) -> list[Core]:
    """A core of the most relevant variables and, if `leader` shows one, of a reduction of them."""
    grammar = env.grammar

    def entered(trees: Population, is_factor: bool) -> Library:
        return Library.of(trees, is_factor, data, grammar, env.backend)

    def enumerated(arguments: Population, more: Population) -> tuple[Library, Library, Library]:
        terms, factors = small_expressions(grammar, len(arguments), env.settings.library_size)
        terms, factors = (
            _filled(each, arguments) for each in (terms, factors[irreducible(factors)])
        )
        terms, factors = Population.stack([more, terms]), Population.stack([arguments, factors])
        bases = entered(arguments, True)
        bases = bases[bases.nats.isfinite()]
        return entered(terms, False).distinct(), entered(factors, True).distinct(), bases

    order = (relevance / chance.uniform(len(relevance))).argsort(descending=True, stable=True)
    everything = _columns(data, grammar)
    combined = trimmed(everything[order[:COMBINED_VARIABLES].sort().values])
    found = [
        Core(
            *enumerated(combined, trimmed(everything[order[:SINGLE_VARIABLES]])),
            everything,
            relevance,
        )
    ]

    used = (leader.codes[leader.is_variable].unique() - FIRST_VARIABLE).tolist()
    if env.settings.symmetries and len(used) <= COMBINED_VARIABLES:
        # Derivatives are less accurate than values, by very roughly this much.
        tolerance = min(max(unexplained ** (1 / 3) * 8 ** (chance.number() - 0.7), 0.02), 0.15)
        model = partial(_predictions, leader, env)
        if reduction := reduce_variables(model, data.X[:SYMMETRY_ROWS], used, tolerance, grammar):
            factor, arguments = reduction
            # Nothing tells which way up a ratio belongs.
            inverses = apply(DIV, grammar.constant(torch.ones_like(arguments.sizes)), arguments)
            both = Population.stack([arguments, inverses])
            odds = relevance.new_ones(len(both))
            found.append(Core(*enumerated(arguments, arguments), both, odds, factor))
    return [core for core in found if len(core.terms)]


def _columns(data: Data, grammar: Grammar) -> Population:
    """Each variable or, if it barely varies as timestamps do, its distance from an origin."""
    low, high = data.X.aminmax(dim=0)
    unit = 10 ** (high - low).log10().ceil()
    narrow = (high > low) & (high - low < NARROW * low.abs())
    origin = (low / unit).floor() * unit
    shift = grammar.leaves(FIXED * narrow, -origin.where(narrow, 0.0))
    return apply(ADD * narrow, grammar.variable(torch.arange(len(low), device=low.device)), shift)


def _predictions(program: Population, env: Environment, X: Tensor) -> Tensor:
    return env.values(program, Data(X))[0]


def _filled(forms: Population, arguments: Population) -> Population:
    same = torch.zeros_like(forms.sizes)
    return substitute(forms, [arguments[same + i] for i in range(len(arguments))])


def stock(
    core: Core,
    share: float,
    inventive: bool,
    noisy: bool,
    parents: Population,
    data: Data,
    env: Environment,
    chance: Chance,
) -> Guide:
    """A guide with the cheapest `share` of `core`, and with what `parents` can add to it."""
    grammar, count = env.grammar, max(env.settings.invented_terms, 2 * REUSED_PARTS)
    terms, factors = (each[: int(share * len(each)) + 1] for each in (core.terms, core.factors))
    donors = parents[chance.below(len(parents), count // 2)]
    small = donors.positions - donors.starts < LARGEST_TERM
    node = chance.among(small & (donors.codes != PAD) & ~donors.is_constant)
    parts = trimmed(subtree(donors, node), LARGEST_TERM)

    def simple(count: int) -> Population:
        """Arguments, and cheap terms more often than dear ones."""
        drawn = (len(terms) ** chance.uniform(count)).long() - 1
        arguments = core.arguments[chance.weighted(core.odds, count)]
        return arguments.where(chance.happens(0.4, count), terms.trees[drawn])

    new = None
    if inventive and env.settings.invented_terms:
        probe = Data(data.X[:PROBE_ROWS])
        seeds = Population.stack([parts, simple(count - len(parts))])
        partners = Population.stack([parts[: count // 8], simple(count // 2)])
        new = invent(seeds, partners, lambda trees: env.values(trees, probe), grammar, chance)
    elif env.settings.reuse:
        atoms = select(irreducible(parts, keep=("exp",)) & (parts.sizes > 1), REUSED_PARTS)
        new = _reuse(parts[atoms], core.terms.trees[:REUSE_PARTNERS], env)
    if new is not None:
        added = Library.of(new, False, data, grammar, env.backend).distinct()
        terms, new = Library.stack([terms, added]), new[select(irreducible(new))]
        added = Library.of(new, True, data, grammar, env.backend).distinct()
        factors = Library.stack([factors, added])
    plan = WIDE if inventive and not noisy else DEEP if len(terms) < SMALL_LIBRARY else ORDINARY
    return Guide(grammar, env.backend, data, chance, terms, factors, core.bases, plan)


def _reuse(atoms: Population, partners: Population, env: Environment) -> Population:
    """`atoms`, and each of `partners` times and over each of them."""
    forms = env.grammar.forms(["a*b", "a/b"])
    axes = [torch.arange(len(each), device=env.device) for each in (forms, partners, atoms)]
    form, partner, atom = torch.cartesian_prod(*axes).unbind(1)
    return Population.stack([atoms, substitute(forms[form], [partners[partner], atoms[atom]])])
