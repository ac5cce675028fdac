"""The commands. Each imports its own work when it runs, so that --help is instant."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import torchgp
from torchgp_cli.options import FitOptions, with_fit_options

app = typer.Typer(
    help="Find a short formula that explains a table.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

RunArgument = Annotated[Path, typer.Argument(help="A run folder or a model file.")]
SizeOption = Annotated[
    int | None, typer.Option(help="Use the front's formula of this size instead of the pick.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"torchgp {torchgp.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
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


@app.command()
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

    predict_table(_load(run, size), data, decimal)


@app.command()
def show(
    run: RunArgument,
    size: SizeOption = None,
    tree: Annotated[bool, typer.Option("--tree", help="Draw the formula as a tree.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print the front of a finished run."""
    from torchgp_cli import results

    if json and tree:
        raise torchgp.SettingsError("choose one of --tree and --json")
    printer = results.print_json if json else results.print_tree if tree else results.print_front
    printer(_load(run, size))


def _load(run: Path, size: int | None) -> "torchgp.Model":
    model = torchgp.load(run)
    return model if size is None else model.with_size(size)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a column's name need not fit the locale
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="torchgp")
    except torchgp.TorchGPError as error:
        from torchgp_cli.terminal import complain

        complain("error", str(error))
        sys.exit(1 if isinstance(error, torchgp.RankLostError) else 2)
