"""Predicting with teams, classifiers and groups."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

from sample_models import classifier_of, grouped_model, model_of, team_of, uncertain_model
from torchgp import DataError, SettingsError


def test_a_team_gives_a_column_for_each_output():
    with pytest.warns(RuntimeWarning, match="undefined on 1 of 2 rows"):
        values = team_of("1/a; b/a").predict(pd.DataFrame({"b": [6, 1], "a": [2, 0]}))
    assert values.tolist() == [[0.5, 3], [math.inf, math.inf]]


def test_two_classes_follow_the_log_odds():
    model, X = classifier_of("log(a)"), [[3, 0], [0.25, 0], [0, 0]]
    assert model.predict(X).tolist() == ["yes", "no", "no"]
    np.testing.assert_allclose(model.predict_proba(X), [[0.25, 0.75], [0.8, 0.2], [1, 0]])
    assert model.decision_function(X).tolist() == [math.log(3), math.log(0.25), -math.inf]


def test_more_classes_follow_a_softmax_that_cannot_overflow():
    model, X = classifier_of("0; log(a); exp(b)", classes=(5, 6, 7)), [[3, -999], [1, 999]]
    assert model.predict(X).tolist() == [6, 7]
    np.testing.assert_allclose(model.predict_proba(X), [[0.2, 0.6, 0.2], [0, 0, 1]])


@pytest.mark.parametrize(("formula", "classes"), [("log(a)", (1, 2)), ("0; log(a); 0", (1, 2, 3))])
def test_an_undefined_row_has_the_first_class_and_no_probability(formula, classes):
    model, X = classifier_of(formula, classes=classes), [[-1, 0], [9, 0]]
    with pytest.warns(RuntimeWarning, match="1 of 2 rows, which get the class 1") as caught:
        assert model.predict(X).tolist() == [1, 2]
    assert len(caught) == 1
    with pytest.warns(RuntimeWarning, match="1 of 2 rows"):
        assert np.isnan(model.predict_proba(X)).sum(1).tolist() == [len(classes), 0]


def test_each_row_takes_its_groups_constants():
    model, X = grouped_model(), np.array([[1.0, 0], [2, 0]])
    frame = pd.DataFrame({"batch": ["=north", 3], "b": 0, "a": [1, 2]})
    assert model.predict(frame).tolist() == [-0.5, 5]
    for labels in [3, 3], [3.0, 3.0], ["3", "3"], torch.tensor([3, 3]):
        assert model.predict(X, labels).tolist() == model.predict(frame, labels).tolist() == [3, 5]
    with pytest.warns(RuntimeWarning, match="1 of 2 rows"):
        np.testing.assert_array_equal(model.predict(X, [math.nan, 3]), [math.nan, 5])
    assert model.group_constants()["3"] == {"c1": 2, "c2": 1}


def test_one_group_is_a_plain_model():
    plain = grouped_model().for_group(3.0)
    assert (str(plain.expression_), plain.group_constants()) == ("2*a + 1", {})
    assert plain.predict([[4, 0]]).tolist() == [9]


def test_a_band_takes_columns_by_name():
    model = uncertain_model()
    assert model.standard_errors() == (0.5, None)
    low, high = model.prediction_band(pd.DataFrame({"b": [0], "a": [2]}), 0.95)
    assert (*low, *high) == pytest.approx((6 - 1.959964, 6 + 1.959964))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grouped_model().predict([[1, 2]]), DataError, '"batch" has its own constants'),
        (lambda: grouped_model().predict([[1, 2]], ["south"]), DataError, 'group "south"'),
        (lambda: grouped_model().predict([[1, 2]], [3, 3]), DataError, "each of 1 rows"),
        (lambda: grouped_model().predict([[1]], [3]), DataError, r"\(rows, 2\)"),
        (lambda: grouped_model().for_group("north"), DataError, 'did you mean "=north"'),
        (lambda: model_of("a").predict([[1, 2]], [3]), SettingsError, "no groups"),
        (lambda: model_of("a").predict_proba([[1, 2]]), SettingsError, "only a classifier"),
        (lambda: model_of("b").predict([["1", "x"]]), DataError, '"b" must hold numbers'),
    ],
)
def test_a_mistake_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_no_rows_give_no_predictions():
    nothing = np.empty((0, 2))
    assert team_of("a; 1").predict(nothing).shape == (0, 2)
    assert classifier_of("a").predict_proba(nothing).shape == (0, 2)
    assert grouped_model().predict(nothing, []).shape == (0,)


def test_a_model_exports_and_is_typeset_in_notebooks():
    model = model_of("a/1.23456789")
    assert model._repr_latex_() == f"${model.latex(5)}$"
    assert "1.2346" in model.export("latex", 5)
