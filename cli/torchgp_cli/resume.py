"""`torchgp resume`: go on from a run folder's checkpoint."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torchgp import STDIN, Checkpoint, Job, Operator, RunError, RunFolder
from torchgp_cli.fit import leads, search

LIMITS = ("max_time", "generations", "extend_to")
#: The settings that ended a run, by its reason. They would end it again at once.
SPENT = {"stall": ("stall",), "loss": ("stop_loss", "stop_relative_loss", "stop_accuracy")}


def resume_run(
    path: Path, given: dict[str, Any], operators: Sequence[Operator], as_json: bool, quiet: bool
) -> None:
    """In `given`, None stands for an option that was left out."""
    given = {name: value for name, value in given.items() if value is not None}
    with RunFolder.reopen(path) if leads() else nullcontext() as folder:
        checkpoint = RunFolder.read_checkpoint(path)  # which no other writer can now replace
        values = Job.read_config(path / "settings.toml")
        if "data" not in given:
            _require_data(path, values)
        more = any(name in given for name in LIMITS)
        job = Job.of(_with_limits(values, checkpoint, more) | given, operators)
        held: Any = nullcontext(folder)  # None on the ranks that never ask for it
        search(job, lambda: held, as_json, quiet, resume=checkpoint, more=more)


def _require_data(path: Path, values: dict[str, Any]) -> None:
    data = values.get("data")
    if not isinstance(data, str):
        raise RunError(f"{path / 'settings.toml'} names no table: it is cut short or damaged")
    if data == STDIN:
        raise RunError(
            f"{path} read standard input; give the same table with --data FILE or --data -"
        )
    if not Path(data).exists():
        raise RunError(f"the run's table {data} is gone; say where it is now with --data")


def _with_limits(values: dict[str, Any], checkpoint: Checkpoint, more: bool) -> dict[str, Any]:
    """Without limits of its own, a resumed run keeps those that it was last given."""
    dropped = (*LIMITS, *SPENT.get(checkpoint.stop_reason or "", ()) * more)
    kept = {name: value for name, value in values.items() if name not in dropped}
    return kept if more else kept | {name: checkpoint.settings.get(name) for name in LIMITS}
