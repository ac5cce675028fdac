"""How often, and how soon, a tool finds the true formula."""

import argparse
import math
import statistics
from dataclasses import replace
from functools import partial

from bench import formulas, judge, options, results, suites
from bench.suites import Problem
from bench.tools import TOOLS, Tool
from bench.workers import Record

ACCURATE_R2 = 0.999
FAILED = {"exact": False, "r2": -math.inf, "seconds": math.nan, "generations": None}


def solve(
    problem: Problem,
    tool: Tool,
    noise: float,
    seed: int,
    units: bool = False,
    proportional: bool = False,
) -> Record:
    if units:
        names = (*(f"x{i}" for i in range(len(problem.variables))), "y")
        given = dict(zip(names, problem.units, strict=True))
        tool = replace(tool, overrides={"units": given} | tool.overrides)
    rows = problem.sample(seed, noise, proportional)
    fit, seconds = tool.fit(rows.X_train, rows.y_train, seed)
    X_refit = rows.X_train if noise else None
    is_exact = judge.is_exact_by_row if problem.suite in suites.JUDGED_BY_ROW else judge.is_exact
    record = {
        "exact": is_exact(fit.formula, problem.truth, rows.X_test, X_refit),
        "false_wave": judge.has_wave(fit.formula) and not judge.has_wave(problem.truth),
        "r2": judge.r_squared(rows.y_test, fit.predict(rows.X_test)),
        "seconds": seconds,
        "generations": fit.generations,
        "size": formulas.size(fit.formula),
    }
    # Whoever reads a held-out formula can tune on it.
    if not problem.suite.endswith("held-out"):
        record["formula"] = formulas.display(fit.formula, problem.variables)
        record["truth"] = problem.formula
    return record


def line(record: Record) -> str:
    head = f"{record['name']:<26} {'exact' if record['exact'] else 'miss':<5}"
    if "error" in record:
        return f"{head} {results.error_line(record)}"
    generations = "-" if record["generations"] is None else record["generations"]
    text = f"{head} {record['seconds']:6.2f} s {generations:>5} gen  1-R² {1 - record['r2']:7.1e}"
    if "formula" in record:
        text += f"  {record['formula']}"
        if not record["exact"]:
            text += f"\n{'truth':>{len(head)}}  {record['truth']}"
    return text


def summary(title: str, records: list[Record]) -> str:
    total = len(records)
    solved = [record["seconds"] for record in records if record["exact"]]
    accurate = sum(record["r2"] > ACCURATE_R2 for record in records)
    errors = sum("error" in record for record in records)
    waves = sum(record.get("false_wave", False) for record in records)
    return (
        f"{title:<9} exact {len(solved)}/{total} ({len(solved) / total:.1%})"
        f"  R² > {ACCURATE_R2} {accurate}/{total} ({accurate / total:.1%})"
        + (f"  median time when solved {statistics.median(solved):.3f} s" if solved else "")
        + f"  waves that the truth lacks {waves}"
        + (f"  errors {errors}" if errors else "")
    )


def chosen_problems(args: argparse.Namespace) -> list[Problem]:
    problems = [p for suite in dict.fromkeys(args.suite) for p in suites.load(suite, args.data)]
    names = set(options.select([problem.name for problem in problems], args.only))
    if args.misses_of:
        latest = {record["name"]: record for record in results.read(args.misses_of)}
        names &= {name for name, record in latest.items() if not record["exact"]}
    chosen = [problem for problem in problems if problem.name in names][args.first :: args.every]
    return [replace(problem, rows=args.rows or problem.rows) for problem in chosen]


def main() -> None:
    parser = options.parser(__doc__, seconds=10)
    add = parser.add_argument
    add("--suite", choices=suites.SUITES, nargs="+", action="extend", help="feynman strogatz")
    add("--tool", choices=TOOLS, default="torchgp")
    add("--noise", type=float, default=0, help="a share of the target's RMS")
    add("--proportional", action="store_true", help="the noise is a share of each value instead")
    add("--rows", type=options.positive, help="the training rows to draw")
    add("--units", action="store_true", help="give torchgp the units of the Feynman problems")
    add("--every", type=options.positive, default=1, metavar="N", help="every Nth problem")
    add("--first", type=int, default=0, metavar="N", help="skip this many problems")
    add("--misses-of", type=options.file, metavar="FILE.jsonl", help="what that run missed")
    args = parser.parse_args()
    args.suite = args.suite or ["feynman", "strogatz"]
    if args.data is None and set(args.suite) & set(suites.NEED_DATA):
        parser.error(f"the suites {', '.join(suites.NEED_DATA)} need --data")

    tool = Tool(args.tool, args.seconds, dict(args.set))
    run = {"tool": tool.name, "budget": tool.seconds, "settings": tool.overrides}
    rows = {name: getattr(args, name) for name in ("noise", "proportional", "seed", "units")}
    run, work = run | rows, partial(solve, tool=tool, **rows)
    records = []
    for problem, outcome in options.run_fits(work, chosen_problems(args), tool, args.jobs):
        record = {"suite": problem.suite, "name": problem.name} | FAILED | outcome | run
        records.append(record)
        results.append(args.out, record)
        print(line(record), flush=True)

    print()
    for suite in suites.SUITES:
        if members := [record for record in records if record["suite"] == suite]:
            print(summary(suite, members))
    print(summary("overall", records) if records else "No problem was selected.")


if __name__ == "__main__":
    main()
