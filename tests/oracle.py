"""A plain recursive evaluator that shares no arithmetic with the product, and random formulas."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import erf

from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS, Operator

FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "neg": np.negative,
    "inv": np.reciprocal,
    "cube": lambda a: a * a * a,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "erf": erf,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "if": np.where,
}
VARIABLES = ("x0", "x1", "x2")


def evaluate(expression, X):
    nodes = list(expression.nodes)

    def last_subtree():
        node = nodes.pop()
        if isinstance(node, Operator):
            arguments = [last_subtree() for _ in range(node.arity)][::-1]
            if node.body is not None:
                return evaluate(node.body, np.column_stack([*arguments, np.zeros(len(X), X.dtype)]))
            return (FUNCTIONS.get(node.name) or getattr(np, node.name))(*arguments).astype(X.dtype)
        return X[:, node.index] if isinstance(node, Variable) else np.full(len(X), node, X.dtype)

    with np.errstate(all="ignore"):
        values = last_subtree()
    assert not nodes, "the nodes form more than one tree"
    return values


def formulas(operators=tuple(OPERATORS), constants=None, variables=VARIABLES, leaves=8):
    if constants is None:
        constants = st.sampled_from([-2.5, -1.0, 0.3, 0.5, 1.0, 2.0, 3.0])
    leaf = st.one_of(constants, st.integers(0, len(variables) - 1).map(Variable))

    def branch(children):
        return st.sampled_from([OPERATORS[name] for name in operators]).flatmap(
            lambda op: st.tuples(*[children] * op.arity).map(lambda parts: (*sum(parts, ()), op))
        )

    trees = st.recursive(leaf.map(lambda node: (node,)), branch, max_leaves=leaves)
    return trees.map(lambda nodes: Expression(nodes, variables))


def inputs(rows=37, low=0.3, high=1.7, seed=0, columns=3):
    return np.random.default_rng(seed).uniform(low, high, (rows, columns))


def is_steady(expression, X):
    """Whether the formula is finite, and rounding cannot change it much."""
    values = evaluate(expression, X)
    nudged = evaluate(expression, X * (1 + 1e-10))
    coarse = evaluate(expression, X.astype(np.float32))
    return (
        np.isfinite(values).all()
        and np.allclose(values, nudged, rtol=1e-7, atol=1e-8)
        and np.allclose(values, coarse, rtol=1e-4, atol=1e-5)
    )
