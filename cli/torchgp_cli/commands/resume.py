from pathlib import Path
from typing import Annotated

import typer

import torchgp
from torchgp_cli.arguments import PluginOption


def resume(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    max_time: Annotated[float | None, typer.Option(help="Search this many seconds more.")] = None,
    generations: Annotated[int | None, typer.Option(help="Run this many generations more.")] = None,
    data: Annotated[
        str | None, typer.Option(help="Where the run's table is now; - reads standard input.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")] = None,
    backend: Annotated[str | None, typer.Option(help="auto, torch, numba or triton.")] = None,
    n_jobs: Annotated[int | None, typer.Option(help="CPU threads; -1 is every core.")] = None,
    plugin: PluginOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Go on with a run that has stopped.

    Without --max-time or --generations, it does what is left of the run's last limit.
    """
    from torchgp_cli.resume import resume_run

    given = {"max_time": max_time, "generations": generations, "data": data}
    given |= {"device": device, "backend": backend, "n_jobs": n_jobs}
    resume_run(run, given, torchgp.load_plugins(plugin or ()), json, quiet)
