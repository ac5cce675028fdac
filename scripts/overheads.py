"""A default generation's time, torch calls and gain from a second thread; and start-up times."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils._python_dispatch import TorchDispatchMode

from torchgp import Expression, Regression, Search, Settings
from torchgp.evolution import generation
from torchgp.evolution.guided import proposals
from torchgp.evolution.guided.library import Library
from torchgp.problems.rows import RowScorer

EXAMPLE = Path(__file__).parents[1] / "examples" / "projectile.csv"
UNFINDABLE = Expression.parse("sin(x0*x1*x2)/(x3 + cos(3*x4)/2) + tanh(x1 - x4)*x3")
SMOOTH = Expression.parse("x0/(1 + tan(x1/3)) + erf(x2/x3)*x4**x1")
GENERATIONS = 60
STAGES = {
    "programs": ((generation, "assess"), (generation, "confirm"), (RowScorer, "weigh")),
    "library": ((proposals, "best_fits"), (Library, "of_values")),
}
spent: Counter[str] = Counter()


def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        began = time.perf_counter()
        result = function(*arguments, **options)
        spent[stage] += time.perf_counter() - began
        return result

    return call


def searches(generations: int, threads: int = 1) -> dict[str, Search]:
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (10_000, 5))
    targets = {"Clean": SMOOTH(X), "Noisy": UNFINDABLE(X) + 0.3 * rng.normal(size=len(X))}
    settings = Settings(generations=generations, seed=0, n_jobs=threads, device="cpu")
    return {name: Search(Regression(X, y), settings) for name, y in targets.items()}


class Calls(TorchDispatchMode):
    """Counts the torch calls that are not views."""

    count = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not op.is_view
        return op(*args, **(kwargs or {}))


def torch_calls() -> None:
    for name, search in searches(20).items():
        with Calls() as calls:
            count = sum(1 for _ in search)
        print(f"{name}: {calls.count / count:.0f} torch calls in a generation")


def second_thread() -> None:
    def seconds(threads: int) -> float:
        search = searches(40, threads)["Noisy"]
        began = time.perf_counter()
        sum(1 for _ in search)
        return time.perf_counter() - began

    one, two = map(min, zip(*[(seconds(1), seconds(2)) for _ in range(2)], strict=True))
    print(f"40 noisy generations: {one:.2f} s, and {one / two:.2f} times as fast on two threads")


def generation_shares() -> None:
    for stage, places in STAGES.items():
        for owner, name in places:
            setattr(owner, name, timed(stage, getattr(owner, name)))
    print(
        "| Data | A generation | Scoring and refining programs | Scoring the library | The rest |"
    )
    print("|---|---|---|---|---|")
    for name, search in searches(GENERATIONS).items():
        spent.clear()
        began = search.elapsed
        count, total = sum(1 for _ in search), search.elapsed - began
        shares = [spent[stage] / total for stage in STAGES]
        cells = " | ".join(f"{share:.0%}" for share in (*shares, 1 - sum(shares)))
        print(f"| {name} | {1e3 * total / count:.0f} ms | {cells} |")


def command_seconds(*arguments: str, cache: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        command = [sys.executable, "-m", "torchgp_cli", *arguments]
        environment = os.environ | {"TORCHGP_CACHE": cache}
        subprocess.run(command, cwd=cache, env=environment, capture_output=True, check=True)
        times.append(time.perf_counter() - began)
    return min(times)


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, later = (
            command_seconds("fit", str(EXAMPLE), "--seed", "0", cache=cache, runs=n) for n in (1, 3)
        )
        print(f"torchgp --help: {command_seconds('--help', cache=cache, runs=5):.2f} s")
    print(f"torchgp fit {EXAMPLE.name}: {later:.1f} s; compiling adds {first - later:.1f} s once")


if __name__ == "__main__":
    torch_calls()
    second_thread()
    generation_shares()
    start_up()
