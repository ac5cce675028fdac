"""What the prover says, against formulas whose shapes are known and against dense sampling."""

import numpy as np
import pytest
import torch

from torchgp import Operator, Population
from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import CONSTANT
from torchgp.engine.linking import link
from torchgp.engine.prover import BROKEN, PROVED, Prover
from torchgp.language.operators import OPERATORS
from torchgp.language.shapes import TRENDS, Shapes

NAMES = ("x", "y", "z")
SOFT = Operator("soft", 1, lambda a: (1 + a.exp()).log())


def prover(x, y=(1, 2), z=(0.01, 100), **shapes):
    return Prover(Shapes({"x": x, "y": y, "z": z}, **shapes), NAMES, Architecture.team())


def parsed(*texts):
    return Population.parse(texts, NAMES, operators=[SOFT])


UP, DOWN = {"increasing": ("x",)}, {"decreasing": ("x",)}
CONVEX, CONCAVE, POSITIVE = {"convex": ("x",)}, {"concave": ("x",)}, {"target_range": (0, None)}
TRUE = [
    ("z*y*x/(0.3 + x)", (0, 100), UP | CONCAVE | POSITIVE),
    ("x*z/(x + z)", (0.1, 10), {"increasing": ("x", "z")}),
    ("1 - exp(-2*x)", (0, 5), UP | CONCAVE | {"target_range": (0, 1)}),
    ("100/(1 + exp(3 - x))", (-20, 60), UP | {"target_range": (0, 100)}),
    ("sqrt(x)*y + log(1 + x)", (0, 9), UP | CONCAVE | POSITIVE),
    ("x**2.7 + x**3", (0, 3), UP | CONVEX | POSITIVE),
    ("x*exp(-x)", (1.05, 9), DOWN),
    ("1/(x*x - x + 1)", (-5, 5), {"target_range": (0, 1.4)}),
    ("x + 0.9*sin(x)", (-20, 20), UP),
    ("0.5*x - 1", (2, 3), POSITIVE | CONVEX | CONCAVE),
    ("abs(x - 1) + max(0, 2*x)", (-3, 3), CONVEX),
    ("if(x < 1, x, x + 2)", (-3, 3), UP),
    ("soft(y*x)", (-4, 4), UP | POSITIVE),
    ("x**y", (1, 4), UP | POSITIVE),
]
FALSE = [
    ("1/(x - 1.2345678)", (0, 3), {}),
    ("1/(x*x - 2)", (0, 3), {}),
    ("0*log(x)", (0, 3), {}),
    ("tan(x)", (1, 2), {}),
    ("exp(exp(x))", (0, 7), {}),
    ("x - 1e-6*exp(-((x - 1.3)*1e7)**2)", (0, 3), UP),
    ("0.1*x - 0.30000000000000004", (3, 4), POSITIVE),  # only rounding makes it zero
    ("if(x < 1, x, x - 1e-9)", (-3, 3), UP),
    ("-abs(x)", (-1, 1), CONVEX),
    ("sqrt(x*x)", (-1, 1), CONCAVE),
    ("min(x, 1)", (0, 2), CONVEX),
    ("x*(y - 1.001)", (0, 2), UP),
]


@pytest.mark.parametrize(("text", "x", "shapes"), TRUE)
def test_a_true_shape_is_proved(text, x, shapes):
    assert prover(x, **shapes)(parsed(text))


@pytest.mark.parametrize(("text", "x", "shapes"), FALSE)
def test_a_false_shape_is_not(text, x, shapes):
    assert not prover(x, **shapes)(parsed(text))


def random_formula(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(["x", "x", "x", "y", "(2)", "(1)", f"({rng.normal():.2f})"])
    names = [*OPERATORS, *["add", "sub", "mul", "div"] * 5]
    op = OPERATORS[rng.choice(names)]
    arguments = [random_formula(rng, depth - 1) for _ in range(op.arity)]
    if op.symbol is None:
        return f"{op.name}({', '.join(arguments)})"
    return f"({arguments[0] * (op.arity - 1)} {op.symbol} {arguments[-1]})"


@pytest.mark.parametrize("x", [(0, 1), (-2, 2), (0.3, 0.8), (1, 6)])
def test_whatever_is_proved_of_random_formulas_holds_on_a_grid(x):
    rng = np.random.default_rng(int(10 * x[1]))
    programs = parsed(*(random_formula(rng, 1 + each % 4) for each in range(600)))
    grid = np.meshgrid(np.linspace(1, 2, 5), np.linspace(*x, 129), [1.0], indexing="ij")
    X = np.column_stack([grid[each].ravel() for each in (1, 0, 2)])
    values = np.array([each(X) for each in programs.expressions()]).reshape(-1, 5, 129)
    assert np.isfinite(values[prover(x)(programs)]).all()
    assert (values[prover(x, target_range=(0.5, None))(programs)] >= 0.5 - 1e-12).all()
    for trend, (order, sign) in TRENDS.items():
        own = values[prover(x, **{trend: ("x",)})(programs)]
        slack = 1e-11 * (1 + np.abs(own).max((1, 2), keepdims=True))
        assert (sign * np.diff(own, order) >= -slack).all(), trend
        assert (np.abs(np.diff(own, order)) > slack).any((1, 2)).sum() > 2


@pytest.mark.parametrize(
    "op", [op for op in OPERATORS.values() if op.is_real], ids=lambda op: op.name
)
def test_each_operator_is_bounded_closely(op):
    text = f"{op.name}({', '.join(['x', 'y'][: op.arity])})"
    programs = parsed(text)
    values = programs.expressions()[0](np.array([[0.3, 1, 1], [0.4, 1, 1]]))
    low, high = sorted(values.tolist())
    for margin, expected in ((1e-12, True), (-1e-12, False)):
        for ends in ((low - margin, None), (None, high + margin)):
            assert bool(prover((0.3, 0.4), (1, 1), target_range=ends)(programs)) is expected


def test_a_counterexample_has_the_gradient_by_each_constant():
    programs, judge = parsed("1.5*x - 0.7*x**2*y"), prover((0, 3), **UP)
    linked = [link(programs, programs.codes == CONSTANT)]
    verdicts, found = judge.examine(linked, torch.tensor([0]), 1)
    assert verdicts == BROKEN
    assert torch.allclose(judge.linearised(linked, found), torch.tensor([[-6.9, 1, -12]]).double())


def test_constants_may_be_intervals():
    programs, judge = parsed("x - 0.9*sin(x)"), prover((-9, 9), **UP)
    constants = programs.constants
    assert judge.within(programs, (0.95 * constants, 1.05 * constants)) == PROVED
    assert judge.within(programs, (0.95 * constants, 1.15 * constants)) != PROVED
