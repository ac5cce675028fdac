"""What each part of the search is worth: clean laws, noisy laws and real tables without it."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import tables
from bench import datasets, options, results, suites
from bench.tools import Fit, Tool
from recovery import FAILED, solve

EVOLUTION = "torchgp.evolution"
#: For each part, the settings that take it out, and what must be patched where none does.
PARTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "nothing": ({}, {}),
    "guided-mutation": ({"guided_sites": 0}, {}),
    "inner-nodes": ({}, {f"{EVOLUTION}.guided.proposals.ROOT_SHARE": 1.0}),
    "invented-terms": ({"invented_terms": 0}, {}),
    "reuse": ({"reuse": False}, {}),
    "symmetries": ({"symmetries": False}, {}),
    "implicit-relations": ({"implicit": False}, {}),
    "gathering": (
        {},
        {f"{EVOLUTION}.{each}.children.GATHERED_SHARE": 0.0 for each in ("guided", "implicit")},
    ),
    "protected-roots": ({}, {f"{EVOLUTION}.guided.domains.MOST_OUTSIDE": 0.0}),
    "widening": ({}, {f"{EVOLUTION}.effort.WIDEST": 1.0}),
    "random-variation": ({}, {f"{EVOLUTION}.breeding.random_children": lambda *_: []}),
    "closed-form-weights": (
        {},
        {"torchgp.problems.rows.RowScorer.weigh": lambda _, trees, __: trees},
    ),
    "few-rows": ({"sample_rows": 10_000}, {}),
    "simplifying": ({}, {f"{EVOLUTION}.breeding.simplify": lambda trees, *_, **__: trees}),
    "islands": (
        {},
        {
            f"{EVOLUTION}.selection.LARGEST_ISLAND": 10**6,
            f"{EVOLUTION}.environment.SMALLEST_ISLAND": 10**6,
        },
    ),
    "small-forms": ({}, {"torchgp.model_selection.pick.FORMS_PER_GENERATION": 0}),
    "finish": (
        {},
        {"torchgp.model_selection.polish.Polisher.shortened": lambda _, candidate: candidate},
    ),
}
#: Short formulas, and those without a sum, are found whatever is taken out.
LEAST_OPERATORS = 8
LAWS, KINDS = ("feynman", "tuning", "further"), ("clean", "noisy", "tables")
NOISE, TABLE_ROWS = 0.01, 1000


@dataclass(frozen=True)
class Without(Tool):
    part: str = "nothing"

    def fit(self, X: np.ndarray, y: np.ndarray, seed: int) -> tuple[Fit, float]:
        for target, replacement in PARTS[self.part][1].items():
            mock.patch(target, replacement).start()
        # The budget is of the process's own time, so other work on the machine does not count.
        mock.patch(f"{EVOLUTION}.search.time", SimpleNamespace(monotonic=time.process_time)).start()
        try:
            began = time.process_time()
            return super().fit(X, y, seed)[0], time.process_time() - began
        finally:
            mock.patch.stopall()


def is_hard(problem: suites.Problem) -> bool:
    terms = problem.formula.replace("e-", "e").replace("(-", "(")
    has_sum = "+" in terms or "-" in terms[1:]
    return has_sum and problem.truth.count_ops() >= LEAST_OPERATORS


def measure(task: tuple[str, str, Any, int], seconds: float, folder: Path) -> dict[str, Any]:
    part, kind, problem, seed = task
    tool = Without("torchgp", seconds, PARTS[part][0], part=part)
    if kind == "tables":
        return tables.solve((problem, seed), folder, tool, 0, TABLE_ROWS)
    return solve(problem, tool, NOISE * (kind == "noisy"), seed, proportional=True)


def main() -> None:
    parser = options.parser(__doc__, seconds=1)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=options.positive, default=3)
    parser.add_argument("--suite", nargs="+", choices=suites.SUITES, default=LAWS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--every", type=options.positive, default=1, help="every Nth law")
    args = parser.parse_args()
    everything = (suites.load(suite, args.data) for suite in args.suite)
    laws = [problem for suite in everything for problem in suite if is_hard(problem)][:: args.every]
    folder, tool = args.data / "blackbox", Tool("torchgp", args.seconds)
    names = [row["name"] for row in datasets.read_rows(folder / "_index.csv")]
    print(
        "| Taken out | Clean: exact | Seconds | Noisy: exact | Tables: 1 - R² |\n"
        + "|---" * 5
        + "|"
    )
    for part in args.parts:
        # Each seed takes a share of the noisy laws and the tables, which use the whole budget.
        tasks = [
            (part, kind, problem, args.seed + turn)
            for turn in range(args.seeds)
            for kind, problems in (
                ("clean", laws),
                ("noisy", laws[turn :: args.seeds]),
                ("tables", names[turn :: args.seeds]),
            )
            for problem in problems
            if kind in args.kinds
        ]
        work, found = partial(measure, seconds=args.seconds, folder=folder), defaultdict(list)
        for (_, kind, _, seed), outcome in options.run_fits(work, tasks, tool, args.jobs):
            found[kind].append({"part": part, "kind": kind, "seed": seed} | FAILED | outcome)
            results.append(args.out, found[kind][-1])
        clean, noisy = (
            f"{sum(r['exact'] for r in found[k])}/{len(found[k])}" for k in ("clean", "noisy")
        )
        times = [r["seconds"] if r["exact"] else args.seconds for r in found["clean"]]
        seconds = geometric_mean(times) if times else math.nan
        left = geometric_mean([min(1 - r["r2"], 1) for r in found["tables"]] or [math.nan])
        print(f"| {part} | {clean} | {seconds:.2f} | {noisy} | {left:.4f} |", flush=True)


if __name__ == "__main__":
    main()
