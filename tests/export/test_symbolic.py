import numpy as np
import pytest
import sympy

from torchgp import Expression, to_latex, to_sympy

NAMES = ("a", "b")
X = np.random.default_rng(0).uniform(-1, 2, (30, 2))
a, b = sympy.symbols(NAMES)


@pytest.mark.parametrize(
    "text", ["0.3*(-2.5)/a**-1", "-2*(-pi)/(a**-1*(b*a))", "a/(2*b)/3", "a/(-1)**2"]
)
def test_sympy_prints_the_same_formula(text):
    expression = Expression.parse(text, NAMES)
    printed = Expression.parse(str(to_sympy(expression)), NAMES)
    np.testing.assert_allclose(printed(X), expression(X))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5*a*b**2", 0.5 * a * b**2),
        ("sin(b) - 2*a + 3", sympy.sin(b) - 2 * a + 3),
        ("pi*sqrt(a)/b", sympy.pi * sympy.sqrt(a) / b),
        ("1/a", 1 / a),
        ("3/(sqrt(a)/b**2)", 3 * b**2 / sympy.sqrt(a)),
        ("-pi", -sympy.pi),
        ("if(a < b, a, 2)", sympy.Piecewise((a, a < b), (2, True))),
        ("a; f(b) where f(x) = 2*x", sympy.Tuple(a, 2 * b)),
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
