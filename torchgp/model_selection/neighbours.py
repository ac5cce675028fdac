"""The formulas that are one edit away from a given one."""

from collections.abc import Iterator

import torch

from torchgp.engine.chains import chains
from torchgp.engine.codes import ADD, CODE, CONSTANT, DIV, FIXED, MUL, POW
from torchgp.engine.data import Data
from torchgp.engine.editing import apply, splice, subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.problems.scorer import Scorer
from torchgp.rewriting.simplify import simplify

_POWERS = {"square": 2.0, "cube": 3.0, "sqrt": 0.5}
_SMALL = 0.05
_NUDGE = 1e-7  # so that a constant which refinement leaves alone is not taken for a round one


def prunings(programs: Population, scorer: Scorer, data: Data) -> Population:
    """Each program with one operator replaced by an argument, or one subtree by its mean."""
    grammar = scorer.grammar
    in_tree = (programs.parents != programs.positions) | (programs.arities > 0)
    owner, node = in_tree.nonzero().unbind(1)
    programs, parent = programs[owner], programs.parents[owner, node]
    child = subtree(programs, node)
    values = scorer.backend.values(link(child), scorer.probe(data))
    mean = values.mean(1)
    real = ~programs.is_constant.gather(1, node[:, None])[:, 0]
    flattened = splice(programs, node, grammar.constant(mean))[real & mean.isfinite()]
    hoisted = splice(programs, parent, child)[real & (parent != node)]
    # Two functions that undo each other, as a root and a square may, can only go together.
    above = programs.parents.gather(1, parent[:, None])[:, 0]
    twice = real & (above == node + 2) & (programs.start_of(above) == programs.start_of(node))
    # The absolute value of what is never positive is its negative.
    above_code = programs.codes.gather(1, parent[:, None])[:, 0]
    absolute = above_code == CODE["abs"]
    negated = splice(programs, parent, apply(CODE["neg"], child))[absolute & (parent != node)]
    # An exponential of a small argument is a straight line.
    small = (above_code == CODE["exp"]) & (values.abs().amax(1) < _SMALL)
    line = apply(ADD, child, grammar.leaves(0 * node + FIXED, 0 * node + 1))
    straightened = splice(programs, parent, line)[small & (parent != node)]
    undone = splice(programs, above, child)[twice]
    pruned = Population.stack([flattened, hoisted, undone, negated, straightened])
    return simplify(pruned[grammar.nonterminals.respected(pruned)], grammar, scorer.backend)


def namings(programs: Population, grammar: Grammar) -> Iterator[Population]:
    """Each program with one constant written as a multiple of a named one."""
    owner, node = programs.is_constant.nonzero().unbind(1)
    for op in grammar.operators:
        if op.arity == 0 and op.is_real and (value := op.function()):
            named = grammar.leaves(0 * node + grammar.vocabulary.code(op), 0 * node)
            multiple = grammar.constant(programs.constants[owner, node] / value)
            yield splice(programs[owner], node, apply(MUL, multiple, named))


def freeings(program: Population, grammar: Grammar) -> Population:
    """The one `program` with one more constant to fit: a factor, an exponent or a fixed number."""
    chain, codes = chains(program), program.codes
    varies = (
        (codes != 0)
        & ~program.is_constant
        & grammar.nonterminals.is_real(grammar.nonterminals.of(program))
    )
    factors = (codes == CONSTANT) & ((chain.above == MUL) | (chain.above == DIV))
    has_factor = torch.zeros_like(codes).scatter_add_(1, chain.heads, factors.long()) > 0
    in_product = (chain.above == MUL) | (chain.above == DIV)
    (node,) = (varies & ~in_product & ~chain.inside & ~has_factor)[0].nonzero().T
    copies, one = program[0 * node], grammar.constant(0.0 * node.double() + 1 + _NUDGE)
    found = [splice(copies, node, apply(MUL, subtree(copies, node), one))]
    for name, power in _POWERS.items():
        (node,) = (codes[0] == CODE[name]).nonzero().T
        copies, exponent = program[0 * node], grammar.constant(0 * node + power)
        found.append(splice(copies, node, apply(POW, subtree(copies, node - 1), exponent)))
    (node,) = (codes[0] == FIXED).nonzero().T
    found.append(splice(program[0 * node], node, grammar.constant(program.constants[0, node])))
    freed = Population.stack(found)
    return freed[grammar.within_limits(freed)]
