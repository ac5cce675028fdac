"""Builds sums and products of many trees, in the operators that a grammar allows."""

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CONSTANT, DIV, FIXED, MUL, PAD
from torchgp.engine.editing import apply, compact, substitute
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.engine.shapes import select, table

_POWERS = {
    1.0: ("a",),
    2.0: ("a**2", "a**b", "a*a"),
    3.0: ("a**3", "a**b", "a*a*a"),
    4.0: ("a**b", "(a**2)**2", "a*a*a*a"),
    0.5: ("sqrt(a)", "a**b"),
    1.5: ("a**b", "a*sqrt(a)"),
}


def _chain(first: Population, operands: Population, places: Tensor, joins: Tensor) -> Population:
    """`first`, joined in turn to its operands by the codes in `joins` (programs, operands).

    `operands` are those at `places` in the flattened `joins`; where that is padding there is none.
    """
    codes = joins.new_zeros(joins.numel(), operands.width + 1)
    constants = torch.zeros_like(codes, dtype=torch.float64)
    codes[places, :-1] = operands.codes * (joins.flatten()[places, None] != PAD)
    constants[places, :-1] = operands.constants
    codes[:, -1] = joins.flatten()
    shape = (len(joins), joins.shape[1] * codes.shape[1])
    codes = torch.cat([first.codes, codes.view(shape)], 1)
    return compact(first, codes, torch.cat([first.constants, constants.view(shape)], 1))


def weighted_sum(
    offset: Tensor, terms: Population, index: Tensor, weights: Tensor, grammar: Grammar
) -> Population:
    """offset + the sum of weights * terms[index], both (programs, terms). Zeros are left out."""
    used = weights != 0
    places = select(used.flatten())
    scaled = apply(MUL, terms[index.flatten()[places]], grammar.constant(weights.flatten()[places]))
    first = grammar.leaves(torch.where(offset == 0, FIXED, CONSTANT), offset)
    return _chain(first, scaled, places, ADD * used)


def power_product(
    first: Population,
    factors: Population,
    index: Tensor,
    exponents: Tensor,
    grammar: Grammar,
    exponential: Tensor | None = None,
) -> Population:
    """first * the product of factors[index] ** exponents, both (programs, factors).

    Whole and half exponents are fixed. Where `exponential` holds, the base is exp(factor).
    """
    used = exponents != 0
    exponential = torch.zeros_like(used) if exponential is None else exponential
    fixed = (exponents * 2 == (exponents * 2).round()) & ~exponential
    divides = fixed & (exponents < 0) & grammar.has("div")
    places = select(used.flatten())
    power, fixed, exponential, index = (
        each.flatten()[places]
        for each in (exponents.where(~divides, -exponents), fixed, exponential, index)
    )
    texts = ["a**b", "exp(a*b)", *(grammar.spelling(*each) or "a**b" for each in _POWERS.values())]
    named = table(tuple(_POWERS), grammar.device, power.dtype)
    found, which = ((power[:, None] == named) & fixed[:, None]).max(1)
    forms = grammar.forms(texts)[(2 + which).where(found, exponential.long())]
    exponent = grammar.leaves(torch.where(fixed, FIXED, CONSTANT), power)
    raised = substitute(forms, [factors[index], exponent])
    return _chain(first, raised, places, torch.where(divides, DIV, MUL) * used)
