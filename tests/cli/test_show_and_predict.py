import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import torch

from sample_models import (
    classifier_of,
    grouped_model,
    model_of,
    one_of_each_kind,
    team_of,
    uncertain_model,
)
from torchgp import Operator


@pytest.fixture(autouse=True)
def saved(tmp_path):
    model = model_of("2", "a/3", "log(a) + b", variables=["a", "b", "unused"], pick=1)
    model.save(tmp_path / "model.json")


def test_predict_matches_columns_by_name_at_full_precision(command):
    Path("new.csv").write_text("b,note,a\n5,x,1\n7,y,2\n")
    assert command("predict", ".", "new.csv") == (0, f"y\n{1 / 3}\n{2 / 3}\n", "")
    assert command("predict", ".", "new.csv", "--size", 1).out == "y\n2.0\n2.0\n"


def test_predict_keeps_undefined_rows_and_counts_them(command):
    Path("new.csv").write_text("a,b\n-1,1\n1,\n1,4\n")
    code, out, err = command("predict", "model.json", "new.csv", "--size", 4)
    assert (code, out) == (0, "y\nnan\nnan\n4.0\n")
    assert err == "warning: the formula is undefined on 2 of 3 rows\n"


def test_predict_names_a_missing_column(command):
    Path("new.csv").write_text("b,c\n1,2\n")
    code, out, err = command("predict", ".", "new.csv")
    assert (code, out) == (2, "")
    assert '"a"' in err


@pytest.mark.parametrize(("target", "header"), [("=1+1", "'=1+1"), ("x, y", '"x, y"')])
def test_the_header_stays_text(command, target, header):
    model_of("a", target=target).save("model.json")
    Path("new.csv").write_text("a,b\n1,2\n")
    assert command("predict", ".", "new.csv").out == f"{header}\n1.0\n"


def test_show_marks_the_pick(command):
    lines = [line.split() for line in command("show", ".").out.splitlines()]
    assert lines[2:4] == [["1", "1", "0.00000", "10x", "2"], ["*", "3", "0.1", "0.90000", "a/3"]]
    assert ["y", "=", "a/3"] in lines


def test_show_draws_a_tree(command):
    tree = command("show", ".", "--tree", "--size", 4).out.splitlines()
    assert tree == ["y = log(a) + b", "+", "├── log", "│   └── a", "└── b"]


def test_show_prints_json(command):
    summary = command("show", ".", "--json", "--size", 1).json
    assert (summary["formula"], summary["size"], summary["seed"]) == ("2", 1, 42)
    assert summary["front"][1] == {"formula": "a/3", "size": 3, "loss": 0.1, "r2": 0.9}


@pytest.mark.parametrize("options", [(), ("--tree",)])
def test_names_stay_text(command, options):
    names = ["[bold]:smile:", "\x1b[2J\x9b"]
    formula = '"[bold]:smile:" + "\\u001b[2J\\u009b"'
    model_of(formula, variables=names, target="[/red]\x07").save("model.json")
    out = command("show", ".", *options).out
    assert out.count("[bold]:smile:") == 2
    assert "[/red]" in out
    assert out.replace("\n", "").isprintable()


def test_predict_gives_a_team_a_column_for_each_target(command):
    team_of("a + 1; b", outputs=("@u", "v")).save("model.json")
    Path("new.csv").write_text("a,b\n1,5\n")
    assert command("predict", ".", "new.csv") == (0, "'@u,v\n2.0,5.0\n", "")


def test_predict_gives_classes_as_text_and_none_to_an_undefined_row(command):
    classifier_of("log(a)", classes=("=1+1", "b, c")).save("model.json")
    Path("new.csv").write_text("a,b\n0,0\n-1,0\n3,0\n")
    code, out, err = command("predict", ".", "new.csv")
    assert (code, out.splitlines()) == (0, ["y", "'=1+1", '""', '"b, c"'])
    assert err == "warning: the formula is undefined on 1 of 3 rows\n"
    lines = command("predict", ".", "new.csv", "--proba").out.splitlines()
    assert lines[:3] == ['y,P(=1+1),"P(b, c)"', "'=1+1,1.0,0.0", ",nan,nan"]


def test_predict_reads_each_rows_group(command):
    grouped_model().save("model.json")
    Path("new.csv").write_text("batch,a\n3,2\n=north,1\n,1\n")
    assert command("predict", ".", "new.csv").out == "y\n5.0\n-0.5\nnan\n"
    Path("new.csv").write_text("batch,a\nsouth,2\n")
    code, out, err = command("predict", ".", "new.csv")
    assert (code, out) == (2, "") and '"south"' in err


