import pytest

from torchgp import SymbolicRegressor


@pytest.fixture
def fit():
    """Fits an estimator with default settings, for a number of generations."""

    def fit(X, y, generations=8, kind=SymbolicRegressor, arguments=None, **settings):
        model = kind(generations=generations, random_state=0, n_jobs=1, **settings)
        return model.fit(X.reshape(len(X), -1), y, **arguments or {})

    return fit
