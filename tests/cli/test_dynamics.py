import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from manual import ROOT
from torchgp import plot_fit

EPIDEMIC = ROOT / "examples" / "epidemic.csv"
BRIEF = ("--generations", 1, "--population-size", 64, "--seed", 0, "--n-jobs", 1)


def test_fit_resume_show_simulate_and_report(command):
    result = command("fit", EPIDEMIC, "--time", "day", *BRIEF, "--out", "run", "--json").json
    assert list(result["equations"]) == ["S'", "I'", "R'"] and result["r2"] > 0.99
    assert command("resume", "run", "--generations", 1, "--json").json["generations"] == 2
    shown = command("show", "run").out
    assert "R' = 0.1" in shown and "at day = 0" in shown and "noise of I: about" in shown

    printed = command("simulate", "run", "--start", "S=100,I=5", "--until", 20).out
    states = pd.read_csv(io.StringIO(printed))
    assert states.iloc[0, :3].tolist() == [0, 100, 5] and states["day"].iloc[-1] == 20
    assert states["I"].iloc[-1] == pytest.approx(5 * np.exp(-1.62), rel=0.1)

    figure = plot_fit("run", target="S")
    assert any("Phase portrait" in each.text for each in figure.layout.annotations)
    data, curve = figure.data[:2]
    assert np.interp(data.x, curve.x, curve.y) == pytest.approx(data.y, rel=0.12)
    pd.read_csv(io.StringIO(command("simulate", "run", "--start", "S=600").out)).to_csv("other.csv")
    assert command("report", "run", "--data", "other.csv").code == 0
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "starting values fitted to these rows" in page and "rows from other.csv" in page


def test_dates_groups_and_inputs_in_a_table(command):
    days, rows = np.arange(12), []
    for tank, start in (("a", 9.0), ("b", 1.0)):
        level = 2 * days - 4 + (start + 4) * np.exp(-0.5 * days)
        rows += [(f"2024-03-{d + 1:02}", tank, d, x) for d, x in zip(days, level, strict=True)]
    pd.DataFrame(rows, columns=["when", "tank", "flow", "level"])[::-1].to_csv("t.csv", index=False)
    table = ("t.csv", "--time", "when", "--group", "tank")
    fit = command("tune", "level' = q*flow - k*level", *table, "--out", "m.json", "--json").json
    assert fit["constants"] == pytest.approx({"q": 1, "k": 0.5})
    assert fit["groups"]["a"]["constants"] == pytest.approx({"level(0)": 9})
    assert "level(0)" in command("tune", "m.json", *table).out

    options = ("--inputs", "t.csv", "--group", "b", "--until", "2024-03-03", "--step", 1)
    when, level = command("simulate", "m.json", *options).out.splitlines()[-1].split(",")
    assert when == "2024-03-03" and float(level) == pytest.approx(5 / np.e)
    assert "driven by flow" in command("simulate", "m.json").err
    found = command("fit", *table, "--features", "flow", *BRIEF, "--json").json
    assert found["equations"]["level'"].replace(" ", "").startswith("flow-0.")


def test_a_models_trajectories_stay_apart_unless_a_table_has_one(command):
    t = np.arange(10.0)
    tanks = [
        pd.DataFrame({"tank": tank, "t": t, "flow": flow, "x": 2 * flow * (1 - np.exp(-t / 2))})
        for tank, flow in (("a", 1.0), ("b", 5.0))
    ]
    pd.concat(tanks).to_csv("both.csv", index=False)
    tanks[1].drop(columns="tank").to_csv("one.csv", index=False)
    tune = ("tune", "x' = q*flow - k*x", "both.csv", "--time", "t")
    assert "--group" in command(*tune, "--starts", 1).err
    assert command(*tune, "--group", "tank", "--out", "m.json").code == 0
    assert list(command("tune", "m.json", "both.csv", "--json").json["groups"]) == ["a", "b"]
    for table, tank in zip(("both.csv", "one.csv"), tanks, strict=True):
        printed = command("simulate", "m.json", "--inputs", table, "--step", 1).out
        assert pd.read_csv(io.StringIO(printed))["x"].tolist() == pytest.approx(tank["x"], abs=1e-3)
    assert command("report", "m.json", "--data", "one.csv", "--out", "one.html").code == 0


def test_predicting_the_second_order_asks_for_the_slope(command):
    Path("x.csv").write_text("t,x\n" + "".join(f"{t},{np.exp(-t / 4)}\n" for t in range(12)))
    assert command("tune", "x'' = -k*x'", "x.csv", "--time", "t", "--out", "m.json").code == 0
    assert 'the slope of "x"' in command("predict", "m.json", "x.csv").err


def test_a_blow_up_prints_the_rows_before_it(command):
    Path("x.csv").write_text("t,x\n" + "".join(f"{t},{1 / (10 - t)}\n" for t in range(8)))
    assert command("tune", "x' = k*x**2", "x.csv", "--time", "t", "--out", "m.json").code == 0
    outcome = command("simulate", "m.json", "--until", 20, "--step", 3)
    assert outcome.code == 1 and "blows up at t = 10" in outcome.err
    assert [line.split(",")[0] for line in outcome.out.splitlines()] == ["t", "0", "3", "6", "9"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", EPIDEMIC, "--order", 2), "--order needs --time"),
        (("fit", EPIDEMIC, "--time", "dya"), 'did you mean "day"'),
        (("fit", EPIDEMIC, "--time", "day", "--target", "day"), "both the --time and a state"),
        (("tune", "I' = -k*I", EPIDEMIC), "--time"),
        (("tune", "I = k*day", EPIDEMIC, "--time", "day"), "for differential equations"),
        (("tune", "i' = -k*i", EPIDEMIC, "--time", "day"), 'did you mean "I"'),
        (("simulate", ROOT / "tests/io/model_version_3.json"), "no differential equations"),
    ],
)
def test_a_mistake_is_named(command, arguments, message):
    outcome = command(*arguments)
    assert outcome.code == 2 and message in " ".join(outcome.err.split())
