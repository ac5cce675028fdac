"""Every two features work together, or are refused because together they have no meaning."""

from itertools import combinations

import numpy as np
import pytest
import torch

from torchgp import Classification, CustomProblem, Regression, Run, Settings, TorchGPError, load
from torchgp.settings.table import TableOptions

RNG = np.random.default_rng(0)
X, GROUP, SCALES = RNG.uniform(1, 3, (36, 2)), np.arange(36) % 2, RNG.uniform(1, 2, 36)
Y = np.c_[(2 + GROUP) * X[:, 0], X[:, 1] ** 2] + RNG.normal(0, 0.1, (36, 2))
TINY = {"population_size": 16, "generations": 1, "guided_sites": 4, "library_size": 16}
TINY |= {"invented_terms": 8, "max_size": 12, "refine_iterations": 4, "seed": 0, "n_jobs": 1}
OPERATORS = ("add", "mul", "div")

#: The settings of each feature. Those that have none here shape the problem or depend on it.
FEATURES = {
    **{name: {} for name in ("team", "classes", "groups", "weights", "sigma", "custom")},
    **{name: {} for name in ("template", "guess", "units")},
    "conditionals": {"define": ("if", "lt")},
    "functions": {"functions": (1,)},
    "traced": {"operators": (*OPERATORS, "bump(a) = exp(-a*a)")},
    "integers": {"integer_constants": True},
    "loss": {"loss": "absolute"},
    "validation": {"validation": 0.25},
}
#: What the user is told.
REFUSED = {
    ("team", "classes"): "one label for each row",
    ("classes", "loss"): "minimises the log loss",
    ("weights", "sigma"): "a sigma is a weight",
    ("custom", "validation"): "holds its own targets",
}
#: Pairs that no call can even ask for, since the problem's constructor lacks the argument.
UNSAYABLE = {
    ("classes", "sigma"): "a label has no standard error",
    ("classes", "custom"): "each is a fitness",
    ("groups", "custom"): "a fitness is one number for all rows, and no sum over groups",
    ("weights", "custom"): "the fitness weighs its own rows",
    ("sigma", "custom"): "the fitness weighs its own rows",
}
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair not in UNSAYABLE]


def problem_of(pair):
    y = Y if "team" in pair else Y[:, 0]
    columns = {"groups": GROUP, "weights": SCALES, "sigma": SCALES}
    given = {name: values for name, values in columns.items() if name in pair}
    if "custom" in pair:
        members = 2 if "team" in pair else None
        return CustomProblem(lambda values: values - torch.tensor(y.T), X, members=members)
    if "classes" in pair:
        return Classification(X, np.digitize(y, [4, 6]), **given)
    return Regression(X, y, **given)


def settings_of(pair, problem):
    given, outputs = TINY | {"operators": OPERATORS}, range(len(problem.outputs))
    for name in pair:
        given |= FEATURES[name]
    if "template" in pair:
        given["template"] = "; ".join(f"g{i}(x0, x1) + x1" for i in outputs)
    if "guess" in pair:
        given["guess"] = "; ".join("3*x0" for _ in outputs)
    if "units" in pair:
        given["units"] = dict.fromkeys((*problem.variables, *problem.outputs), "m")
    return Settings(**given)


def fitted(pair):
    problem = problem_of(pair)
    run = Run(problem, settings_of(pair, problem))
    return run, run.execute()


def loss_of(model, run, pair):
    """The loss of the model's own predictions, where no noise was learnt to weigh the rows."""
    problem, scorer = run.problem, run.search.last_scorer
    groups = problem.y[:, -1].numpy() if "groups" in pair else None
    values = torch.tensor(model.evaluate(problem.X.numpy(), groups)).view(len(problem), -1).T
    if "custom" not in pair:
        return scorer.loss_of(values, scorer.table)
    errors = (values - torch.tensor(Y.T[: len(values)])).abs()
    return float((errors if "loss" in pair else errors**2).mean())


@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
def test_two_features(pair, tmp_path):
    if pair in REFUSED:
        with pytest.raises(TorchGPError, match=REFUSED[pair]):
            fitted(pair)
        return
    run, model = fitted(pair)
    model.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    best = model.result.best
    for member in model.front_:
        assert loss_of(model.with_size(member.size), run, pair) == pytest.approx(member.loss, 1e-5)
    assert len(best.expression.members) == len(run.problem.outputs)
    assert list(best.groups or ()) == ["0", "1"] * ("groups" in pair)
    assert len(model.result.guesses) == ("guess" in pair)
    assert (best.validation_loss is not None) == ("validation" in pair)
    assert (best.reduced_chi2 is not None) == ("sigma" in pair)
    if "integers" in pair:
        own = (value for values in (best.groups or {}).values() for value in values)
        assert all(value == round(value) for value in (*best.expression.constants, *own))


def test_the_command_line_says_why_classes_take_no_sigma():
    with pytest.raises(TorchGPError, match=UNSAYABLE["classes", "sigma"]):
        TableOptions(data="data.csv", task="classification", sigma="s").refuse_conflicts()


def test_groups_need_an_optimiser():
    with pytest.raises(TorchGPError, match="only by fitting them"):
        Run(problem_of(["groups"]), Settings(optimiser="none"))
