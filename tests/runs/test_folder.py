import json
import math
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from sample_models import model_of
from torchgp import Progress, RunError, RunFolder, load


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        folders = list(pool.map(lambda seed: RunFolder(None, {"seed": seed}), range(8)))
    assert len(list((tmp_path / "runs").iterdir())) == 8
    for seed, folder in enumerate(folders):
        assert tomllib.loads((folder.path / "settings.toml").read_text()) == {"seed": seed}


def test_nothing_is_overwritten(tmp_path):
    RunFolder(tmp_path, {"seed": 1})
    with pytest.raises(RunError, match="already holds a run"):
        RunFolder(tmp_path, {"seed": 2})
    with pytest.raises(RunError, match="is a file"):
        RunFolder(tmp_path / "settings.toml", {})
    with pytest.raises(RunError, match="cannot write"):
        RunFolder(tmp_path / "settings.toml" / "run", {})
    assert (tmp_path / "settings.toml").read_text() == "seed = 1\n"


def test_the_history_is_strict_json_lines(tmp_path):
    folder = RunFolder(tmp_path, {})
    for generation, loss in enumerate([math.inf, 0.5], 1):
        folder.record(Progress(generation, 10 * generation, 0.25, loss, 0.0, tuple))
    assert list(map(json.loads, (tmp_path / "history.jsonl").read_text().splitlines())) == [
        {"generation": 1, "evaluations": 10, "elapsed": 0.25, "best_loss": None},
        {"generation": 2, "evaluations": 20, "elapsed": 0.25, "best_loss": 0.5},
    ]


@pytest.mark.parametrize(
    ("reason", "limit"),
    [
        ("max_time", {"generations": 7}),
        ("interrupted", {"generations": 7}),
        ("exact", {"max_time": 5.0}),
    ],
)
def test_the_settings_stop_a_repeat_where_the_run_stopped(tmp_path, reason, limit):
    model = model_of("a")
    model = replace(model, result=replace(model.result, stop_reason=reason))
    RunFolder(tmp_path, {"seed": 42, "max_time": 5.0, "generations": None}).finish(model)
    assert tomllib.loads((tmp_path / "settings.toml").read_text()) == {"seed": 42} | limit
    assert load(tmp_path) == model
