"""Test R² and formula size on real tables, alone or beside another run."""

import math
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

from bench import datasets, formulas, judge, options, results
from bench.tools import TOOLS, Tool
from bench.workers import Record

LEVEL = 0.005  # of median R²
SHORT = 20  # SymPy nodes
FAILED = {"r2": -math.inf, "size": None}

Sets = dict[str, list[Record]]


def solve(task: tuple[str, int], folder: Path, tool: Tool, seed: int, most: int | None) -> Record:
    name, split = task
    variables, X, y = datasets.read_table(folder / f"{name}.csv")
    # The rows depend on the split's number alone, so that any two runs can be compared.
    rows = datasets.shuffled_split(X, y, datasets.generator(name, split))
    fit, seconds = tool.fit(rows.X_train[:most], rows.y_train[:most], seed + split)
    return {
        "r2": judge.r_squared(rows.y_test, fit.predict(rows.X_test)),
        "short_r2": short_r2(fit.model, rows) if tool.name == "torchgp" else None,
        "train_r2": judge.r_squared(rows.y_train[:most], fit.predict(rows.X_train[:most])),
        "size": formulas.size(fit.formula),
        "seconds": seconds,
        "generations": fit.generations,
        "formula": formulas.display(fit.formula, variables),
    }


def short_r2(model: Any, rows: datasets.Split) -> float:
    """The test R² of the front's best formula, by its training loss, of `SHORT` nodes or fewer."""
    options = (model.with_size(member.size) for member in reversed(model.front_))
    short = next(each for each in options if formulas.size(each.sympy()) <= SHORT)
    return judge.r_squared(rows.y_test, short.predict(rows.X_test))


def line(record: Record) -> str:
    head = f"{record['name']:<15} split {record['split']}"
    if "error" in record:
        return f"{head}  {results.error_line(record)}"
    return (
        f"{head}  R² {record['r2']:#7.4g} (train {record['train_r2']:#.4g})"
        f" {record['size']:4} nodes {record['seconds']:5.1f} s  {record['formula']}"
    )


def by_set(records: list[Record], other: list[Record]) -> Sets:
    """The latest record of each split that `other` has too, grouped by set."""
    latest = {(record["name"], record["split"]): record for record in records}
    sets = defaultdict(list)
    for key in sorted(latest.keys() & {(record["name"], record["split"]) for record in other}):
        sets[key[0]].append(latest[key])
    return dict(sets)


def set_r2(fits: list[Record]) -> float:
    return median(fit["r2"] for fit in fits)


def set_size(fits: list[Record]) -> float:
    return mean([fit["size"] for fit in fits if fit["size"] is not None] or [math.nan])


def standing(ours: float, theirs: float) -> str:
    if ours > theirs + LEVEL:
        return "ahead"
    return "level" if ours >= theirs - LEVEL else "behind"


def summary(sets: Sets) -> str:
    fits = [fit for group in sets.values() for fit in group]
    scores = [set_r2(group) for group in sets.values()]
    sizes = [size for size in map(set_size, sets.values()) if not math.isnan(size)]
    known = ([fit["short_r2"] for fit in group if fit.get("short_r2")] for group in sets.values())
    short = [median(each) for each in known if each]
    return (
        f"{fits[0]['tool']}, {fits[0]['budget']:g} s: median R² {median(scores):#.4g},"
        f" mean size {mean(sizes or [math.nan]):.1f}, R² below zero on"
        f" {sum(score < 0 for score in scores)} of {len(sets)} sets"
        f" and {sum(fit['r2'] < 0 for fit in fits)} of {len(fits)} fits"
    ) + (f"; median R² within {SHORT} nodes {median(short):#.4g}" if short else "")


def report(records: list[Record]) -> str:
    sets = by_set(records, records)
    lines = ["| Set | Splits | R² | Size |", "|---|---|---|---|"]
    for name, fits in sets.items():
        lines.append(f"| {name} | {len(fits)} | {set_r2(fits):#.4g} | {set_size(fits):.1f} |")
    return "\n".join([*lines, "", summary(sets)])


def comparison(records: list[Record], other: list[Record]) -> str:
    ours, theirs = by_set(records, other), by_set(other, records)
    if not ours:
        return "The two runs have no split in common."
    standings = {name: standing(set_r2(ours[name]), set_r2(theirs[name])) for name in ours}
    lines = ["| Set | Splits | R² | Other's | Size | Other's | |", "|---" * 7 + "|"]
    for name, fits in ours.items():
        lines.append(
            f"| {name} | {len(fits)} | {set_r2(fits):#.4g} | {set_r2(theirs[name]):#.4g}"
            f" | {set_size(fits):.1f} | {set_size(theirs[name]):.1f} | {standings[name]} |"
        )
    held = sum(word != "behind" for word in standings.values())
    lines += ["", summary(ours), summary(theirs), f"Level or ahead on {held} of {len(ours)} sets"]
    return "\n".join(lines)


def main() -> None:
    parser = options.parser(__doc__, seconds=5)
    add = parser.add_argument
    add("--tool", choices=TOOLS, default="torchgp")
    add("--splits", type=options.positive, default=5)
    add("--rows", type=options.positive, help="train on this many rows at most")
    add("--against", type=options.file, metavar="OTHER.jsonl", help="compare with that run")
    add("--results", type=options.file, metavar="FILE.jsonl", help="read this run; fit nothing")
    args = parser.parse_args()

    if args.results:
        records = results.read(args.results)
        names = options.select([record["name"] for record in records], args.only)
        records = [record for record in records if record["name"] in names]
    elif args.data:
        folder = args.data / "blackbox"
        names = [row["name"] for row in datasets.read_rows(folder / "_index.csv")]
        tasks = [
            (n, split) for split in range(args.splits) for n in options.select(names, args.only)
        ]
        tool = Tool(args.tool, args.seconds, dict(args.set), standardise=True)
        run = {"tool": tool.name, "budget": tool.seconds, "settings": tool.overrides}
        work = partial(solve, folder=folder, tool=tool, seed=args.seed, most=args.rows)
        records = []
        for (name, split), outcome in options.run_fits(work, tasks, tool, args.jobs):
            records.append(
                {"name": name, "split": split, "seed": args.seed} | FAILED | outcome | run
            )
            results.append(args.out, records[-1])
            print(line(records[-1]), flush=True)
        print()
    else:
        parser.error("give --data to fit, or --results to read an earlier run")
    print(comparison(records, results.read(args.against)) if args.against else report(records))


if __name__ == "__main__":
    main()
