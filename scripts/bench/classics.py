"""The examples in configs/ and examples/, each with the test of whether it was solved."""

import runpy
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import formulas, judge
from torchgp import Expression, Job, Model, Regression, Run, Settings

ROOT = Path(__file__).parents[2]


class Case(NamedTuple):
    make: Callable[[int], Run]  # from a seed
    solved: Callable[[Model, Run], bool]


def config(name: str, seed: int, **changes: Any) -> Run:
    return Job.of(
        Job.read_config(ROOT / "configs" / f"{name}.toml") | changes | {"seed": seed}
    ).run()


@cache
def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def scripted(name: str, function: str, *arguments: Any) -> Callable[[int], Run]:
    return lambda seed: example(name)[function](*arguments, seed=seed)


def loss_below(limit: float, most_nodes: int = 10_000) -> Callable[[Model, Run], bool]:
    return lambda model, _: model.result.best.loss <= limit and model.result.best.size <= most_nodes


def separates(model: Model, run: Run) -> bool:
    return model.result.best.accuracy == 1 and "where f(x)" in str(model.expression_)


def recovers_functions(model: Model, run: Run) -> bool:
    """Short, and equal to the functions on other points too."""
    x = np.linspace(0.01, 3.1, 50)[:, None]
    wanted = example("linear_team")["FUNCTIONS"]
    short = model.expression_.size <= 1.5 * wanted.size
    return (
        short and model.result.best.loss < 1e-8 and np.allclose(model.predict(x), wanted(x), 1e-7)
    )


def is_law(number: int, model: Model, run: Run) -> bool:
    truth = formulas.parse(example("eight_problems")["LAWS"][number][0], model.variables)
    return judge.is_exact(model.sympy(), truth, run.problem.X[:2000].numpy(), None)


def outliers(loss: str, seed: int) -> Run:
    """A tenth of the rows are off by 1 to 10 times the largest target, and all have 1% noise."""
    rng = np.random.default_rng(seed)
    x, t = rng.uniform(1, 5, 200), rng.uniform(0, 10, 200)
    y = 2.5 * x * np.exp(-0.3 * t) * (1 + 0.01 * rng.normal(size=200))
    y[:20] += y.max() * rng.uniform(1, 10, 20) * rng.choice([1, 1, -1], 20)
    problem = Regression(np.column_stack([x, t]), y, variables=["x", "t"])
    return Run(problem, Settings(loss=loss, seed=seed, max_time=2))


def has_form(formula: Expression, form: str, constants: list[float]) -> bool:
    wanted = Expression.parse(form, formula.variables)
    if len(formula.constants) != len(constants):
        return False
    same = formula.with_constants(wanted.constants) == wanted
    return same and np.allclose(formula.constants, constants, 0.01, 0)


def decays(model: Model, run: Run) -> bool:
    return has_form(model.expression_, "2.5*x*exp(-0.3*t)", [2.5, -0.3])


def group_constants(seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 1]).uniform((1, 0.2), (10, 1.5), (8, 2))


def groups(seed: int) -> Run:
    group, t = np.repeat(range(8), 15), np.tile(np.linspace(0, 4, 15), 8)
    a, b = group_constants(seed)[group].T
    y = a * np.exp(-b * t) * (1 + 0.02 * np.random.default_rng(seed).normal(size=120))
    return Run(
        Regression(t[:, None], y, variables=["t"], groups=group), Settings(seed=seed, max_time=3)
    )


def fits_groups(model: Model, run: Run) -> bool:
    """The form, and constants within 8%, which the noise allows."""
    if str(model.expression_) != "c1*exp(c2*t)":
        return False
    found = [model.result.best.groups[str(group)] for group in range(8)]
    return np.allclose(found, group_constants(model.seed_) * (1, -1), 0.08, 0)


CASES = {
    "piecewise": Case(partial(config, "piecewise"), loss_below(1e-24, 25)),
    "textbook": Case(partial(config, "piecewise-textbook"), loss_below(0.05)),
    "textbook-refined": Case(
        partial(config, "piecewise-textbook", optimiser="lm"), loss_below(0.05)
    ),
    "cubic": Case(partial(config, "cubic"), loss_below(1e-14, 50)),
    "team-numbers": Case(scripted("linear_team", "numbers"), loss_below(1e-8)),
    "team-functions": Case(scripted("linear_team", "functions"), recovers_functions),
    **{
        f"curve{degree}": Case(
            partial(config, "curve", data=ROOT / "examples" / "data" / f"curve{degree}.csv"),
            separates,
        )
        for degree in range(1, 6)
    },
    **{
        f"npz{number + 1}": Case(
            scripted("eight_problems", "problem", number), partial(is_law, number)
        )
        for number in range(8)
    },
    "multiplexer": Case(partial(config, "multiplexer"), loss_below(0)),
    "parity-functions": Case(partial(config, "parity-functions"), loss_below(0)),
    "parity": Case(partial(config, "parity"), loss_below(0)),
    "cart-pole": Case(scripted("cart_pole", "controller"), loss_below(0)),
    **{f"outliers-{loss}": Case(partial(outliers, loss), decays) for loss in ("huber", "absolute")},
    "groups": Case(groups, fits_groups),
}
