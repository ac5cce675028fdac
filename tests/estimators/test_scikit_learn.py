"""The three estimators in scikit-learn's own checks and tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from torchgp import Operator, SymbolicClassifier, SymbolicRegressor, SymbolicTransformer

TINY = {"population_size": 40, "generations": 1, "islands": 1, "n_jobs": 1, "random_state": 0}
TINY |= {"operators": ("add", "sub", "mul"), "max_size": 15, "guided_sites": 0, "polish": False}
TINY |= {"refine_iterations": 5}
EXCUSED = {"check_sample_weight_equivalence_on_dense_data": "a random search samples its rows"}


@estimator_checks.parametrize_with_checks(
    [kind(**TINY) for kind in (SymbolicRegressor, SymbolicClassifier, SymbolicTransformer)],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_the_checks_of_feature_names(check):
    check("SymbolicTransformer", SymbolicTransformer(**TINY))


def test_pipelines_in_a_parallel_grid_search():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    settings = TINY | {"operators": ["add", "mul", Operator("fma", 3, lambda a, b, c: a * b + c)]}
    for steps, y in [
        ([SymbolicRegressor(**settings)], 2 * X.a),
        ([SymbolicClassifier(**settings)], np.where(X.a > 0, "up", "down")),
        ([SymbolicTransformer(**settings), LinearRegression()], 2 * X.a),
    ]:
        pipeline = make_pipeline(StandardScaler(), *steps).set_output(transform="pandas")
        grid = {f"{pipeline.steps[1][0]}__max_size": [7, 11]}
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
        assert search.best_score_ > 0.9
