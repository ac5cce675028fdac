import re

import numpy as np
import pytest
from hypothesis import given

from export_cases import X
from oracle import VARIABLES, formulas
from torchgp import Expression, FormulaError, r2_text
from torchgp.display.text import told_apart


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("exp(-(2)*t)", "exp(-2*t)"),
        ("2.377 - -0.0079", "2.377 + 0.0079"),
        ("a + -2*b/c", "a - 2*b/c"),
        ("a - b*(-2)", "a + b*2"),
        ("a/(-b*c)", "-a/(b*c)"),
        ("-(-a) + -(b + c)", "a - (b + c)"),
        ("(-2)**a*(-b)**2", "(-2)**a*(-b)**2"),
        ("f(a) where f(x) = x + -1", "f(a) where f(x) = x - 1"),
    ],
)
def test_signs_are_written_as_by_hand(text, shown):
    assert Expression.parse(text).format() == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("exp(-2*t + 1)/(1 + exp(-2*t + 1))", "u/(1 + u) where u = exp(-2*t + 1)"),
        ("sin(2*u + 1); cos(2*u + 1)", "sin(v); cos(v) where v = 2*u + 1"),
        (
            "log(2*b + a*b*c)*exp(log(2*b + a*b*c) + a*b*c)",
            "v*exp(v + u) where u = a*b*c; v = log(2*b + u)",
        ),
        ("x**2/(1 + x**2) + x**2", None),
        ("sin(2*x)*cos(2*x)", None),
        ("(2*x + 1)*(2*x + 1.001)", None),
    ],
)
def test_a_long_repeated_part_is_shown_once(text, shown):
    assert Expression.parse(text).format(abbreviate=True) == (shown or text)


@given(formulas(leaves=6), formulas(leaves=4))
def test_readable_text_has_the_same_values(first, second):
    twice = f"({first}) - ({second})*(-({first})) + sin({second})"
    formula, rows = Expression.parse(twice, VARIABLES), X[:, : len(VARIABLES)]
    assert not re.search(r"[-+] -|-\(-?[\d.]+\)(?!\*\*)", formula.format())
    read = Expression.parse(formula.format(), VARIABLES)
    np.testing.assert_array_equal(read(rows), formula(rows))
    assert Expression.parse(formula.format(abbreviate=True), VARIABLES) == read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u where u = a; u = 2*a", "defined twice"),
        ("u where u = v + a; v = b", "before it is defined"),
        ("a where a = 2*b", "is a column"),
        (
            "u0 where u30 = a" + "".join(f"; u{i - 1} = u{i}*u{i}" for i in range(30, 0, -1)),
            "nodes",
        ),
    ],
    ids=range(4),
)
def test_a_part_has_one_meaning_and_a_bounded_size(text, message):
    with pytest.raises(FormulaError, match=message):
        Expression.parse(text, ["a", "b"])


def test_scores_have_the_digits_that_tell_them_apart():
    scores = [-1e-9, 0.5, 0.9999962, 1 - 3.2e-12, 1]
    assert list(map(r2_text, scores)) == ["0.00000", "0.50000", "0.9999962", "1-3.2e-12", "1"]
    assert told_apart([0.912341, 0.912344, 0.5], r2_text, 5) == ["0.912341", "0.912344", "0.500000"]
    assert told_apart([0.9, 0.9 + 1e-14], r2_text, 5) == ["0.90000"] * 2
