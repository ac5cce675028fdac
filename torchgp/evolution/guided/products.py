"""Builds sums and products of many trees, in the operators that a grammar allows."""

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CONSTANT, DIV, FIXED, MUL, PAD
from torchgp.engine.editing import compact, substitute
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population

_POWERS = {
    1.0: ("a",),
    2.0: ("a**2", "a**b", "a*a"),
    3.0: ("a**3", "a**b", "a*a*a"),
    4.0: ("a**b", "(a**2)**2", "a*a*a*a"),
    0.5: ("sqrt(a)", "a**b"),
    1.5: ("a**b", "a*sqrt(a)"),
}


def _chain(first: Population, operands: Population, joins: Tensor) -> Population:
    """`first`, joined in turn to each of its operands whose code in `joins` (programs, operands)
    is not padding. `operands` holds those, program by program."""
    slots = (joins != PAD).flatten()
    codes = joins.new_zeros(len(slots), operands.width + 1)
    constants = torch.zeros_like(codes, dtype=torch.float64)
    codes[slots, :-1], constants[slots, :-1] = operands.codes, operands.constants
    codes[:, -1] = joins.flatten()
    shape = (len(joins), joins.shape[1] * codes.shape[1])
    return compact(
        first,
        torch.cat([first.codes, codes.view(shape)], 1),
        torch.cat([first.constants, constants.view(shape)], 1),
    )


def weighted_sum(
    offset: Tensor, terms: Population, index: Tensor, weights: Tensor, grammar: Grammar
) -> Population:
    """offset + the sum of weights * terms[index], both (programs, terms). Zeros are left out."""
    used = weights != 0
    parts = [terms[index[used]], grammar.constant(weights[used])]
    scaled = substitute(grammar.forms(["a*b"])[torch.zeros_like(index[used])], parts)
    first = grammar.leaves(torch.where(offset == 0, FIXED, CONSTANT), offset)
    return _chain(first, scaled, ADD * used)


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
    power = exponents.where(~divides, -exponents)[used]
    texts = ["a**b", "exp(a*b)", *(grammar.spelling(*each) or "a**b" for each in _POWERS.values())]
    matches = (power[:, None] == power.new_tensor(list(_POWERS))) & fixed[used][:, None]
    found, which = matches.max(1)
    form = (2 + which).where(found, exponential[used].long())
    exponent = grammar.leaves(torch.where(fixed[used], FIXED, CONSTANT), power)
    raised = substitute(grammar.forms(texts)[form], [factors[index[used]], exponent], uses=4)
    return _chain(first, raised, torch.where(divides, DIV, MUL) * used)
