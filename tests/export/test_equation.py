"""A fit for a paper."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sample_models import (
    classifier_of,
    grouped_model,
    model_of,
    team_of,
    uncertain_model,
    with_members,
)
from torchgp import Expression
from torchgp.export.equation import with_error
from torchgp.language.front import Uncertainty
from torchgp.language.transform import Transform


def parts(model):
    """The equation, and the rows of its tables."""
    text = model.export("latex-equation")
    equation, tables = text.split("\\begin{equation}\n")[1].split("\n\\end{equation}")
    return equation, re.findall(r"(.*) \\\\", tables)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (212.6837, 6.9472, r"212.7 \pm 6.9"),
        (0.0641212, 0.00828, r"0.0641 \pm 0.0083"),
        (-1.23456, 0.0996, r"-1.23 \pm 0.10"),
        (-0.0004, 0.25, r"0.00 \pm 0.25"),
        (6.6743e-11, 1.5e-15, r"(6.67430 \pm 0.00015) \cdot 10^{-11}"),
        (12345.6, 987.0, r"(1.235 \pm 0.099) \cdot 10^{4}"),
        (9.99996e5, 120.0, r"(1.00000 \pm 0.00012) \cdot 10^{6}"),
    ],
)
def test_a_value_is_rounded_by_its_error(value, error, text):
    assert with_error(value, error) == text


@given(st.floats(-1e6, 1e6), st.floats(1e-4, 1e3), st.integers(-100, 100))
def test_rounding_loses_a_twentieth_of_the_error_at_most(value, error, power):
    value, error = value * 10.0**power, error * 10.0**power
    shown, spread, *ten = re.findall(r"-?[\d.]+", with_error(value, error))
    scale = 10.0 ** int(ten[1]) if ten else 1
    assert abs(float(shown) * scale - value) <= 0.053 * error
    assert float(spread) * scale == pytest.approx(error, rel=0.053, abs=0)
    assert len(spread.replace(".", "").lstrip("0")) == 2


def test_fitted_numbers_get_names_and_round_ones_stay():
    assert parts(uncertain_model()) == (
        "y = c_{1} a + 1",
        ["Constant & Value", r"$c_{1}$ & $2.50 \pm 0.50$"],
    )
    equation, rows = parts(team_of("a**2/3 + -1.2345678*b; exp(-1.2345678*a)"))
    assert r"u = \frac{a^{2}}{3} - c_{1} b \\ & v = e^{-c_{1} a}" in equation
    assert rows[1:] == ["$c_{1}$ & $1.23457$"]


def test_the_users_names_and_left_side_are_kept():
    model = with_members(
        model_of("exp(2.1348 + -0.75169*log(a))"),
        names=("V_max", "-beta"),
        transform=Transform(Expression.parse("log(y)"), Expression.parse("exp(y)")),
        uncertainty=Uncertainty(((0.01, 0), (0, 0.0008)), 1.0, 60),
    )
    equation, rows = parts(model)
    assert equation == r"\log{\left(y \right)} = V_{\mathrm{max}} - \beta \log{\left(a \right)}"
    assert rows[1:] == [r"$V_{\mathrm{max}}$ & $2.13 \pm 0.10$", r"$\beta$ & $0.752 \pm 0.028$"]


def test_each_group_has_a_row():
    known = Uncertainty((), 1.0, 9, {"3": ((0.04, 0), (0, 1.0))})
    assert parts(with_members(grouped_model(), uncertainty=known))[1] == [
        r"$\mathrm{batch}$ & $c_{1}$ & $c_{2}$",
        r"$\mathrm{3}$ & $2.00 \pm 0.20$ & $1.0 \pm 1.0$",
        r"$\mathrm{=north}$ & $-1$ & $0.5$",
    ]


def test_a_classifier_gives_its_log_odds():
    assert parts(classifier_of("a - b"))[0] == r"\operatorname{logit} P(y = \mathrm{yes}) = a - b"


def test_a_repeated_part_is_written_once():
    equation, _ = parts(model_of("sqrt(1 + a*b)/(2 + sqrt(1 + a*b))"))
    assert r"y = \frac{u}{2 + u} \\ & \mathrm{where\ }u = \sqrt{1 + a b}" in equation
