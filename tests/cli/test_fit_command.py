import logging
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from torchgp import Expression, load
from torchgp.runs import driver

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"site": list("pqrst") * 10, "a": RNG.random(50), "b": RNG.random(50)})
TABLE["y"] = 2 * TABLE.a + RNG.normal(0, 0.05, 50)
FIT = ("fit", "data.csv", "--generations", 3, "--population-size", 40)


@pytest.fixture(autouse=True)
def table(tmp_path):
    TABLE.to_csv(tmp_path / "data.csv", index=False)


def test_the_json_describes_the_saved_model(command):
    outcome = command(*FIT, "--seed", 5, "--json", "--out", "a/run")
    summary, model = outcome.json, load("a/run")
    assert Expression.parse(summary["formula"], ["a", "b"]) == model.expression_
    loss = np.mean((model.predict(TABLE) - TABLE.y) ** 2)
    assert summary["loss"] == pytest.approx(loss)
    assert summary["r2"] == pytest.approx(1 - loss / TABLE.y.var(ddof=0))
    assert [member["size"] for member in summary["front"]] == [m.size for m in model.front_]
    assert (summary["generations"], summary["seed"], summary["run"]) == (3, 5, "a/run")
    assert pd.read_json("a/run/history.jsonl", lines=True).generation.tolist() == [1, 2, 3]
    for said in (outcome.err, Path("a/run/log.txt").read_text()):
        assert "Read 50 rows: target y; 2 inputs: a, b" in said
        assert "Left out site" in said


def test_a_runs_settings_repeat_it(command):
    first = command(*FIT, "--json", "--validation", 0.2, "--validation-group", "site").json
    second = command("fit", "--config", Path(first["run"], "settings.toml"), "--json").json
    assert first.pop("run") != second.pop("run")
    assert first == second
    assert "validation_loss" in first


def test_a_run_that_the_clock_stopped_is_repeated_by_its_generations(command):
    first = command("fit", "data.csv", "--max-time", 0.5, "--json", "--out", "run").json
    if first["generations"]:
        assert "max_time" not in tomllib.loads(Path("run/settings.toml").read_text())
        second = command("fit", "--config", "run/settings.toml", "--json").json
        assert second["generations"] == first["generations"]


def test_options_override_a_file_whose_paths_are_relative_to_it(command):
    Path("configs").mkdir()
    Path("configs/c.toml").write_text(
        'data = "../data.csv"\nout = "run"\ntarget = "a"\nfeatures = ["y"]\njson = true\n'
        'generations = 9\nmax_size = 5\npopulation_size = 40\noperators = "+, *"'
    )
    summary = command("fit", "--config", "configs/c.toml", "--generations", 2).json
    assert (summary["generations"], summary["target"], summary["variables"]) == (2, "a", ["y"])
    settings = load("configs/run").settings
    assert (settings["max_size"], settings["operators"]) == (5, ["add", "mul"])


def test_quiet_prints_only_the_front_with_its_held_out_loss(command):
    code, out, err = command(*FIT, "--quiet", "--validation", 0.2, "--validation-extrapolate", "a")
    assert (code, err) == (0, "")
    (folder,) = Path("runs").iterdir()
    model = load(folder)
    assert "held-out" in out
    assert re.findall(r"^ *\* (\d+) ", out, re.MULTILINE) == [str(model.expression_.size)]
    assert f"y = {model.expression_}\n" in out


