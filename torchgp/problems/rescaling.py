"""A target whose squares pass float64's range is searched in a larger or smaller unit."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS

LARGEST = 1e150  # a sum of many such squares still fits
_INSPECTED = 4096  # rows


def scale_for(y: Tensor) -> float:
    """1 for an ordinary column. Otherwise a power of ten near its median, or as its peak needs."""
    most = max(float(y.max()), -float(y.min()))
    if most == 0 or 1 / LARGEST < most < LARGEST:
        return 1.0
    middle = float(y[:: max(len(y) // _INSPECTED, 1)].abs().median()) or most
    digits = max(math.floor(math.log10(middle)), math.ceil(math.log10(most) - math.log10(LARGEST)))
    return float(f"1e{max(digits, -307)}")


def times(formula: Expression, factors: Sequence[float]) -> Expression:
    """With each member multiplied by its factor."""
    if all(factor == 1 for factor in factors):
        return formula
    pairs = zip(formula.members, factors, strict=True)
    nodes = tuple(n for each, factor in pairs for n in (*each.nodes, factor, OPERATORS["mul"]))
    own = {op.name: op for op in (*formula.operators, *formula.functions)}
    return replace(
        Tidier(OPERATORS | own, ()).tidy(replace(formula, nodes=nodes)), functions=formula.functions
    )
