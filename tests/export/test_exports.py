import math
import random

import numpy as np
import pytest
import sympy
import torch

from torchgp import Expression, to_latex, to_sympy, to_torch
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS

NAMES = ("a", "b")
X = np.random.default_rng(0).uniform(-1, 2, (30, 2))
a, b = sympy.symbols(NAMES)
LEAVES = (Variable(0), Variable(1)) * 4 + (2.0, -1.0, 1.0, 0.1 + 0.2, -2.5, math.pi)


def random_nodes(rng, operators, depth):
    if depth == 0 or rng.random() < 0.15:
        return (rng.choice(LEAVES),)
    op = OPERATORS[rng.choice(operators)]
    return (*(n for _ in range(op.arity) for n in random_nodes(rng, operators, depth - 1)), op)


def formulas():
    rng = random.Random(0)
    arithmetic = ["add", "sub", "mul", "div", "neg", "inv", "square"]
    for op in OPERATORS.values():
        yield Expression((*map(Variable, range(op.arity)), op), NAMES)
    for operators in [list(OPERATORS), arithmetic] * 30:
        yield Expression(random_nodes(rng, operators, 4), NAMES)
    for text in ("2", "a/a", "a - (b - a)", "(-2)**2", "a/(1/b)", "a/(a/b)", "-(a + b)"):
        yield Expression.parse(text, NAMES)


def test_sympy_equals_predict():
    for expression in formulas():
        expected = expression(X)
        if (defined := np.abs(expected) < 1e6).any():
            function = sympy.lambdify((a, b), to_sympy(expression), ["scipy", "numpy"])
            with np.errstate(all="ignore"):
                values = np.broadcast_to(function(*X.T), len(X))
            np.testing.assert_allclose(
                values[defined], expected[defined], 1e-9, 1e-12, err_msg=str(expression)
            )


@pytest.mark.parametrize(
    "text", ["0.3*(-2.5)/a**-1", "-2*(-pi)/(a**-1*(b*a))", "a/(2*b)/3", "a/(-1)**2"]
)
def test_sympy_prints_the_same_formula(text):
    expression = Expression.parse(text, NAMES)
    printed = Expression.parse(str(to_sympy(expression)), NAMES)
    np.testing.assert_allclose(printed(X), expression(X))


def test_the_module_equals_predict():
    for expression in formulas():
        values = to_torch(expression)(torch.from_numpy(X)).detach().numpy()
        assert values.shape == (len(X),)
        np.testing.assert_allclose(values, expression(X), 1e-9, 1e-12, err_msg=str(expression))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5*a*b**2", 0.5 * a * b**2),
        ("sin(b) - 2*a + 3", sympy.sin(b) - 2 * a + 3),
        ("pi*sqrt(a)/b", sympy.pi * sympy.sqrt(a) / b),
        ("1/a", 1 / a),
        ("3/(sqrt(a)/b**2)", 3 * b**2 / sympy.sqrt(a)),
        ("-pi", -sympy.pi),
    ],
)
def test_sympy_gives_what_one_would_type(text, expected):
    assert to_sympy(Expression.parse(text, NAMES)) == expected


@pytest.mark.parametrize("value", [0.0004, 0.1 + 0.2, 1 / 3, 1e23, -6.02214076e-123, 2.0**53 - 1])
def test_constants_survive_sympy_and_its_printer(value):
    number = to_sympy(Expression((value,), ()))
    assert float(number) == float(str(number)) == value


def test_a_column_is_a_plain_symbol_whatever_its_name():
    expression = Expression.parse('E + "pi" + "flow rate"', ["E", "pi", "flow rate"])
    assert set(to_sympy(expression).args) == set(map(sympy.Symbol, expression.variables))


def test_deep_nesting_is_kept_as_it_is():
    text = "a"
    for level in range(40):
        text = ("min({}, b)", "max({}, 0.5)", "sqrt({})")[level % 3].format(text)
    expression = Expression.parse(text, NAMES)
    assert len(to_sympy(expression).atoms(sympy.Min, sympy.Max)) == 27
    assert to_latex(expression).count(r"\sqrt") == 13


@pytest.mark.parametrize(
    ("text", "digits", "expected"),
    [
        ("sin(theta)/x0", None, r"\frac{\sin{\left(\theta \right)}}{x_{0}}"),
        ("1.23456789*a", 3, "1.23 a"),
        ("1.23456789*a", None, "1.23456789 a"),
        ('"rh %"', None, r"\mathrm{rh\ \%}"),
        ("flow_rate", None, r"\mathrm{flow\_rate}"),
        ("alarm", None, r"\mathrm{alarm}"),
    ],
)
def test_latex(text, digits, expected):
    assert to_latex(Expression.parse(text), digits) == expected


def test_the_module_trains_its_constants_but_not_whole_exponents():
    module = to_torch(Expression.parse("2*a**4", NAMES))
    values = module(torch.tensor([[-1.0, 0.0], [2.0, 0.0]]))
    values.sum().backward()
    assert values.dtype == torch.float32
    assert [parameter.grad.tolist() for parameter in module.parameters()] == [[17, 0]]
