from typing import Annotated

import typer

from torchgp_cli.arguments import RunArgument, SizeOption, load_model
from torchgp_cli.options import FitOptions


def predict(
    run: RunArgument,
    data: Annotated[str, typer.Argument(help="A table with the formula's inputs; - is stdin.")],
    size: SizeOption = None,
    decimal: Annotated[
        str | None, typer.Option(help=FitOptions.model_fields["decimal"].description)
    ] = None,
) -> None:
    """Apply a formula to a table, and print one CSV column."""
    from torchgp_cli.predict import predict_table

    predict_table(load_model(run, size), data, decimal)
