"""Random formulas, and models that wrap them, for the tests of the exports."""

import math
import random
from dataclasses import replace

import numpy as np

from sample_models import model_of
from torchgp import Expression, Member, Operator
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS

NAMES = ("a", "b", "c")
X = np.random.default_rng(0).uniform(-1, 2, (30, 3))
X[:3] = [[0, 1, 1], [1, 1, 0], [0, 0, -1]]
LEAVES = (*map(Variable, range(3)),) * 3 + (2.0, -1.0, 1.0, 0.1 + 0.2, -2.5, math.pi)
OWN = (
    Operator("bump", 1, lambda a: (-a * a).exp()),
    Operator.parse("nand(p, q) = not (p and q)"),
    Operator.parse("first(p, q) = p"),
    Operator.constant("g", 9.81),
)
TEXTS = (
    *("2", "a/a", "a - (b - a)", "(-2)**2", "a/(1/b)", "a/(a/b)", "-(a + b)", "1/3*a", "0.0004*a"),
    *("(a < b) + (b < c)", "(a < b)/((a < 5) + (b < 5))", "-(a < b)", "sin(a < b)", "not (1 < 2)"),
    *("if(a > 0, log(a), sqrt(-a))", "if(a, b, c)", "if(if(a < b, a, c) > 1, a, 2)"),
    *("a; 2; a < b", "f(a) - f(2*b) where f(x) = x**2 + 1.5", "k(a)*b where k(x) = 2"),
    "h(a, 2)*g; f(b) where f(a) = bump(a)*g; h(b, a) = f(b)/a + f(1)",
)
HOSTILE = (
    *("lambda", "E", "flow rate", "flow_rate", "*/", "/*", "two\nlines", "int", "np", "jnp", "X"),
    *("θ", "theta", "Привет", "</script><b>", "[red]", "=1+1", '"""', "a\\", "??/", "formula"),
    *("sympy", "len", "NAN", "linux", "x", "sin", "bump", "2nd", "coding: utf-7", "&lt;", "#1"),
    *("\x00\r\u2028", "😀\t", "None", "pi", "$%^{"),
)


def random_nodes(rng, operators, depth):
    if depth == 0 or rng.random() < 0.15:
        return (rng.choice(LEAVES),)
    op = rng.choice(operators)
    return (*(n for _ in range(op.arity) for n in random_nodes(rng, operators, depth - 1)), op)


def formulas(count=60):
    """Every operator, the awkward cases, and `count` random formulas."""
    rng = random.Random(0)
    every = [*OPERATORS.values(), *OWN]
    arithmetic = [OPERATORS[n] for n in ("add", "sub", "mul", "div", "neg", "inv", "square")]
    found = [Expression((*map(Variable, range(op.arity)), op), NAMES) for op in every]
    found += [Expression.parse(text, NAMES, OWN) for text in TEXTS]
    for index in range(count):
        found.append(Expression(random_nodes(rng, (every, arithmetic)[index % 2], 4), NAMES))
    return found


def hostile_formula():
    """Weighs each column differently, so that no two may be taken for one."""
    nodes = [Variable(0), OWN[0]]
    for index in range(len(HOSTILE)):
        nodes += [index + 1.5, Variable(index), OPERATORS["mul"], OPERATORS["add"]]
    return Expression(tuple(nodes), HOSTILE)


def wrapped(expression, groups=None, **contents):
    model = model_of("1", variables=expression.variables)
    member = Member(expression, 0.1, 0.9, groups=groups)
    outputs = tuple(f"y{index}" for index in range(len(expression.members)))
    fields = {"result": replace(model.result, front=(member,)), "outputs": outputs}
    return replace(model, **fields | contents)


def grouped():
    groups = {"one */\n": (2.0, 0.5), "=2": (0.1 + 0.2, -1.5)}
    expression = Expression.parse("c1*exp(-c2*t)", ["t", "c1", "c2"])
    return wrapped(expression, groups, variables=("t",), group="run")


def assert_same(values, expression, X=X):
    """Equal wherever rounding cannot change the formula much, and undefined on the same rows."""
    expected, values = expression(X), np.asarray(values)
    assert values.shape == expected.shape, expression
    assert values.dtype == np.float64
    steady = np.isclose(expected, expression(X * (1 + 1e-13)), 1e-9, 1e-10, equal_nan=True)
    np.testing.assert_allclose(
        values[steady], expected[steady], 1e-8, 1e-9, err_msg=str(expression)
    )
