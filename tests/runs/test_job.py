import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w
import torch

from torchgp import Job, Operator, SettingsError, load_plugins

PLUGIN = """\
import torch
from torchgp import Operator
fma = Operator("fma", 3, lambda a, b, c: a*b + c)
more = [Operator("lgamma", 1, lambda a: torch.lgamma(a))]
"""
PACE = Operator("pace", 2, lambda d, t: d / t, takes=("length", "time"), gives="speed", rarity=2)


def job(operators=(), /, **values):
    return Job.of({"data": "/data.csv"} | values, operators)


def repeated(first, operators=()):
    return Job.of(tomllib.loads(tomli_w.dumps(first.config())), operators)


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"restart_after": None},
        {"preset": "textbook"},
        {"preset": "textbook", "restart_after": 9, "survival": "none", "population_size": None},
        {"optimiser": "none", "target": "none", "template": "none", "features": ["none"]},
        {"optimizer": "torch.optim.SGD"},
        {"optimiser": torch.optim.Rprop},
        {"target": "mass, dry", "sigma": "s", "group": "site", "encode": ["a,b"]},
        {"target": ["a", "b"], "units": {"a.b, c": "m/s"}, "constant_range": [-20, 20]},
        {"task": "classification", "class_weight": {"1": 5}},
        {"nesting": {"sin": {"sin": 0}}, "argument_size": {"pow": {2: "constant", 1: 3}}},
        {"operators": ["+", "<=", "bump"], "define": ["bump(a) = exp(-0.1*a*a)", "g = 9.81"]},
        {"operators": [PACE], "define": [Operator.constant("c", 3e8, "speed")]},
    ],
)
def test_its_config_repeats_a_job(values):
    first = job(**values)
    assert repeated(first) == first == first.changed()


def test_a_plugin_is_needed_again_only_for_what_cannot_be_traced(tmp_path):
    (tmp_path / "ops.py").write_text(PLUGIN)
    fma, lgamma = load_plugins([tmp_path / "ops.py"])
    assert repeated(job([fma])) == job([fma])
    first = job([fma, lgamma], operators="add,fma")
    assert [op.name for op in first.settings.records()] == ["add", "fma", "lgamma"]
    assert repeated(first, load_plugins([tmp_path / "ops.py"])).config() == first.config()
    assert lgamma.opaque(torch.ones(1)) == 0
    with pytest.raises(SettingsError, match='"lgamma" is Python code; pass --plugin'):
        repeated(first)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "no such file"),
        ("x = 1", "declares no operator"),
        ("x = (", "SyntaxError"),
        ("\n1/0", "line 2: ZeroDivisionError"),
        (PLUGIN + 'f = Operator("f", 2, lambda a: a)', 'line 5: .*operator "f"'),
        (PLUGIN + 'f = Operator("fma", 1, lambda a: a)', 'another operator is named "fma"'),
    ],
)
def test_a_broken_plugin_is_named(tmp_path, code, message):
    if code:
        (tmp_path / "ops.py").write_text(code)
    with pytest.raises(SettingsError, match=rf"ops\.py.*{message}"):
        load_plugins([tmp_path / "ops.py"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_tim": 1}, 'did you mean "max_time"'),
        ({"plugin": "ops.py"}, "pass --plugin"),
        ({"weights": "w", "sigma": "s"}, "not both"),
        ({"class_weight": "balanced"}, "needs --task classification"),
        ({"task": "classification", "class_weight": "a=0"}, "class_weight: should be greater"),
        ({"task": "classification", "target": ["a", "b"]}, "one --target"),
        ({"task": "classify"}, "task: should be 'regression' or 'classification'"),
        ({"group": "g", "validation_group": "g"}, "held-out group has no constants"),
        ({"optimiser": "torch.optim.sgd"}, 'did you mean "SGD"'),
        ({"optimiser": "torch.optim.lr_scheduler.StepLR"}, "unknown class of torch.optim"),
        ({"optimiser": "torch.optim.Optimizer"}, "unknown class of torch.optim"),
        ({"optimiser": "math.sqrt"}, "unknown optimiser"),
        ({"define": ["f(a) = b"]}, "define: "),
        ({"define": [{"formula": 1}]}, "write an operator with types"),
        ({"define": [{"formula": "f(a) = a", "take": []}]}, 'did you mean "takes"'),
        ({"operators": [["add"]]}, "operators: "),
        ({"units": "x=furlongz"}, "furlongz"),
        ({"operators": 3}, "operators: "),
    ],
)
def test_mistakes_are_named_without_the_data(values, message):
    with pytest.raises(SettingsError, match=message):
        job(**values)


def test_a_configuration_has_a_size_limit(tmp_path):
    (tmp_path / "c.toml").write_text("#" * (2**20 + 1))
    with pytest.raises(SettingsError, match="over 1 MB"):
        Job.read_config(tmp_path / "c.toml")


def test_columns_reach_the_problem(tmp_path):
    table = {"t": [1, 2, 3, 4], "y": [0, 1, 1, 0], "s": [1, 1, 2, 2], "site": list("pqpq")}
    pd.DataFrame(table).to_csv(data := tmp_path / "t.csv", index=False)
    said = []
    problem = job(data=data, sigma="s", group="site").problem(said.append)
    assert said[0] == "Read 4 rows: target y; 1 input: t"
    assert (problem.groups, problem.weights.tolist()) == (("p", "q"), [1.6, 1.6, 0.4, 0.4])
    classifying = job(data=data, target="y", task="classification", class_weight="1=3")
    assert np.allclose(classifying.problem().weights, [0.5, 1.5, 1.5, 0.5])


def test_a_run_pins_its_seed_and_targets_and_forgets_unused_columns(tmp_path):
    x = np.random.default_rng(0).random((3, 20))
    np.savez(data := tmp_path / "t.npz", x=x, y=x[:2])
    first = job(data=data, ignore="x2", units="x0=m,x2=s", population_size=30, library_size=50)
    config = first.config(run := first.run())
    assert (config["target"], config["units"]) == (["y0", "y1"], {"x0": "m"})
    assert Job.of(config).run().settings == run.settings


def test_a_job_is_checked_without_torch():
    code = (
        "import sys; from torchgp import Job; Job.of({'data': '-', 'define': 'f(a) = a'}).config()"
    )
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)
