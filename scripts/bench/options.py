"""The options that the searching benchmarks have in common."""

import argparse
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench import workers
from bench.tools import Tool
from bench.workers import Record, Task


def parser(description: str | None, seconds: float) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    add = result.add_argument
    add("--data", type=folder, help="the folder of benchmark data")
    add("--seconds", type=float, default=seconds, help="the budget of a fit (default %(default)s)")
    add("--seed", type=int, default=0, help="of the rows and of the search")
    add("--jobs", type=positive, default=2, help="fits at once, on one core each")
    add("--only", type=lambda text: text.split(","), metavar="NAME,NAME", help="these problems")
    add(
        "--set",
        type=setting,
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="settings of the tool, as TOML values",
    )
    add("--out", type=Path, metavar="FILE.jsonl", help="append a record for each fit")
    return result


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {text}")
    return Path(text)


def file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # a string whose quotes the shell took


def select(names: Sequence[str], only: Sequence[str] | None) -> list[str]:
    if unknown := sorted(set(only or ()) - set(names)):
        raise SystemExit(f"--only: there is no problem named {', '.join(unknown)}")
    return [name for name in names if only is None or name in only]


def run_fits(
    work: Callable[[Task], Record], tasks: Iterable[Task], tool: Tool, jobs: int
) -> Iterator[tuple[Task, Record]]:
    """`workers.run`, with the tool's warm-up and a time limit that only a hung fit reaches."""
    try:
        yield from workers.run(
            work, tasks, warm_up=tool.warm_up, jobs=jobs, timeout=3 * tool.seconds + 60
        )
    except workers.WarmUpError as error:
        raise SystemExit(str(error)) from None
