from typing import Annotated

import typer

from torchgp import TableOptions
from torchgp_cli.arguments import PluginOption, RunArgument, SizeOption, load_model


def simulate(
    run: RunArgument,
    start: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=X,NAME=X", help="Starting values, in place of the fitted ones."),
    ] = None,
    begin: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="The time of the start: by default the data's."
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="The last time: by default the data's.")
    ] = None,
    step: Annotated[
        float | None, typer.Option(help="The time between rows. Without it, 100 to 250 rows.")
    ] = None,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="The time and the inputs that drive the system."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The trajectory to follow, if not the first."),
    ] = None,
    method: Annotated[
        str, typer.Option(help="SciPy's solver: LSODA, RK45, DOP853, Radau or BDF.")
    ] = "LSODA",
    tolerance: Annotated[float, typer.Option(help="The relative error of a step.")] = 1e-8,
    size: SizeOption = None,
    decimal: Annotated[
        str | None, typer.Option(help=TableOptions.model_fields["decimal"].description)
    ] = None,
    plugin: PluginOption = None,
) -> None:
    """Solve a run's differential equations, and print the states over time as CSV."""
    from torchgp_cli.simulate import simulate_model

    model, span = load_model(run, size, plugin), (begin, until, step)
    simulate_model(
        model, start or [], span, inputs, group, decimal, method=method, tolerance=tolerance
    )
