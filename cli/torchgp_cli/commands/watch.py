from pathlib import Path
from typing import Annotated

import typer

import torchgp


def watch(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    once: Annotated[bool, typer.Option("--once", help="Show the run as it is, and exit.")] = False,
) -> None:
    """Follow a run from another terminal, or check whether it is still running."""
    from torchgp_cli.terminal import console

    torchgp.watch_run(run, console(), once=once)
