"""The application: its commands, and how a mistake ends it."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import torchgp
from torchgp_cli.commands import export, fit, predict, report, resume, show, sweep, tune, watch

app = typer.Typer(
    help="Find a short formula that explains a table.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


for command in (
    *(fit.fit, resume.resume, watch.watch, show.show, predict.predict),
    *(export.export, report.report, tune.tune, sweep.sweep),
):
    app.command()(command)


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
