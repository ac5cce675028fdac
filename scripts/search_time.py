"""What time buys: one long search for each problem, judged at several moments along the way."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psutil

import tables
from bench import datasets, formulas, judge, options, results, suites
from bench.tools import Tool
from bench.workers import Record

MOMENTS = (1, 3, 5, 10, 30, 60, 100, 300, 600)  # seconds


def models(rows: datasets.Split, seconds: float, seed: int) -> Iterator[tuple[float, Any]]:
    """What a search with each limit would return. The earlier finishes are not on its clock."""
    from torchgp import Regression, Run, Settings

    settings = Settings(seed=seed, n_jobs=1, generations=10**9)
    began = time.perf_counter()
    run = Run(Regression(rows.X_train, rows.y_train), settings)
    states, model = iter(run.search), None
    for moment in (each for each in MOMENTS if each <= seconds):
        if model is None or run.search.stop_reason is None:
            while time.perf_counter() - began + run.search.finish_seconds < moment:
                if next(states, None) is None:
                    break
            paused = time.perf_counter()
            model = run.model(run.search.result())
        yield moment, model
        began += time.perf_counter() - paused
        paused = time.perf_counter()


def follow(task: suites.Problem | Path, seconds: float, seed: int) -> Record:
    if isinstance(task, Path):
        _, X, y = datasets.read_table(task)
        rows = datasets.shuffled_split(X, y, datasets.generator(task.stem, 0))
    else:
        rows = task.sample(seed, 0)
    found = []
    for moment, model in models(rows, seconds, seed):
        formula = model.sympy()
        entry = {
            "seconds": moment,
            "r2": judge.r_squared(rows.y_test, model.predict(rows.X_test)),
            "size": formulas.size(formula),
            "megabytes": psutil.Process().memory_info().rss >> 20,
            "stopped": model.stop_reason_ == "exact",
        }
        if isinstance(task, Path):
            entry["short_r2"] = tables.short_r2(model, rows)
        else:
            entry["exact"] = judge.is_exact_by_row(formula, task.truth, rows.X_test)
        found.append(entry)
        if entry.get("exact"):
            break
    return {"moments": found}


def curves(records: list[Record]) -> list[tuple[str, dict[float, list[Record]]]]:
    """The entries by moment, for each set of problems that was followed for equally long.

    A law that is found needs no more time, and counts as it was then.
    """
    latest = {(each["suite"], each["name"]): each for each in records if "moments" in each}
    found = {}
    for suite, budget in sorted({(each["suite"], each["budget"]) for each in latest.values()}):
        by_moment = defaultdict(list)
        for record in (each for each in latest.values() if each["suite"] == suite):
            entries = record["moments"]
            end = next((i for i, each in enumerate(entries) if each.get("exact")), len(entries))
            if end < len(entries) or record["budget"] >= budget:
                for place, moment in enumerate(each for each in MOMENTS if each <= budget):
                    by_moment[moment].append(entries[min(place, end)])
        found[suite, len(by_moment[MOMENTS[0]])] = suite, by_moment
    return list(found.values())


def score(entries: list[Record]) -> float:
    if "exact" in entries[0]:
        return 100 * sum(each["exact"] for each in entries) / len(entries)
    return median(each["r2"] for each in entries)


def report(records: list[Record]) -> Iterator[str]:
    for suite, by_moment in curves(records):
        for moment, entries in by_moment.items():
            size = median(each["size"] for each in entries)
            if suite == "tables":
                short = median(each["short_r2"] for each in entries)
                text = f"median R² {score(entries):.3f}, within {tables.SHORT} nodes {short:.3f}"
            else:
                exact, stopped = (
                    sum(each[key] for each in entries) for key in ("exact", "stopped")
                )
                text = f"exact {exact}, of which to the last digit {stopped}"
            memory = max(each["megabytes"] for each in entries)
            yield f"{suite} ({len(entries)}) {moment:4} s: {text}; size {size:g}; {memory} MB"


def plot(records: list[Record], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3), layout="constrained")
    laws, real = figure.subplots(1, 2)
    for suite, by_moment in curves(records):
        label = f"{suite} ({len(by_moment[MOMENTS[0]])})"
        axes = real if suite == "tables" else laws
        axes.plot(list(by_moment), list(map(score, by_moment.values())), "o-", label=label)
    for axes, label in ((laws, "exact laws, %"), (real, "median test R²")):
        axes.set(xscale="log", xlabel="seconds on one core", ylabel=label)
        axes.set_xticks(ticks := (1, 10, 60, 600), map(str, ticks))
        axes.legend(frameon=False)
    laws.set_ylim(0, 100)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = options.parser(__doc__, seconds=MOMENTS[-1])
    add = parser.add_argument
    add("--suite", choices=(*suites.JUDGED_BY_ROW, "tables"), default="longer-held-out")
    add("--every", type=options.positive, default=1, metavar="N", help="every Nth problem")
    add("--results", type=options.file, metavar="FILE.jsonl", help="read this run; fit nothing")
    add("--plot", type=Path, metavar="FILE.png")
    args = parser.parse_args()
    records = results.read(args.results) if args.results else []
    if args.results:
        tasks = {}
    elif args.suite == "tables":
        folder = args.data / "blackbox"
        names = [row["name"] for row in datasets.read_rows(folder / "_index.csv")]
        tasks = {folder / f"{name}.csv": name for name in names}
    else:
        tasks = {problem: problem.name for problem in suites.load(args.suite, args.data)}
    wanted = options.select(list(tasks.values()), args.only)[:: args.every]
    chosen = [task for task, name in tasks.items() if name in wanted]
    work = partial(follow, seconds=args.seconds, seed=args.seed)
    tool = Tool("torchgp", args.seconds)
    for task, outcome in options.run_fits(work, chosen, tool, args.jobs) if chosen else ():
        records.append({"suite": args.suite, "name": tasks[task], "budget": args.seconds} | outcome)
        results.append(args.out, records[-1])
    print("\n".join(report(records)))
    if args.plot:
        plot(records, args.plot)


if __name__ == "__main__":
    main()
