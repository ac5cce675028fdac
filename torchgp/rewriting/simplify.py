"""Batched rewrites that keep a program's values."""

from typing import TypeVar

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.chains import chains, terms_and_weights
from torchgp.engine.codes import ADD, CODE, CONSTANT, DIV, FIXED, MUL, PAD, POW, SUB
from torchgp.engine.data import Data
from torchgp.engine.editing import compact, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.trees import Trees

T = TypeVar("T", bound=Trees)

_NAMED_POWERS = {"square": 2, "cube": 3, "sqrt": 0.5, "inv": -1}
_CANCELLING = (("neg", "neg"), ("inv", "inv"), ("exp", "log"), ("log", "exp"), ("sqrt", "square"))


def simplify(trees: T, grammar: Grammar, backend: Backend, weigh: bool = False) -> T:
    """One pass of every rewrite. Parents are simple already, so children seldom need more.

    With `weigh`, each term that has no weight gets one, in the trees that have room for them.
    """
    trees = _shorten(trees, grammar, backend)
    return weighted(trees, grammar) if weigh else merge_constants(trees, grammar)


def weighted(trees: T, grammar: Grammar) -> T:
    if not grammar.has("mul"):
        return merge_constants(trees, grammar)
    bare = terms_and_weights(trees)[2]
    room = (trees.sizes + 2 * bare.sum(1) <= grammar.max_size)[:, None]
    if len(grammar.sorts.types) > 1:
        bare &= grammar.sorts.is_real(grammar.sorts.of(trees))
    room &= trees.depths.amax(1, keepdim=True) < grammar.max_depth
    return merge_constants(trees, grammar, bare & room)


def _shorten(trees: T, grammar: Grammar, backend: Backend) -> T:
    """Folds the largest constant subtree, names powers, and drops operators that cancel."""
    codes, constants, positions = trees.codes, trees.constants, trees.positions
    following = codes.roll(-1, 1)
    exponent = (codes == FIXED) & (following == POW)

    # a*x**-2 is a/x**2.
    join = codes.roll(-2, 1) * (positions < trees.width - 2)
    flip = (
        exponent
        & (constants < 0)
        & ((join == MUL) & grammar.has("div") | (join == DIV) & grammar.has("mul"))
    )
    constants = constants.where(~flip, -constants)
    codes = codes.where(~flip.roll(2, 1), MUL + DIV - codes)

    vanishes = (exponent & (constants == 0)).roll(1, 1)
    dropped = exponent & (constants == 1)
    dropped = dropped | dropped.roll(1, 1)
    for name, power in _NAMED_POWERS.items():
        if grammar.has(name):
            named = exponent & (constants == power)
            codes, dropped = codes.masked_fill(named.roll(1, 1), CODE[name]), dropped | named
    for inner, outer in _CANCELLING:
        if grammar.has(inner, outer):
            pair = (trees.codes == CODE[inner]) & (following == CODE[outer])
            pair &= ~pair.roll(1, 1) & ~dropped & ~dropped.roll(-1, 1)
            dropped = dropped | pair | pair.roll(1, 1)

    varies = trees.is_variable
    for op in grammar.operators if grammar.vocabulary.defined else ():
        if op.arity == 0 or op.opaque or any(op == part.call for part in grammar.anatomy.parts):
            varies = varies | (trees.codes == grammar.vocabulary.code(op))
    foldable = (trees.contained(varies) == 0) & (trees.arities > 0) | vanishes
    if len(grammar.sorts.types) > 1:  # constants are real
        foldable &= grammar.sorts.is_real(grammar.sorts.of(trees))
    lengths, node = ((positions + 1 - trees.starts) * foldable).max(1)
    folded = subtree(trees, node)
    row = constants.new_ones(1, trees.vocabulary.columns)
    value = backend.values(link(folded), Data(row))
    found = (lengths[:, None] > 0) & _expressible(value, grammar)
    top = found & (positions == node[:, None])
    within = found & (positions > (node - lengths)[:, None]) & (positions < node[:, None])
    kind = torch.where((folded.codes == CONSTANT).any(1, keepdim=True), CONSTANT, FIXED)
    codes = codes.masked_fill(dropped | within, PAD).where(~top, kind)
    return compact(trees, codes, constants.where(~top, value))


def _expressible(values: Tensor, grammar: Grammar) -> Tensor:
    return values.frac() == 0 if grammar.keeps_whole else values.isfinite()


def merge_constants(trees: T, grammar: Grammar, weighted: Tensor | None = None) -> T:
    """Leaves one constant in each sum and each product, and none that is a fixed 0 or 1.

    The nodes marked in `weighted` get a tuned factor, whether they had one or not.
    """
    chain, codes, constants = chains(trees), trees.codes, trees.constants
    in_sum = ((chain.above == ADD) | (chain.above == SUB)) & grammar.has("add")
    in_product = ((chain.above == MUL) | (chain.above == DIV)) & grammar.has("mul")
    operand = trees.is_constant & (in_sum | in_product)
    # c - x and c/x cannot lose their constant, nor can c*d lose both, so others merge into these.
    ordered = (chain.above == SUB) | (chain.above == DIV)
    twin = operand.roll(-1, 1) & (trees.parents == trees.positions + 2)
    stuck = operand & ~chain.is_last & (ordered | twin)
    loose = operand & ~stuck

    def over_chain(values: Tensor, marks: Tensor, start: float, how: str) -> Tensor:
        marked = values.where(marks, start)
        return torch.full_like(values, start).scatter_reduce_(1, chain.heads, marked, how)

    # A GPU adds in no fixed order, which matters from three terms up; so a chain's ends go apart.
    places = trees.positions.expand_as(codes)
    first, last = (
        over_chain(places, loose, trees.width, "amin"),
        over_chain(places, loose, -1, "amax"),
    )
    ends = (first.gather(1, chain.heads) == places) | (last.gather(1, chain.heads) == places)
    signed = constants.where(~chain.inverted, (-constants).where(in_sum, 1 / constants))
    sums = [over_chain(signed, loose & part & in_sum, 0, "sum") for part in (ends, ~ends)]
    products = [over_chain(signed, loose & part & in_product, 1, "prod") for part in (ends, ~ends)]
    total = (sums[0] + sums[1]).where(chain.is_sum, products[0] * products[1])
    kind = over_chain(codes, loose, FIXED + 1, "amin")  # tuned if any of them is
    kind = kind if weighted is None else kind.masked_fill(weighted, CONSTANT)
    merges = (kind <= FIXED) & _expressible(total, grammar) & (chain.is_sum | (total != 0))
    home = over_chain(places, stuck, -1, "amax")

    moved = merges.gather(1, chain.heads)
    hosts = moved & (home.gather(1, chain.heads) == trees.positions)
    share = total.gather(1, chain.heads)
    share = share.where(~chain.inverted, (-share).where(in_sum, 1 / share))
    constants = (constants + share).where(in_sum, constants * share).where(hosts, constants)
    codes = torch.minimum(codes, kind.gather(1, chain.heads)).where(hosts, codes)

    gone = loose & moved
    gone = gone | (torch.zeros_like(codes).scatter_add_(1, trees.parents, gone.long()) > 0)
    neutral = (kind == FIXED) & (total == chain.is_product)
    appended = merges & (home < 0) & ~neutral
    joins = torch.where(chain.is_sum, ADD, MUL) * appended
    zeros = torch.zeros_like(constants)
    return compact(
        trees,
        torch.stack([codes.masked_fill(gone, PAD), kind * appended, joins], 2),
        torch.stack([constants, total.where(appended, 0.0), zeros], 2),
    )
