"""The search for differential equations, as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from torchgp.estimators.base import SymbolicEstimator
from torchgp.io.model import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicDynamics(SymbolicEstimator):
    """Finds the differential equations that measured states follow over time.

    With `order` 2 it finds second derivatives, from positions alone. With `uses_time`, the
    equations may depend on time itself. The other parameters are those of `SymbolicRegressor`.

    After `fit`, `sympy()` lists each state's derivative, and `simulate` integrates the system.
    """

    order: int = 1
    uses_time: bool = False

    def fit(
        self,
        t: Any,
        X: Any,
        inputs: Any = None,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        sigma: Any = None,
    ) -> Self:
        """Searches. `X` (times, states) was measured at the times `t`, with NaN for any gaps.

        `inputs` (times, inputs) are measured values that drive the system. `groups` has a label
        for each row's trajectory. `sigma` is the standard error of each row's states.
        """
        from torchgp.dynamics.problem import Dynamics

        self.__dict__.pop("model_", None)
        options = {"order": self.order, "uses_time": self.uses_time, "groups": groups}
        problem = Dynamics(t, X, inputs, weights=sample_weight, sigma=sigma, **options)
        self.feature_names_in_ = np.array(problem.variables, object)
        self.n_features_in_ = len(problem.variables)
        self._search(problem, problem.X.numpy(), None)
        return self

    def predict(self, X: Any) -> Floats:
        """(rows, equations): the derivatives, at each row of states and then inputs."""
        return self._model().predict(X).reshape(len(X), -1)

    def score(self, t: Any, X: Any, inputs: Any = None) -> float:
        """The mean R² of the states `X` of a first-order system, solved from the first row."""
        from sklearn.metrics import r2_score

        X = np.asarray(X, float).reshape(len(t), -1)
        return float(r2_score(X, self.simulate(X[0], t, inputs)))
