from typing import Annotated

import typer

import torchgp
from torchgp_cli.arguments import PluginOption, RunArgument, SizeOption, load_model


def show(
    run: RunArgument,
    size: SizeOption = None,
    tree: Annotated[bool, typer.Option("--tree", help="Draw the formula as a tree.")] = False,
    errors: Annotated[
        bool, typer.Option("--errors", help="List the constants with their standard errors.")
    ] = False,
    whole: Annotated[
        bool, typer.Option("--all", help="List the best formula of every size.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    plugin: PluginOption = None,
) -> None:
    """Print the result of a finished run."""
    from torchgp_cli import results

    if json and tree:
        raise torchgp.SettingsError("choose one of --tree and --json")
    model = load_model(run, size, plugin)
    if json:
        results.print_json(model)
    elif tree:
        results.print_tree(model, errors=errors)
    else:
        results.print_front(model, errors=errors, whole=whole)
