"""Two ranks on loopback."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from oracle import inputs
from torchgp import load

SMALL = ["--population-size", "60", "--guided-sites", "8", "--library-size", "100"]
MODULE, OPTIONS = ["-m", "torchgp_cli"], ["--device", "cpu", "--json"]
FIT = [*MODULE, "fit", *OPTIONS]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = inputs(200, 1, 3)
    np.save("law.npy", np.column_stack([X, X[:, 0] * np.exp(-0.3 * X[:, 1]) + X[:, 2]]))
    np.save("hard.npy", np.column_stack([X, np.sin(X.prod(1)) + 0.1 * np.cos(np.arange(200))]))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def start(*arguments_by_rank, command="fit"):
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    return [
        subprocess.Popen(
            [sys.executable, *MODULE, command, *OPTIONS, "--n-jobs", "1", *arguments],
            env=os.environ | LOOPBACK | place | {"RANK": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, arguments in enumerate(arguments_by_rank)
    ]


def test_torchrun_finds_a_law_and_only_rank_0_speaks(tables, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    command = [sys.executable, *launcher, *FIT, "law.npy", "--seed", "0", "--generations", "40"]
    done = subprocess.run(
        command, env=os.environ | LOOPBACK, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["formula"] == "x0*exp(-0.3*x1) + x2"
    assert done.stderr.count("on each of 2 ranks") == len(list(tmp_path.glob("runs/*"))) == 1


def test_a_seed_repeats_a_search_in_which_both_ranks_count(tables, command):
    arguments, fronts = ["hard.npy", "--seed", "3", "--generations", "7", *SMALL], []
    for _ in range(2):
        (out, err), (silence, _) = (
            each.communicate(timeout=200) for each in start(arguments, arguments)
        )
        assert out and not silence, err
        fronts.append(json.loads(out)["front"])
    assert (
        fronts[0]
        == fronts[1]
        != command("fit", *arguments, "--device", "cpu", "--json").json["front"]
    )


@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_rank_ends_the_other_which_saves_if_it_is_rank_0(victim, tables, tmp_path):
    arguments, history = (
        ["hard.npy", "--max-time", "150", "--out", "run", *SMALL],
        tmp_path / "run/history.jsonl",
    )
    ranks = start(arguments, arguments)
    while not (history.exists() and history.stat().st_size) and ranks[0].poll() is None:
        time.sleep(0.05)
    ranks[victim].kill()
    errors = [each.communicate(timeout=60)[1] for each in ranks]
    assert ranks[1 - victim].returncode == 1
    assert "another rank died" in errors[1 - victim] and "Traceback" not in errors[1 - victim]
    if victim == 1:
        assert load("run").stop_reason_ == "rank_lost"


def test_ranks_with_different_tables_are_refused(tables, tmp_path):
    ranks = start(["law.npy"], ["hard.npy"])
    assert all("different tables or settings" in each.communicate(timeout=200)[1] for each in ranks)
    assert [each.returncode for each in ranks] == [2, 2] and not (tmp_path / "runs").exists()


def test_ranks_resume_from_rank_0s_checkpoint(tables, command):
    command("fit", "hard.npy", "--seed", "3", "--generations", "2", "--out", "run", *SMALL)
    ranks = start(*[["run", "--generations", "2"]] * 2, command="resume")
    (out, err), (silence, _) = (each.communicate(timeout=200) for each in ranks)
    assert out and not silence, err
    assert json.loads(out)["generations"] == load("run").generations_ == 4
