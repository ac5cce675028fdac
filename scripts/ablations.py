"""What each part of the search is worth: recovery on the harder problems with it taken out."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from bench import options, results, suites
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
    "random-variation": ({}, {f"{EVOLUTION}.breeding.random_children": lambda *_: []}),
    "closed-form-weights": (
        {},
        {"torchgp.problems.rows.RowScorer.weigh": lambda _, trees, __: trees},
    ),
    "few-rows": ({"sample_rows": 10_000}, {}),
    "hashing": ({}, {f"{EVOLUTION}.breeding.RETRY_SHARE": 1.0}),
    "simplifying": ({}, {f"{EVOLUTION}.breeding.simplify": lambda trees, *_, **__: trees}),
    "islands": (
        {},
        {
            f"{EVOLUTION}.selection.LARGEST_ISLAND": 10**6,
            f"{EVOLUTION}.environment.SMALLEST_ISLAND": 10**6,
        },
    ),
    "finish": ({}, {f"{EVOLUTION}.polish.Polisher.shortened": lambda _, candidate: candidate}),
}
#: Short formulas, and those without a sum, are found whatever is taken out.
LEAST_OPERATORS = 8


@dataclass(frozen=True)
class Without(Tool):
    part: str = "nothing"

    def fit(self, X: np.ndarray, y: np.ndarray, seed: int) -> tuple[Fit, float]:
        for target, replacement in PARTS[self.part][1].items():
            mock.patch(target, replacement).start()
        try:
            return super().fit(X, y, seed)
        finally:
            mock.patch.stopall()


def is_hard(problem: suites.Problem) -> bool:
    terms = problem.formula.replace("e-", "e").replace("(-", "(")
    has_sum = "+" in terms or "-" in terms[1:]
    return has_sum and problem.truth.count_ops() >= LEAST_OPERATORS


def main() -> None:
    parser = options.parser(__doc__, seconds=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--noise", type=float, default=0)
    args = parser.parse_args()
    everything = (suites.load(suite, args.data) for suite in ("feynman", "tuning", "further"))
    problems = [problem for suite in everything for problem in suite if is_hard(problem)]
    print(f"| Taken out | Exact, of {len(problems)} | Seconds, geometric mean |\n|---|---|---|")
    for part in args.parts:
        tool = Without("torchgp", args.seconds, PARTS[part][0] | dict(args.set), part=part)
        work = partial(solve, tool=tool, noise=args.noise, seed=args.seed)
        records = []
        for problem, outcome in options.run_fits(work, problems, tool, args.jobs):
            records.append({"part": part, "name": problem.name} | FAILED | outcome)
            results.append(args.out, records[-1])
        times = [each["seconds"] if each["exact"] else args.seconds for each in records]
        mean = math.exp(np.log(times).mean())
        print(f"| {part} | {sum(each['exact'] for each in records)} | {mean:.2f} |", flush=True)


if __name__ == "__main__":
    main()
