"""Runs each classic example over several seeds, on one core, and says how often it is solved."""

import argparse
import statistics
import time

from bench import options, results, workers
from bench.classics import CASES
from bench.workers import Record


def solve(task: tuple[str, int]) -> Record:
    case = CASES[task[0]]
    run, began = case.make(task[1]), time.perf_counter()
    model = run.execute()
    seconds, result = time.perf_counter() - began, model.result
    record = {"solved": bool(case.solved(model, run)), "seconds": seconds, "size": result.best.size}
    record |= {"generations": result.generations, "evaluations": result.evaluations}
    return record | {"loss": result.best.loss, "formula": result.best.expression.format(5)}


def warm_up() -> None:
    solve(("piecewise", 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=options.positive, default=10)
    parser.add_argument("--jobs", type=options.positive, default=2)
    parser.add_argument("--only", type=lambda text: text.split(","), metavar="NAME,NAME")
    args = parser.parse_args()
    print(
        "| Example | Solved | Median seconds | Generations | Evaluations | Size |\n"
        + "|---" * 6
        + "|"
    )
    tasks = [
        (name, seed)
        for name in options.select(list(CASES), args.only)
        for seed in range(args.seeds)
    ]
    records: dict[str, list[Record]] = {}
    for (name, seed), record in workers.run(
        solve, tasks, warm_up=warm_up, jobs=args.jobs, timeout=600
    ):
        if not record.get("solved"):
            what = (
                results.error_line(record)
                if "error" in record
                else f"{record['loss']:.3g} {record['formula'][:150]}"
            )
            print(f"  {name}, seed {seed}: {what}", flush=True)
        records.setdefault(name, []).append(record)
        if len(records[name]) == args.seeds:
            solved = [each for each in records[name] if each.get("solved")]
            keys = {"seconds": ".2f", "generations": ",.0f", "evaluations": ",.0f", "size": ".0f"}
            cells = [
                format(statistics.median(e[k] for e in solved), f) if solved else ""
                for k, f in keys.items()
            ]
            print(f"| {name} | {len(solved)} of {args.seeds} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
