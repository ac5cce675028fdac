"""`torchgp fit`: read a table, search, record the run and print the result."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import torchgp
from torchgp import STDIN, Job, RankLostError, RunFolder, counted, joined_ranks, watching
from torchgp_cli import results
from torchgp_cli.notes import Notes, taking_notes
from torchgp_cli.terminal import console


def leads() -> bool:
    """Under torchrun every rank searches, and rank 0 alone displays and writes."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


def fit_table(
    job: Job, out: Path | None = None, as_json: bool = False, quiet: bool = False
) -> None:
    if out is not None and leads():
        RunFolder.check_free(out)
    name = "stdin" if job.table.data == STDIN else Path(job.table.data).stem
    search(job, lambda: RunFolder.create(out, name), as_json, quiet)


def search(
    job: Job,
    claim: Callable[[], AbstractContextManager[RunFolder]],
    as_json: bool,
    quiet: bool,
    **keywords: Any,
) -> None:
    """Runs `job` in the folder that `claim` gives. `keywords` go to `Run`."""
    with (
        taking_notes(console(stderr=True, quiet=quiet or not leads())) as notes,
        joined_ranks() as ranks,
    ):
        run = job.run(notes.say, ranks=ranks, **keywords)
        if leads():
            with claim() as folder:  # only now that no mistake is left to find
                notes.log_to(folder)
                notes.say(_plan(run) + (f", on each of {ranks.count} ranks" if ranks else ""))
                _lead(job, run, folder, notes, as_json)
        else:
            run.execute()
    if run.stop_reason == "rank_lost":
        saved = "; the front so far is saved" if leads() else ""
        raise RankLostError(f"another rank died or hangs, so the search stopped early{saved}")


def _lead(job: Job, run: "torchgp.Run", folder: RunFolder, notes: Notes, as_json: bool) -> None:
    command = shlex.join(["torchgp", *sys.argv[1:]])
    try:
        with watching(notes.screen) as display:
            model = folder.execute(run, job.config(run), display, command=command)
    except Exception:
        if run.partial is not None:
            notes.say(f"The search failed. Its checkpoint and best so far are in {folder.path}")
        raise
    try:
        folder.finish(run, model)
        notes.say(f"Saved to {folder.path} after {run.elapsed:.1f} s")
    finally:  # a full disk must not cost the result
        if as_json:
            results.print_json(model, run=str(folder.path))
        else:
            with suppress(OSError):
                notes.screen.print()
            results.print_front(model)


def _plan(run: "torchgp.Run") -> str:
    search = run.search
    if search.stop_reason is not None:
        advice = "" if search.stop_reason == "exact" else "; give --max-time or --generations"
        return f"Nothing is left to search, as the run stopped by {search.stop_reason}{advice}"
    doing = f"Resuming from generation {search.state.generation:,}" if run.resumed else "Searching"
    parts = [f"{doing} on {search.device} ({search.backend}) with seed {search.seed}"]
    if run.held_out is not None:
        parts.append(f"{counted(len(run.held_out.y), 'row')} held out")
    if search.time_limit is not None:
        parts.append(f"for at most {round(search.time_limit, 3):g} s")
    return ", ".join(parts)
