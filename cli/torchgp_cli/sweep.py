"""`torchgp sweep`: progress while it runs, and then tables that compare its arms."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from torchgp import Sweep, load_plugins
from torchgp_cli.terminal import complain, console, counted, printable

INTERRUPTED = 130
MOST_FORMS = 5
PLAIN_LINES = 10  # of progress, where there is no terminal to draw on
#: The stops at which a run has found what it was looking for.
SOLVED = ("loss", "exact")
#: Each score's heading, and the width of screen from which it and its interval are shown.
SCORES = {
    "loss": ("loss", 0, 0),
    "validation_loss": ("held-out", 0, 100),
    "accuracy": ("accuracy", 0, 100),
    "size": ("size", 70, 140),
    "generations": ("gens", 70, 140),
    "seconds": ("seconds", 50, 100),
}


def run_sweep(file: Path, out: Path, jobs: int | None, plugins: Sequence[Path], quiet: bool) -> int:
    """Gives the exit status."""
    sweep, log = Sweep.read(file, load_plugins(plugins)), console(stderr=True, quiet=quiet)
    options = (word for plugin in plugins for word in ("--plugin", str(plugin.resolve())))
    command = shlex.join(["torchgp", "sweep", str(file.resolve()), *options])

    def say(text: str) -> None:
        log.print(printable(text, log.encoding), soft_wrap=True)

    with _progress(log, len(sweep)) as progress:
        results = sweep.run(out, jobs, say=say, progress=progress, command=command)
    _print_results(results, sweep.plan.bootstrap)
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


def _print_results(results: pd.DataFrame, bootstrap: bool) -> None:
    screen = console()
    for data, runs in results.groupby("data", sort=False):
        done = runs[runs["status"] == "ok"]
        title = Text(printable(str(data), screen.encoding), "bold")
        screen.print(title + Text(": median [quartiles]", "not bold dim"))
        screen.print(_arms(runs, screen))
        if done["seed"].nunique() > 1:
            samples = "bootstrap samples" if bootstrap else "seeds"
            screen.print(
                f"\nForms, over {samples} and arms:"
                if done["arm"].nunique() > 1
                else f"\nForms, over {samples}:"
            )
            screen.print(_forms(done, screen))
        screen.print()


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))


def _arms(runs: pd.DataFrame, screen: Console) -> Table:
    table, width = _table(), screen.width
    scores = [name for name in SCORES if runs[name].notna().any() and width >= SCORES[name][1]]
    any_solved = bool(runs["stop_reason"].isin(SOLVED).any())
    table.add_column("arm", overflow="fold")
    for heading in ("runs", *["solved"] * any_solved, *(SCORES[name][0] for name in scores)):
        table.add_column(heading, justify="right", overflow="fold")
    for arm, own in runs.groupby("arm", sort=False):
        done = own[own["status"] == "ok"]
        table.add_row(
            Text(printable(str(arm), screen.encoding)),
            f"{len(done)}" + f"/{len(own)}" * (len(done) < len(own)),
            *[str(done["stop_reason"].isin(SOLVED).sum())] * any_solved,
            *(_middle(done[name], width >= SCORES[name][2]) for name in scores),
        )
    return table


def _middle(values: pd.Series, with_interval: bool) -> Text:
    if values.isna().all():
        return Text("")
    with np.errstate(invalid="ignore"):  # a held-out loss may be infinite
        found = np.nanquantile(values.to_numpy(float), [0.25, 0.5, 0.75])
    low, median, high = (f"{np.inf if np.isnan(each) else each:.3g}" for each in found)
    return Text.assemble(median, (f" [{low}, {high}]" * (with_interval and low != high), "dim"))


def _forms(done: pd.DataFrame, screen: Console) -> Table:
    forms = done.groupby("form")["loss"].agg(["size", "median"])
    forms = forms.sort_values(["size", "median"], ascending=[False, True])
    table = _table()
    for heading in ("runs", "loss"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("form", overflow="fold")
    for form, count, loss in forms.head(MOST_FORMS).itertuples():
        table.add_row(f"{count}/{len(done)}", f"{loss:.3g}", Text(printable(form, screen.encoding)))
    if len(rest := forms[MOST_FORMS:]):
        others = counted(len(rest), "other form")
        table.add_row(f"{rest['size'].sum()}/{len(done)}", "", others, style="dim")
    return table
