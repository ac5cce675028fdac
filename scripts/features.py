"""What each feature costs: in scoring, and in a whole search through each interface. One core."""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomli_w
import torch

from bench import trees
from bench.timing import best_time
from torchgp import Expression, Job, Population, Search, SymbolicClassifier, SymbolicRegressor
from torchgp_cli.app import main as command_line

PROGRAMS, GENERATIONS = 300, 4
UNITS = dict(zip([*trees.VARIABLES, "y"], ["m", "s", "kg", "m", "s", "1", "m/s"], strict=True))
TEMPLATE = f"f({', '.join(trees.VARIABLES)})*exp(-k*x0)"


class Feature(NamedTuple):
    options: dict[str, Any]
    individual: str = "{0}"  # of three random trees
    hidden_nodes: int = 0  # in the body of an operator that it calls


FEATURES = {
    "plain": Feature({}),
    **{
        loss: Feature({"loss": loss})
        for loss in ("absolute", "huber", "quantile", "relative", "poisson")
    },
    "weights": Feature({"weights": "w"}),
    "two classes": Feature({"task": "classification", "target": "two"}),
    "three classes": Feature({"task": "classification", "target": "three"}, "{0}; {1}; {2}"),
    "team of three": Feature({"target": ["y", "w", "z"]}, "{0}; {1}; {2}"),
    "types": Feature({"define": ["if", "lt"], "max_size": 160}, "if({0} < 2, {1}, {2})"),
    "template": Feature({"template": TEMPLATE}, "{0}; 0.3"),
    "units": Feature({"units": UNITS}),
    "8 groups": Feature({"group": "g"}),
    "traced operator": Feature({"define": ["bump(a) = exp(-a*a)"]}, "bump(x0)*{0}", 3),
}


def write_table(rows: int, path: Path) -> pd.DataFrame:
    X, rng = trees.data(rows)[0], np.random.default_rng(1)
    y = (
        4
        + np.sin(X[:, 0] * X[:, 1]) / (X[:, 2] + np.cos(3 * X[:, 3]) / 2)
        + 0.1 * rng.normal(size=rows)
    )
    table = pd.DataFrame(X, columns=trees.VARIABLES).assign(y=y, w=rng.uniform(1, 2, rows), z=y**2)
    table = table.assign(two=1 * (y > 4), three=np.digitize(y, [3.7, 4.2]), g=np.arange(rows) % 8)
    table.to_parquet(path)
    return table


def values_of(feature: Feature, path: Path) -> dict[str, Any]:
    base = {"data": str(path), "target": "y", "features": trees.VARIABLES, "seed": 0, "n_jobs": 1}
    return base | {"device": "cpu", "generations": GENERATIONS} | feature.options


def node_rows_a_second(feature: Feature, path: Path, texts: list[str]) -> float:
    """Linking is included."""
    job = Job.of(values_of(feature, path))
    scorer = Search(job.problem(), job.settings).scorer
    grammar, data = scorer.grammar, scorer.table.changed(dtype=torch.float32)
    formulas = [
        Expression.parse(
            feature.individual.format(*texts[i : i + 3]), trees.VARIABLES, grammar.operators
        )
        for i in range(PROGRAMS)
    ]
    programs = Population.of(formulas, grammar.vocabulary, "cpu")
    nodes = int(scorer.sizes(programs).sum()) + feature.hidden_nodes * PROGRAMS

    def score() -> None:
        scorer.loss(programs[:], data)  # a new batch, of which nothing is cached

    with torch.inference_mode():
        return nodes * len(data) / best_time(score)


