import html
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sample_models import model_of
from torchgp import RunError, TorchGPError, load, plot_fit, write_report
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
    assert f"torchgp fit --config {run.resolve()}/settings.toml" in page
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
        "are for a figure": {"size": 3},
        "give that table too": {"sigma": "a"},
        "a figure needs rows": {"out": run / "fit.pdf"},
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
    assert "of its 150 formulas are shown" in page and "pick</span> 77.5*<wbr>a" in page


def test_a_sweeps_median_carries_finished_runs_forward(sweep):
    history = SweepPage(sweep).history
    band, line = curve_panel(history, ["=1+1"], "generation", 100, "best_loss", "loss").data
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


SMALL = ["--generations", 3, "--population-size", 60, "--library-size", 100, "--n-jobs", 1]


def fitted(folder, table, *options):
    pd.DataFrame(table).to_csv(file := folder / "train.csv", index=False)
    assert command("fit", file, "--out", folder / "run", "--seed", 0, *SMALL, *options) == 0
    return folder / "run"


def words(page):
    body = re.sub(r"<(script|style).*?</\1>", "", page.read_text(encoding="utf-8"), flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body.replace("<wbr>", ""))).split())


def test_a_test_table_has_its_own_score_from_all_its_rows(make_run, tmp_path):
    run, a = make_run(tmp_path / "run", model_of("1", "1.5*a", "2*a")), np.linspace(1, 2, 5000)
    pd.DataFrame({"a": a, "b": 0, "y": a**2}).to_csv(tmp_path / "test.csv", index=False)
    r2 = 1 - np.mean((a**2 - 2 * a) ** 2) / np.var(a**2)
    text = words(write_report(run, data=tmp_path / "test.csv"))
    assert f"training R² 0.99000 · R² on test.csv {r2:.5f}" in text
    assert "on 5,000 rows from test.csv" in text and "2,000 rows are drawn" in text


def test_the_noise_the_row_set_aside_and_ties_are_shown(tmp_path):
    x = np.linspace(1, 5, 80)
    y = 3 * x + np.random.default_rng(0).normal(0, 0.1, 80)
    y[[4, 17]] = np.nan, -999
    run = fitted(tmp_path, {"x": x, "y": y}, "--validation", 0.05)
    model = load(run)
    assert model.outliers_ == (17,)
    [tie] = model_of("x + x + x", variables="x").front_
    replace(model, result=replace(model.result, ties=(tie,))).save(run / "model.json")
    text = words(write_report(run))
    assert f"Noise: {model.noise_[0]}." in text and "a gross error: row 18 " in text
    assert "from 1 other formula" in text and "tie x + x + x" in text
    assert f"R² {model.result.best.r2:.5f}, RMS error" in text

    figure = plot_fit(run)
    [marked] = figure.select_traces({"name": "set aside"}, row=1, col=1)
    assert marked.customdata.tolist() == [[18, x[17], -999]]
    assert figure.layout.yaxis.range[0] < marked.y[0] and figure.layout.yaxis.range[0] > 0


def test_sigmas_give_error_bars_and_a_weighted_r2_on_any_table(tmp_path, capsys):
    x, sigma = np.linspace(1, 5, 30), np.linspace(0.1, 0.4, 30)
    y = 3 * x + sigma * np.random.default_rng(0).normal(size=30)
    run = fitted(tmp_path, {"x": x, "y_err": sigma, "y": y}, "--sigma", "y_err")
    assert "weighted R²" in capsys.readouterr().out
    figure, model = plot_fit(run), load(run)
    [data] = figure.select_traces({"name": "data"})
    assert data.error_y.array == pytest.approx(sigma)
    [residuals] = figure.select_traces({"mode": "markers"}, row=1, col=2)
    assert residuals.y == pytest.approx((y - model.predict(x[:, None])) / sigma)
    r2 = f"{model.result.best.r2:.5f}"
    for source in (run, run / "model.json"):
        text = words(write_report(source, data=tmp_path / "train.csv"))
        assert f"training weighted R² {r2}" in text and f"weighted R² on train.csv {r2}" in text


