"""The options of `fit`, made from the declarations that also check a configuration file."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from torchgp import Settings


class FitOptions(BaseModel):
    """What `fit` takes besides the search's settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    data: str = Field(description="The table to read; - is stdin.")
    target: str | None = Field(None, description="The column to explain. Without it, the last.")
    features: tuple[str, ...] | None = Field(
        None, description="The input columns. Without it, every other numeric column."
    )
    ignore: tuple[str, ...] = Field((), description="Columns that are not inputs.")
    decimal: str | None = Field(None, description="The table's decimal mark: a point or a comma.")
    validation_group: str | None = Field(
        None, description="Hold out whole groups: the rows that share a value in this column."
    )
    validation_extrapolate: str | None = Field(
        None, description="Hold out the rows that are highest in this input or target column."
    )
    out: Path | None = Field(None, description="The run folder. Without it, a new one in ./runs.")
    as_json: bool = Field(False, alias="json", description="Print the result as one JSON object.")
    quiet: bool = Field(False, description="Print nothing but the result.")


#: The heading that starts at a field. It covers the fields declared after it too.
HEADINGS = {
    "data": "Table",
    "validation_group": "Held-out rows",
    "out": "Output",
    "max_time": "When to stop",
    "operators": "What a formula may be",
    "seed": "Where it runs",
    "validation": "Held-out rows",
    "constants": "Constants",
    "guess": "Prior knowledge",
    "loss": "The loss",
    "preset": "Evolution",
    "optimiser": "Refinement",
    "guided_sites": "Guided mutation",
}


def declared(model: type[BaseModel]) -> Iterator[tuple[str, str, FieldInfo]]:
    """The heading, key and declaration of each field."""
    heading = "Settings"
    for name, field in model.model_fields.items():
        heading = HEADINGS.get(name, heading)
        yield heading, field.alias or name, field


def value_type(annotation: Any) -> Any:
    """The type of a field's values, None aside."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return value_type(next(each for each in get_args(annotation) if each is not NoneType))
    return annotation


def is_list(field: FieldInfo) -> bool:
    return get_origin(value_type(field.annotation)) in (tuple, list)


def choices(field: FieldInfo) -> tuple[Any, ...]:
    """The values that a field, or each item of a list, is limited to."""
    kind = value_type(field.annotation)
    kind = get_args(kind)[0] if is_list(field) else kind
    return get_args(kind) if get_origin(kind) is Literal else ()


def with_fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the `**options` of a command by an option for each field that it lacks."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    made = [
        _option(heading, key, field)
        for model in (FitOptions, Settings)
        for heading, key, field in declared(model)
        if key not in signature.parameters
    ]
    command.__signature__ = signature.replace(parameters=own + made)  # type: ignore[attr-defined]
    return command


def _option(heading: str, key: str, field: FieldInfo) -> inspect.Parameter:
    # Values stay text, to be converted and checked in one place, with those from a file. None
    # means "not given", so that a default here never overrides the file.
    kind, flag, default = value_type(field.annotation), key.replace("_", "-"), field.default
    names, text = f"--{flag}", field.description or ""
    annotation: Any = str | None
    metavar = {int: "N", float: "X", Path: "PATH"}.get(kind, "NAME")
    if kind is bool:
        annotation, names = bool | None, f"--{flag}/--no-{flag}"
    elif is_list(field):
        annotation, metavar, default = list[str] | None, "A,B", ", ".join(map(str, default or ()))
    if (allowed := ", ".join(map(str, choices(field)))) and allowed != default:
        text += f" Choices: {allowed}."
    option = typer.Option(
        None,
        names,
        help=text,
        metavar=None if kind is bool else metavar,
        show_default=False if default is False or default in (None, "") else str(default),
        rich_help_panel=heading,
    )
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation
    )