def test_a_terminal_gets_a_live_front_and_its_cursor_back(command, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    outcome = command(*FIT, "--json")
    assert outcome.json["generations"] == 3
    assert "formula" in outcome.err
    assert "generation" in outcome.err
    assert outcome.err.rindex("\x1b[?25h") > outcome.err.rindex("\x1b[?25l")


def test_the_engines_notes_reach_stderr(command, monkeypatch):
    def search(*arguments, real=driver.Search):
        logging.getLogger("torchgp").info("Compiling %s", "[kernels]")
        return real(*arguments)

    monkeypatch.setattr(driver, "Search", search)
    assert "Compiling [kernels]\n" in command(*FIT).err


def repeats(command, first, *options):
    config = Path(first["run"], "settings.toml")
    return command("fit", "--config", config, "--json", *options).json["front"] == first["front"]


@pytest.mark.parametrize(
    ("options", "header"),
    [
        ("--sigma b --group site", "y"),
        ("--weights b --loss huber --optimizer torch.optim.SGD --restart-after none", "y"),
        ("--target y --target b --preset textbook", "y,b"),
        ("--target site --task classification --class-weight p=2", "site"),
    ],
)
def test_each_kind_of_fit_predicts_and_is_repeated(command, options, header):
    first = command(*FIT, "--library-size", 50, "--json", *options.split()).json
    assert "site" not in first["variables"]
    lines = command("predict", first["run"], "data.csv").out.splitlines()
    assert (lines[0], len(lines)) == (header, 51)
    assert repeats(command, first)


@pytest.mark.parametrize(
    ("options", "header"),
    [
        ("--target y --target b --functions 1", "y,b"),
        ("--target y --integer-constants", "y"),
        ("--target high --task classification", "high"),
    ],
)
def test_groups_go_through_every_command(command, options, header):
    TABLE.assign(high=TABLE.a > 0.5).drop(columns=[] if "high" in options else "high").to_csv(
        "data.csv", index=False
    )
    given = "--group", "site", "--features", "a", "--seed", 0, "--json", *options.split()
    first = command(*FIT, "--library-size", 50, *given).json
    assert list(first["group_constants"]) == list("pqrst")
    run, lines = first["run"], command("predict", first["run"], "data.csv").out.splitlines()
    expected = load(run).predict(TABLE).reshape(50, -1).tolist()
    assert lines == [header, *(",".join(map(str, row)) for row in expected)]
    for words in (
        *(("export", run, "--to", to) for to in ("c", "numpy", "latex")),
        ("export", run, "--to", "sympy", "--group", "q"),
        ("show", run),
        ("report", run),
        ("report", run, "--data", "data.csv"),
        ("resume", run, "--generations", 1),
    ):
        outcome = command(*words)
        assert outcome.code == 0, outcome.err


def test_encoded_columns_work_at_predict(command):
    days = pd.date_range("2024-01-01", periods=50)
    table = TABLE.assign(day=days, y=TABLE.a + 3 * (TABLE.site == "q"))
    table.to_csv("data.csv", index=False)
    first = command(*FIT, "--seed", 0, "--encode", "site,day", "--json").json
    assert first["variables"][:2] + first["variables"][-1:] == ["site=p", "site=q", "day [days]"]
    table[["a", "site"]][1:3].to_csv("new.csv", index=False)
    values = command("predict", first["run"], "new.csv").out.split()[1:]
    assert list(map(float, values)) == pytest.approx(table.y[1:3].tolist())


def test_a_plugin_runs_only_when_it_is_named(command):
    Path("ops.py").write_text(
        "import pathlib, torch, torchgp\npathlib.Path('ran').touch()\n"
        "op = torchgp.Operator('lgamma', 1, torch.lgamma)"
    )
    options = ("--plugin", "ops.py", "--operators", "add,mul", "--guided-sites", 0)
    first = command(*FIT, *options, "--json", "--out", "run").json
    Path("ran").unlink()
    code, _, err = command("fit", "--config", "run/settings.toml")
    assert (code, "--plugin" in err, Path("ran").exists()) == (2, True, False)
    assert repeats(command, first, "--plugin", "ops.py")


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("", "", "name the table"),
        ("absent.csv", "", "absent.csv"),
        ("data.csv --target Y", "", 'did you mean "y"'),
        ("data.csv --operators add,sine", "", 'did you mean "sin"'),
        ("data.csv --max-time soon", "", "max_time: should be a valid number"),
        ("data.csv --device abacus", "", "abacus"),
        ("data.csv --validation-group site", "", "share of rows"),
        ("data.csv --validation 0.2 --validation-extrapolate c", "", '"c"; choose from a, b, y'),
        ("data.csv --out data.csv", "", "is a file"),
        ("data.csv --config absent.toml", "", "cannot read absent.toml"),
        ("data.csv", "max-time = 1", 'did you mean "max_time"'),
        ("data.csv", "max_time = ", "not valid TOML"),
        ("data.csv", "target = 1", "target: should be a valid"),
        ("data.csv --target site", "", "--task classification"),
        ("data.csv --units a=furlongz", "", "furlongz"),
        ("data.csv --units c=m", "", '"c"'),
        ("data.csv --guess 2*c", "", '"c"'),
        ("data.csv --nesting sine.sin=0", "", 'did you mean "sin"'),
        ("data.csv", 'plugin = "ops.py"', "pass --plugin"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(command, arguments, config, message):
    Path("c.toml").write_text(config)
    code, out, err = command("fit", "--quiet", "--config", "c.toml", *arguments.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["c.toml", "data.csv"]


def test_an_earlier_run_is_not_overwritten(command):
    command(*FIT, "--out", "run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    code, _, err = command(*FIT, "--out", "run")
    assert code == 2
    assert "already holds a run" in err
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_the_noise_a_gross_error_and_a_guess_are_shown(command, tmp_path):
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-2, 2, 80)
    y = list(map(str, 3.3 * x**1.27 * rng.normal(1, 0.02, 80)))
    y[2], y[9] = "", "-999"  # the empty row is dropped, and still counted
    (tmp_path / "t.csv").write_text("x,y\n" + "\n".join(map("{},{}".format, x, y)))
    options = ("--generations", 6, "--seed", 0, "--guess", "2*x", "--out", "run")
    text = command("fit", "t.csv", *options).out
    assert re.search(r"noise: about [12](\.\d)?% of the value", text)
    assert "a gross error: row 10 " in text and re.search(r"guess +x\*\d", text)
    found = command("show", "run", "--json").json
    assert (found["noise"]["kind"], found["outliers"]) == ("proportional", [10])
    whole = command("show", "run", "--all").out
    assert len(whole.splitlines()) > len(command("show", "run").out.splitlines())
    tuned = command("tune", "a*x**b", "t.csv", "--loss", "auto", "--json").json
    assert (tuned["noise"]["kind"], tuned["outliers"]) == ("proportional", [10])
