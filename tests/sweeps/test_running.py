"""Sweeps with real workers. Each start of one costs seconds, so a few sweeps show many things."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

from torchgp import Job, RunError, SettingsError, Sweep, load
from torchgp.sweeps.folder import SweepFolder
from torchgp.sweeps.plan import Cell
from torchgp.sweeps.pool import Failure, Pool
from torchgp.sweeps.worker import _Bootstrapped, search
from torchgp_cli.sweep import run_sweep

SMALL = {"population_size": 30, "generations": 2, "guided_sites": 0, "device": "cpu"}


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 40)
    frame = pd.DataFrame({"[red]": x, "sigma": 0.1, "y": rng.normal(2 * x, 0.1)})
    frame[["[red]", "y"]].to_csv(tmp_path / "=line.csv", index=False)
    frame.to_csv(tmp_path / "errors.csv", index=False)
    return tmp_path / "=line.csv"


def write_study(table, text):
    base = "".join(f"{key} = {json.dumps(value)}\n" for key, value in SMALL.items())
    (file := table.with_name("study.toml")).write_text(base + text)
    return file


def test_a_sweep_records_failures_and_resumes(table, capsys):
    out, grid = table.with_name("out"), '[grid]\ndata = ["=line.csv", "gone.csv"]\n'
    file = write_study(table, f'seeds = 2\n{grid}loss = ["squared", "absolute"]')
    assert run_sweep(file, out, 1, [], False) == 1
    printed = capsys.readouterr()
    assert "loss=absolute" in printed.out
    assert "[red]" in printed.out
    assert "gone.csv, loss=squared cannot run" in printed.err

    results, history = (pd.read_csv(out / name) for name in ("results.csv", "history.csv"))
    assert list(results["status"]) == ["ok"] * 4 + ["failed"] * 4
    assert list(results["loss_setting"][:4]) == ["squared"] * 2 + ["absolute"] * 2
    assert results["data"][0] == "'=line.csv"
    assert "gone.csv" in results["error"][4]
    assert set(results["device"][:4]) == {"cpu (numba)"}
    assert list(history["run"]) == [1, 1, 2, 2, 3, 3, 4, 4]
    assert "loss=absolute" in (out / "report.html").read_text(encoding="utf-8")
    alone = Job.of(SMALL | {"data": table, "seed": 1, "loss": "absolute"}).run().execute()
    assert load(out / results["model"][3]).expression_ == alone.expression_

    # No worker is needed for what is done, wherever it stands in a changed file.
    said = []
    again = Sweep(SMALL | {"data": table, "seeds": [1], "loss": "absolute"})
    assert again.run(out, say=said.append)["seconds"][0] == pytest.approx(results["seconds"][3])
    assert said[0] == "1 of 1 runs are done already"
    assert said[1].startswith("Left out 3 earlier runs")

    table.write_text("not a table")
    with pytest.raises(SettingsError, match="no run can start"):
        again.run(out)
    assert len(pd.read_csv(out / "results.csv")) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to a process group")
def test_ctrl_c_keeps_what_is_done(table):
    out = table.with_name("out")
    variants = "[variants]\nshort = {}\nendless = { generations = 1000000 }"
    file = write_study(table, f'data = "=line.csv"\n{variants}')
    command = [sys.executable, "-m", "torchgp_cli", "sweep", file, "--out", out, "--jobs", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as sweep:
        try:
            while sweep.poll() is None and not any(out.glob("cells/*/result.json")):
                time.sleep(0.05)
            with pytest.raises(RunError, match="another process"):
                Sweep.read(file).run(out)
        finally:
            os.killpg(sweep.pid, signal.SIGINT)
        assert b"Traceback" not in sweep.communicate()[1]
    assert sweep.returncode == 130
    assert list(pd.read_csv(out / "results.csv")["arm"]) == ["short"]


def test_a_worker_is_reused_and_its_death_fails_one_task():
    tasks = [os.getpid, lambda: 1 / 0, os.getpid, lambda: os._exit(1), os.getpid]
    with Pool(1) as pool:
        first, error, same, death, other = dict(pool.results(enumerate(tasks))).values()
    assert os.getpid() != first == same != other
    assert [type(each) for each in (error, death, other)] == [Failure, Failure, int]
    assert error.startswith("ZeroDivisionError")


@pytest.mark.parametrize("name", ["results.csv", "model.json", "sweep.json"])
def test_a_foreign_folder_is_left_as_it_was(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(RunError, match=name):
        SweepFolder(tmp_path, {})
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "{}")]


def test_a_bootstrap_sample_weighs_rows_by_their_draws(table):
    def drawn(seed, **values):
        return _Bootstrapped.of({"data": table, "seed": seed} | values).problem()

    first = drawn(0)
    counts = first.weights.numpy() * 40 / len(first)
    assert len(first) < 40
    np.testing.assert_allclose(counts, counts.round())
    assert first.X.equal(drawn(0).X)
    assert not first.X.equal(drawn(1).X)
    with_errors = drawn(0, data=table.with_name("errors.csv"), sigma="sigma")
    np.testing.assert_allclose(with_errors.weights, first.weights)


def test_a_classifier_with_a_template_on_a_bootstrap_sample(table):
    frame = pd.DataFrame({"x": np.arange(40.0), "kind": ["low"] * 20 + ["high"] * 20})
    frame.to_csv(table, index=False)
    values = {"data": table, "task": "classification", "template": "k*f(x)", "validation": 0.2}
    scores, history, _ = search(Cell(Job.of(SMALL | values), "", "classes", ""), 0, True)
    assert 0 < scores["accuracy"] <= 1
    assert scores["validation_loss"] is not None
    assert scores["refinement_seconds"] == sum(each["refinement_seconds"] for each in history)


@pytest.mark.parametrize(
    ("devices", "cards", "processes"),
    [(["auto"], 2, 64), (["cuda"], 2, 2), (["cpu", "cuda"], 1, 1), (["cuda:1"], 2, 1)],
)
def test_a_card_gets_one_process(devices, cards, processes, table, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: cards)
    monkeypatch.setattr("torchgp.sweeps.sweep.cpu_count", lambda: 64)
    sweep = Sweep({"data": str(table), "grid": {"device": devices}})
    assert sweep._processors() == processes
    assert "auto" not in {cell.device for cell in sweep.cells}


def test_each_worker_has_a_local_rank_of_its_own():
    with Pool(2) as pool:
        ranks = dict(pool.results((key, partial(os.getenv, "LOCAL_RANK")) for key in range(2)))
    assert ranks == {0: "0", 1: "1"}
