"""What a long search survives and costs: kills, the dashboard and checkpoints, and memory."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from rich.console import Console

from torchgp import Checkpoint, Regression, Run, RunFolder, RunRecord, Settings, watching

TORCHGP = [sys.executable, "-m", "torchgp_cli"]
FIT = [*TORCHGP, "fit", "data.npy", "--seed", "0", "--n-jobs", "1", "--out", "run"]
TERMINAL = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "COLUMNS": "120", "LINES": "40"}
CHECKPOINT = Path("run/checkpoint.npz")


def table() -> np.ndarray:
    """Noisy, so that no search ends at an exact fit."""
    rng = np.random.default_rng(0)
    a, b, c, d = X = rng.uniform(1, 3, (4, 2000))
    y = np.sin(a * b * c) / (d + np.cos(3 * a) / 2) + np.tanh(b - d) + rng.normal(0, 0.05, 2000)
    return np.column_stack([X.T, y])


def is_saving() -> bool:
    for draft in CHECKPOINT.parent.glob(".*.tmp"):
        with suppress(FileNotFoundError), draft.open("rb") as file:
            if file.read(2) == b"PK":
                return True
    return False


def saved_at() -> float:
    return CHECKPOINT.stat().st_mtime if CHECKPOINT.exists() else 0.0


def front(*command: str) -> list[dict]:
    done = subprocess.run([*command, "--json", "--quiet"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["front"]


def kills(options: argparse.Namespace) -> None:
    rng, losses, torn = random.Random(0), [], 0
    for turn in range(options.count):
        command, before = [*TORCHGP, "resume", "run"] if turn else FIT, saved_at()
        search = subprocess.Popen([*command, "--max-time", "600", "--quiet"])
        try:
            while saved_at() == before:  # a run saves as it starts
                if search.poll() is not None:
                    sys.exit(f"the run did not resume after kill {turn}")
                time.sleep(0.01)
            began = saved_at() - Checkpoint.load(CHECKPOINT).elapsed
            time.sleep(rng.uniform(0, 14))
            while turn % 3 == 1 and not is_saving() and search.poll() is None:
                time.sleep(0.0002)
        finally:
            search.kill()
        searched = time.time() - began
        search.wait()
        torn += is_saving()
        losses.append(searched - Checkpoint.load(CHECKPOINT).elapsed)
        print(f"kill {turn + 1} at {searched:.1f} s lost {losses[-1]:.1f} s", flush=True)
    resumed = front(*TORCHGP, "resume", "run", "--generations", "1")
    generations = [entry["generation"] for entry in RunRecord.read("run").history]
    print(f"All resumed from {options.count} kills, {torn} of them during a save")
    print(f"Most work lost: {max(losses):.1f} s")
    print(f"History whole: {generations == list(range(1, len(generations) + 1))}")
    same = resumed == front(*TORCHGP, "fit", "--config", "run/settings.toml")
    print(f"Same front as one run of {generations[-1]} generations: {same}")


def overhead(options: argparse.Namespace) -> None:
    data = table()
    problem, settings = Regression(data[:, :-1], data[:, -1]), Settings(seed=0, n_jobs=1)

    def timed(generations: int, watched: bool) -> tuple[float, object]:
        run = Run(problem, settings.changed(generations=generations))
        began = time.perf_counter()
        if watched:
            with (
                Path("screen.txt").open("w", encoding="utf-8") as file,
                RunFolder.create(None) as folder,
                watching(Console(file=file, force_terminal=True, width=120, height=40)) as display,
            ):
                model = folder.execute(run, {}, display)
        else:
            model = run.execute()
        return time.perf_counter() - began, model.front_

    timed(3, True)  # compiles and imports
    costs = []
    for pair in range(options.pairs):
        found = {w: timed(options.generations, w) for w in (bool(pair % 2), not pair % 2)}
        (bare, plain_front), (watched, watched_front) = found[False], found[True]
        costs.append(1 - bare / watched)
        same = plain_front == watched_front
        print(f"bare {bare:.2f} s, watched and saved {watched:.2f} s, same front: {same}")
    print(f"Throughput lost, the median of {options.pairs} pairs: {statistics.median(costs):.1%}")


def memory(options: argparse.Namespace) -> None:
    seconds, began = 60 * options.minutes, time.monotonic()
    search = subprocess.Popen(
        [*FIT, "--max-time", str(seconds)],
        env=os.environ | TERMINAL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    print("| Minutes | Generations | Memory (MB) | Run folder (MB) |\n|---|---|---|---|")
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                sys.exit(search.wait(seconds / 10))
            if CHECKPOINT.exists():
                size = sum(file.stat().st_size for file in CHECKPOINT.parent.glob("[!.]*"))
                print(
                    f"| {(time.monotonic() - began) / 60:.1f} "
                    f"| {Checkpoint.load(CHECKPOINT).generation:,} "
                    f"| {psutil.Process(search.pid).memory_info().rss / 1e6:.0f} "
                    f"| {size / 1e6:.1f} |",
                    flush=True,
                )
    finally:
        search.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for measure, defaults in (
        (kills, {"count": 20}),
        (overhead, {"generations": 140, "pairs": 7}),
        (memory, {"minutes": 30.0}),
    ):
        command = commands.add_parser(measure.__name__)
        command.set_defaults(measure=measure)
        for name, default in defaults.items():
            command.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        np.save("data.npy", table())
        options.measure(options)


if __name__ == "__main__":
    main()
