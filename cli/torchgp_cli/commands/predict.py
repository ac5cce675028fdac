from typing import Annotated

import typer

from torchgp import TableOptions
from torchgp_cli.arguments import PluginOption, RunArgument, SizeOption, load_model


def predict(
    run: RunArgument,
    data: Annotated[str, typer.Argument(help="A table with the formula's inputs; - is stdin.")],
    size: SizeOption = None,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add a column for each class's probability.")
    ] = False,
    band: Annotated[
        float | None,
        typer.Option(
            "--interval",
            "--band",
            metavar="LEVEL",
            help="Add the ends of a confidence band, such as 0.95.",
        ),
    ] = None,
    new_rows: Annotated[
        bool, typer.Option("--new-rows", help="Widen the band to hold new measurements.")
    ] = False,
    decimal: Annotated[
        str | None, typer.Option(help=TableOptions.model_fields["decimal"].description)
    ] = None,
    plugin: PluginOption = None,
) -> None:
    """Apply a formula to a table, and print a CSV column for each target."""
    from torchgp_cli.predict import predict_table

    model = load_model(run, size, plugin)
    predict_table(model, data, decimal, proba=proba, band=band, new_rows=new_rows)
