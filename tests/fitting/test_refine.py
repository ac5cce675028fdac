import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from oracle import VARIABLES, formulas, inputs
from torchgp.engine.population import Population
from torchgp.errors import SettingsError
from torchgp.fitting.refinement import refine


def test_constants_inside_functions_are_found(target):
    backend, device = target
    X = inputs(200)
    y = 2.5 * np.exp(-0.3 * X[:, 0]) * np.sin(1.4 * X[:, 1]) + 0.7
    programs = Population.parse(["1*exp(-1*x0)*sin(1*x1) + 1", "x0"], VARIABLES, device)
    tuned = refine(programs, X, y, iterations=30, backend=backend)
    assert torch.equal(tuned.codes, programs.codes)
    assert tuned.expressions()[0].constants == pytest.approx([2.5, -0.3, 1.4, 0.7], rel=1e-10)


@settings(max_examples=20)
@given(expressions=st.lists(formulas(), min_size=6, max_size=6), single=st.booleans())
def test_no_program_gets_worse(expressions, single, target):
    backend, device = target
    X = inputs(low=-1).astype(np.float32 if single else np.float64)
    programs, y = Population.parse(expressions, VARIABLES, device), X[:, 0] * X[:, 1]
    tuned = refine(programs, X, y, backend=backend)
    assert (
        tuned.mse(X, y, backend=backend) <= programs.mse(X, y, backend=backend) * (1 + 1e-6)
    ).all()


def test_a_whole_exponent_of_signed_data_stays_whole_while_the_rest_is_fitted():
    X = inputs(100, -10, 10)
    tuned = refine(Population.parse(["1*x0**4 + 1"], VARIABLES), X, 3 * X[:, 0] ** 4 - 2)
    assert tuned.expressions()[0].constants == pytest.approx([3, 4, -2])


def test_a_row_with_no_weight_is_dropped():
    X = inputs(60)
    y, weights = 2.5 * X[:, 0], np.arange(60) >= 10
    y[:10] = np.nan
    tuned = refine(Population.parse(["1*x0"], VARIABLES), X, y, weights=weights)
    assert tuned.expressions()[0].constants == pytest.approx([2.5])


def test_an_unknown_method_is_named():
    with pytest.raises(SettingsError, match='unknown method "newton"'):
        refine(Population.parse(["x0"], VARIABLES), inputs(), inputs()[:, 0], method="newton")
