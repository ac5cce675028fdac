"""Separability and symmetry, read from the derivatives of a formula that fits well.

The formula may be long and wrong, yet show that the target is a power of one variable, or that two
variables act only through their product or difference. A library in those terms reaches further.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.editing import substitute
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.evolution.guided.products import power_product

_STEP = 1e-5  # of a central difference, relative to the variable's spread
#: Ways to combine a and b: the form, and the power of b in a product or else its sign in a sum.
_PRODUCTS = (("a*b", 1.0), ("a/b", -1.0), ("a*b**2", 2.0), ("a/b**2", -2.0))
_SUMS = (("a + b", 1.0), ("a - b", -1.0))


class Reduction(NamedTuple):
    """The target is about `factor` times some function of `arguments`."""

    factor: Population  # one program
    arguments: Population


def reduce_variables(
    model: Callable[[Tensor], Tensor],
    X: Tensor,
    columns: list[int],
    tolerance: float,
    grammar: Grammar,
) -> Reduction | None:
    """`model` maps rows to values and uses `columns`. None if that shows nothing to reduce.

    A relation between derivatives may be off by `tolerance` on the median row.
    """
    steps = torch.zeros_like(X[: len(columns)]) if len(X) >= len(columns) > 0 else None
    if steps is None or not grammar.has("div"):
        return None
    steps[range(len(columns)), columns] = step = _STEP * X[:, columns].std(0, correction=0)
    shifted = torch.cat([X[None], X + steps[:, None], X - steps[:, None]])
    value, above, below = (
        model(shifted.flatten(0, 1)).view(-1, len(X)).split([1, *[len(columns)] * 2])
    )
    slopes = list((above - below) / (2 * step[:, None] * value))  # of the model's logarithm
    values = list(X[:, columns].T)
    trees = [grammar.variable(torch.tensor([column], device=X.device)) for column in columns]
    bases, exponents = [], []

    def take_out(place: int, exponent: Tensor) -> None:
        bases.append(trees.pop(place))
        exponents.append((2 * exponent).round() / 2)
        del slopes[place], values[place]

    while len(trees) > 1:
        slope = torch.stack(slopes)
        elasticity = slope * torch.stack(values)
        error, power = _constancy(elasticity)
        if error.min() < tolerance / 3:
            take_out(place := int(error.argmin()), power[place])
            continue
        # The relation between a's derivative and b's for each form: (forms, a, b).
        k = slope.new_tensor([each for _, each in _PRODUCTS + _SUMS])[:, None, None, None]
        product, power = _constancy(elasticity - k[: len(_PRODUCTS)] * elasticity[:, None])
        mismatch = slope - k[len(_PRODUCTS) :] * slope[:, None]
        total = (mismatch / slope).abs().nanmedian(3).values
        misfit = torch.cat([product / _spread(elasticity).clamp(max=1), total])
        misfit = (misfit + torch.eye(len(trees), device=X.device)).nan_to_num(1.0)
        if not misfit.min() < tolerance:
            break
        form, pair = divmod(int(misfit.argmin()), len(trees) ** 2)
        (a, b), (text, sign) = divmod(pair, len(trees)), (_PRODUCTS + _SUMS)[form]
        spelt = grammar.spelling(text, text.replace("b**2", "(b*b)"))
        if spelt is None:
            break
        trees[a] = substitute(grammar.forms([spelt]), [trees[a], trees[b]])
        if form < len(_PRODUCTS):
            values[a] = values[a] * values[b] ** sign
            slopes[a] = elasticity[a] / values[a]
            take_out(b, power[form, a, b])
        else:
            values[a] = values[a] + sign * values[b]
            take_out(b, slope.new_zeros(()))

    if len(trees) == X.shape[1]:
        return None
    factor = grammar.constant(X.new_ones(1))
    if bases:
        index = torch.arange(len(bases), device=X.device)[None]
        factor = power_product(
            factor, Population.stack(bases), index, torch.stack(exponents)[None], grammar
        )
    return Reduction(factor, Population.stack(trees))


def _spread(rows: Tensor) -> Tensor:
    return (rows - rows.nanmedian(-1, keepdim=True).values).abs().nanmedian(-1).values


def _constancy(rows: Tensor) -> tuple[Tensor, Tensor]:
    """How far the values along the last axis are from a whole or half number; their median."""
    middle = rows.nanmedian(-1).values
    error = (rows - (2 * middle[..., None]).round() / 2).abs().nanmedian(-1).values
    return error.nan_to_num(1.0), middle
