"""Crossover and the random mutations. Children may pass the limits; the caller drops those."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CONSTANT, FIXED, MUL, PAD, POW, SUB
from torchgp.engine.editing import apply, compact, splice, subtree
from torchgp.engine.population import Population
from torchgp.evolution.random_trees import TreeSampler

INNER_ODDS = 2.0  # of an operator being chosen for a variation, against a leaf
SUBTREE_DEPTH = 3
RESCALED_SHARE = 0.6  # of new subtrees, which get the size of the old
FIRST_PLACE_ODDS = 2.3  # of the old subtree being an inserted operator's first argument


@dataclass(frozen=True)
class Variation(TreeSampler):
    """What variations draw on. A subtree only ever moves between places of one nonterminal."""

    #: (programs,): the usual size of each tree's values, so that new constants suit the data
    magnitude: Callable[[Population], Tensor]

    def node(self, trees: Population, marks: Tensor | bool = True) -> tuple[Tensor, Tensor]:
        """One of the nodes in `marks` of each tree, and the nonterminal of its place."""
        odds = (trees.codes != PAD) + (INNER_ODDS - 1) * (trees.arities > 0)
        node = self.rng.among(odds * marks)
        return node, self.nonterminals(trees).gather(1, node[:, None])[:, 0]

    def nonterminals(self, trees: Population) -> Tensor:
        """The nonterminal of each node."""
        return self.grammar.nonterminals.of(trees)

    def scaled(
        self, trees: Population, size: Tensor, nonterminal: Tensor, where: Tensor
    ) -> Population:
        """`trees` times a constant that gives them the usual `size`, in the rows `where`."""
        grammar = self.grammar
        if not (self.settings.rescale and grammar.has("mul")) or grammar.keeps_whole:
            return trees
        factor = size / self.magnitude(trees)
        where = (
            where
            & factor.isfinite()
            & (factor != 0)
            & grammar.nonterminals.depths[nonterminal, MUL].isfinite()
        )
        weight = grammar.leaves(CONSTANT * where, factor.where(where, 0.0))
        return apply(MUL * where, trees, weight)

    def replace(
        self, trees: Population, node: Tensor, nonterminal: Tensor, old: Population, new: Population
    ) -> Population:
        """`trees` with `new` at `node`, some of them scaled to the size of the `old` values."""
        rescaled = self.rng.happens(RESCALED_SHARE, len(trees))
        return splice(trees, node, self.scaled(new, self.magnitude(old), nonterminal, rescaled))


def crossover(first: Population, second: Population, v: Variation) -> Population:
    """Each of `first` with one subtree from `second`, and then the other way round."""
    node, nonterminal = v.node(first)
    other, found = v.node(second, v.nonterminals(second) == nonterminal[:, None])
    both, count = Population.stack([first, second]), len(first)
    node, nonterminal = torch.cat([node, other]), torch.cat([nonterminal, found])
    given = subtree(both, node)
    taken = Population.stack([given[count:], given[:count]]).where(
        nonterminal == nonterminal.roll(count), given
    )
    return v.replace(both, node, nonterminal, given, taken)


def point(trees: Population, v: Variation) -> Population:
    """One node becomes another that takes the same arguments."""
    grammar, node = v.grammar, v.rng.among(trees.codes != PAD)[:, None]
    old, arity, nonterminal = (
        each.gather(1, node) for each in (trees.codes, trees.arities, v.nonterminals(trees))
    )
    takes = grammar.nonterminals.takes
    alike = (takes[grammar.codes] == takes[old]).all(2) & (grammar.codes != old)
    odds = grammar.odds * (
        alike & grammar.nonterminals.depths[nonterminal, grammar.codes].isfinite()
    )
    operator = grammar.codes[v.rng.among(odds)][:, None].where(odds.any(1, keepdim=True), old)
    leaf, constant = v.leaves(nonterminal)
    return trees.with_nodes(
        trees.codes.scatter(1, node, leaf.where(arity == 0, operator)),
        trees.constants.scatter(1, node, constant * (arity == 0)),
    )


def new_subtree(trees: Population, v: Variation) -> Population:
    """A subtree is replaced by a random one."""
    node, nonterminal = v.node(trees)
    return v.replace(
        trees,
        node,
        nonterminal,
        subtree(trees, node),
        v.trees(nonterminal, SUBTREE_DEPTH, "ramped"),
    )


def _shrunk(trees: Population, v: Variation, only_arguments: bool) -> Population:
    node, nonterminal = v.node(trees, trees.arities > 0)
    start, node_column = trees.start_of(node)[:, None], node[:, None]
    below = (trees.positions >= start) & (trees.positions < node_column)
    below &= v.nonterminals(trees) == nonterminal[:, None]
    if only_arguments:
        below &= trees.parents == node_column
    kept = v.rng.among(below).where(below.any(1), node)
    return v.replace(trees, node, nonterminal, subtree(trees, node), subtree(trees, kept))


def hoist(trees: Population, v: Variation) -> Population:
    """A subtree is replaced by one of its own subtrees."""
    return _shrunk(trees, v, only_arguments=False)


def delete(trees: Population, v: Variation) -> Population:
    """An operator is replaced by one of its arguments."""
    return _shrunk(trees, v, only_arguments=True)


def insert(trees: Population, v: Variation) -> Population:
    """An operator is put above a node. Its other arguments are small, or reuse a subtree."""
    grammar, rng, count = v.grammar, v.rng, len(trees)
    node, nonterminal = v.node(trees)
    old, code = (
        subtree(trees, node),
        v.operators(nonterminal, torch.full_like(nonterminal, grammar.nonterminals.deepest)),
    )
    nonterminals = grammar.nonterminals.arguments(code, nonterminal)
    welcome = (nonterminals == nonterminal[:, None]).double()
    welcome[:, 0] *= FIRST_PLACE_ODDS
    place, spread = rng.among(welcome), rng.normal(count).exp() * rng.sign(count)
    additive, unary = (code == ADD) | (code == SUB), grammar.vocabulary.arity(code) == 1
    size = spread * v.magnitude(old).where(additive, 1.0)

    inner, others = v.scaled(old, spread, nonterminal, unary & rng.happens(0.7, count)), []
    for position in range(nonterminals.shape[1] - 1):
        wanted = nonterminals.gather(1, (position + (place <= position).long())[:, None])[:, 0]
        donor, found = v.node(trees, v.nonterminals(trees) == wanted[:, None])
        other = v.trees(wanted.clamp(min=0), 1, "grow")
        other = other.where(rng.happens(0.7, count) | (found != wanted), subtree(trees, donor))
        other = v.scaled(
            other, size, nonterminal, (additive | (code == POW)) & rng.happens(0.8, count)
        )
        others.append(other.with_nodes(other.codes * (wanted >= 0)[:, None], other.constants))
    arguments = [
        inner.where(place == position, before.where(place < position, after))
        for position, (before, after) in enumerate(pairwise([others[0], *others, others[-1]]))
    ]
    new = apply(code, *arguments).where(welcome.any(1), old)
    return v.replace(trees, node, nonterminal, old, new)


def constant(trees: Population, v: Variation) -> Population:
    """Some constants are scaled at random, which restarts their refinement elsewhere."""
    shape = trees.codes.shape
    chosen = (trees.codes == CONSTANT) & v.rng.happens(0.3, *shape)
    chosen |= trees.is_constant & (trees.positions == v.rng.among(trees.is_constant)[:, None])
    factor = v.rng.normal(*shape).exp() * (1 - 2 * v.rng.happens(0.2, *shape))
    return trees.with_nodes(
        trees.codes.masked_fill(chosen, CONSTANT), trees.constants * factor.where(chosen, 1.0)
    )


def round_exponents(trees: Population, v: Variation) -> Population:
    """Tuned exponents that are near a whole or half number are fixed there."""
    per_unit = 1 + v.rng.happens(0.4, len(trees), 1)
    nearest = (trees.constants * per_unit).round() / per_unit
    near = (nearest - trees.constants).abs() < 0.1 + 0.6 * v.rng.uniform(len(trees), 1)
    chosen = (trees.codes == CONSTANT) & (trees.codes.roll(-1, 1) == POW) & near
    return trees.with_nodes(
        trees.codes.masked_fill(chosen, FIXED), nearest.where(chosen, trees.constants)
    )


def loosen(trees: Population, v: Variation) -> Population:
    """Some nodes get a factor of 1, an offset of 0 or an exponent of 1 for refinement to move."""
    grammar, shape = v.grammar, trees.codes.shape
    allowed = (MUL * grammar.has("mul"), ADD * grammar.has("add"), POW * grammar.has("pow"))
    join = trees.sizes.new_tensor(allowed)[v.rng.below(3, *shape)]
    chosen = v.rng.happens(1.5 / trees.sizes[:, None], *shape)
    chosen |= trees.positions == v.node(trees)[0][:, None]
    chosen &= (trees.codes != PAD) & ~trees.is_constant & (join != PAD)
    chosen &= grammar.nonterminals.is_real(v.nonterminals(trees))
    codes = torch.stack([trees.codes, CONSTANT * chosen, join * chosen], 2)
    neutral = (chosen & (join != ADD)).double()
    return compact(trees, codes, torch.stack([trees.constants, neutral, 0 * neutral], 2))


def blend(trees: Population, v: Variation) -> Population:
    """Crossover of constants: each moves towards, or past, that of a program of the same shape."""
    keys = trees.shape_hashes()
    order = keys.argsort(stable=True)
    after, before = (order.roll(shift)[order.argsort()] for shift in (-1, 1))
    mate = after.where(keys[after] == keys, before)
    shared = (trees.codes == CONSTANT) & (keys[mate] == keys)[:, None]
    share = (1.5 * v.rng.uniform(*trees.codes.shape) - 0.25) * shared
    return trees.with_constants(trees.constants.lerp(trees.constants[mate], share.double()))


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
    "blend": (blend, 1.5),
}
