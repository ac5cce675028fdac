"""Global fits, left sides and encoded columns, from the command line to their predictions."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from torchgp import load, tune

DOSES = Path(__file__).parents[2] / "examples" / "doses.csv"
MODEL, FEW = "level = A*exp(-a*t) + B*exp(-b*t)", ("--starts", 60)
PAINTS = pd.DataFrame({"x": np.arange(1.0, 13), "colour": ["red", "light blue", "green"] * 4})
PAINTS["y"] = 2 * PAINTS.x + 5 * (PAINTS.colour == "red") + 0.01 * (-1) ** PAINTS.index.to_numpy()
PAINT = 'a*x + b*"colour=red"'


def predicted(outcome):
    assert outcome.code == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), skip_blank_lines=False)


def test_a_global_fit_is_printed_saved_and_applied(command):
    options = "--group", "subject", "--shared", "b", *FEW
    fit = command("tune", MODEL, DOSES, *options, "--json", "--out", "m.json").json
    assert list(fit["constants"]) == list(fit["standard_errors"]) == ["b"]
    assert abs(fit["constants"]["b"] - 0.2) < 3 * fit["standard_errors"]["b"]
    assert list(fit["groups"]) == list("ABCDEF")
    assert list(fit["groups"]["C"]["standard_errors"]) == ["A", "a", "B"]
    error = fit["groups"]["C"]["standard_errors"]["a"]
    assert f"{error:#.2g}" in command("tune", MODEL, DOSES, *options).out
    shown = command("show", "m.json", "--json").json
    assert shown["group_standard_errors"]["C"]["a"] == pytest.approx(error)
    assert shown["equation"] == MODEL

    rows = pd.read_csv(DOSES)
    rows.assign(subject=rows.subject.str.lower()).to_csv("lower.csv", index=False)
    found = predicted(command("predict", "m.json", "lower.csv", "--interval", 0.95))
    assert list(found) == ["level", "level_low", "level_high"]
    assert ((found.level - rows.level) ** 2).sum() == pytest.approx(fit["rss"])
    assert ((found.level_low < found.level) & (found.level < found.level_high)).all()


def test_options_come_from_a_file_and_the_command_line_wins(command, tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "d.csv").write_bytes(DOSES.read_bytes())
    lines = f'formula = "{MODEL}"', 'data = "d.csv"', 'group = "subject"', 'shared = ["a", "b"]'
    lines += "bounds = { a = [1, inf], b = [0, 0.15] }", "starts = 60", "json = true"
    (config := tmp_path / "study" / "fit.toml").write_text("\n".join(lines))
    fit = command("tune", "--config", config).json
    assert list(fit["constants"]) == ["a", "b"] and fit["on_bound"] == ["b"]
    assert list(command("tune", "--config", config, "--shared", "b").json["constants"]) == ["b"]
    config.write_text('plugin = "code.py"')
    assert 'unknown setting "plugin"' in command("tune", "--config", config).err


def test_a_left_side_is_undone_in_every_export(command):
    command("tune", "log(level) = a - k*t", DOSES, "--group", "subject", "--out", "m.json", *FEW)
    rows, names = pd.read_csv(DOSES).query("subject == 'B'"), {}
    exec(command("export", "m.json", "--to", "numpy").out, names)
    slope, height = np.polyfit(rows.t, np.log(rows.level), 1)
    values = names["formula"](rows[["t"]], names["GROUPS"]["B"])
    np.testing.assert_allclose(values, np.exp(height + slope * rows.t), 1e-6)


@pytest.mark.parametrize("made_by", ["tune", "fit", "python"])
def test_encoded_values_are_matched_in_any_spelling_and_new_ones_are_named(command, made_by):
    PAINTS.to_csv("paints.csv", index=False)
    if made_by == "python":
        tune(PAINT, PAINTS, PAINTS.y, encode="colour", starts=5).save(path := "m.json")
    else:
        path = "m.json" if made_by == "tune" else "run"
        given = [PAINT] if made_by == "tune" else ["--template", PAINT, "--generations", 1]
        outcome = command(made_by, *given, "paints.csv", "--encode", "colour", "--out", path)
        assert outcome.code == 0, outcome.err
    new = pd.DataFrame({"x": 1.0, "colour": ["Red", " RED", "Light  Blue", "green", "pink", None]})
    new.to_csv("new.csv", index=False)
    expected = [7, 7, 2, 2, np.nan, np.nan]
    outcome = command("predict", path, "new.csv")
    np.testing.assert_allclose(predicted(outcome).y, expected, 0.01)
    assert 'column "colour" holds "pink"' in outcome.err
    with pytest.warns(RuntimeWarning) as caught:
        np.testing.assert_allclose(load(path).predict(new), expected, 0.01)
    assert '"pink"' in str(caught[0].message)
    refit = tune(load(path), PAINTS, PAINTS.y)
    np.testing.assert_allclose(refit.predict(new[:4]), expected[:4], 0.01)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a*x + b*colour", [], "--encode"),
        (PAINT, [], "--encode"),
        ("a*x + b*colour", ["--encode", "colour"], '"colour=VALUE"'),
        ('a*x + b*"colour=rde"', ["--encode", "colour"], 'did you mean "colour=red"'),
        ("a*x", ["--group", "color"], 'did you mean "colour"'),
        ("a*x", ["--shared", "a"], "unless a group"),
    ],
)
def test_a_mistake_is_named(command, formula, options, message):
    PAINTS.to_csv("paints.csv", index=False)
    code, _, err = command("tune", formula, "paints.csv", *options)
    assert code == 2 and message in err
