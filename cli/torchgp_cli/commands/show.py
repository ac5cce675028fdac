from typing import Annotated

import typer

import torchgp
from torchgp_cli.arguments import RunArgument, SizeOption, load_model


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
    printer(load_model(run, size))
