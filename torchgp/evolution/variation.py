"""Crossover and the random mutations. Children may pass the limits; the caller drops those."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CONSTANT, FIXED, MUL, PAD, POW, SUB
from torchgp.engine.editing import apply, compact, splice, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.engine.shapes import table
from torchgp.evolution.chance import Chance
from torchgp.evolution.initialise import random_leaves, random_trees

INNER_ODDS = 2.0  # of an operator being chosen for a variation, against a leaf
SUBTREE_DEPTH = 3
RESCALED_SHARE = 0.6  # of new subtrees, which get the size of the old


@dataclass(frozen=True)
class Variation:
    """What variations draw on."""

    grammar: Grammar
    chance: Chance
    relevance: Tensor  # (variables,): the odds of each
    #: (programs,): the usual size of each program's values, so that new constants suit the data
    magnitude: Callable[[Population], Tensor]

    def node(self, trees: Population) -> Tensor:
        return self.chance.among((trees.codes != PAD) + (INNER_ODDS - 1) * (trees.arities > 0))

    def scaled(self, trees: Population, size: Tensor, where: Tensor) -> Population:
        """`trees` times a constant that gives them the usual `size`, in the rows `where`."""
        factor = size / self.magnitude(trees)
        where = where & factor.isfinite() & (factor != 0) & self.grammar.has("mul")
        weight = self.grammar.leaves(CONSTANT * where, factor.where(where, 0.0))
        return apply(MUL * where, trees, weight)

    def replace(
        self, trees: Population, node: Tensor, old: Population, new: Population
    ) -> Population:
        rescaled = self.chance.happens(RESCALED_SHARE, len(trees))
        return splice(trees, node, self.scaled(new, self.magnitude(old), rescaled))


def crossover(first: Population, second: Population, v: Variation) -> tuple[Population, Population]:
    """Two children, each a parent with one subtree from the other."""
    both, count = Population.stack([first, second]), len(first)
    node = v.node(both)
    given = subtree(both, node)
    children = v.replace(both, node, given, Population.stack([given[count:], given[:count]]))
    return children[:count], children[count:]


def point(trees: Population, v: Variation) -> Population:
    """One node becomes another of its arity."""
    grammar, node = v.grammar, v.chance.among(trees.codes != PAD)[:, None]
    old, arity = trees.codes.gather(1, node), trees.arities.gather(1, node)
    odds = grammar.odds * (
        (grammar.vocabulary.arity(grammar.codes) == arity) & (grammar.codes != old)
    )
    operator = grammar.codes[v.chance.among(odds)][:, None].where(odds.any(1, keepdim=True), old)
    leaf, constant = random_leaves(v.relevance, v.chance, len(trees), 1)
    return trees.with_nodes(
        trees.codes.scatter(1, node, leaf.where(arity == 0, operator)),
        trees.constants.scatter(1, node, constant * (arity == 0)),
    )


def new_subtree(trees: Population, v: Variation) -> Population:
    """A subtree is replaced by a random one."""
    node = v.node(trees)
    new = random_trees(len(trees), SUBTREE_DEPTH, "ramped", v.grammar, v.relevance, v.chance)
    return v.replace(trees, node, subtree(trees, node), new)


def hoist(trees: Population, v: Variation) -> Population:
    """A subtree is replaced by one of its own subtrees."""
    node = v.chance.among(trees.arities > 0)
    old = subtree(trees, node)
    inner = v.chance.among(old.positions < old.sizes[:, None] - 1)
    return v.replace(trees, node, old, subtree(old, inner))


def delete(trees: Population, v: Variation) -> Population:
    """An operator is replaced by one of its arguments."""
    node = v.chance.among(trees.arities > 0)
    old = subtree(trees, node)
    root = old.sizes[:, None] - 1
    kept = v.chance.among((old.parents == root) & (old.positions < root))
    return v.replace(trees, node, old, subtree(old, kept))


def insert(trees: Population, v: Variation) -> Population:
    """An operator is put above a node. Its other argument is a leaf, or reuses a subtree."""
    grammar, chance, count = v.grammar, v.chance, len(trees)
    node = v.node(trees)
    old, code = subtree(trees, node), grammar.codes[chance.weighted(grammar.odds, count)]
    unary, spread = (
        grammar.vocabulary.arity(code) == 1,
        chance.normal(count).exp() * chance.sign(count),
    )
    other = grammar.leaves(*random_leaves(v.relevance, chance, count))
    other = other.where(chance.happens(0.7, count), subtree(trees, v.node(trees)))
    additive, exponent = (code == ADD) | (code == SUB), code == POW
    size = spread * v.magnitude(old).where(additive, 1.0)
    other = v.scaled(other, size, (additive | exponent) & chance.happens(0.8, count))
    other = other.with_nodes(other.codes * ~unary[:, None], other.constants)
    inner, swap = (
        v.scaled(old, spread, unary & chance.happens(0.7, count)),
        chance.happens(0.3, count),
    )
    new = apply(code, other.where(swap, inner), inner.where(swap, other))
    return v.replace(trees, node, old, new)


def constant(trees: Population, v: Variation) -> Population:
    """Some constants are scaled at random, which restarts their refinement elsewhere."""
    shape = trees.codes.shape
    chosen = (trees.codes == CONSTANT) & v.chance.happens(0.3, *shape)
    chosen |= trees.is_constant & (trees.positions == v.chance.among(trees.is_constant)[:, None])
    factor = v.chance.normal(*shape).exp() * (1 - 2 * v.chance.happens(0.2, *shape))
    return trees.with_nodes(
        trees.codes.masked_fill(chosen, CONSTANT), trees.constants * factor.where(chosen, 1.0)
    )


def round_exponents(trees: Population, v: Variation) -> Population:
    """Tuned exponents that are near a whole or half number are fixed there."""
    per_unit = 1 + v.chance.happens(0.4, len(trees), 1)
    nearest = (trees.constants * per_unit).round() / per_unit
    near = (nearest - trees.constants).abs() < 0.1 + 0.6 * v.chance.uniform(len(trees), 1)
    chosen = (trees.codes == CONSTANT) & (trees.codes.roll(-1, 1) == POW) & near
    return trees.with_nodes(
        trees.codes.masked_fill(chosen, FIXED), nearest.where(chosen, trees.constants)
    )


def loosen(trees: Population, v: Variation) -> Population:
    """Some nodes get a factor of 1, an offset of 0 or an exponent of 1 for refinement to move."""
    grammar, shape = v.grammar, trees.codes.shape
    allowed = (MUL * grammar.has("mul"), ADD * grammar.has("add"), POW * grammar.has("pow"))
    join = table(allowed, trees.device, torch.long)[v.chance.below(3, *shape)]
    chosen = v.chance.happens(1.5 / trees.sizes[:, None], *shape)
    chosen |= trees.positions == v.node(trees)[:, None]
    chosen &= (trees.codes != PAD) & ~trees.is_constant & (join != PAD)
    codes = torch.stack([trees.codes, CONSTANT * chosen, join * chosen], 2)
    neutral = (chosen & (join != ADD)).double()
    return compact(trees, codes, torch.stack([trees.constants, neutral, 0 * neutral], 2))


#: Each mutation by its name in the settings, with its share of the mutated children.
MUTATIONS: dict[str, tuple[Callable[[Population, Variation], Population], float]] = {
    "point": (point, 2),
    "subtree": (new_subtree, 1),
    "hoist": (hoist, 0.7),
    "insert": (insert, 3),
    "delete": (delete, 2.5),
    "constant": (constant, 1),
    "round": (round_exponents, 0.7),
    "loosen": (loosen, 1.5),
}
