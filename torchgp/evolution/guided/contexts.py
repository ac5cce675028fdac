"""What is likely right in a long approximation: its round numbers, and its plain terms.

The other terms of a sum only mimic what the law has in their place. Clearing them leaves one site,
at which the data can ask for that in one piece.
"""

from torch import Tensor

from torchgp.engine.chains import chains
from torchgp.engine.codes import ADD, CONSTANT, FIXED, PAD, POW, SUB
from torchgp.engine.editing import compact
from torchgp.engine.population import Population
from torchgp.evolution.randomness import Random

TOLERANCES = (0.002, 0.05)  # within which a constant is taken for a round one, as a share of it
LARGEST_ROUND = 4
PLAIN_NODES = 9  # a term of this size is as likely right as not
FITTED_NODES = 4  # what a constant that is not round counts as, there


def snapped(trees: Population, rng: Random) -> Population:
    """With constants that are nearly small whole numbers, or exponents nearly halves, fixed so."""
    low, high = TOLERANCES
    tolerance = low * (high / low) ** rng.uniform(len(trees), 1)
    per_unit = 1 + (trees.codes.roll(-1, 1) == POW)
    nearest = (trees.constants * per_unit).round() / per_unit
    near = (trees.constants - nearest).abs() < tolerance * nearest.abs()
    near &= (trees.codes == CONSTANT) & (nearest.abs() <= LARGEST_ROUND)
    return trees.with_nodes(
        trees.codes.masked_fill(near, FIXED), nearest.where(near, trees.constants)
    )


def cleared(parents: Population, real: Tensor | bool, rng: Random) -> tuple[Population, Tensor]:
    """Each parent with the doubtful terms of one sum taken out, and the node of a 1 in their place.

    The sum is among the nodes that `real` marks. A parent with none is cleared whole.
    """
    trees = snapped(parents, rng)
    chain, root = chains(trees), trees.sizes[:, None] - 1
    terms = ((chain.above == ADD) | (chain.above == SUB)) & ~chain.inside & real
    weight = trees.contained(1 + (FITTED_NODES - 1) * (trees.codes == CONSTANT))
    doubtful = terms & (weight > PLAIN_NODES * (0.5 * rng.normal(*weight.shape)).exp())
    doubtful |= terms & (trees.codes == CONSTANT)
    site = rng.among(doubtful * weight.square() / trees.depths.gather(1, chain.heads).square())
    site = site[:, None].where(doubtful.any(1, keepdim=True), root)
    is_site = trees.positions == site
    gone = doubtful & (chain.heads == chain.heads.gather(1, site)) | is_site
    codes = trees.codes.masked_fill(trees.inherited(gone) > 0, PAD).masked_fill(gone, FIXED)
    node = ((codes != PAD) & (trees.positions < site)).sum(1)
    return compact(trees, codes, is_site.double().where(gone, trees.constants)), node
