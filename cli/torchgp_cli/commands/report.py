from pathlib import Path
from typing import Annotated

import typer

import torchgp
from torchgp_cli.arguments import PluginOption, SizeOption


def report(
    run: Annotated[Path, typer.Argument(help="A run folder, a model file or a sweep's folder.")],
    data: Annotated[
        Path | None, typer.Option(help="A table to score and plot instead of the training rows.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The file to write; by default RUN/report.html. "
            "A name that ends in .pdf, .svg or .png gives a figure for a paper."
        ),
    ] = None,
    sigma: Annotated[
        str | None, typer.Option(help="The column of --data that has the error bars.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(help="The column of --data that has the rows' weights.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help='The decimal mark of --data, "." or ",".')
    ] = None,
    size: SizeOption = None,
    target: Annotated[
        str | None, typer.Option(help="The one target of several that a figure shows.")
    ] = None,
    axes: Annotated[str, typer.Option(help="A figure's axes: auto, log or linear.")] = "auto",
    plugin: PluginOption = None,
) -> None:
    """Write a page of charts that works offline, or a figure for a paper."""
    operators = torchgp.load_plugins(plugin) if plugin else ()
    file = torchgp.write_report(
        run,
        out,
        data=data,
        decimal=decimal,
        sigma=sigma,
        weights=weights,
        size=size,
        target=target,
        axes=axes,
        operators=operators,
    )
    print(file)
