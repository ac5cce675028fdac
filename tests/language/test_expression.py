import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from oracle import VARIABLES, evaluate, formulas, inputs, is_steady
from torchgp.errors import FormulaError
from torchgp.language.algebra.tidy import Tidier
from torchgp.language.expression import Expression
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS
from torchgp.settings import Settings

ANY_NUMBER = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from(
    [np.pi, -np.pi, 2.0, -1.0]
)


@given(formulas(constants=ANY_NUMBER, leaves=12))
def test_printed_text_parses_back_exactly(expression):
    assert Expression.parse(str(expression), VARIABLES) == expression
    assert pickle.loads(pickle.dumps(expression)) == expression


@given(
    st.text() | st.sampled_from(["pi", "E", "lambda", "cos", "flow rate", "T [K]", "λ", "m²", "1"])
)
def test_any_name_survives_printing(name):
    expression = Expression((Variable(0), np.pi, OPERATORS["mul"]), (name,))
    assert Expression.parse(str(expression), [name]) == expression


@given(st.text("x0 12.e+-*/^(),\"'`\\sinmax", max_size=14))
def test_any_text_is_read_or_refused(text):
    try:
        expression = Expression.parse(text)
    except FormulaError as error:
        assert str(error)
    else:
        assert Expression.parse(str(expression), expression.variables) == expression


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a - (b - 1)", 0),
        ("-a**2", -4),
        ("(-2)**2", 4),
        ("-2^2", -4),
        ("a^b^2", 512),
        ("a**-1", 0.5),
        ("a/b*3", 2),
        ("2*-b + +a", -4),
        ("cos(pi) + 'a'*`b`", 5),
        ("max(a, 4e-4)", 2),
    ],
)
def test_notation_means_what_it_does_in_python(text, value):
    assert Expression.parse(text, ["a", "b"])([[2, 3]]).tolist() == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sine(a)", 'did you mean "sin"'),
        ("a + c", 'unknown variable "c"'),
        ("2a", "expected an operator at character 2"),
        ("(a", "found the end of the formula"),
        ("min(a)", "takes 2 argument"),
        ("1e999", "float64"),
        ("(" * 5000 + "a" + ")" * 5000, "nested more than"),
        ("sin(" * 390 + "a" + ")" * 390, "nested more than"),
        ("a+" * 60_000 + "a", "longer than"),
    ],
    ids=range(9),
)
def test_mistakes_are_named(text, message):
    with pytest.raises(FormulaError, match=message):
        Expression.parse(text, ["a", "b"])


@pytest.mark.parametrize("form", ["sin({})", "a - ({})", "a**({})", "-({})"])
def test_the_deepest_formula_that_a_search_allows_parses_back(form):
    text = "a - b"
    for _ in range(98):
        text = form.format(text)
    deepest = Expression.parse(text, ["a", "b"])
    assert deepest.depth == 100 and Expression.parse(str(deepest), ["a", "b"]) == deepest


@given(formulas(leaves=10), st.booleans())
def test_tidying_keeps_the_values(expression, signed):
    X = inputs(low=-1.7 if signed else 0.3)
    assume(is_steady(expression, X))
    tidy = Tidier(OPERATORS, [] if signed else range(3)).tidy(expression, 3, spell_numbers=True)
    assert np.allclose(evaluate(tidy, X), evaluate(expression, X), rtol=1e-6, atol=1e-6), tidy


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("(b*0.5)**2*a*2 + 0", "0.5*a*b**2"),
        ("a*b + 2*b*a - b*c/c*a", "2*a*b"),
        ("a*(1 + b/a)", "a + b"),
        ("a*c + c*b", "c*(a + b)"),
        ("3*a/(1.5 + 3*a)", "a/(a + 0.5)"),
        ("exp(a)*exp(-b)**2", "exp(a - 2*b)"),
        ("a + a*b", "a*(1 + b)"),
        ("1/(1/a - 0.5)", "a/(1 - 0.5*a)"),
        ("exp(a*(0 - b - c))", "exp(-a*(b + c))"),
        ("sqrt(a*b)*2**0.5", "sqrt(2*a*b)"),
        ("exp(a*log(2))", "2**a"),
        ("a*a + b*b - 2*a*b + c", "c + (a - b)**2"),
        ("exp(-6/(2*a - 1))", "exp(-3/(a - 0.5))"),
        ("a/sqrt(a + 9/a + 6)", "a**1.5/(a + 3)"),
        ("log(a) - log(b)", "log(a/b)"),
        ("-sin(a - pi/2)", "cos(a)"),
        ("a/b*0.07957747154594767", "a/(4*pi*b)"),
    ],
)
def test_a_tidy_formula_reads_as_a_scientist_writes_it(text, plain):
    tidier = Tidier({op.name: op for op in Settings().records()}, range(3))
    assert str(tidier.tidy(Expression.parse(text, "abc"), 6, spell_numbers=True)) == plain
