"""What each feature costs: in scoring, and in a whole search through each interface. One core."""

import argparse
import contextlib
import io
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomli_w
import torch
from scipy.integrate import odeint

from bench import trees
from bench.timing import best_time
from torchgp import (
    Expression,
    Job,
    Population,
    Search,
    SymbolicClassifier,
    SymbolicDynamics,
    SymbolicRegressor,
    load,
    paper_figure,
    tune,
)
from torchgp_cli.app import main as command_line

PROGRAMS, GENERATIONS, LABORATORY_GENERATIONS = 300, 4, 10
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

    fit = partial(estimator.fit, table[trees.VARIABLES], table[values["target"]], **columns)
    next(iter(Search(problem, job.settings)))  # fills the caches
    calls = partial(library_fit, job, problem), fit, partial(command_fit, values, path.parent)
    return [seconds(each) for each in calls]


def library_fit(job: Job, problem: Any) -> None:
    search = Search(problem, job.settings)
    list(search)
    search.result()


def command_fit(values: dict[str, Any], folder: Path) -> None:
    (config := folder / "config.toml").write_text(tomli_w.dumps(values))
    command(f"fit --config '{config}' --quiet --out '{tempfile.mkdtemp(dir=folder)}'")


def command(line: str) -> None:
    """In this process, so without the start-up."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            command_line(shlex.split(line))
    except SystemExit as end:
        if end.code:
            sys.exit(f"{line}: {said.getvalue()}")


def seconds(call: Any, clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    call()
    return clock() - began


def laboratory_tables(rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """An assay on plates of 15 wells, with 5% noise and a slipped point; and a chemostat."""
    rng, plate = np.random.default_rng(2), np.arange(rows) // 15
    dose, heat = 10 ** rng.uniform(-1, 2, rows), rng.uniform(15, 40, rows)
    y = 80 * dose**1.4 / (9 + dose**1.4) * np.exp(-0.03 * heat) * rng.lognormal(0, 0.05, rows)
    assay = pd.DataFrame({"dose": dose, "heat": heat, "plate": plate, "y": y})
    assay["signal"] = y * rng.uniform(0.5, 2, rows)[plate]
    assay.loc[7, "y"] *= 10
    t = np.linspace(0, 30, rows)
    states = odeint(
        lambda z, _: (1 - 0.2 * z[0] - 0.6 * z.prod(), 0.3 * z.prod() - 0.25 * z[1]), (4, 0.1), t
    )
    food, cells = (states + rng.normal(0, 0.03, states.shape)).T
    return assay, pd.DataFrame({"t": t, "food": food, "cells": cells})


def laboratory_jobs(rows: int) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each job through the library, an estimator and the command line, in the current folder."""
    assay, series = laboratory_tables(rows)
    assay.to_csv("assay.csv", index=False)
    series.to_csv("series.csv", index=False)
    X, states = assay[["dose", "heat"]], series[["food", "cells"]]
    brief = {"generations": LABORATORY_GENERATIONS, "n_jobs": 1, "device": "cpu"}
    table = {"data": "assay.csv", "features": list(X), "target": "y"}

    def fits(estimator: Any, arguments: tuple[Any, ...], values: Any, **more: Any) -> list[Any]:
        job = Job.of(values := values | brief | {"seed": 0})
        fit = partial(estimator.set_params(random_state=0, **brief).fit, *arguments, **more)
        return [partial(library_fit, job, job.problem()), fit, partial(command_fit, values, Path())]

    shapes = {"increasing": ["dose"], "decreasing": ["heat"], "convex": ["heat"]}
    for name, own in {
        "squared error": {"loss": "squared"},
        "learnt noise": {},
        "shapes": shapes,
    }.items():
        yield f"fit, {name}", *fits(SymbolicRegressor(**own), (X, assay["y"]), table | own)
    grouped, values = SymbolicRegressor(), table | {"target": "signal", "group": "plate"}
    yield "fit --group", *fits(grouped, (X, assay["signal"]), values, constants_by=assay["plate"])

    law = "top*dose**n/(K + dose**n)*exp(-b*heat)"
    for name, formula, shared in (
        ("global fit", law, ["b"]),
        ("left side", f"log(signal) = log({law})", ["n", "K", "b"]),
    ):
        fit = partial(tune, formula, assay, assay["signal"], group="plate", shared=shared, n_jobs=1)
        options = "".join(f" --shared {each}" for each in shared) + " --n-jobs 1"
        yield name, fit, None, f"tune '{formula}' assay.csv --target signal --group plate{options}"

    uses = {
        "predict --interval": (
            lambda model: model.prediction_band(
                X, **{"constants_by" if model is grouped else "groups": assay["plate"]}
            ),
            "predict fit.json assay.csv --interval 0.95",
        ),
        "LaTeX equation": (
            lambda model: model.export("latex-equation"),
            "export fit.json --to latex-equation",
        ),
        "workbook": (
            lambda model: model.save_workbook("fit.xlsx", "assay.csv"),
            "export fit.json --out fit.xlsx --overwrite --data assay.csv",
        ),
        "paper figure": (
            lambda model: paper_figure(model, X, assay["signal"], groups=assay["plate"]).savefig(
                "fit.pdf"
            ),
            "report fit.json --data assay.csv --out fit.pdf",
        ),
    }
    grouped.save("fit.json")  # so that all three use one model
    for name, (use, line) in uses.items():
        yield name, partial(use, load("fit.json")), partial(use, grouped), line

    dynamics, t = SymbolicDynamics(), series["t"]
    yield "dynamics: fit", *fits(dynamics, (t, states), {"data": "series.csv", "time": "t"})
    system = "food' = a - b*food - c*food*cells; cells' = d*food*cells - e*cells"
    fit = partial(tune, system, t, states, n_jobs=1)
    yield "dynamics: tune", fit, None, f'tune "{system}" series.csv --time t --n-jobs 1'
    dynamics.save("fit.json")
    solve = (partial(each.simulate, [4, 0.1], t) for each in (load("fit.json"), dynamics))
    yield "dynamics: simulate", *solve, f"simulate fit.json --step {30 / rows}"


def laboratory(folder: str) -> None:
    """A first pass on a tiny table loads the modules and kernels."""
    cells = defaultdict[str, list[str]](list)
    with contextlib.chdir(folder):
        for rows in (60, 300, 3000):
            for name, *ways in laboratory_jobs(rows):
                calls = [partial(command, way) if isinstance(way, str) else way for way in ways]
                times = (f"{seconds(c, time.process_time):.3f}" if c else "-" for c in calls)
                cells[name].append(", ".join(times))
    print("| CPU seconds | Library, estimator, command: 300 rows | 3,000 rows |\n|---|---|---|")
    print("\n".join(f"| {name} | {' | '.join(row[1:])} |" for name, row in cells.items()))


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
    parser.add_argument(
        "parts", nargs="*", default=["scoring", "searches", "commands", "laboratory"]
    )
    parts = parser.parse_args().parts
    torch.set_num_threads(1)
    if "laboratory" in parts:
        with tempfile.TemporaryDirectory() as folder:
            laboratory(folder)
    if parts == ["laboratory"]:
        return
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
