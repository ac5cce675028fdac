"""The folders in tests/runs/folders are real ones, which every later release must open."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rich.console import Console

from torchgp import RunFolder, RunRecord, load, watch_run

FOLDERS = Path(__file__).parents[1] / "runs" / "folders"
OLD, RUN = Path("without-checkpoint"), Path("version-1")
SMALL = ["--population-size", 30, "--guided-sites", 0, "--max-size", 9, "--n-jobs", 1]


@pytest.fixture(autouse=True)
def folders(tmp_path):
    shutil.copytree(FOLDERS, tmp_path, dirs_exist_ok=True)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.glob("[!.]*")}


def generations(folder):
    return [entry["generation"] for entry in RunRecord.read(folder).history]


def refused(command, folder, message, *options):
    before = contents(folder)
    outcome = command("resume", folder, "--generations", 1, *options)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err.splitlines()[-1]
    assert contents(folder) == before


def test_a_checkpoint_of_version_2_resumes_with_its_noise(command):
    resumed = command("resume", "version-2", "--generations", 2, "--json").json
    assert generations(Path("version-2")) == [1, 2, 3, 4, 5]
    assert resumed["formula"].endswith("a*sin(b)")
    assert load("version-2").result.noise[0].scale == pytest.approx(0.11, abs=0.01)


@pytest.mark.parametrize("folder", [OLD, RUN])
def test_released_folders_open(command, folder):
    assert command("show", folder, "--json").json["formula"] == "a*sin(b)"
    assert f"{folder} is finished" in command("watch", folder).out
    record = RunRecord.read(folder)
    assert generations(folder) == [1, 2, 3] and record.config["seed"] == 0
    assert (record.sample is None) == (record.command is None) == (folder == OLD)


def test_a_released_folder_resumes_if_it_has_a_checkpoint(command):
    refused(command, OLD, "has no checkpoint")
    assert command("resume", RUN, "--generations", 2, "--json").json["generations"] == 5
    assert generations(RUN) == [1, 2, 3, 4, 5]


def test_a_resumed_run_equals_a_whole_one_and_its_settings_repeat_it(command):
    fit = ["fit", "data.csv", "--validation", 0.2, *SMALL, "--json"]
    seed = command(*fit, "--generations", 2, "--out", "run").json["seed"]
    with Path("run/history.jsonl").open("a") as file:  # as a kill after the checkpoint leaves it
        file.write('{"generation": 3}\n{"gener')
    split = command("resume", "run", "--generations", 3, "--json").json
    whole = command(*fit, "--generations", 5, "--seed", seed).json
    repeat = command("fit", "--config", "run/settings.toml", "--json").json
    idle = command("resume", "run", "--json")
    assert "Nothing is left" in idle.err
    assert [each | {"run": "run"} for each in (whole, repeat, idle.json)] == [split] * 3
    assert generations("run") == [1, 2, 3, 4, 5]


def test_more_generations_go_past_the_stop_that_ended_a_run(command):
    fit = ["fit", "data.csv", *SMALL, "--stop-loss", 99, "--out", "run", "--json"]
    assert command(*fit).json["generations"] == 1
    outcome = command("resume", "run", "--generations", 2, "--json", "--quiet")
    assert (outcome.json["generations"], outcome.err) == (3, "")


def test_moved_and_changed_data(command):
    moved = Path("data.csv").rename("moved.csv")
    refused(command, RUN, "--data")
    Path("changed.csv").write_text(moved.read_text() + "1,2,3\n")
    refused(command, RUN, "data has changed", "--data", "changed.csv")
    assert command("resume", RUN, "--generations", 1, "--data", moved).code == 0
    assert RunRecord.read(RUN).config["data"] == str(moved.resolve())


def test_a_run_that_read_standard_input_asks_for_its_table(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("data.csv").read_bytes())))
    assert command("fit", "-", *SMALL, "--generations", 1, "--out", "run").code == 0
    refused(command, Path("run"), "standard input")
    assert command("resume", "run", "--generations", 1, "--data", "data.csv").code == 0


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("checkpoint.npz", lambda data: data[:5000], "cut short"),
        ("run.json", lambda data: data[:20], "cut short"),
        ("run.json", lambda _: b'{"format": "other"}', "not torchgp's"),
        ("run.json", lambda data: data.replace(b'n": 1', b'n": 99'), "upgrade torchgp"),
        ("settings.toml", lambda _: b"", "cut short"),
        ("settings.toml", lambda data: data.replace(b"size = 12", b"size = 13"), "max_size was 12"),
    ],
)
def test_a_spoilt_folder_is_refused_and_left_as_it_was(command, name, spoil, message):
    (RUN / name).write_bytes(spoil((RUN / name).read_bytes()))
    refused(command, RUN, message)


@pytest.mark.parametrize("name", ["resume", "watch"])
def test_a_foreign_folder_is_refused_and_gains_no_file(command, name):
    Path("photos").mkdir()
    assert "not a torchgp run folder" in command(name, "photos").err
    assert "no run folder" in command(name, "missing").err
    assert not list(Path("photos").iterdir()) and not Path("missing").exists()


def test_a_full_disk_keeps_the_checkpoint_and_prints_the_result(command, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(RUN)
    monkeypatch.setattr(os, "fsync", full)
    outcome = command("resume", RUN, "--generations", 2, "--json")
    assert outcome.code == 2 and json.loads(outcome.out)["generations"] == 5
    assert outcome.err.count("Cannot save a checkpoint") == 1
    assert contents(RUN) | {"log.txt": b""} == before | {"log.txt": b""}
    assert not list(RUN.glob("*.tmp"))


def test_watching_follows_a_run_to_its_end(command, monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, height=30)
    with RunFolder.reopen(RUN) as folder:
        monkeypatch.setattr(time, "sleep", lambda seconds: seconds > 0.1 and folder.__exit__())
        assert watch_run(RUN, screen) == "finished"
    text = screen.file.getvalue()
    assert text.index("Running") < text.index("Finished") and "a*sin(b)" in text


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_run_is_dead_and_a_terminated_one_is_saved(command):
    def searching():
        known = len(generations(RUN))
        arguments = ["-m", "torchgp_cli", "resume", RUN, "--generations", "1000000", "--quiet"]
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        while len(generations(RUN)) <= known and process.poll() is None:
            time.sleep(0.02)
        return process

    with searching() as process:
        running, second = command("watch", RUN, "--once"), command("resume", RUN)
        process.kill()
    assert "is running" in running.out
    assert second.code == 2 and "another process is writing" in second.err
    assert "is dead" in command("watch", RUN).out

    with searching() as process:
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert "stopped: interrupted" in command("watch", RUN).out
    assert generations(RUN) == list(range(1, load(RUN).generations_ + 1))
    assert RunFolder.read_checkpoint(RUN).generation == load(RUN).generations_


def test_watch_loads_no_torch(command):
    script = "import sys, torchgp_cli.app as a; a.app(sys.argv[1:], standalone_mode=False)\n"
    script += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "watch", RUN], check=True)


def test_more_generations_lift_the_accuracy_that_ended_a_run(command):
    rows = "".join(f"{i},{'high' if i >= 20 or i in (3, 9) else 'low'}\n" for i in range(40))
    Path("kinds.csv").write_text("x,kind\n" + rows)
    small = ["--population-size", 30, "--library-size", 50, "--max-size", 5, "--seed", 0]
    options = ["--task", "classification", "--stop-accuracy", 0.6, "--generations", 9, *small]
    first = command("fit", "kinds.csv", *options, "--out", "kinds", "--json").json
    assert first["stop_reason"] == "loss"
    more = command("resume", "kinds", "--generations", 2, "--json").json
    assert more["generations"] == first["generations"] + 2