@pytest.mark.parametrize(("options", "reach"), [((), 1.959964), (("--new-rows",), 3.919928)])
def test_predict_adds_a_band(command, options, reach):
    uncertain_model().save("model.json")
    Path("new.csv").write_text("a,b\n2,0\n")
    _, out, err = command("predict", ".", "new.csv", "--band", 0.95, *options)
    header, row = out.splitlines()
    assert header == "y,y_low,y_high" and "conditional on this formula" in err
    assert list(map(float, row.split(","))) == pytest.approx([6, 6 - reach, 6 + reach])


@pytest.mark.parametrize(
    ("options", "message"),
    [("--proba", "classifier"), ("--band 0.9", "no standard errors"), ("--new-rows", "--band")],
)
def test_predict_refuses_an_option_before_it_reads(command, options, message):
    code, _, err = command("predict", ".", "absent.csv", *options.split())
    assert code == 2 and message in err


def test_a_plugin_supplies_an_opaque_operator(command):
    model_of("lgamma(a)", operators=[Operator("lgamma", 1, torch.lgamma)]).save("model.json")
    source = "import torch, torchgp\nlgamma = torchgp.Operator('lgamma', 1, torch.lgamma)"
    Path("ops.py").write_text(source)
    Path("new.csv").write_text("a,b\n2,0\n")
    assert "--plugin" in command("show", ".").err
    assert "y = lgamma(a)" in command("show", ".", "--plugin", "ops.py").out
    assert command("predict", ".", "new.csv", "--plugin", "ops.py").out == "y\n0.0\n"


@pytest.mark.parametrize("options", [(), ("--tree",)])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("team", ["u = f(a)*g", "where f(t) = t**2 + 0.5", "with g = 9.81"]),
        ("classifier", ["score(dog) = b", "highest score"]),
        ("groups", ["y = c1*a + c2", "batch c1 c2", "=north -1 0.5"]),
        ("uncertainty", ["chi-squared: 1.25", "2.5 0.5 1 -", "conditional on this formula"]),
    ],
)
def test_show_explains_every_kind(command, kind, expected, options):
    one_of_each_kind()[kind].save("model.json")
    words = " ".join(command("show", ".", "--errors", *options).out.split())
    assert [each for each in expected if each not in words] == []


def test_show_draws_each_member_and_function(command):
    team_of("f(a); b where f(t) = -t").save("model.json")
    trees = command("show", ".", "--tree").out.split("\n\n")[1:]
    assert trees == ["u:\nf\n└── a", "v:\nb", "f(t):\n-\n└── t\n"]


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("team", "outputs", ["u", "v"]),
        ("classifier", "classes", ["cat", "dog", "émeu"]),
        ("classifier", "accuracy", 0.75),
        ("groups", "group_constants", grouped_model().group_constants()),
        ("groups", "variables", ["a", "b"]),
        ("uncertainty", "standard_errors", [0.5, None]),
        ("uncertainty", "reduced_chi2", 1.25),
    ],
)
def test_json_carries_what_each_kind_has(command, kind, key, value):
    one_of_each_kind()[kind].save("model.json")
    assert command("show", ".", "--json").json[key] == value


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, check=True
    )


def test_an_ascii_terminal_of_40_columns(tmp_path):
    formula = "1.2345678*θ*sin(θ) + 7.654321*exp(θ)/(θ + 1)"
    model_of("θ", formula, variables=["θ"]).save(tmp_path / "model.json")
    settings = {"COLUMNS": "40", "PYTHONIOENCODING": "ascii"}
    lines = python("-m", "torchgp_cli", "show", tmp_path, **settings).stdout.decode("ascii")
    assert r"y = 1.2345678*\u03b8*sin(\u03b8)" in lines
    assert all(len(line) <= 40 for line in lines.splitlines() if not line.startswith("y = "))


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [
        ("--help", "numpy pandas torch"),
        ("show .", "pandas torch sklearn sympy"),
        ("predict . new.csv", "torch sklearn sympy"),
        ("fit new.csv --generations 1 --population-size 20", "sklearn sympy"),
    ],
)
def test_a_command_loads_only_what_it_needs(tmp_path, monkeypatch, arguments, unloaded):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text("a,b\n1,2\n2,5\n3,4\n")
    trace = python("-X", "importtime", "-m", "torchgp_cli", *arguments.split()).stderr.decode()
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in trace.splitlines()}
    assert "typer" in loaded
    assert not loaded & set(unloaded.split())


def test_version(command):
    assert command("--version") == (0, f"torchgp {version('torchgp')}\n", "")
