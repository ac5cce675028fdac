"""The one prior: what it costs to state a formula, whatever the units of the data.

The prices are in nats. They were calibrated on the held-out error of small measured tables and on
the recovery of noisy laws: lower ones buy terms that fit the noise, and higher ones underfit.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.codes import CODE, CONSTANT, DIV, FIRST_VARIABLE, FIXED, MUL, POW
from torchgp.engine.data import Data
from torchgp.engine.editing import compact
from torchgp.engine.grammar import NODE_NATS, Grammar
from torchgp.engine.population import Population
from torchgp.language.algebra import numbers
from torchgp.language.operators import OPERATORS
from torchgp.model_selection.probes import Probes, bare_waves
from torchgp.problems.classification import ClassScorer
from torchgp.problems.groups import GroupScorer
from torchgp.problems.rows import RowScorer

#: Before the data is seen, a constant is known to within this many times its size.
PRIOR_WIDTH = 3.0
#: A factor that the units call for, and that a formula lacks, has been set to 1. That costs this
#: much, so it pays only where the data fixes the factor closely.
FACTOR_OF_ONE = 6.5
ACCIDENT_NATS = 1.5  # by which, on coarser data, it costs more than the factor would if fitted
COMMON_RARITY = 0.5
COARSE_NATS, MOST_FINENESS = 6.0, 4.0
_ALGEBRAIC = tuple(CODE[name] for name in ("neg", "inv", "square", "cube"))
_STEEP = tuple(CODE[name] for name in ("exp", "tanh", "atan", "asin", "acos"))
INFORMING_ROWS = 512  # stand for all, in judging how finely the constants are fixed


class Traits(NamedTuple):
    """What a formula pays for. Each is (programs,), or in `PRICES` the price of one."""

    nodes: Tensor | float  # operators and variables; a fitted factor's multiplication is free
    rarity: Tensor | float  # of the operators
    nesting: Tensor | float  # functions within functions
    columns: Tensor | float  # the nats of choosing them
    #: Fitted ones, times the nats by which the data is more precise than a coarse table. The finer
    #: the data, the more sizes a term could have had, and the more terms could fit by chance.
    constants: Tensor | float
    round_numbers: Tensor | float  # their nats
    precision: Tensor | float  # the nats that state the constants as finely as the data does
    group_constants: Tensor | float  # those beyond the first group's
    crowding: Tensor | float  # grows without end as the constants come to outnumber the rows
    turns: Tensor | float  # from rising to falling, along an input
    new_sign: Tensor | float  # just outside the rows
    waves: Tensor | float
    wild_far: Tensor | float  # well outside the rows
    wild_in_box: Tensor | float  # at the corners of the rows' box, as far as the fit is rough
    wild_near: Tensor | float  # just outside the rows
    wild_between: Tensor | float
    #: The rows' worth of accuracy that a wild formula is not trusted with.
    distrust: Tensor | float


PRICES = Traits(
    nodes=0.95,
    rarity=1.0,
    nesting=0.5,
    columns=0.5,
    constants=0.8,
    round_numbers=1.0,
    precision=0.75,
    group_constants=0.3,
    crowding=1.0,
    turns=2.0,
    new_sign=5.0,
    waves=9.0,
    wild_far=5.0,
    wild_in_box=10.0,
    wild_near=4.0,
    wild_between=10.0,
    distrust=1.0,
)
#: A label says less than a number, so far more forms part a few rows equally well, and the one
#: that does it best has the least margin. A classifier's form costs this many times as much.
CLASSIFIER = 2.5
BARE_DISCOUNT = 0.45  # of a wave with no frequency to try, such as the sine of an angle
#: On noisy data, being wild costs this much for each row too, as would a loss that is 30% higher.
WILD_NATS_PER_ROW = 0.13
#: A law may well explode at a corner of the rows' box. A formula that leaves this share of the
#: variance `unexplained` is no law, and would only fail on an unusual row.
ROUGH = 0.05
#: A wave that the rows' spacing cannot resolve explains nothing, unless it explains nearly all.
ALIAS_NATS_PER_ROW = 1.0


def nats(found: Traits) -> Tensor:
    """(programs,): the price of these traits."""
    total = sum(price * amount for price, amount in zip(PRICES, found, strict=True))
    assert isinstance(total, Tensor)
    return total.nan_to_num(torch.inf, torch.inf)


def structure_nats(found: Traits) -> Tensor:
    """(programs,): the price of the form alone."""
    return nats(Traits(*found[:4], *[0.0] * (len(found) - 4)))


def traits(
    programs: Population,
    scorer: RowScorer,
    data: Data,
    probes: Probes,
    noisiness: float,
    constant_nats: float,
    unexplained: float,
) -> Traits:
    """Of `programs`, which are fitted to `data`.

    `noisiness` is from 0, for clean data, to 1. `constant_nats` state a constant that explains all.
    """
    grammar, rows = scorer.grammar, scorer.observations(data)
    constants, fitted = (programs.codes == CONSTANT).sum(1), scorer.parameters(programs, data)
    (wild_near, erratic), wild_between = (
        probes.faults(programs),
        probes.is_wild_between(programs),
    )
    waves, too_fast = probes.waves(programs), probes.is_too_fast(programs)
    turns, new_sign = probes.trends(programs)
    distrust = rows * (
        WILD_NATS_PER_ROW * noisiness * (wild_near | wild_between).double()
        + ALIAS_NATS_PER_ROW * too_fast
    )
    factor = CLASSIFIER if isinstance(scorer, ClassScorer) else 1.0
    nodes, rarity, nesting, columns = (factor * each for each in _structure(programs, grammar))
    impossible = erratic | (fitted >= max(rows, 2))
    if data.loss.name == "poisson":
        impossible |= probes.goes_negative(programs)
    return Traits(
        nodes,
        rarity,
        nesting,
        columns,
        constants * min(max(constant_nats - COARSE_NATS, -1), MOST_FINENESS),
        round_number_nats(programs),
        _precision(programs, scorer, data),
        fitted - constants,
        0.5 * fitted * (rows + 1) / (rows - fitted).clamp(min=0.5),
        turns,
        new_sign,
        waves - BARE_DISCOUNT * bare_waves(programs).sum(1),
        probes.is_wild_far(programs),
        probes.is_wild_in_box(programs) * min(unexplained / ROUGH, 1) ** 2,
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


def _structure(programs: Population, grammar: Grammar) -> tuple[Tensor, ...]:
    """The first four traits."""
    codes, columns = programs.codes, len(grammar.vocabulary.variables) or 1
    above, tuned = codes.gather(1, programs.parents), codes == CONSTANT
    counts = grammar.node_counts[codes]  # 1, but for the user's `complexity`
    # A factor comes and goes with the units, so the node that joins it is not counted.
    nodes = counts - 1.0 * programs.is_constant - 1.0 * (tuned & ((above == MUL) | (above == DIV)))
    rarity = (grammar.node_nats[codes] - NODE_NATS * counts) * (programs.arities > 0)
    # A fitted exponent is as common in science as a square.
    rarity -= tuned * (codes.roll(-1, 1) == POW) * (OPERATORS["pow"].rarity - COMMON_RARITY)
    functions = (programs.arities == 1) & ~torch.isin(codes, codes.new_tensor(_ALGEBRAIC))
    ordered = codes.where(programs.is_variable, 0).sort(1).values
    used = (ordered.diff(dim=1, prepend=0 * ordered[:, :1]) > 0).sum(1).double()
    again = programs.is_variable.sum(1) - used
    return (
        nodes.sum(1),
        rarity.sum(1),
        (functions & (programs.inherited(functions) > 1)).sum(1),
        used * math.log(columns) + again * used.clamp(min=1).log() - (used + 1).lgamma() / 2,
    )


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
    information = scorer.information(probed, some, tuned, programs)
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
        fitting = ACCIDENT_NATS * left / (1 + left)
        total += (0.5 * left.log1p() + fitting).clamp(max=FACTOR_OF_ONE).sum(1)
    return total.where(usable, torch.inf)


def _with_unit_factors(programs: Population, grammar: Grammar) -> tuple[Population, Tensor]:
    """With a tuned factor of 1 on each variable and each output; and for each node, the code of
    the variable or the number of the output whose unit it is, or else -1.
    """
    codes, architecture = programs.codes, grammar.architecture
    if architecture.is_template or architecture.subroutines or len(grammar.nonterminals.types) > 1:
        return programs, torch.full_like(codes, -1)
    roots = (programs.parents == programs.positions) & (codes != 0)
    layers = [(codes, programs.constants, 0 * codes)]
    # An angle with no constant in it is in radians, which are no choice of unit.
    scaled = programs.is_variable & (programs.inherited(bare_waves(programs)) == 0)
    # A factor of 1 in exp(exp(x)) is as much an accident, though no unit calls for another.
    within = torch.isin(codes.roll(-1, 1), codes.new_tensor(_STEEP)) & (programs.arities == 1)
    places = (scaled, codes), (roots, programs.parts), (within, 0 * codes + FIRST_VARIABLE - 1)
    for marks, unit in places:
        layers.append((CONSTANT * marks, marks.double(), 1 + unit))
        layers.append((MUL * marks, 0 * programs.constants, 0 * codes))
    nodes, constants, units = (torch.stack(each, 2) for each in zip(*layers, strict=True))
    return compact(programs, nodes, constants), compact(
        programs, nodes, units.double()
    ).constants.long() - 1
