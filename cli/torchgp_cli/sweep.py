"""`torchgp sweep`: progress while it runs, and then tables that compare its arms."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from torchgp import Sweep, compare_arms, counted, load_plugins, printable
from torchgp_cli.comparison import print_comparison
from torchgp_cli.terminal import complain, console

INTERRUPTED = 130
PLAIN_LINES = 10  # of progress, where there is no terminal to draw on


def run_sweep(file: Path, out: Path, jobs: int | None, plugins: Sequence[Path], quiet: bool) -> int:
    """Gives the exit status."""
    sweep, log = Sweep.read(file, load_plugins(plugins)), console(stderr=True, quiet=quiet)
    options = (word for plugin in plugins for word in ("--plugin", str(plugin.resolve())))
    command = shlex.join(["torchgp", "sweep", str(file.resolve()), *options])

    def say(text: str) -> None:
        log.print(printable(text, log.encoding), soft_wrap=True)

    with _progress(log, len(sweep)) as progress:
        results = sweep.run(out, jobs, say=say, progress=progress, command=command)
    for comparison in compare_arms(results):
        print_comparison(comparison, sweep.plan.bootstrap)
    say(f"Wrote results.csv, history.csv and report.html in {out}")
    if failed := int((results["status"] != "ok").sum()):
        complain("warning", f"{counted(failed, 'run')} failed; {out / 'results.csv'} says why")
    if left := len(sweep) - len(results):
        complain("warning", f"stopped with {counted(left, 'run')} to do; the same command goes on")
        return INTERRUPTED
    return 1 if failed else 0


@contextmanager
def _progress(log: Console, total: int) -> Iterator[Callable[[int], object]]:
    if not log.is_interactive:

        def plain(ended: int) -> None:
            if ended % math.ceil(total / PLAIN_LINES) == 0:
                log.print(f"{ended:,} of {counted(total, 'run')}")

        yield plain
        return
    columns = BarColumn(), MofNCompleteColumn(), "runs", TimeRemainingColumn()
    with Progress(*columns, console=log, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda ended: bar.update(task, completed=ended)
