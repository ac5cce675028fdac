"""Crossover and the random mutations. Children may pass the limits; the caller drops those."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.codes import ADD, CODE, CONSTANT, MUL, POW, SUB
from torchgp.engine.editing import apply, splice, subtree, trimmed
from torchgp.engine.kernels import kernel
from torchgp.engine.population import Population
from torchgp.evolution.random_trees import TreeSampler

LEAF_ODDS = 0.5  # of being chosen for a variation, against an operator
SUBTREE_DEPTH = 3
RESCALED_SHARE = 0.6  # of new subtrees, which get the size of the old
FIRST_PLACE_ODDS = 2.3  # of the old subtree being an inserted operator's first argument


@dataclass(frozen=True)
class Variation(TreeSampler):
    """What variations draw on. A subtree only ever moves between places of one nonterminal."""

    #: (programs,): the usual size of each tree's values, so that new constants suit the data
    magnitude: Callable[[Population], Tensor]

    def node(
        self, trees: Population, wanted: Tensor | None = None, leaf_odds: float = LEAF_ODDS
    ) -> tuple[Tensor, Tensor]:
        """A node of each tree and its nonterminal, which is the `wanted` one if any can be."""
        among = np.full(len(trees), -1) if wanted is None else wanted
        places = trees.vocabulary.arity_table, self.nonterminals(trees), among
        return kernel("mutation", "nodes")(
            trees.codes, *places, leaf_odds, self.rng.uniform(len(trees))
        )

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
        factor = (size / self.magnitude(trees)).where(where & self._multiplies[nonterminal], 0.0)
        return _edited("scaled", trees, factor)

    @cached_property
    def _multiplies(self) -> Tensor:
        return self.grammar.nonterminals.depths[:, MUL].isfinite()

    def replace(
        self, trees: Population, node: Tensor, nonterminal: Tensor, old: Population, new: Population
    ) -> Population:
        """`trees` with `new` at `node`, some of them scaled to the size of the `old` values."""
        rescaled = self.rng.happens(RESCALED_SHARE, len(trees))
        return splice(trees, node, self.scaled(new, self.magnitude(old), nonterminal, rescaled))


def _edited(name: str, trees: Population, *arguments: object) -> Population:
    return trees.with_nodes(*kernel("mutation", name)(*trees.nodes, *arguments))


def crossover(first: Population, second: Population, v: Variation) -> Population:
    """Each of `first` with one subtree from `second`, and then the other way round."""
    node, nonterminal = v.node(first)
    other, found = v.node(second, nonterminal)
    both, count = Population.stack([first, second]), len(first)
    node, nonterminal = torch.cat([node, other]), torch.cat([nonterminal, found])
    given = subtree(both, node)
    own = torch.arange(2 * count)
    taken = given[own.roll(count).where(nonterminal == nonterminal.roll(count), own)]
    return v.replace(both, node, nonterminal, given, taken)


def point(trees: Population, v: Variation) -> Population:
    """One node becomes another that takes the same arguments."""
    node, nonterminal = v.node(trees, leaf_odds=1.0)
    tables = v.grammar.nonterminals.takes, trees.vocabulary.arity_table
    choices = *v.leaves(nonterminal), v.operator_odds[-1, nonterminal]
    return _edited("point", trees, node, *choices, *tables, v.rng.uniform(len(trees)))


def new_subtree(trees: Population, v: Variation) -> Population:
    """A subtree is replaced by a random one."""
    node, nonterminal = v.node(trees)
    new = v.trees(nonterminal, SUBTREE_DEPTH, "ramped")
    return v.replace(trees, node, nonterminal, subtree(trees, node), new)


def _shrunk(trees: Population, v: Variation, only_arguments: bool) -> Population:
    node, nonterminal = v.node(trees, leaf_odds=0.0)
    places = trees.vocabulary.arity_table, v.nonterminals(trees), node, only_arguments
    kept = kernel("mutation", "descendants")(trees.codes, *places, v.rng.uniform(len(trees)))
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
    old, code = subtree(trees, node), rng.by_row(v.operator_odds[-1], nonterminal)
    nonterminals = grammar.nonterminals.arguments(code, nonterminal)
    welcome = (nonterminals == nonterminal[:, None]).double()
    welcome[:, 0] *= FIRST_PLACE_ODDS
    place, spread = rng.among(welcome), rng.normal(count).exp() * rng.sign(count)
    additive, unary = (code == ADD) | (code == SUB), grammar.vocabulary.arity(code) == 1
    size = spread * v.magnitude(old).where(additive, 1.0)

    inner, others = v.scaled(old, spread, nonterminal, unary & rng.happens(0.7, count)), []
    for position in range(nonterminals.shape[1] - 1):
        wanted = nonterminals.gather(1, (position + (place <= position).long())[:, None])[:, 0]
        donor, found = v.node(trees, wanted)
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
    rng, shape = v.rng, trees.codes.shape
    certain = rng.among(trees.is_constant)
    return _edited("jittered", trees, certain, rng.normal(*shape), rng.uniform(*shape))


def round_exponents(trees: Population, v: Variation) -> Population:
    """Tuned exponents that are near a whole or half number are fixed there."""
    return _edited("rounded_exponents", trees, v.rng.uniform(len(trees), 2))


def loosen(trees: Population, v: Variation) -> Population:
    """Some nodes get a factor of 1, an offset of 0 or an exponent of 1 for refinement to move."""
    joins = np.array([CODE[name] * v.grammar.has(name) for name in ("mul", "add", "pow")])
    real, uniforms = (
        v.grammar.nonterminals.is_real(v.nonterminals(trees)),
        v.rng.uniform(*trees.codes.shape, 2),
    )
    return trimmed(_edited("loosened", trees, v.node(trees)[0], real, joins, uniforms))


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
