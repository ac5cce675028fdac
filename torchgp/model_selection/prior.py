"""The one prior: what it costs to state a formula, whatever the units of the data.

The prices are in nats. They were calibrated on the held-out error of small measured tables and on
the recovery of noisy laws: lower ones buy terms that fit the noise, and higher ones underfit.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import CONSTANT, DIV, FIRST_VARIABLE, FIXED, MUL
from torchgp.engine.data import Data
from torchgp.engine.editing import compact
from torchgp.engine.grammar import CONSTANT_NATS, NODE_NATS, Grammar
from torchgp.engine.population import Population
from torchgp.language.algebra import numbers
from torchgp.model_selection.vicinity import Vicinity
from torchgp.problems.classification import ClassScorer
from torchgp.problems.groups import GroupScorer
from torchgp.problems.rows import RowScorer

#: Before the data is seen, a constant is known to within this many times its size.
PRIOR_WIDTH = 3.0
#: A factor that the units call for, and that a formula lacks, has been set to 1. That costs this
#: much, so it pays only where the data fixes the factor closely.
FACTOR_OF_ONE = 6.5
INFORMING_ROWS = 512  # stand for all, in judging how finely the constants are fixed


class Traits(NamedTuple):
    """What a formula pays for. Each is (programs,), or in `PRICES` the price of one."""

    operators: Tensor | float  # the grammar's nats, less those of factors
    variables: Tensor | float  # the nats of choosing their columns
    constants: Tensor | float  # fitted ones
    round_numbers: Tensor | float  # their nats
    precision: Tensor | float  # the nats that state the constants as finely as the data does
    group_constants: Tensor | float  # those beyond the first group's
    crowding: Tensor | float  # grows without end as the constants come to outnumber the rows
    turns: Tensor | float  # from rising to falling, along an input
    new_sign: Tensor | float  # just outside the rows
    waves: Tensor | float
    wild_near: Tensor | float  # just outside the rows
    wild_between: Tensor | float
    #: The rows' worth of accuracy that a wild formula is not trusted with.
    distrust: Tensor | float


PRICES = Traits(0.7, 0.9, 0.5, 1.0, 1.0, 1.0, 1.0, 1.5, 3.0, 7.0, 4.0, 10.0, 1.0)
#: On noisy data, being wild costs this much for each row too, as would a loss that is 30% higher.
WILD_NATS_PER_ROW = 0.13
#: A wave that the rows' spacing cannot resolve explains nothing, unless it explains nearly all.
ALIAS_NATS_PER_ROW = 1.0


def nats(found: Traits) -> Tensor:
    """(programs,): the price of these traits."""
    total = sum(price * amount for price, amount in zip(PRICES, found, strict=True))
    assert isinstance(total, Tensor)
    return total.nan_to_num(torch.inf, torch.inf)


def traits(
    programs: Population, scorer: RowScorer, data: Data, vicinity: Vicinity, noisiness: float
) -> Traits:
    """Of `programs`, which are fitted to `data`. `noisiness` is from 0, for clean data, to 1."""
    grammar, rows = scorer.grammar, scorer.observations(data)
    constants, fitted = (programs.codes == CONSTANT).sum(1), scorer.parameters(programs, data)
    (wild_near, erratic), wild_between = (
        vicinity.faults(programs),
        vicinity.is_wild_between(programs),
    )
    (waves, too_fast), (turns, new_sign) = vicinity.waves(programs), vicinity.trends(programs)
    distrust = rows * (
        WILD_NATS_PER_ROW * noisiness * (wild_near | wild_between).double()
        + ALIAS_NATS_PER_ROW * too_fast
    )
    impossible = erratic | (fitted >= max(rows, 2))
    if data.loss.name == "poisson":
        impossible |= vicinity.goes_negative(programs)
    return Traits(
        _operator_nats(programs, grammar),
        programs.is_variable.sum(1) * math.log(len(grammar.vocabulary.variables) or 1),
        constants,
        round_number_nats(programs),
        _precision(programs, scorer, data),
        fitted - constants,
        0.5 * fitted * (rows + 1) / (rows - fitted).clamp(min=0.5),
        turns,
        new_sign,
        waves,
        wild_near,
        wild_between,
        distrust.masked_fill(impossible, torch.inf),
    )


def round_number_nats(programs: Population, most: float = 25.0) -> Tensor:
    """(programs,): the nats that name the fixed constants, at `most` for each."""
    fixed, prices = programs.codes == FIXED, torch.zeros_like(programs.constants)
    values = programs.constants[fixed].tolist()
    prices[fixed] = prices.new_tensor([min(numbers.nats(value), most) for value in values])
    return prices.sum(1)


def _operator_nats(programs: Population, grammar: Grammar) -> Tensor:
    """A fitted factor comes and goes with the units, so the node that joins it is free."""
    codes, prices = programs.codes, grammar.node_nats[programs.codes]
    above = codes.gather(1, programs.parents)
    factors = (codes == CONSTANT) & ((above == MUL) | (above == DIV))
    dearer = grammar.node_nats[CONSTANT] - CONSTANT_NATS - NODE_NATS  # by the user's `complexity`
    choice = 0.5 * math.log(len(grammar.vocabulary.variables) or 1) * programs.is_variable
    return (prices.where(~programs.is_constant, dearer) - NODE_NATS * factors - choice).sum(1)


def _precision(programs: Population, scorer: RowScorer, data: Data) -> Tensor:
    """Laplace's Occam factor: the logarithm of how far the data narrows the constants' range.

    It is large for a frequency or a pole that had to be just so. Each change of units that the
    constants cannot follow counts as one more constant.
    """
    if isinstance(scorer, ClassScorer):  # where classes are parted, the data fixes no size
        return 0.5 * math.log(len(data)) * (programs.codes == CONSTANT).sum(1)
    some = data if isinstance(scorer, GroupScorer) else data.thinned(INFORMING_ROWS)
    probed, meaning = _with_unit_factors(programs, scorer.grammar)
    tuned = probed.codes == CONSTANT
    information = scorer.information(probed, some, tuned)
    assert information is not None
    # From the probed constants to the logarithms of the program's own, and of each unit.
    own = tuned & (meaning < 0)
    count, units = int(own.sum(1).max()), meaning[meaning >= 0].unique()
    place = (own.cumsum(1) - 1).where(own, count + torch.searchsorted(units, meaning))
    change = information.new_zeros(len(probed), information.shape[1], count + len(units))
    owner = tuned.nonzero()[:, 0]
    change[owner, tuned.cumsum(1)[tuned] - 1, place[tuned]] = probed.constants[tuned]
    gram = change.mT @ information @ change * (PRIOR_WIDTH**2 * len(data) / len(some))
    usable = gram.isfinite().flatten(1).all(1)
    gram = gram.where(usable[:, None, None], 0.0)

    sizes, axes = torch.linalg.eigh(gram[:, :count, :count])
    total = 0.5 * sizes.clamp(min=0).log1p().sum(1)
    if len(units):
        ridge = 1e-13 * gram.diagonal(dim1=1, dim2=2).amax(1, keepdim=True) + 1e-300
        followed = axes.mT @ gram[:, :count, count:] / (sizes.abs() + ridge).sqrt()[..., None]
        left = torch.linalg.eigvalsh(gram[:, count:, count:] - followed.mT @ followed)
        left = left.where(left > 1e3 * ridge, 0.0)
        fitting = (PRICES.constants + PRICES.crowding) * left / (1 + left)
        total += (0.5 * left.log1p() + fitting).clamp(max=FACTOR_OF_ONE).sum(1)
    return total.where(usable, torch.inf)


def _with_unit_factors(programs: Population, grammar: Grammar) -> tuple[Population, Tensor]:
    """With a tuned factor of 1 on each variable and each output; and for each node, the code of
    the variable or the number of the output whose unit it is, or else -1.
    """
    codes, anatomy = programs.codes, grammar.anatomy
    if anatomy.is_template or anatomy.subroutines or len(grammar.sorts.types) > 1:
        return programs, torch.full_like(codes, -1)
    roots = (programs.parents == programs.positions) & (codes != 0)
    layers = [(codes, programs.constants, 0 * codes)]
    for marks, unit in ((programs.is_variable, codes), (roots, programs.parts % FIRST_VARIABLE)):
        layers.append((CONSTANT * marks, marks.double(), 1 + unit))
        layers.append((MUL * marks, 0 * programs.constants, 0 * codes))
    nodes, constants, units = (torch.stack(each, 2) for each in zip(*layers, strict=True))
    return compact(programs, nodes, constants), compact(
        programs, nodes, units.double()
    ).constants.long() - 1
