"""The expressions that a relation treats as variables, beside the inputs themselves."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import CODE, CONSTANT
from torchgp.engine.editing import substitute, subtree, trimmed
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.guided.contexts import snapped
from torchgp.evolution.guided.invention import (
    EXPONENT,
    NONE,
    POWER,
    RATIO,
    SCALE,
    SHIFT,
    WAVE,
    WINDOW,
    Extension,
    Extensions,
    extended_once,
)
from torchgp.evolution.guided.proposals import real_places
from torchgp.evolution.guided.small_expressions import functions
from torchgp.evolution.randomness import Random
from torchgp.rewriting.simplify import merge_constants

LARGEST_ARGUMENT, LARGEST_ATOM, MOST_CONSTANTS = 11, 15, 3
REUSED_ARGUMENTS, REUSED_FUNCTIONS = 0.35, 0.25  # the shares that are parts of good formulas
_RATIONAL = ("add", "sub", "mul", "div", "neg", "inv", "square", "cube")
_INNER: tuple[Extension, ...] = (
    *(("a", NONE, 8.0), ("a**2", NONE, 1.5), ("1/a", NONE, 0.7), ("a**c", EXPONENT, 0.7)),
    *(("(a + d)**2", SHIFT, 1.0), ("1/(a + d)", SHIFT, 0.7), ("a*b", NONE, 1.5)),
    *(("a/b", NONE, 1.5), ("sqrt(a)", NONE, 0.5), ("a + c*b", RATIO, 0.5)),
)


@lru_cache(maxsize=8)
def _extensions(grammar: Grammar) -> tuple[Extensions, Extensions]:
    """Those that make an argument, and those that make an atom of it."""
    outer: list[Extension] = [("a**c", EXPONENT, 1.0), ("(1 + c*a)**d", POWER, 0.4)]
    for op in functions(grammar):
        name, odds = op.name, math.exp(-op.rarity)
        if name in _RATIONAL:
            continue
        outer.append((f"{name}(a)", NONE, odds))
        if name in ("sqrt", "cbrt", "abs", "log"):
            outer.append((f"{name}(1 + c*a)", SCALE, odds))
        elif name in ("sin", "cos"):
            outer += [(f"{name}(c*a)", WAVE, odds / 2), (f"{name}(c*a + d)", WINDOW, odds / 2)]
        else:
            outer.append((f"{name}(c*a)", SCALE, 4 * odds))
    return Extensions.of(_INNER, grammar), Extensions.of([("a", NONE, 1e-3), *outer], grammar)


class Atoms(NamedTuple):
    """What the trials of a batch choose from."""

    inputs: Population
    varied: Population  # the square of each input, and then the root of each
    functions: Population
    arguments: Population  # of each function


def atoms_for(
    inputs: Population,
    count: int,
    donors: Population,
    probe: Callable[[Population], Tensor],
    grammar: Grammar,
    rng: Random,
) -> Atoms:
    """With up to `count` functions of small expressions. Some are, or take, parts of `donors`."""
    forms = grammar.forms([text for text in ("a**2", "sqrt(a)") if grammar.spelling(text)])
    form, place = torch.cartesian_prod(torch.arange(len(forms)), torch.arange(len(inputs))).T
    varied = substitute(forms[form], [inputs[place]])
    own, inside = _parts(donors[rng.below(len(donors), count)], grammar, rng)
    inner, outer = _extensions(grammar)
    given = inputs[rng.below(len(inputs), count)]
    arguments = extended_once(given, inputs, inner, probe, grammar, rng)
    arguments = inside.where(rng.happens(REUSED_ARGUMENTS, count), arguments)
    made = extended_once(trimmed(arguments), inputs, outer, probe, grammar, rng)
    made = own.where(rng.happens(REUSED_FUNCTIONS, count), made)
    sound = (made.sizes <= LARGEST_ATOM) & ((made.codes == CONSTANT).sum(1) <= MOST_CONSTANTS)
    made = trimmed(made[sound & (made.sizes > 1)])
    values = probe(made)
    made = made[values.isfinite().all(1) & (values.std(1) > 1e-4 * values.abs().mean(1))]
    # The smallest subtree that holds all of a function's variables.
    variables = made.contained(made.is_variable)
    node = (variables == variables.amax(1, keepdim=True)).long().argmax(1)
    return Atoms(inputs, varied, made, subtree(made, node))


def _parts(donors: Population, grammar: Grammar, rng: Random) -> tuple[Population, Population]:
    """From each donor a function, and an inner expression."""
    donors = merge_constants(snapped(donors, rng), grammar)
    sizes = donors.positions - donors.starts + 1
    usable = (donors.arities > 0) & real_places(donors, grammar)
    rational = torch.isin(donors.codes, donors.codes.new_tensor([CODE[n] for n in _RATIONAL]))
    is_function = usable & ~rational
    odds = usable * (1.0 + 3 * is_function.gather(1, donors.parents))
    nodes = is_function & (sizes <= LARGEST_ATOM), odds * (sizes <= LARGEST_ARGUMENT)
    own, inside = (subtree(donors, rng.among(each)) for each in nodes)
    return own, inside
