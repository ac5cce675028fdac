from pathlib import Path
from typing import Annotated, Any

import typer

from torchgp import TableOptions
from torchgp_cli.arguments import PluginOption
from torchgp_cli.options import with_fit_options


@with_fit_options
def fit(
    data: Annotated[
        str | None, typer.Argument(help=TableOptions.model_fields["data"].description)
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of these options. An option overrides it.")
    ] = None,
    plugin: PluginOption = None,
    **options: Any,
) -> None:
    """Search a table for a formula that gives one column from the others.

    For example: torchgp fit data.csv --target height --max-time 30
    """
    from torchgp import Job, load_plugins

    values = {} if config is None else Job.read_config(config)
    values |= Job.read_options({"data": data, **options})
    job = Job.of(values, load_plugins(plugin or ()))

    from torchgp_cli.fit import fit_table

    fit_table(job, **dict(job.output))
