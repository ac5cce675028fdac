"""What the options of `fit` make of their text."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from torchgp import Operator, Settings
from torchgp_cli.options import kinds


@pytest.fixture
def job(command, monkeypatch):
    """The job that `fit` would run with these options."""
    jobs = []
    recorder = SimpleNamespace(fit_table=lambda job, **_: jobs.append(job))
    monkeypatch.setitem(sys.modules, "torchgp_cli.fit", recorder)

    def job(*options):
        outcome = command("fit", "data.csv", *options)
        assert outcome.code == 0, outcome.err
        return jobs.pop()

    return job


@pytest.mark.parametrize(
    ("key", "texts", "value"),
    [
        ("units", ["x=m, t=s", "y=kg*m/s^2"], {"x": "m", "t": "s", "y": "kg*m/s^2"}),
        ("units", ["mass, dry=kg,T [K]=K"], {"mass, dry": "kg", "T [K]": "K"}),
        ("units", ['a=b=m,"c=,d"=s,x.1=1'], {"a=b": "m", "c=,d": "s", "x.1": "1"}),
        ("constants", ["g=9.81"], {"g": 9.81}),
        ("nesting", ["sin.sin=0,sin.cos=1"], {"sin": {"sin": 0, "cos": 1}}),
        ("argument_size", ["pow.2=constant", "pow.1=5"], {"pow": {2: "constant", 1: 5}}),
        ("complexity", ["sin=3"], {"sin": 3}),
        ("constant_range", ["-20,20"], (-20, 20)),
        ("functions", ["2,2"], (2, 2)),
        ("guess", ['min(a, b), "c,("', "2*a"], ("min(a, b)", '"c,("', "2*a")),
        ("define", ["f(a, b) = min(a, b)"], (Operator.parse("f(a, b) = min(a, b)"),)),
        ("operators", ["+ * <=,f(a, b) = a"], ("add", "mul", "le", Operator.parse("f(a, b) = a"))),
        ("restart_after", ["none"], None),
        ("optimiser", ["none"], "none"),
        ("target", ["mass, dry"], ("mass, dry",)),
        ("target", ["a", "b"], ("a", "b")),
        ("ignore", ['a,"mass, dry"', "none"], ("a", "mass, dry", "none")),
    ],
)
def test_text_becomes_a_value(job, key, texts, value):
    made = job(*(part for text in texts for part in (f"--{key.replace('_', '-')}", text)))
    assert (dict(made.table) | dict(made.settings))[key] == value


def test_either_spelling_of_optimiser_overrides_the_other(job):
    Path("c.toml").write_text('optimizer = "adam"\nmax_time = 5\nconstant_range = [0, 1]')
    assert job("--config", "c.toml").settings.optimiser == "adam"
    assert job("--config", "c.toml", "--optimiser", "lbfgs").settings.optimiser == "lbfgs"
    assert job("--optimizer", "torch.optim.SGD").settings.optimiser is torch.optim.SGD
    off = job("--config", "c.toml", "--max-time", "none", "--constant-range", "none")
    assert off.settings == Settings(optimiser="adam")


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("--units", "x", "as in t=s"),
        ("--nesting", "sin=0", "as in sin.sin=0"),
        ("--constants", "g=heavy", "constants.g: should be a valid number"),
        ("--constant-range", "5,1", "lowest value, then the highest"),
        ("--constant-range", "5", "constant_range"),
        ("--plugin", "absent.py", "absent.py: no such file"),
    ],
)
def test_a_malformed_value_is_named(command, option, text, message):
    code, _, err = command("fit", "data.csv", option, text)
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


def test_every_setting_but_a_function_is_an_option(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    words = command("fit", "--help").out.replace(",", " ").split()
    for name, field in Settings.model_fields.items():
        assert (f"--{name.replace('_', '-')}" in words) == (kinds(field) != [Callable])
