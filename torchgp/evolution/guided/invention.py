"""New library terms: subtrees of the run and small terms, extended at random.

Their constants are drawn to suit the values that they meet, whatever the data's units.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.editing import substitute, trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.guided.small_expressions import functions, joins
from torchgp.evolution.randomness import Random

ROUNDS = 3
LARGEST_TERM = 18
PAIR_ODDS = 0.2  # of two unary operators at once, against each alone
WAVES = 40.0  # the ratio of the highest frequency that is tried to the lowest
# What the constants c and d of a form are for. A WINDOW is centred and scaled on the term's values.
NONE, SHIFT, RATIO, EXPONENT, SCALE, WINDOW, WAVE, THRESHOLD, POWER = range(9)

Extension = tuple[str, int, float]  # a form of the term a and a partner b, its kind, and its odds

_ARITHMETIC: tuple[Extension, ...] = (
    *(("a*b", NONE, 3.0), ("a/b", NONE, 2.0), ("b/a", NONE, 1.0)),
    *(("a + b", NONE, 0.5), ("a - b", NONE, 0.7), ("a + c*b", RATIO, 1.5)),
    *(("1 + a", NONE, 0.5), ("1 - a", NONE, 0.7), ("1 + c*a", SCALE, 1.0)),
    *(("a + d", SHIFT, 2.0), ("1/(a + d)", SHIFT, 1.0), ("b/(a + d)", SHIFT, 1.3)),
    *(("(a + d)**2", SHIFT, 0.7), ("a**c", EXPONENT, 0.5)),
)


def _by_operators(grammar: Grammar) -> Iterator[Extension]:
    """Each other operator, and each pair of unary ones, since one may lead nowhere alone."""
    unary = {op.name: math.exp(-op.rarity) for op in functions(grammar)}
    for op in functions(grammar):
        name, odds = op.name, unary[op.name]
        yield from ((f"{name}(a)", NONE, odds), (f"{name}(c*a + d)", WINDOW, odds))
        if name in ("sin", "cos"):
            yield f"{name}(c*a)", WAVE, 3 * odds
        # A factor inside a power or a logarithm could as well stand outside it.
        if op.exponent is None and name not in ("sqrt", "cbrt", "abs", "log"):
            for start, share in (("", 4), ("1 - ", 2), ("1 + ", 1)):
                yield f"{start}{name}(c*a)", SCALE, share * odds
    for (outer, first), (inner, second) in product([*unary.items(), ("1/", 1.0)], unary.items()):
        for link, (argument, kind) in product(
            ("", "-", "1 + "), (("c*a + d", WINDOW), ("c*a", SCALE))
        ):
            yield f"{outer}({link}{inner}({argument}))", kind, PAIR_ODDS * first * second
    for op in joins(grammar):
        odds, more = math.exp(-op.rarity), ", c, d"[: 3 * (op.arity - 2)]
        yield f"{op.name}(a, b{more})", RATIO if more else NONE, odds
        yield f"{op.name}(a, -1*d{more.replace('c', 'b')})", SHIFT, odds
    for test in ("a < d", "a <= d", "a > d", "a >= d", "a == d", "a < b", "a > b", "a == b"):
        for then, odds in (("1", 1.0), ("b", 1.0), ("a", 0.3)):
            yield f"if({test}, {then}, 0)", THRESHOLD, odds * (1 if "d" in test else 0.3)
            yield f"if({test}, 0, {then})", THRESHOLD, odds * (0.5 if "d" in test else 0.1)


class Extensions(NamedTuple):
    """Forms that a grammar allows, with their kinds and their odds."""

    forms: Population
    kinds: Tensor
    odds: Tensor

    @classmethod
    def of(cls, listed: Iterable[Extension], grammar: Grammar) -> "Extensions":
        """Those of `listed` that use only the grammar's operators."""
        texts, *columns = zip(*(each for each in listed if grammar.spelling(each[0])), strict=True)
        return cls(grammar.forms(texts), *map(torch.tensor, columns))


@lru_cache(maxsize=8)
def _extensions(grammar: Grammar) -> Extensions:
    return Extensions.of((*_ARITHMETIC, *_by_operators(grammar)), grammar)


def invent(
    seeds: Population,
    partners: Population,
    probe: Callable[[Population], Tensor],
    grammar: Grammar,
    rng: Random,
) -> Population:
    """`seeds` and their extensions with `partners`; `probe` gives values on a few rows."""
    batches = [seeds]
    for _ in range(ROUNDS):
        batches.append(
            extended_once(batches[-1], partners, _extensions(grammar), probe, grammar, rng)
        )
    return Population.stack(batches)


def extended_once(
    terms: Population,
    partners: Population,
    extensions: Extensions,
    probe: Callable[[Population], Tensor],
    grammar: Grammar,
    rng: Random,
) -> Population:
    """As many trees as `terms`, each of which is one of those in one of the `extensions`."""
    (forms, kinds, odds), count, values = extensions, len(terms), probe(terms)
    usable = values.isfinite().all(1) & (terms.sizes <= LARGEST_TERM - 2)
    row = rng.weighted(usable + 1e-6, count)
    form, partner = rng.weighted(odds, count), rng.below(len(partners), count)
    partner_sizes = probe(partners).abs().median(1).values[partner]
    c, d = _constants(kinds[form], values[row], partner_sizes, rng)
    parts = [terms[row], partners[partner], grammar.constant(c), grammar.constant(d)]
    return trimmed(substitute(forms[form], parts), LARGEST_TERM)


def _constants(
    kind: Tensor, values: Tensor, partner_size: Tensor, rng: Random
) -> tuple[Tensor, Tensor]:
    count = len(kind)
    met = values.gather(1, rng.below(values.shape[1], count, 1))[:, 0]  # one that the term takes
    factor = rng.sign(count) * rng.normal(count).exp()
    c = 1.3 * factor / values.std(1)
    wave = c.sign() * 0.5 * WAVES ** rng.uniform(count) / values.std(1)
    c = c.where((kind == WINDOW) | rng.happens(0.6, count), factor / values.abs().mean(1))
    c = (factor * met / partner_size).where(kind == RATIO, c)
    c = wave.where(kind == WAVE, c)
    c = (1.5 * rng.normal(count)).where(kind == EXPONENT, c)
    shift = (met * factor).where(rng.happens(0.8, count), -met)
    shift = (1.5 * rng.normal(count)).where(kind == POWER, shift)
    return c, (-c * met).where(kind == WINDOW, met.where(kind == THRESHOLD, shift))
