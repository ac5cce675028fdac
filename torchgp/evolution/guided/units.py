"""Dimensional analysis: a law is a product with the target's unit, times a function of products
that have none. A library in those terms holds nothing whose units disagree.
"""

import numpy as np
import torch

from torchgp.engine.codes import FIXED
from torchgp.engine.grammar import Grammar
from torchgp.evolution.guided.products import power_product
from torchgp.evolution.guided.symmetry import Reduction
from torchgp.evolution.randomness import Random
from torchgp.language.units import unitless_products
from torchgp.rewriting.simplify import merge_constants

JITTER = 2.5  # exponents' worth, by which chance reorders the products


def reduce_by_units(columns: list[int], grammar: Grammar, rng: Random) -> Reduction | None:
    """One of the many such reductions of `columns`, simple ones more often."""
    rule = grammar.dimensions
    if rule is None or rule.targets[0] is None:
        return None
    known = {column: unit for column in columns if (unit := rule.inputs[column]) is not None}
    products = unitless_products(tuple(tuple(each) for each in (*known.values(), rule.targets[0])))
    costs = [abs(each).sum() + JITTER * rng.number() for each in products]
    factor, basis = None, list[np.ndarray]()
    for *powers, of_target in products[np.argsort(costs)]:
        if of_target and factor is None:
            factor = -np.array(powers) / of_target
        elif not of_target and np.linalg.matrix_rank(np.array([*basis, powers])) > len(basis):
            basis.append(
                np.array(powers) * (1 if rng.number() < 0.5 or sum(map(bool, powers)) == 1 else -1)
            )
    if factor is None or not known:
        return None
    exponents = torch.tensor(np.array([factor, *basis]), device=grammar.device)
    exponents, index = exponents.sort(dim=1, descending=True, stable=True)
    variables = grammar.variable(torch.tensor(list(known), device=grammar.device))
    one = grammar.leaves(torch.full_like(index[:, 0], FIXED), torch.ones_like(index[:, 0]))
    found = merge_constants(power_product(one, variables, index, exponents, grammar), grammar)
    return Reduction(found[:1], found[1:])
