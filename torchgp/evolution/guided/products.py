"""Builds sums and products of many trees, in the operators that a grammar allows."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.grammar import Grammar
from torchgp.engine.kernels import kernel
from torchgp.engine.population import Population

_POWERS = {
    1.0: ("a",),
    2.0: ("a**2", "a**b", "a*a"),
    3.0: ("a**3", "a**b", "a*a*a"),
    4.0: ("a**b", "(a**2)**2", "a*a*a*a"),
    0.5: ("sqrt(a)", "a**b"),
    1.5: ("a**b", "a*sqrt(a)"),
}


def weighted_sum(offset: Tensor, terms: Population, index: Tensor, weights: Tensor) -> Population:
    """offset + the sum of weights * terms[index], both (programs, terms). Zeros are left out."""
    return terms.with_nodes(
        *kernel("library", "weighted_sum")(offset, *terms.nodes, index, weights)
    )


def power_product(
    first: Population,
    factors: Population,
    index: Tensor,
    exponents: Tensor,
    grammar: Grammar,
    exponential: Tensor | None = None,
) -> Population:
    """The constant `first` * the product of factors[index] ** exponents, both (programs, factors).

    Whole and half exponents are fixed. Where `exponential` holds, the base is exp(factor).
    """
    exponential = torch.zeros_like(index, dtype=torch.bool) if exponential is None else exponential
    powers = index, exponents.double(), exponential
    forms = *_power_forms(grammar).nodes, np.array(list(_POWERS)), grammar.has("div")
    leading = (each[:, 0] for each in first.nodes)
    found = kernel("library", "power_product")(*leading, *factors.nodes, *powers, *forms)
    return factors.with_nodes(*found)


@lru_cache(maxsize=16)
def _power_forms(grammar: Grammar) -> Population:
    named = (grammar.spelling(*each) or "a**b" for each in _POWERS.values())
    return grammar.forms(["a**b", "exp(a*b)", *named])
