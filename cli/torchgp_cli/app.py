"""The application: its commands, and how a mistake ends it."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NoReturn, TextIO

import typer

import torchgp
from torchgp_cli.commands import (
    export,
    fit,
    predict,
    report,
    resume,
    show,
    simulate,
    sweep,
    tune,
    watch,
)
from torchgp_cli.help import Command

app = typer.Typer(
    help="Find a short formula that explains a table. Start with: torchgp fit data.csv",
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
    *(fit.fit, show.show, predict.predict, report.report, export.export, tune.tune),
    *(simulate.simulate, resume.resume, watch.watch, sweep.sweep),
):
    app.command(cls=Command)(command)


def main(arguments: Sequence[str] | None = None) -> None:
    # torch and Numba make many objects that last. Looking for cycles among them, as they are
    # made and again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a column's name need not fit the locale
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(arguments, prog_name="torchgp")
        finally:
            _flush(sys.stdout)
    except BrokenPipeError:  # the reader has had enough
        sys.exit(1)
    except torchgp.TorchGPError as error:
        _fail(
            str(error),
            1 if isinstance(error, (torchgp.RankLostError, torchgp.SimulationError)) else 2,
        )
    except OSError as error:
        place = error.filename or "cannot write the output"
        _fail(f"{place}: {error.strerror}" if error.strerror else str(error), 2)
    finally:
        with suppress(OSError):
            _flush(sys.stderr)


def _flush(stream: TextIO | None) -> None:
    """A stream that fails is closed, or else Python would report it once more as it exits."""
    if stream is not None:
        try:
            stream.flush()
        except OSError:
            stream.close()
            raise


def _fail(message: str, status: int) -> NoReturn:
    from torchgp_cli.terminal import complain

    complain("error", message)
    sys.exit(status)
