"""torchgp and its peers behind one call. Each is imported only when it is used."""

import math
import operator
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy

from bench import formulas

PEER_ROWS = 1_000  # suits a budget of seconds
UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class Fit:
    formula: sympy.Expr
    predict: Callable[[np.ndarray], np.ndarray]
    generations: int | None
    model: Any


@dataclass(frozen=True)
class Tool:
    name: str
    seconds: float
    overrides: dict[str, Any] = field(default_factory=dict)
    standardise: bool = False  # Operon's inputs, on real tables

    def fit(self, X: np.ndarray, y: np.ndarray, seed: int) -> tuple[Fit, float]:
        """The fit, and the wall time of the search and of its conversion to SymPy."""
        if self.name != "torchgp":
            X, y = X[:PEER_ROWS], y[:PEER_ROWS]
        start = time.perf_counter()
        fit = TOOLS[self.name](self, X, y, seed)
        return fit, time.perf_counter() - start

    def warm_up(self) -> None:
        """Load the kernels of an exact fit and of a noisy one, so that no timed fit does."""
        rng = np.random.default_rng(0)
        X = rng.uniform(1, 3, (1_000, 3))
        y = X[:, 0] * X[:, 1] + 0.7 * np.sin(X[:, 2])
        if self.name == "torchgp":  # Pint reads its definitions once
            Tool(self.name, 1, {"units": {"x0": "m"}, "generations": 1}).fit(X, y, seed=0)
        for noise in (0, 0.05) if self.name == "torchgp" else (0,):
            replace(self, seconds=1).fit(X, y + rng.normal(0, noise, len(y)), seed=0)


def _torchgp(tool: Tool, X: np.ndarray, y: np.ndarray, seed: int) -> Fit:
    from torchgp import SymbolicRegressor

    settings = {"max_time": tool.seconds, "random_state": seed, "n_jobs": 1}
    model = SymbolicRegressor(**settings | tool.overrides).fit(X, y)
    return Fit(sympy.sympify(model.sympy()), model.predict, int(model.generations_), model)


def _operon(tool: Tool, X: np.ndarray, y: np.ndarray, seed: int) -> Fit:
    import pyoperon
    from pyoperon.sklearn import SymbolicRegressor

    from bench import operon

    mean, spread = np.zeros(X.shape[1]), np.ones(X.shape[1])
    if tool.standardise:
        mean, spread = X.mean(0), np.where(np.ptp(X, axis=0) > 0, X.std(0), 1)
    X = (X - mean) / spread
    settings = {
        "allowed_symbols": "add,sub,mul,div,sin,cos,exp,log,sqrt,square,constant,variable",
        "population_size": 500,
        "optimizer_iterations": 3,
        "objectives": ["r2", "length"],
        "generations": UNLIMITED,
        "max_evaluations": 10**15,
        "max_time": math.ceil(tool.seconds),
        "random_state": seed,
    }
    model = SymbolicRegressor(**settings | tool.overrides).fit(X, y)
    data, tree = operon.Data(X, y), model.model_
    if "uncertainty" not in tool.overrides:
        # Description length needs the noise level. Operon's default of 1, in the target's units,
        # would pick a trivial formula for any small target.
        length = pyoperon.MinimumDescriptionLengthEvaluator(data.problem, data.dispatch, "gauss")
        best = min(member["mean_squared_error"] for member in model.pareto_front_)
        length.Sigma = [max(math.sqrt(best), 1e-6 * y.std())]
        trees = [member["tree"] for member in model.pareto_front_]
        rng = pyoperon.RandomGenerator(seed)
        lengths = [length(rng, operon.individual(tree))[0] for tree in trees]
        tree = trees[np.argmin(np.nan_to_num(lengths, nan=np.inf))]

    def predict(X: np.ndarray) -> np.ndarray:
        # Not `evaluate_model`, whose dataset can outlive the array that it points into.
        new = operon.Data((X - mean) / spread, np.zeros(len(X)))
        return np.array(pyoperon.Evaluate(new.dispatch, tree, new.dataset, new.rows))

    # The formula stays in the standardised inputs: undoing that would add to its size.
    formula = formulas.parse(data.infix(tree), list(data.hashes))
    return Fit(formula, predict, model.stats_["generations"], model)


def _rils_rols(tool: Tool, X: np.ndarray, y: np.ndarray, seed: int) -> Fit:
    from rils_rols.rils_rols import RILSROLSRegressor

    settings = {
        "max_time": math.ceil(tool.seconds),
        "max_fit_calls": UNLIMITED,
        "random_state": seed,
    }
    model = RILSROLSRegressor(**settings | tool.overrides)
    model.fit(X, y)
    return Fit(sympy.sympify(model.model_string()), model.predict, None, model)


# gplearn's log and sqrt take the absolute value first.
GPLEARN_OPERATORS: dict[str, Callable[..., sympy.Expr]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: sympy.Integer(1) if b == 0 else a / b,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "log": lambda a: sympy.Integer(0) if a == 0 else sympy.log(sympy.Abs(a, evaluate=False)),
    "sqrt": lambda a: sympy.sqrt(sympy.Abs(a, evaluate=False)),
}


def _gplearn(tool: Tool, X: np.ndarray, y: np.ndarray, seed: int) -> Fit:
    from gplearn.genetic import SymbolicRegressor

    deadline = time.perf_counter() + tool.seconds
    settings = {"function_set": tuple(GPLEARN_OPERATORS), "random_state": seed}
    model = SymbolicRegressor(generations=1, warm_start=True, **settings | tool.overrides).fit(X, y)
    # gplearn has no clock, so it is given one generation at a time.
    while time.perf_counter() < deadline and model.run_details_["best_fitness"][-1] > 0:
        model.set_params(generations=model.generations + 1).fit(X, y)
    return Fit(_from_prefix(iter(model._program.program)), model.predict, model.generations, model)


def _from_prefix(nodes: Iterator[Any]) -> sympy.Expr:
    node = next(nodes)
    if isinstance(node, int | np.integer):
        return formulas.column(node)
    if isinstance(node, float):
        return sympy.Float(node)
    return GPLEARN_OPERATORS[node.name](*(_from_prefix(nodes) for _ in range(node.arity)))


TOOLS = {"torchgp": _torchgp, "operon": _operon, "rils-rols": _rils_rols, "gplearn": _gplearn}