def search_seconds(feature: Feature, path: Path, table: pd.DataFrame) -> list[float]:
    """Through the library, the estimator and the command line, which alone reads the file."""
    values = values_of(feature, path)
    job = Job.of(values)
    problem, options = job.problem(), feature.options
    own = {key: options[key] for key in options if key in type(job.settings).model_fields}
    kind = SymbolicClassifier if "task" in options else SymbolicRegressor
    estimator = kind(random_state=0, n_jobs=1, device="cpu", generations=GENERATIONS, **own)
    extra = {"weights": "sample_weight", "group": "constants_by"}
    columns = {name: table[options[key]] for key, name in extra.items() if key in options}

    def library() -> None:
        search = Search(problem, job.settings)
        list(search)
        search.result()

    def command() -> None:
        config = path.with_name("config.toml")
        config.write_text(tomli_w.dumps(values))
        with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
            command_line(
                [
                    "fit",
                    "--config",
                    str(config),
                    "--quiet",
                    "--out",
                    tempfile.mkdtemp(dir=path.parent),
                ]
            )

    fit = partial(estimator.fit, table[trees.VARIABLES], table[values["target"]], **columns)
    next(iter(Search(problem, job.settings)))  # fills the caches
    return [seconds(each) for each in (library, fit, command)]


def seconds(call: Any) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def commands(path: Path, table: pd.DataFrame) -> dict[str, float]:
    """Whole processes, start-up included."""
    csv, run = path.with_suffix(".csv"), tempfile.mkdtemp(dir=path.parent)
    table[[*trees.VARIABLES, "y"]].to_csv(csv, index=False)
    lines = {
        "--help": ["--help"],
        "fit, one generation": ["fit", csv, "--generations", "1", "--seed", "0", "--out", run],
        "show": ["show", run],
        "export": ["export", run, "--to", "c"],
        "predict": ["predict", run, csv],
        "report": ["report", run],
        "tune": [
            "tune",
            "a + b*sin(c*x0*x1)/x2",
            csv,
            "--init",
            "a=3",
            "--init",
            "b=2",
            "--init",
            "c=1",
        ],
    }
    start = partial(subprocess.run, check=True, capture_output=True)
    found = {
        f"`{name}`": seconds(partial(start, [sys.executable, "-m", "torchgp_cli", *words]))
        for name, words in lines.items()
    }
    return found | {"reading the CSV file": seconds(Job.of({"data": csv}).problem)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scoring", "searches", "commands"])
    parts = parser.parse_args().parts
    torch.set_num_threads(1)
    texts = [
        f"(abs({tree.formula}) + 1)"
        for tree in trees.random_trees(PROGRAMS + 2, 0.25, *trees.data(20_000))
    ]
    with tempfile.TemporaryDirectory() as folder:
        paths = {rows: Path(folder, f"{rows}.parquet") for rows in (300, 20_000, 1_000_000)}
        tables = {rows: write_table(rows, path) for rows, path in paths.items()}
        if "scoring" in parts:
            print(
                "| Feature | Scoring 300 rows, as a share of plain | 20,000 rows |\n|---|---|---|"
            )
            for name, feature in FEATURES.items():
                pairs = [
                    [
                        node_rows_a_second(f, paths[rows], texts)
                        for f in (feature, FEATURES["plain"])
                    ]
                    for rows in (300, 20_000)
                ]
                print(
                    f"| {name} | " + " | ".join(f"{a / b:.2f}" for a, b in pairs) + " |", flush=True
                )
        if "searches" in parts:
            print("| Feature | Library, estimator, command: 300 rows | A million |\n|---|---|---|")
            for name, feature in FEATURES.items():
                times = [
                    search_seconds(feature, paths[rows], tables[rows]) for rows in (300, 1_000_000)
                ]
                cells = (", ".join(f"{each:.2f}" for each in row) for row in times)
                print(f"| {name} | {' | '.join(cells)} |", flush=True)
        if "commands" in parts:
            small, large = (commands(paths[rows], tables[rows]) for rows in (300, 1_000_000))
            print("| Seconds | 300 rows | A million rows |\n|---|---|---|")
            print(
                "\n".join(f"| {name} | {small[name]:.2f} | {large[name]:.2f} |" for name in small)
            )


if __name__ == "__main__":
    main()
