"""Is the known law, up to its constants, on torchgp's front for small measured tables?"""

from functools import partial
from pathlib import Path

from bench import datasets, formulas, options, results
from bench.families import FAMILIES, is_law
from bench.tools import Tool
from bench.workers import Record

# Whether an exponent is one of a law's constants is a matter of reading, so both are counted.
VERDICTS = {"law": False, "law, fitted exponents": True}


def solve(name: str, folder: Path, tool: Tool, seed: int) -> Record:
    variables, X, y = datasets.read_table(folder / f"{name}.csv")
    fit, seconds = tool.fit(X, y, seed)
    members = fit.model.front_
    columns = [f"x{index}" for index in range(len(variables))]
    front = [
        {
            "size": int(member.size),
            "loss": float(member.loss),
            "formula": formulas.display(formulas.parse(str(member.expression), columns), variables),
        }
        for member in members
    ]
    record = {"seconds": seconds, "front": front}
    for verdict, free_exponents in VERDICTS.items():
        for member, entry in zip(members, front, strict=True):
            if is_law(member.expression, FAMILIES[name], X, y, free_exponents=free_exponents):
                return record | {"verdict": verdict, "match": entry}
    return record


def lines(record: Record) -> str:
    head = f"{record['name']:<14} {record['verdict']}"
    if "error" in record:
        return f"{head}  {results.error_line(record)}"
    shown = [record["match"]] if "match" in record else record["front"]
    members = [f"  {m['size']:3} nodes  loss {m['loss']:<10.4g} {m['formula']}" for m in shown]
    return "\n".join([f"{head} ({record['seconds']:.1f} s)", *members])


def main() -> None:
    parser = options.parser(__doc__, seconds=10)
    args = parser.parse_args()
    if args.data is None:
        parser.error("--data is required")

    tool = Tool("torchgp", args.seconds, dict(args.set))
    names = options.select(list(FAMILIES), args.only)
    work = partial(solve, folder=args.data / "first_principles", tool=tool, seed=args.seed)
    verdicts = []
    for name, outcome in options.run_fits(work, names, tool, args.jobs):
        record = {"name": name, "seed": args.seed, "verdict": "miss"} | outcome
        verdicts.append(record["verdict"])
        results.append(args.out, record)
        print(lines(record), flush=True)
    print(
        f"\nThe law is on the front for {len(names) - verdicts.count('miss')} of {len(names)} sets;"
        f" for {verdicts.count('law')} with the exponents exactly as the law states them."
    )


if __name__ == "__main__":
    main()
