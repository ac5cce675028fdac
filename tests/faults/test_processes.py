"""One seed gives one front in any process, which leaves nothing behind."""

import json
import os
import subprocess
import sys

import numpy as np

from oracle import inputs
from torchgp.engine.generated import cache_folder

LIBRARY = """
import json
from torchgp import Job
model = Job.of(Job.read_config("../c.toml") | {"n_jobs": 1}).run().execute()
print(json.dumps([[str(member.expression), member.loss] for member in model.front_]))
"""


def test_a_seed_repeats_across_processes_and_the_library_leaves_no_litter(tmp_path):
    table = inputs(300, 1, 3)
    rows = (f"{'pqr'[i % 3]},{a},{b},{np.sin(a * b) + c}" for i, (a, b, c) in enumerate(table))
    (tmp_path / "t.csv").write_text("\n".join(["site,a,b,y", *rows]))
    (tmp_path / "c.toml").write_text(
        'data = "t.csv"\nencode = ["site"]\nseed = 3\ngenerations = 3\npopulation_size = 40\n'
        'library_size = 50\nloss = "huber"'
    )
    (folder := tmp_path / "empty").mkdir()

    def python(*arguments, **environment):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    library = python("-c", LIBRARY, PYTHONHASHSEED="1")
    assert list(folder.iterdir()) == []
    dashboard = {"PYTHONHASHSEED": "2", "TTY_COMPATIBLE": "1", "TERM": "xterm"}
    fit = ("fit", "--config", "../c.toml", "--n-jobs", "2", "--json")
    front = python("-m", "torchgp_cli", *fit, **dashboard)["front"]
    assert [[member["formula"], member["loss"]] for member in front] == library


def test_a_home_that_cannot_be_written_to_gives_way_to_a_private_folder(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # a file, since permissions do not bind every user
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("TORCHGP_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    folder = cache_folder.__wrapped__()
    assert folder.is_dir() and folder.stat().st_mode & 0o077 == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
