"""What true shapes cost and gain: each fit is made with them and without, on the same rows."""

import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from bench import datasets, formulas, judge, options, results, suites
from bench.tools import Tool
from bench.workers import Record

LAWS, ROWS, NOISE, TEST_ROWS = 20, 30, 0.05, 2000
INNER = 0.5  # of each input's range, about its middle, in which the training rows lie
ARMS, SCORES = ("free", "shaped"), ("r2", "error", "rms")
BOXES = 20_000  # for a proof of a law's shape
#: What an engineer knows of these tables. Concrete's X1 is cement, X4 water and X8 age.
TABLES: dict[str, dict[str, Any]] = {
    "concrete": {"increasing": ["X1", "X8"], "decreasing": ["X4"], "target_range": (0, None)},
    "machine_cpu": {"increasing": ["MMAX", "CACH"], "target_range": (0, None)},
    "yacht": {"increasing": ["froude"], "target_range": (0, None)},
    "power_plant": {"decreasing": ["AT"], "target_range": (0, None)},
}


def true_shapes(law: suites.Problem) -> dict[str, Any] | None:
    """All that can be proved of the law over its whole ranges; None unless it is finite there."""
    from torchgp import Population
    from torchgp.engine.architecture import Architecture
    from torchgp.engine.prover import PROVED, Prover
    from torchgp.language.shapes import TRENDS, Shapes

    names = tuple(f"x{i}" for i in range(len(law.ranges)))
    ends = [(-r.high, r.high) if r.signed else (r.low, r.high) for r in law.ranges]
    domain = dict(zip(names, ends, strict=True))
    program = Population.parse([law.formula.replace("arc", "a")], law.variables)

    def holds(**shape: Any) -> bool:
        prover = Prover(Shapes(domain, **shape), names, Architecture.team())
        return bool(prover.verdicts(program, BOXES) == PROVED)

    shapes: dict[str, Any] = {t: [name for name in names if holds(**{t: (name,)})] for t in TRENDS}
    sign = next((each for each in ((0, None), (None, 0)) if holds(target_range=each)), None)
    return shapes | {"target_range": sign, "domain": domain} if holds() else None


def chosen_laws(data: Path) -> dict[str, suites.Problem]:
    """Evenly spaced among those that are finite over their ranges and monotone in some input."""
    laws = [
        law
        for law in suites.load("fastsrb", data)
        if (shapes := true_shapes(law)) and (shapes["increasing"] or shapes["decreasing"])
    ]
    return {law.name: law for law in (laws[i * len(laws) // LAWS] for i in range(LAWS))}


def inner(span: suites.Range) -> suites.Range:
    shares = np.array([1 - INNER, 1 + INNER]) / 2
    if span.spacing == "log":
        low, high = span.low * (span.high / span.low) ** shares
    else:
        low, high = span.low + (span.high - span.low) * shares
    return span._replace(low=low, high=high)


def compared(tool: Tool, shapes: dict[str, Any], rows: datasets.Split, seed: int) -> Record:
    """In each arm: R², the median and the RMS error as shares of the truth, and CPU time."""
    record, y = Record(), rows.y_test
    for arm, given in zip(ARMS, ({}, shapes), strict=True):
        began = time.process_time()
        own = Tool(tool.name, tool.seconds, tool.overrides | given)
        fit, _ = own.fit(rows.X_train, rows.y_train, seed)
        seconds, values = time.process_time() - began, fit.predict(rows.X_test)
        errors = np.nan_to_num(np.abs(values / y - 1), nan=np.inf)
        record[arm] = {
            "r2": judge.r_squared(y, values),
            "error": float(np.median(errors)),
            "rms": float(np.nan_to_num(np.linalg.norm(values - y) / np.linalg.norm(y), nan=np.inf)),
            "seconds": seconds,
            "generations": fit.generations,
            "formula": fit.model.expression_.format(4),
        }
    return record


def solve(task: tuple[Any, int], data: Path, tool: Tool, proportional: bool) -> Record:
    problem, seed = task
    if isinstance(problem, str):
        variables, X, y = datasets.read_table(data / "blackbox" / f"{problem}.csv")
        shapes = {
            key: value if key == "target_range" else [f"x{variables.index(n)}" for n in value]
            for key, value in TABLES[problem].items()
        }
        rows = datasets.shuffled_split(X, y, datasets.generator(problem, seed))
        return compared(tool, shapes, rows, seed)
    rng = datasets.generator(problem.name, seed)
    X = np.column_stack([inner(span).draw(ROWS, rng) for span in problem.ranges])
    y = formulas.evaluate(problem.truth, X)
    y = y + (y if proportional else np.sqrt(np.mean(y**2))) * rng.normal(0, NOISE, ROWS)
    far = np.column_stack([span.draw(TEST_ROWS, rng) for span in problem.ranges])
    far = far[((far < X.min(0)) | (far > X.max(0))).any(1)]
    rows = datasets.Split(X, y, far, formulas.evaluate(problem.truth, far))
    return compared(tool, true_shapes(problem) or {}, rows, seed)


def line(record: Record) -> str:
    head = f"{record['name']:<12} seed {record['seed']}"
    if "error" in record:
        return f"{head}  {results.error_line(record)}"
    return "\n".join(
        f"{head} {arm:<6}  R² {own['r2']:#8.4g}  error {own['error']:#8.3g} {own['seconds']:5.1f} s"
        f" {own['generations']:4} generations  {own['formula']}"
        for arm in ARMS
        for own in [record[arm]]
    )


def summary(name: str, records: list[Record]) -> str:
    """Medians over the fits, without the shapes and then with them."""
    cells = [median(r[arm][key] for r in records) for key in SCORES for arm in ARMS]
    cells += [sum(r[arm]["r2"] < 0 for r in records) for arm in ARMS]
    paces = ([r[arm]["seconds"] / r[arm]["generations"] for arm in ARMS] for r in records)
    cells.append(median(shaped / free for free, shaped in paces))
    return f"| {name} | {len(records)} | {' | '.join(f'{each:.4g}' for each in cells)} |"


def main() -> None:
    parser = options.parser(__doc__, seconds=5)
    parser.add_argument("suite", choices=("tables", "laws"))
    parser.add_argument("--seeds", type=options.positive, default=3, help="splits, or draws")
    parser.add_argument("--proportional", action="store_true", help="noise, not of the RMS")
    args = parser.parse_args()
    if args.data is None:
        parser.error("give --data")

    problems = chosen_laws(args.data) if args.suite == "laws" else {name: name for name in TABLES}
    names = options.select(list(problems), args.only)
    tasks = [(problems[n], args.seed + each) for each in range(args.seeds) for n in names]
    tool, records = Tool("torchgp", args.seconds, dict(args.set)), []
    warm = Tool(tool.name, tool.seconds, {"target_range": (-1e9, None)})
    work = partial(solve, data=args.data, tool=tool, proportional=args.proportional)
    for (problem, seed), outcome in options.run_fits(work, tasks, warm, args.jobs):
        records.append({"name": getattr(problem, "name", problem), "seed": seed} | outcome)
        results.append(args.out, records[-1])
        print(line(records[-1]), flush=True)

    done = [each for each in records if "error" not in each]
    sets = {name: [each for each in done if each["name"] == name] for name in names}
    heads = " | with shapes | ".join(("R²", "Median error", "RMS error", "R² below 0", "Time"))
    print(f"\n| Set | Fits | {heads} |\n{'|---' * 11}|")
    for name, own in (sets if args.suite == "tables" else {"FastSRB": done}).items():
        print(summary(name, own) if own else f"| {name} | 0 |")


if __name__ == "__main__":
    main()