def test_each_target_has_its_own_score_on_the_page_and_in_the_terminal(tmp_path, capsys):
    a, noise = np.linspace(1, 5, 50), np.random.default_rng(0).normal(size=(2, 50))
    table = {"a": a, "u": 2 * a + noise[0] / 100, "v": a + 2 * noise[1]}
    run = fitted(tmp_path, table, "--target", "u", "--target", "v")
    actual, predicted = np.c_[table["u"], table["v"]], load(run).predict(a[:, None])
    u, v = 1 - ((actual - predicted) ** 2).mean(0) / actual.var(0)
    assert load(run).result.best.r2_by_target == pytest.approx((u, v))
    printed = capsys.readouterr().out
    assert "R² u" in printed and f"R2 of v: {v:.5f}" in printed
    assert f"training R² u {u:.6f} · training R² v {v:.5f}" in words(write_report(run))


def test_unlike_losses_share_one_measure_and_the_repeat_command_runs_again(tmp_path, monkeypatch):
    x = np.linspace(1, 5, 30)
    y = x**2 + np.random.default_rng(0).normal(0, 0.1, 30)
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    study = 'data = "t.csv"\ngenerations = 2\npopulation_size = 30\nlibrary_size = 50\n'
    (tmp_path / "s.toml").write_text(study + '[grid]\nloss = ["squared", "relative"]')
    monkeypatch.chdir(tmp_path)
    assert command("sweep", "s.toml", "--jobs", 1) == 0
    page = SweepPage(folder := tmp_path / "runs" / "s")
    _, note, (chart, _) = page._curves(page.comparisons[0], list(page.results["arm"]), 100)
    runs = pd.read_csv(folder / "results.csv")
    for line, (_, run) in zip(chart.data[2:], runs.iterrows(), strict=True):
        errors = y - load(folder / run["model"]).predict(x[:, None])
        assert line["y"][-1] == pytest.approx(np.mean(errors**2) / y.var())
        assert line["y"][-1] == pytest.approx(run["unexplained"])
    text = words(folder / "report.html")
    assert note in text and "differ in kind" in note and "loss size" not in text

    folders = []
    monkeypatch.setattr("torchgp_cli.sweep.run_sweep", lambda _, out, *__: folders.append(out) or 0)
    assert command(*shlex.split(re.search("torchgp (sweep .*?) Copy", text)[1])) == 0
    assert not folders[0].exists()


def test_a_global_fit_keeps_its_names_and_is_scored_through_its_left_side(tmp_path):
    x, run = np.tile(np.geomspace(1, 100, 12), 2), np.repeat(["p", "q"], 12)
    y = np.repeat([2, 5], 12) * x**0.7 * np.random.default_rng(0).lognormal(0, 0.05, 24)
    table, file = tmp_path / "t.csv", tmp_path / "m.json"
    pd.DataFrame({"x": x, "run": run, "sigma": y / 20, "y": y}).to_csv(table, index=False)
    options = ["--group", "run", "--shared", "b", "--sigma", "sigma", "--starts", 5, "--out", file]
    assert command("tune", "log(y) = a + b*log(x)", table, *options) == 0
    model, text = load(file), words(write_report(file, data=table))
    (b, error), r2 = model.named_constants()["b"], f"{model.result.best.r2:.5f}"
    assert "Fitted as log(y) = a + b*log(x)" in text and f"b {b:.6g} ± {error:.2g}" in text
    assert f"± {model.group_standard_errors()['q']['a']:.2g}" in text
    assert f"R² of log(y) {r2}" in text and f"R² of log(y) on t.csv {r2}" in text
    bands = plot_fit(model, x, y, groups=run).select_traces({"fill": "toself"})
    assert len(list(bands)) == 2
