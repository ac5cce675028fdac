"""The enumerated libraries of one sample: of the variables, and of reductions of them."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, DIV, FIRST_VARIABLE, FIXED
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, substitute, trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.environment import Environment
from torchgp.evolution.guided.library import Library, irreducible
from torchgp.evolution.guided.small_expressions import small_expressions
from torchgp.evolution.guided.symmetry import Reduction, reduce_variables
from torchgp.evolution.guided.units import reduce_by_units
from torchgp.evolution.randomness import Random
from torchgp.language.operators import REAL

COMBINED_VARIABLES = 10  # the enumeration combines this many at a time
SINGLE_VARIABLES = 64  # this many are entered on their own
SYMMETRY_ROWS = 96
NARROW = 0.02  # a column's range, as a share of its size


@dataclass(frozen=True)
class Enumerated:
    """The enumerated entries, on one sample. Each library is in order of cost."""

    terms: Library
    factors: Library
    bases: Library  # factors whose exponents every product fits
    arguments: Population  # what the entries are made of: variables, or small expressions
    odds: Tensor  # (arguments,)
    inputs: Population  # the arguments but for their reciprocals, the likeliest first
    factor: Population | None = None  # what the target is thought to be a multiple of
    parts: tuple[int, ...] = (0,)  # of the individual, which it guides


def libraries(
    relevance: Tensor,
    leader: Population,
    unexplained: float,
    data: Data,
    env: Environment,
    rng: Random,
) -> list[Enumerated]:
    """A library for each set of columns that some parts use, and one for each known reduction."""
    grammar, nonterminals = env.grammar, env.grammar.nonterminals
    if not (env.guided_sites and grammar.has("add", "mul") and len(relevance)):
        return []
    order = (relevance / rng.uniform(len(relevance))).argsort(descending=True, stable=True)
    by_columns: dict[tuple[int, ...], list[int]] = {}
    for place, (part, root) in enumerate(
        zip(grammar.architecture.parts, nonterminals.roots, strict=True)
    ):
        columns = order[nonterminals.depths[root, FIRST_VARIABLE + order] == 1]
        if part.on_columns and part.call.gives == REAL and len(columns):
            by_columns.setdefault(tuple(columns.tolist()), []).append(place)
    found = [
        replace(_of_columns(order.new_tensor(key), relevance, data, env), parts=tuple(parts))
        for key, parts in by_columns.items()
    ]
    if found and grammar.architecture.is_plain:
        combined = sorted(next(iter(by_columns))[:COMBINED_VARIABLES])
        by_units = reduce_by_units(combined, grammar, rng)
        by_symmetry = _symmetries(leader, unexplained, data, env, rng)
        reductions = (each for each in (by_units, by_symmetry) if each is not None)
        found += [_of_reduction(each, found[0], data, env) for each in reductions]
    return [enumerated for enumerated in found if len(enumerated.terms)]


def _libraries(
    arguments: Population, more: Population, data: Data, env: Environment
) -> tuple[Library, Library, Library]:
    def entered(trees: Population, is_factor: bool) -> Library:
        return Library.of(trees, is_factor, data, env.grammar, env.backend)

    terms, factors = small_expressions(env.grammar, len(arguments), env.settings.library_size)
    terms, factors = (_filled(each, arguments) for each in (terms, factors[irreducible(factors)]))
    terms, factors = Population.stack([more, terms]), Population.stack([arguments, factors])
    bases = entered(arguments, True)
    bases = bases[bases.nats.isfinite()]
    return entered(terms, False).distinct(), entered(factors, True).distinct(), bases


def _of_columns(columns: Tensor, relevance: Tensor, data: Data, env: Environment) -> Enumerated:
    """`columns` are those that may be used, the likeliest first."""
    everything = _columns(data, env.grammar)
    combined = trimmed(everything[columns[:COMBINED_VARIABLES].sort().values])
    single = trimmed(everything[columns[:SINGLE_VARIABLES]])
    libraries = _libraries(combined, single, data, env)
    return Enumerated(*libraries, everything[columns], relevance[columns], single)


def _of_reduction(
    reduction: Reduction, plain: Enumerated, data: Data, env: Environment
) -> Enumerated:
    factor, arguments = reduction
    if len(arguments) == 0:  # the factor is the whole law
        return replace(plain, factor=factor)
    # Nothing tells which way up a ratio belongs.
    inverses = apply(DIV, env.grammar.constant(torch.ones_like(arguments.sizes)), arguments)
    both = Population.stack([arguments, inverses])
    libraries = _libraries(arguments, arguments, data, env)
    return Enumerated(*libraries, both, plain.odds.new_ones(len(both)), arguments, factor)


def _symmetries(
    leader: Population, unexplained: float, data: Data, env: Environment, rng: Random
) -> Reduction | None:
    used = (leader.codes[leader.is_variable].unique() - FIRST_VARIABLE).tolist()
    if not env.settings.symmetries or len(used) > COMBINED_VARIABLES:
        return None
    # Derivatives are less accurate than values, by very roughly this much.
    tolerance = min(max(unexplained ** (1 / 3) * 8 ** (rng.number() - 0.7), 0.02), 0.15)
    model = partial(_predictions, leader, env)
    return reduce_variables(model, data.X[:SYMMETRY_ROWS], used, tolerance, env.grammar)


def _columns(data: Data, grammar: Grammar) -> Population:
    """Each variable or, if it barely varies as years do, its distance from an origin."""
    low, high = data.X.aminmax(dim=0)
    unit = 10 ** (high - low).log10().floor()
    narrow = (high > low) & (high - low < NARROW * low.abs())
    origin = (low / unit).floor() * unit
    shift = grammar.leaves(FIXED * narrow, -origin.where(narrow, 0.0))
    return apply(ADD * narrow, grammar.variable(torch.arange(len(low), device=low.device)), shift)


def _predictions(program: Population, env: Environment, X: Tensor) -> Tensor:
    return env.values(program, Data(X))[0]


def _filled(forms: Population, arguments: Population) -> Population:
    same = torch.zeros_like(forms.sizes)
    return substitute(forms, [arguments[same + i] for i in range(len(arguments))])
