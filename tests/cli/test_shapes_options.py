"""Shapes from the command line and from a file, through to what each command prints."""

from pathlib import Path

import numpy as np

PROVED = "proved of every formula: finite; at least 0; increasing in dose; uses age"


def test_every_output_says_what_was_proved(command):
    dose, age = np.random.default_rng(0).uniform(1, 5, (2, 30)).round(2)
    rows = np.c_[dose, age, dose / (1.3 + dose) / age]
    np.savetxt("t.csv", rows, "%.3f", ",", header="dose,age,y", comments="")
    Path("c.toml").write_text('required = "age"\ndomain = {dose = [0, 50], age = "0.5:"}')
    options = "--increasing", "dose", "--target-range", "0:", "--config", "c.toml", "--seed", 0
    small = "--generations", 2, "--population-size", 60, "--n-jobs", 1, "--out", "run"
    assert PROVED in command("fit", "t.csv", *options, *small).out
    shapes = command("resume", "run", "--generations", 1, "--json").json["shapes"]
    assert shapes["domain"] == {"dose": [0, 50], "age": [0.5, age.max()]}
    assert (shapes["increasing"], shapes["target_range"]) == (["dose"], [0, None])
    assert "over the domain: dose from 0 to 50" in command("show", "run").out
    assert command("export", "run", "--to", "json").json["shapes"] == shapes
    assert command("report", "run", "--out", "r.html").code == 0
    assert Path("r.html").read_text(encoding="utf-8").count(PROVED[1:]) == 1
