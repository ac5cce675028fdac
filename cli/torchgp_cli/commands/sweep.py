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
    plugin: PluginOption = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print nothing but the result.")] = False,
) -> None:
    """Run a grid of settings, data sets and seeds, and compare the results."""
    from torchgp_cli.sweep import run_sweep

    raise typer.Exit(run_sweep(file, out or Path("runs", file.stem), jobs, plugin or [], quiet))
