from typing import Annotated

import typer

import torchgp
from torchgp_cli.arguments import PluginOption, RunArgument, SizeOption, load_model

FORMATS = (
    "The formula as latex, sympy, numpy, jax, c, prefix or graphviz; "
    "the front as latex-table, csv or json."
)


def export(
    run: RunArgument,
    to: Annotated[str, typer.Option(help=FORMATS, metavar="FORMAT")],
    size: SizeOption = None,
    digits: Annotated[
        int | None, typer.Option(help="Round constants to this many significant digits.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Write this group's constants into the formula.")
    ] = None,
    plugin: PluginOption = None,
) -> None:
    """Print a formula in another notation, or the front as a table."""
    model = load_model(run, size, plugin)
    if group is not None:
        model = model.for_group(group)
    print(torchgp.export_model(model, to, digits), end="")
