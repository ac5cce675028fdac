import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchgp import Noise
from torchgp.model_selection.drift import Drift
from torchgp.model_selection.likelihood import error_nats

NORMAL = np.random.default_rng(0).normal(size=(1, 200)).clip(-3, 3)


@given(st.floats(-100, 100))
def test_normal_errors_of_any_size_have_the_normal_likelihood(decades):
    nats, scale = error_nats(10**decades * NORMAL, 0.0, gross=False)
    size = 10**decades * math.sqrt(np.mean(NORMAL**2))
    assert scale == pytest.approx([size]) and nats == pytest.approx([200 * (math.log(size) + 0.5)])


def test_a_gross_error_costs_only_its_own_digits():
    clean = error_nats(NORMAL, 0.0, gross=True)[0]
    nats, scale = error_nats(np.c_[NORMAL, [1e9]], 0.0, gross=True)
    assert scale == pytest.approx([1], rel=0.1) and 20 < nats - clean < 35


def test_being_exact_on_most_rows_gains_little_where_no_error_is_gross():
    errors = NORMAL * (np.arange(200) < 20)
    plain = 200 * (math.log(np.sqrt(np.mean(errors**2))) + 0.5)
    assert error_nats(errors, 1e-16, gross=False)[0] > plain - 200


def test_undefined_errors_are_impossible():
    assert error_nats(np.array([[1.0, math.nan], [1.0, math.inf]]), 0.0, True)[0].min() == math.inf


def test_a_drift_is_found_and_taken_out():
    shocks = np.random.default_rng(0).normal(size=2000)
    errors = shocks.copy()
    for row in range(1, 2000):
        errors[row] += 0.8 * errors[row - 1]
    assert Drift.of(shocks) == Drift()
    assert Drift.of(errors).surprises(errors)[1:] == pytest.approx(shocks[1:], abs=0.2)


@given(st.floats(-1e30, 1e30))
def test_the_log_axis_has_an_inverse(value):
    noise = Noise(0.1, 1.0, 0.01, logarithmic=True)
    assert noise.restored(noise.transformed(np.array(value))) == pytest.approx(value, 1e-12, 1e-15)
