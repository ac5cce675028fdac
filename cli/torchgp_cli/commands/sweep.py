import os
from pathlib import Path
from typing import Annotated

import typer

from torchgp_cli.arguments import PluginOption


def sweep(
    file: Annotated[Path, typer.Argument(help="A TOML file of settings to vary, and seeds.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder to fill, or to resume. Without it, runs/ and the file's name."
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(help="Runs at a time. Without it, one for each core, or each card."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Do not resume: if the folder exists, use a new one.")
    ] = False,
    plugin: PluginOption = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print nothing but the result.")] = False,
) -> None:
    """Run a grid of settings, data sets and seeds, and compare the results."""
    from torchgp_cli.sweep import run_sweep

    folder, number = (first := out or Path("runs", file.stem)), 1
    while fresh and os.path.lexists(folder):
        folder = Path(f"{first}-{(number := number + 1)}")
    raise typer.Exit(run_sweep(file, folder, jobs, plugin or [], quiet))
