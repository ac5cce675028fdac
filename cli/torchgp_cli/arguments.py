"""The arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import torchgp

RunArgument = Annotated[Path, typer.Argument(help="A run folder or a model file.")]
SizeOption = Annotated[
    int | None, typer.Option(help="Use the formula of this size, in place of the picked one.")
]
PluginOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A Python file to run, for the operators that it defines."),
]


def load_model(
    run: Path, size: int | None, plugins: Sequence[Path] | None = None
) -> "torchgp.Model":
    model = torchgp.load(run, torchgp.load_plugins(plugins) if plugins else ())
    return model if size is None else model.with_size(size)
