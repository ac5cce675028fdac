import errno
import json
import math
import os
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from torchgp import Classification, Regression, Run, RunError, RunFolder, RunRecord, Settings, load
from torchgp.runs import autosave, history, lock

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (40, 2))
Y = X[:, 0] + RNG.normal(0, 0.1, 40)
SMALL = Settings(population_size=30, guided_sites=0, max_size=9, n_jobs=1, seed=0, generations=3)


def small_run(**changes):
    return Run(Regression(X, Y), SMALL.changed(**changes))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(autosave, "TICK_SECONDS", 0.01)
    monkeypatch.setattr(autosave, "CHECKPOINT_SECONDS", 0.01)


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    def claim(_):
        with RunFolder.create(None) as folder:
            return folder.path

    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(claim, range(8)))) == 8


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "settings.toml").write_text("seed = 1\n")
    with pytest.raises(RunError, match="already holds a run"):
        RunFolder.create(tmp_path)
    with pytest.raises(RunError, match="is a file"):
        RunFolder.create(tmp_path / "settings.toml")
    with pytest.raises(RunError, match="cannot write"):
        RunFolder.create(tmp_path / "settings.toml" / "run")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["seed = 1\n"]


def test_a_second_writer_is_refused_and_a_watcher_bars_none(tmp_path):
    with RunFolder.create(tmp_path) as folder:
        folder.execute(small_run(generations=1), {})
        assert lock.has_writer(tmp_path)
        with pytest.raises(RunError, match="another process is writing"):
            RunFolder.reopen(tmp_path)
    assert not lock.has_writer(tmp_path)
    with FileLock(tmp_path / lock.BEACON), RunFolder.reopen(tmp_path) as folder:
        assert folder.path == tmp_path


def test_checkpoints_come_at_the_start_and_while_the_search_is_held_up(tmp_path, eager):
    saved, threads = [], threading.active_count()

    def stall(progress):
        wait_for(lambda: RunFolder.read_checkpoint(tmp_path).generation == progress.generation)
        saved.append(len(RunFolder.read_checkpoint(tmp_path).history))

    run = small_run()
    with RunFolder.create(tmp_path / "unstarted") as folder:
        idle = autosave.Autosaver(folder.path, run, folder._lock, lambda: None)
        with idle.running():
            assert RunFolder.read_checkpoint(folder.path).generation == 0
    with RunFolder.create(tmp_path) as folder:
        folder.execute(run, {}, stall)
    assert saved == [1, 2, 3]
    assert RunFolder.read_checkpoint(tmp_path).stop_reason == "generations"
    assert threading.active_count() == threads


def test_the_history_file_follows_the_thinning(tmp_path, eager, monkeypatch):
    monkeypatch.setattr(history, "MAX_ENTRIES", 2)
    expected = {2: [1, 2], 3: [2], 4: [2, 4], 5: [4]}

    def logged():
        return [entry["generation"] for entry in RunRecord.read(tmp_path).history]

    with RunFolder.create(tmp_path) as folder:
        folder.execute(
            small_run(generations=5),
            {},
            lambda progress: wait_for(lambda: logged() == expected.get(progress.generation, [1])),
        )
    assert logged() == [4, 5]


def test_the_record_has_what_a_report_needs(tmp_path):
    run = small_run()
    with RunFolder.create(tmp_path) as folder:
        folder.execute(run, {"seed": 0, "stall": None}, command="torchgp fit data.csv")
    table = pd.read_json(tmp_path / "history.jsonl", lines=True)
    assert list(table) == list(history.FIELDS) and list(table.generation) == [1, 2, 3]
    with (tmp_path / "history.jsonl").open("a") as file:
        file.write('{"generation": 4, "eval')
    record = RunRecord.read(tmp_path)
    assert (record.config, record.command) == ({"seed": 0}, "torchgp fit data.csv")
    assert record.history == run.history
    assert {"torchgp", "torch", "python"} <= record.versions.keys()
    np.testing.assert_equal((record.sample.X, record.sample.y), (X, Y))


def test_a_sample_is_small_and_has_each_rows_label():
    x = np.linspace(1, 2, 6000)[:, None]
    names = np.where(x[:, 0] > 1.5, "high", "low")
    for problem in (Classification(x, names), Regression(x, x, x[:, 0], groups=names)):
        sample = Run(problem, SMALL).sample()
        assert sample.y.shape == (5000,)
        assert ((sample.X[:, 0] > 1.5) == (sample.labels == "high")).all()


def test_the_history_is_strict_json():
    line = history.json_lines([{"generation": 1, "best_loss": math.inf}])
    assert json.loads(line) == {"generation": 1, "best_loss": None}


@pytest.mark.parametrize(
    ("reason", "limit"),
    [
        ("max_time", {"generations": 1}),
        ("interrupted", {"generations": 1}),
        ("exact", {"max_time": 5.0}),
    ],
)
def test_the_settings_stop_a_repeat_where_the_run_stopped(tmp_path, reason, limit):
    run = small_run(generations=1)
    with RunFolder.create(tmp_path) as folder:
        model = folder.execute(run, {"seed": 42, "max_time": 5.0})
        model = replace(model, result=replace(model.result, stop_reason=reason))
        folder.finish(run, model)
    assert tomllib.loads((tmp_path / "settings.toml").read_text()) == {"seed": 42} | limit
    assert load(tmp_path).result == model.result


def test_an_error_saves_the_best_so_far_and_a_checkpoint(tmp_path):
    with RunFolder.create(tmp_path) as folder, pytest.raises(ZeroDivisionError):
        folder.execute(small_run(), {}, lambda progress: 1 / (progress.generation - 2))
    assert load(tmp_path).stop_reason_ == "error"
    assert load(tmp_path).generations_ == RunFolder.read_checkpoint(tmp_path).generation == 2


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_has_one_writer(tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.01)
    heartbeat = tmp_path / lock.HEARTBEAT
    with RunFolder.create(tmp_path) as folder:
        folder.execute(small_run(generations=1), {})
        os.utime(heartbeat, (0, 0))
        wait_for(lambda: lock.has_writer(tmp_path))
        with pytest.raises(RunError, match="another process is writing"):
            RunFolder.reopen(tmp_path)
    assert not lock.has_writer(tmp_path)
    heartbeat.touch()  # as a killed writer leaves it
    os.utime(heartbeat, (0, 0))
    with RunFolder.reopen(tmp_path):
        assert lock.has_writer(tmp_path)


def test_a_run_that_died_before_its_search_leaves_the_folder_free(tmp_path):
    with RunFolder.create(tmp_path) as folder:
        folder.log("first try")
        with pytest.raises(RunError, match="already holds a run"):
            RunFolder.create(tmp_path)
    with pytest.raises(RunError, match="same fit command again"):
        RunFolder.reopen(tmp_path)
    with RunFolder.create(tmp_path) as folder:
        folder.execute(small_run(generations=1), {})
    with pytest.raises(RunError, match="already holds a run"):
        RunFolder.create(tmp_path)
