"""The rule that a formula's units agree."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import CONSTANT, FIRST_OPERATOR, FIRST_VARIABLE, FIXED, POW, Vocabulary
from torchgp.engine.linking import link, link_outputs
from torchgp.engine.primitives import ELSE
from torchgp.engine.trees import Trees
from torchgp.language.units import Floats, Scaling, scaling

_APART = 1e-6


class Dimensions:
    """A dimension is one number, a random mix of its exponents. NaN stands for any dimension."""

    def __init__(
        self,
        inputs: Sequence[Floats | None],  # the exponents of each column, where they are known
        targets: Sequence[Floats | None],
        unitless_constants: bool,
        vocabulary: Vocabulary,
        architecture: Architecture,
        device: torch.device,
    ) -> None:
        def mixed(exponents: Floats | None) -> float:
            if exponents is None:
                return np.nan
            return float(exponents @ np.random.default_rng(0).uniform(1, 2, len(exponents)))

        self.inputs, self.targets, self.architecture = inputs, targets, architecture
        self._wanted = [mixed(each) for each in targets]
        # By code: a leaf's dimension, two powers, and whether arguments are alike, or unitless.
        table = np.zeros((FIRST_VARIABLE + len(inputs), 5))
        table[FIRST_VARIABLE:, 0] = [mixed(each) for each in inputs]
        table[[CONSTANT, FIXED], 0] = 0 if unitless_constants else np.nan
        for code, op in enumerate(vocabulary.operators, FIRST_OPERATOR):
            if op.arity > 2:  # an opaque operator, whose result may have any unit
                table[code, 1:3] = np.nan
            elif op.body is None:
                rule = Scaling((1.0, 1.0), alike=True) if op is ELSE else scaling(op)
                table[code, 1:] = rule.powers[0], rule.powers[-1] * (op.arity == 2), *rule[1:]
        self._table = torch.tensor(table, device=device)

    def __call__(self, individuals: Trees) -> Tensor:
        outputs = link_outputs(individuals, self.architecture)
        verdicts = [self._agrees(o.trees, d) for o, d in zip(outputs, self._wanted, strict=True)]
        return torch.stack(verdicts).all(0)

    def agree_within(self, trees: Trees, output: int | None = None) -> Tensor:
        """(trees,): the rule for subtrees, whose results have any unit, or that of an `output`."""
        return self._agrees(link(trees).trees, np.nan if output is None else self._wanted[output])

    def _agrees(self, trees: Trees, wanted: float) -> Tensor:
        codes, width = trees.codes.flatten(), trees.width
        (inner,) = trees.arities.flatten().nonzero().T
        depths, order = trees.depths.flatten()[inner].sort(descending=True)
        inner, last = inner[order], inner[order] - 1
        first = trees.starts.flatten()[last] + inner // width * width - 1
        first = first.where(trees.arities.flatten()[inner] > 1, last)
        found = self._table[:, 0][codes]
        _, of_first, of_last, alike, unitless = self._table[codes[inner]].T
        fixed_power = (codes[inner] == POW) & (codes[last] == FIXED)
        of_first = trees.constants.flatten()[last].where(fixed_power, of_first)
        alike, unitless = alike > 0, (unitless > 0) & ~fixed_power

        levels = depths.unique_consecutive(return_counts=True)[1].tolist()
        columns = (inner, first, last, of_first, of_last, alike)
        for node, left, right, p, q, same in zip(*(c.split(levels) for c in columns), strict=True):
            a, b = found[left], found[right]
            product = (p * a).where(p != 0, 0.0) + (q * b).where(q != 0, 0.0)
            found[node] = (p * a.fmax(b)).where(same & (p != 0), product.masked_fill(same, 0))
        a, b = found[first], found[last]
        wrong = alike & ((a - b).abs() > _APART) | unitless & (a.abs().fmax(b.abs()) > _APART)
        result = found.view_as(trees.codes).gather(1, trees.sizes[:, None] - 1)[:, 0]
        return ~((result - wanted).abs() > _APART).index_fill(0, inner[wrong] // width, True)
