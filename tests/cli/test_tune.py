import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DATA = Path(__file__).parents[2] / "examples" / "decay.csv"
DECAY = "a*exp(-b*t) + c"


def test_json_has_the_constants_by_name(command):
    found = command("tune", DECAY, DATA, "--target", "y", "--init", "a=1", "--init=b=0.1", "--json")
    fit = found.json
    for name, truth in {"a": 5, "b": 0.4, "c": 1}.items():
        assert abs(fit["constants"][name] - truth) < 3 * fit["standard_errors"][name] < 0.15
    assert fit["converged"] and fit["form"] == DECAY and fit["rss"] > 0 and not found.err


def test_sigma_bounds_and_fixed_constants(command):
    fit = command("tune", DECAY, DATA, "--sigma", "sigma", "--json").json
    assert fit["reduced_chi2"] == pytest.approx(1, abs=0.4)
    found = command("tune", DECAY, DATA, "--fix", "c=1", "--bounds", "b=:0.3")
    assert "fixed" in found.out and "on its bound" in found.out and "conditional" in found.out
    assert '"b" is on its bound' in found.err


def test_a_saved_model_predicts_shows_and_is_refitted(command):
    fit = command("tune", DECAY, DATA, "--out", "new/fit.json", "--json").json
    table = pd.read_csv(DATA)
    predicted = pd.read_csv(io.StringIO(command("predict", "new/fit.json", DATA).out))
    assert ((predicted["y"] - table["y"]) ** 2).sum() == pytest.approx(fit["rss"])
    assert command("show", "new/fit.json", "--json").json["formula"] == fit["formula"]
    table.assign(y=2 * table["y"])[["y", "t"]].to_csv("twice.csv", index=False)
    again = command("tune", "new/fit.json", "twice.csv", "--json").json
    assert again["constants"]["c1"] == pytest.approx(2 * fit["constants"]["a"])
    assert "no formula of size 3" in command("tune", "new/fit.json", DATA, "--size", 3).err


def test_a_file_is_replaced_only_when_asked(command):
    Path("fit.json").write_text("mine")
    assert command("tune", DECAY, DATA, "--out", "fit.json").code == 2
    assert Path("fit.json").read_text() == "mine"
    assert command("tune", DECAY, DATA, "--out", "fit.json", "--overwrite").code == 0
    assert command("show", "fit.json").code == 0


def test_only_the_used_columns_matter_and_names_stay_text(command):
    x = np.arange(1.0, 9)
    pd.DataFrame({"note": "n/a?", "[red]": x, "gaps": None, "y": 3 * x}).to_csv(
        "a.csv", index=False
    )
    found = command("tune", 'k*"[red]"', "a.csv")
    assert found.code == 0 and 'y = 3*"[red]"' in found.out and "8 rows" in found.out


def test_no_convergence_is_a_warning_beside_the_result(command):
    starts = "--init", "a=1", "--init", "b=3", "--init", "c=0"
    found = command("tune", DECAY, DATA, *starts, "--iterations", 1, "--json")
    assert found.json["converged"] is False and found.err.count("has not converged") == 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["a*exp(-b*tt)", "--init", "a=1", "--init", "b=1"], 'none is called "tt"'),
        (["a*t + b*sigam"], 'did you mean "sigma"'),
        (["a*y"], "the last column"),
        (["a*t*sigma", "--sigma", "sigma"], "the column of --sigma"),
        ([DECAY, "--target", "Y"], 'did you mean "y"'),
        (["a*sigma", "--sigma", "t"], "must be above zero"),
        ([DECAY, "--init", "d=1"], 'unknown constant "d"'),
        ([DECAY, "--init", "a"], "write a=1.5"),
        ([DECAY, "--init", "a=1", "--init", "a=2"], "twice"),
        ([DECAY, "--bounds", "a=1"], "write a=0:10"),
        ([DECAY, "--init", "a=5", "--bounds", "a=0:1"], "outside its bounds"),
        (["a*sqrt(t - b)", "--init", "a=1", "--init", "b=1"], "undefined at the start"),
        ([DECAY, "--size", 5], "there is no run"),
        (["gone.json"], "gone.json"),
        ([DECAY, "--out", DATA / "fit.json"], "cannot save"),
    ],
)
def test_a_mistake_is_one_line(command, arguments, message):
    found = command("tune", arguments[0], DATA, *arguments[1:])
    assert found.code == 2 and not found.out
    assert message in found.err and found.err.count("\n") == 1


def test_a_model_of_encoded_columns_is_refitted(command):
    rng = np.random.default_rng(0)
    x, colour = rng.uniform(1, 3, 40), np.tile(["red", "blue"], 20)
    for name, gain in (("old.csv", 2.37), ("new.csv", 5.81)):
        frame = pd.DataFrame({"x": x, "colour": colour, "y": gain * x * (colour == "red")})
        frame.to_csv(name, index=False)
    small = ["--generations", 1, "--population-size", 30, "--library-size", 50, "--seed", 0]
    guess = ["--guess", '2.37*x*"colour=red"']
    assert command("fit", "old.csv", "--encode", "colour", *guess, *small, "--out", "run").code == 0
    fit = command("tune", "run", "new.csv", "--json").json
    assert "colour=" in fit["formula"] and fit["r2"] == pytest.approx(1)
