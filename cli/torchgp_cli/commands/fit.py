from pathlib import Path
from typing import Annotated, Any

import typer

from torchgp_cli.options import FitOptions, with_fit_options


@with_fit_options
def fit(
    data: Annotated[
        str | None, typer.Argument(help=FitOptions.model_fields["data"].description)
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of these options. An option overrides it.")
    ] = None,
    **options: Any,
) -> None:
    """Search a table for a formula that gives its target column."""
    from torchgp_cli.config import resolve
    from torchgp_cli.fit import fit_table

    fit_table(*resolve(config, {"data": data, **options}))
