import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sample_models import model_of
from torchgp import RunError, TorchGPError, write_report
from torchgp.report.sweep import SweepPage, curve_panel
from torchgp_cli.app import main

TABLE = {"a": [1.0, 2, 3, None], "b": [1.0, 4, 9, 16], "y": [2.0, 6, 12, 20]}


def command(*words):
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, words)))
    return ending.value.code


def test_a_real_run_is_reported_without_torch_and_without_its_table(tmp_path, kinds):
    table, run = tmp_path / "t.csv", tmp_path / "run"
    pd.DataFrame(kinds["regression"][1]).to_csv(table, index=False)
    small = ["--generations", 2, "--population-size", 30, "--library-size", 50, "--n-jobs", 1]
    assert command("fit", table, "--out", run, *small) == 0
    table.unlink()
    script = """
import sys
from torchgp_cli.app import app
app(["report", "run"], standalone_mode=False)
assert not {"torch", "sympy", "sklearn"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / done.stdout.decode().strip()).read_text(encoding="utf-8")
    assert "60 rows from the training data" in page
    assert "torchgp fit --config run/settings.toml" in page
    assert f">{np.__version__}<" in page


def test_a_first_release_folder_reads_its_table_or_says_that_it_is_gone(make_run, tmp_path):
    run = make_run(tmp_path / "run", model_of("a", "a + b"), TABLE)
    assert write_report(run) == run / "report.html"
    assert "3 rows from data.csv" in (run / "report.html").read_text(encoding="utf-8")
    (run / "data.csv").write_text("a,y\n1,2\n")
    assert "cannot be plotted" in write_report(run).read_text(encoding="utf-8")
    (run / "data.csv").unlink()
    assert "Name a table with --data" in write_report(run).read_text(encoding="utf-8")


def test_a_model_file_is_plotted_on_the_table_that_is_named(tmp_path, capsys):
    model_of("a + b").save(tmp_path / "m.json")
    pd.DataFrame(TABLE).iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    assert command("report", tmp_path / "m.json", "--data", tmp_path / "new.csv") == 0
    assert capsys.readouterr().out == f"{tmp_path / 'm.html'}\n"
    assert "3 rows from new.csv" in (tmp_path / "m.html").read_text(encoding="utf-8")


def test_mistakes_are_refused_and_write_nothing(make_run, tmp_path):
    run = make_run(tmp_path / "run", model_of("a + b"), {"a": [1, 2], "y": [1, 2]})
    before = {path: path.read_bytes() for path in run.iterdir()}
    for message, arguments in {
        "must end in .html": {"out": run / "model.json"},
        "there is no folder": {"out": run / "absent" / "r.html"},
        'unknown column "b"': {"data": run / "data.csv"},
    }.items():
        with pytest.raises(TorchGPError, match=message):
            write_report(run, **arguments)
    assert {path: path.read_bytes() for path in run.iterdir()} == before
    assert command("report", tmp_path) == command("report", tmp_path / "absent") == 2
    (run / "history.jsonl").write_text('{"generation": "one"}\n')
    with pytest.raises(RunError, match="damaged"):
        write_report(run)


def test_the_page_stays_under_10_mb_and_keeps_the_pick(make_run, tmp_path):
    outputs = tuple(f"y{index}" for index in range(24))
    teams = ("; ".join(f"{rank}.5*a + {i}*b" for i in range(24)) for rank in range(150))
    model = replace(model_of(*teams, pick=77), outputs=outputs, target="ys")
    values = np.random.default_rng(0).normal(size=(3000, 26)).round(3)
    table = pd.DataFrame(values, columns=["a", "b", *outputs])
    report = write_report(make_run(tmp_path / "run", model, table, 1 / np.arange(1, 50_000)))
    assert report.stat().st_size < 10**7
    page = report.read_text(encoding="utf-8")
    assert "of its 150 formulas are shown" in page and "pick</span> 77.5*a" in page


def test_a_sweeps_median_carries_finished_runs_forward(sweep):
    history = SweepPage(sweep).history
    band, line = curve_panel(history, ["=1+1"], "generation", 100).data
    assert list(line["x"]) == [1, 2, 3, 4]
    assert line["y"] == pytest.approx([2, 1, 2 / 3, 2 / 3])
    assert band["y"][[0, -1]] == pytest.approx([1.5, 2.5])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sweep.json", '{"format": "torchgp-sw', "cut short"),
        ("sweep.json", '{"format": "torchgp-sweep", "version": 99}', "newer"),
        ("results.csv", "a,b\n1,2\n", "damaged"),
    ],
)
def test_a_damaged_sweep_is_refused(sweep, name, text, message):
    (sweep / name).write_text(text)
    with pytest.raises(RunError, match=message):
        write_report(sweep)
