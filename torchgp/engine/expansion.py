"""Replaces calls by their bodies: defined operators, conditionals and an individual's own parts.

Calls nest and repeat their arguments, which tensor operations could only follow level by level.
So one kernel on the host works out where each node comes from, and the device gathers them.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import CONSTANT, FIRST_VARIABLE, FIXED, PAD, Vocabulary
from torchgp.engine.primitives import ELSE, IF, WHEN
from torchgp.engine.trees import Trees
from torchgp.errors import FormulaError
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import Operator

Nodes = tuple[Node, ...]
Integers = NDArray[np.int64]

_ONE_TREE = Architecture.team()


class Expansion(NamedTuple):
    """Both are (outputs, programs, nodes)."""

    codes: Tensor
    sources: Tensor  # places in a program's own nodes, followed by `pool`
    pool: Tensor  # (nodes,): the constants of bodies and outputs

    def gather(self, own: Tensor, pool: Tensor) -> Tensor:
        """What each node inherits from `own` (programs, nodes), or else from `pool` (nodes,)."""
        both = torch.cat([own, pool.expand(len(own), -1)], 1)
        return both.expand(len(self.sources), -1, -1).gather(2, self.sources)


def expansion(
    trees: Trees, architecture: Architecture | None = None, outputs: Sequence[Nodes] | None = None
) -> Expansion:
    """Of each of `outputs`, which call the parts of `architecture`. By default rows are trees."""
    from torchgp.engine.cpu.loading import expander  # Numba is slow to import

    architecture = architecture or _ONE_TREE
    outputs = architecture.outputs if outputs is None else tuple(outputs)
    known = vars(trees).setdefault("expansions", {})  # kept with the trees, as their shapes are
    if (key := (id(architecture), outputs)) not in known:
        pool, tables = _tables(trees.vocabulary, architecture, outputs)
        own = np.ascontiguousarray(trees.codes.numpy(force=True))
        found = expander().expand(
            own, *tables, len(architecture.parts), trees.vocabulary.most_linked
        )
        known[key] = Expansion(
            *(torch.from_numpy(each).to(trees.device) for each in (*found, pool))
        )
    return known[key]


@lru_cache(maxsize=64)
def _tables(
    vocabulary: Vocabulary, architecture: Architecture, outputs: tuple[Nodes, ...]
) -> tuple[NDArray[np.float64], tuple[Integers, ...]]:
    """The pool's constants, and the kernel's tables. Functions are the bodies, then the parts."""
    fixed = [op for op in vocabulary.defined if op.opaque is None]
    calls = [part.call for part in architecture.parts]
    trees = [*(_primitive(op, vocabulary.most_linked) for op in fixed), *outputs]
    pool = [(PAD, 0.0), (FIXED, np.nan)]
    spans = list(pairwise(accumulate(map(len, trees), initial=len(pool))))
    for node in (node for tree in trees for node in tree):
        # A part has no code of its own, so a call to it is its place from the end of `callees`.
        code, value = (-1 - calls.index(node), 0.0) if node in calls else vocabulary.encode(node)
        pool.append((FIXED if code == CONSTANT else code, value))

    callees = np.full(FIRST_VARIABLE + 1 + len(calls), -1)
    arities = np.array([*vocabulary.arities, *(op.arity for op in reversed(calls))])
    stand_ins = np.zeros(
        (len(fixed) + len(calls), max(op.arity for op in (IF, *fixed, *calls))), int
    )
    stand_ins[:] = FIRST_VARIABLE + np.arange(stand_ins.shape[1])
    for function, op in enumerate(fixed):
        callees[vocabulary.code(op)] = function
    for place, part in enumerate(architecture.parts):
        function = callees[-1 - place] = len(fixed) + place
        stand_ins[function, : part.call.arity] = FIRST_VARIABLE + np.array(part.arguments or ())
        if part.call in fixed:
            callees[vocabulary.code(part.call)] = function
    codes, constants = zip(*pool, strict=True)
    return np.array(constants), (np.array(codes), np.array(spans), arities, callees, stand_ins)


def _primitive(op: Operator, most: int) -> Nodes:
    """`op` of the variables 0, 1 and so on, in primitives."""

    def apply(inner: Operator, *arguments: Nodes) -> Nodes:
        if sum(map(len, arguments)) > most:
            raise FormulaError(f'the operator "{op.name}" expands to more than {most:,} nodes')
        if inner is IF:
            return (*arguments[0], *arguments[1], WHEN, *arguments[2], ELSE)
        return (*(node for each in arguments for node in each), inner)

    call = Expression((*map(Variable, range(op.arity)), op), ())
    return call.unfold(lambda value: (value,), lambda index: (Variable(index),), apply)
