from pathlib import Path
from typing import Annotated

import typer

import torchgp
from torchgp_cli.arguments import PluginOption


def report(
    run: Annotated[Path, typer.Argument(help="A run folder, a model file or a sweep's folder.")],
    data: Annotated[
        Path | None, typer.Option(help="A table to plot instead of the training rows.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help='The decimal mark of --data, "." or ",".')
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The HTML file to write; by default RUN/report.html.")
    ] = None,
    plugin: PluginOption = None,
) -> None:
    """Write one HTML page of charts that works offline, and print its path."""
    operators = torchgp.load_plugins(plugin) if plugin else ()
    print(torchgp.write_report(run, out, data=data, decimal=decimal, operators=operators))
