from pathlib import Path
from typing import Annotated

import typer

from torchgp_cli.arguments import PluginOption, RunArgument, SizeOption, load_model

FORMATS = (
    "The formula as excel, latex, sympy, numpy, jax, c, prefix or graphviz; "
    "with its constants and their errors as latex-equation; "
    "or the best formula of each size as latex-table, csv or json."
)


def export(
    run: RunArgument,
    to: Annotated[str | None, typer.Option(help=FORMATS, metavar="FORMAT")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The file to write. One that ends in .xlsx is a workbook.")
    ] = None,
    data: Annotated[str | None, typer.Option(help="A table whose rows fill the workbook.")] = None,
    size: SizeOption = None,
    digits: Annotated[
        int | None, typer.Option(help="Round constants to this many significant digits.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Write this group's constants into the formula.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help='The decimal mark of --data, "." or ",".')
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let --out replace a file.")
    ] = False,
    plugin: PluginOption = None,
) -> None:
    """Write the formula for a spreadsheet, a paper or a program."""
    from torchgp_cli.export import export_to

    model = load_model(run, size, plugin)
    if group is not None:
        model = model.for_group(group)
    export_to(model, to, digits, out, overwrite, data, decimal)
