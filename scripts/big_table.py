"""A law with a rare term in a large sorted table, and how a generation's cost grows with rows."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from torchgp import Expression, Regression, Search, Settings

COLUMNS = [f"x{i}" for i in range(8)]
#: x7 is zero on all but the rare rows.
LAW = Expression.parse("2.5*x0*x1/x2 + sin(x3) + 3*x4*x7", COLUMNS)
UNFINDABLE = Expression.parse("sin(x0*x1*x2)/(x3 + cos(3*x4)/2) + tanh(x5 - x6)", COLUMNS)
RARE_SHARE = 0.0005
GENERATIONS = 100


def table(rows: int, law: Expression, noise: float = 0.0) -> np.ndarray:
    """Float32 inputs and then the target, sorted by the target."""
    rng = np.random.default_rng(0)
    cells = 1 + 2 * rng.random((rows, len(COLUMNS) + 1), np.float32)
    cells[int(RARE_SHARE * rows) :, 7] = 0
    cells[:, -1] = law(cells[:, :-1]) + noise * rng.normal(size=rows)
    return cells[cells[:, -1].argsort()]


def find_law(rows: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.npy")
        # A child starts with its parent's peak memory, so another process makes the table.
        subprocess.run([sys.executable, __file__, "--rows", str(rows), "--write", path], check=True)
        command = [sys.executable, __file__, "--fit", str(path), "--device", device]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        seconds = time.perf_counter() - began
    result, peak = json.loads(done.stdout), int(done.stderr.split()[-1]) / 2**20
    print(f"Law:   {LAW}\nFound: {result['formula']} ({result['stop_reason']})")
    print(f"{rows:,} rows: {seconds:.1f} s for the whole command, {peak:.2f} GiB at the peak")


def fit(path: str, device: str) -> None:
    from torchgp_cli.app import main

    try:
        main(["fit", path, "--seed", "0", "--max-time", "40", "--device", device, "--json"])
    finally:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr)


def generations_a_second(rows: int, device: str) -> float:
    cells = table(rows, UNFINDABLE, noise=0.01)
    settings = Settings(generations=GENERATIONS, seed=0, device=device)
    search = Search(Regression(cells[:, :-1], cells[:, -1]), settings)
    return sum(1 for _ in search) / search.elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--write", help=argparse.SUPPRESS)
    parser.add_argument("--fit", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        np.save(options.write, table(options.rows, LAW))
    elif options.fit:
        fit(options.fit, options.device)
    else:
        find_law(options.rows, options.device)
        small, large = (generations_a_second(n, options.device) for n in (10_000, options.rows))
        print(f"Generations a second: {small:.1f} at 10,000 rows, {large:.1f} at {options.rows:,}")
        print(f"Ratio: {small / large:.2f}")


if __name__ == "__main__":
    main()
