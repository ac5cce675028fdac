from pathlib import Path
from typing import Annotated

import typer

import torchgp


def watch(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    once: Annotated[bool, typer.Option("--once", help="Show the run as it is, and exit.")] = False,
) -> None:
    """Show a run's dashboard until it ends, and say whether it is running, finished or dead."""
    from torchgp_cli.terminal import console

    torchgp.watch_run(run, console(), once=once)
