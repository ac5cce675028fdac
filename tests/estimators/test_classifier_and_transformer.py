import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from sample_models import model_of
from torchgp import SettingsError, SymbolicClassifier, SymbolicTransformer, load
from torchgp.estimators.features import distinct_formulas

SMALL = {"population_size": 40, "generations": 3, "library_size": 50, "n_jobs": 1}
SMALL |= {"random_state": 0}
X = np.random.default_rng(0).uniform(1, 3, (90, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize("labels", [(True, False), ("low", "mid", "high"), (-7, 2**60), (1.0, 2.0)])
def test_any_labels_come_back_as_they_were_given(labels, tmp_path):
    y = np.array(labels)[((X[:, 0] - 1) / 2 * len(labels)).astype(int)]
    model = SymbolicClassifier(**SMALL).fit(torch.from_numpy(X), y)
    predicted, probabilities = model.predict(X), model.predict_proba(X)
    assert predicted.dtype == y.dtype and (predicted == y).mean() > 0.95
    assert (model.classes_[probabilities.argmax(1)] == predicted).all()
    assert (predicted == y).mean() == model.model_.result.best.accuracy
    model.save(tmp_path / "model.json")
    for copy in load(tmp_path), pickle.loads(pickle.dumps(model)):
        assert repr(copy.predict(X).tolist()) == repr(predicted.tolist())


@pytest.mark.parametrize(("weights", "share"), [(None, 0.2), ("balanced", 0.5), ({1: 16}, 0.8)])
def test_class_weights_move_the_probabilities(weights, share):
    y = (np.arange(90) % 5 == 0).astype(int)
    model = SymbolicClassifier(class_weight=weights, **SMALL).fit(np.ones((90, 1)), y)
    assert model.predict_proba([[1.0]])[0, 1] == pytest.approx(share, abs=0.08)


def test_the_features_are_distinct_and_the_first_is_the_law():
    y = X[:, 0] ** 2 / X[:, 1] + np.sin(X[:, 1])
    model = SymbolicTransformer(n_components=3, max_correlation=0.95, **SMALL)
    features = model.set_output(transform="pandas").fit_transform(FRAME, y)
    assert list(features) == list(map(str, model.formulas_))
    assert model.formulas_[0] == model.expression_
    assert features.shape == (90, 3) and np.isfinite(features).all(axis=None)
    assert np.abs(np.triu(features.corr(), 1)).max() < 0.95


@pytest.mark.parametrize(
    ("y", "task", "expected"),
    [
        (np.where(X[:, 0] > 2, "p", "q"), "auto", "classification"),
        ((X[:, 0] > 2).astype(int), "auto", "classification"),
        ((X[:, 0] > 2).astype(int), "regression", "regression"),
        ((X[:, 0] * 20).astype(int), "auto", "regression"),
    ],
)
def test_the_task_follows_the_target(y, task, expected):
    model = SymbolicTransformer(task=task, **SMALL | {"generations": 1}).fit(X, y)
    assert model.model_.task == expected


def test_an_undefined_feature_is_nan():
    model = SymbolicTransformer(n_components=1, **SMALL).fit(X, np.log(X[:, 0]))
    with pytest.warns(RuntimeWarning, match="1 of 2 rows"):
        np.testing.assert_allclose(model.transform([[0, 1], [1, 1]]), [[np.nan], [0]], atol=1e-12)


def test_parts_fill_up_a_short_front_and_functions_are_written_out():
    result = model_of("2", "f(a)*3 + log(b - 2) where f(u) = sin(9*u)").result
    assert list(map(str, distinct_formulas(result, X, 9, 0.99))) == ["sin(9*a)*3", "9*a", "b - 2"]
    assert list(map(str, distinct_formulas(model_of("2").result, X, 9, 0.99))) == ["2"]


@pytest.mark.parametrize("bad", [{"task": "rank"}, {"n_components": 0}, {"max_correlation": 2}])
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(SettingsError, match=f"^{next(iter(bad))}: "):
        SymbolicTransformer(**bad).fit(X, X[:, 0])
