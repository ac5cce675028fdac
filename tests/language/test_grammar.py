"""Comparisons, logic, teams, functions and named constants: printed, parsed and evaluated."""

import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchgp import Expression, FormulaError, Operator
from torchgp.language import evaluation
from torchgp.language.arrays import Values, computed
from torchgp.language.declaring import defined
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS

ODD_NAMES = ["lt", "and", "or", "not", "if", "where", "ln", "pi", "g", "f0", "a", "x y", "a;b", "'"]
NAMES = st.lists(
    st.sampled_from(ODD_NAMES) | st.text(max_size=3), min_size=2, max_size=2, unique=True
)
NUMBERS = st.sampled_from([-2.5, -1.0, -0.0, 0.0, 0.5, 2.0, 3.0, 1e-300, math.pi, -math.pi])
OWN = [
    *(Operator.constant(name, 1.25) for name in ("g", "a", "pi")),
    Operator("fma", 3, lambda a, b, c: a * b + c),
    Operator.parse("xor(a, b) = (a or b) and not (a and b)"),
]
LOGIC = [op for op in OPERATORS.values() if not op.is_real]


def tree(draw, operators, depth):
    if depth == 0 or draw(st.integers(0, 4)) == 0:
        return (draw(NUMBERS | st.sampled_from([Variable(0), Variable(1)])),)
    op = draw(st.sampled_from(draw(st.sampled_from([list(OPERATORS.values()), LOGIC, operators]))))
    return (*(node for _ in range(op.arity) for node in tree(draw, operators, depth - 1)), op)


@st.composite
def teams(draw):
    functions = []
    for place in range(draw(st.integers(0, 2))):
        body = Expression(tree(draw, OWN + functions, 2), tuple(draw(NAMES)))
        functions.append(defined(f"f{place}", body))
    members = [tree(draw, OWN + functions, 4) for _ in range(draw(st.integers(1, 3)))]
    return Expression(sum(members, ()), tuple(draw(NAMES)), tuple(functions))


@settings(max_examples=300)
@given(teams())
def test_printed_text_parses_back_exactly(formula):
    again = Expression.parse(str(formula), formula.variables, formula.operators)
    assert again == formula
    assert repr(again.constants) == repr(formula.constants)  # which tells -0.0 from 0.0


def node_by_node(formula, X):
    def full(values):
        return np.full(len(X), values, float).view(Values)

    with np.errstate(all="ignore"):
        members = [m.unfold(full, lambda i: full(X[:, i]), computed) for m in formula.members]
    return np.stack(members, 1)


@settings(max_examples=300)
@given(teams(), st.sampled_from(["float64", "float32", "int64"]), st.sampled_from("CF"))
def test_the_plan_equals_evaluation_node_by_node(monkeypatch, formula, dtype, order):
    monkeypatch.setattr(evaluation, "CHUNK_ROWS", 4)
    X = np.array([[a, b] for a in (-1.5, 0, 2) for b in (-1, 0.25, 2)]).astype(dtype, order=order)
    X.flags.writeable = False
    values = formula(X)
    np.testing.assert_allclose(values.reshape(9, -1), node_by_node(formula, X), rtol=1e-12)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(formula))(X), values)


WORDS = ["a", "f", "f(a)", "where", "not", "and", "if(", "<", "==", "=", ";", ",", "(", ")", "-"]
WORDS += ["**", "2", "pi", '"', "where f(a) =", "where k =", "k", "f()", "[", "\\", "\n"]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join))
def test_any_text_is_read_or_refused(text):
    try:
        formula = Expression.parse(text)
    except FormulaError as error:
        assert str(error)
    else:
        assert Expression.parse(str(formula), formula.variables) == formula
        assert formula(np.ones((1, len(formula.variables)))).size == len(formula.members)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a + 1 == b", 1),
        ("not a < b or a < b and b < a", 0),
        ("(a < b) + (a <= 2)", 2),
        ("if(a > b, log(-1), b)", 3),
        ("f(a, k) where k = 4; f(b, a) = b - a*k", -14),
        ("ln(exp(a))", 2),
    ],
)
def test_the_notation_has_its_usual_meaning(text, value):
    assert Expression.parse(text, "ab")([[2, 3]]).tolist() == [value]


@pytest.mark.parametrize("name", ["lt", "and", "not", "if", "where", "ln"])
def test_a_column_may_be_named_like_a_keyword_without_quotes(name):
    formula = Expression.parse(f"{name} - f({name})*{name} where f(t) = t + 1", [name])
    assert formula([[2]]).tolist() == [-4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a < b < 3", '"and" between'),
        ("a where", "expected an operator"),
        ("a where 3", "expected an operator"),
        ("a + where f(t) = t", "found the end"),
        ("f(a) where f(t) = f(t)", 'unknown operator "f"'),
        ("f(a) where f(t) = a", 'unknown variable "a"'),
        ("f(a) where f(t) = t; f(t) = 1", "defined twice"),
        ("sin()", "takes 1 argument"),
        ("a;", "found the end"),
        ("'a", "never closed"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(FormulaError, match=message):
        Expression.parse(text, "ab")


def test_an_opaque_operator_is_evaluated_by_torch():
    lgamma = Operator("lgamma", 1, torch.lgamma)
    formula = Expression.parse("lgamma(a + 1) - lgamma(3)", "a", [lgamma])
    np.testing.assert_allclose(formula([[2], [3]]), [0, math.log(3)], atol=1e-15)
