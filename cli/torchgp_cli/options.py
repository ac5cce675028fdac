"""The options of `fit`, made from the declarations that also check a configuration file."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from torchgp import OutputOptions, Settings, TableOptions

#: The heading that starts at a field. It covers the fields declared after it too.
HEADINGS = {
    "data": "Table",
    "weights": "Weights, groups and classes",
    "validation_group": "Held-out rows",
    "out": "Output",
    "max_time": "When to stop",
    "operators": "What a formula may be",
    "seed": "Where it runs",
    "validation": "Held-out rows",
    "constants": "Constants",
    "guess": "Prior knowledge",
    "increasing": "Shapes",
    "loss": "The loss",
    "preset": "Evolution",
    "optimiser": "Refinement",
    "guided_sites": "Guided mutation",
}
#: How a value is written, where its type does not say.
METAVARS = {
    **dict.fromkeys(("target", "time", "weights", "sigma", "group"), "COLUMN"),
    **dict.fromkeys(("validation_group", "validation_extrapolate"), "COLUMN"),
    **dict.fromkeys(("define", "guess", "template"), "FORMULA"),
    **{"units": "NAME=UNIT", "types": "NAME=TYPE", "class_weight": "LABEL=X"},
    **{"target_range": "LOW:HIGH", "domain": "NAME=LOW:HIGH"},
    **{"nesting": "A.B=N", "argument_size": "A.I=N"},
    **{"decimal": "MARK", "functions": "N,N", "constant_range": "LOW,HIGH"},
}
OTHER_SPELLINGS = {"optimiser": ["--optimizer"]}


def declared(model: type[BaseModel]) -> Iterator[tuple[str, str, FieldInfo]]:
    """The heading, key and declaration of each field."""
    heading = "Settings"
    for name, field in model.model_fields.items():
        heading = HEADINGS.get(name, heading)
        yield heading, field.alias or name, field


def alternatives(annotation: Any) -> list[Any]:
    """The types that a value may have, None aside."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for each in get_args(annotation) for kind in alternatives(each)]
    return [] if annotation is NoneType else [annotation]


def kinds(field: FieldInfo) -> list[Any]:
    """The same without their parameters: int, tuple, dict, Literal, Callable."""
    return [get_origin(each) or each for each in alternatives(field.annotation)]


def choices(field: FieldInfo) -> tuple[Any, ...]:
    """The names that a field, or each item of a list, may be."""
    kind = alternatives(field.annotation)[0]
    kind = alternatives(get_args(kind)[0])[0] if get_origin(kind) is tuple else kind
    return get_args(kind) if get_origin(kind) is Literal else ()


def with_fit_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the `**options` of a command by an option for each field that it lacks."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    made = [
        _option(heading, key, field)
        for model in (TableOptions, OutputOptions, Settings)
        for heading, key, field in declared(model)
        if key not in signature.parameters and kinds(field) != [Callable]
    ]
    command.__signature__ = signature.replace(parameters=own + made)  # type: ignore[attr-defined]
    return command


def _option(heading: str, key: str, field: FieldInfo) -> inspect.Parameter:
    # Values stay text, to be converted and checked in one place, with those from a file. None
    # means "not given", so that a default here never overrides the file.
    kind, flag, default = kinds(field)[0], key.replace("_", "-"), field.default
    names, text = f"--{flag}", field.description or ""
    annotation: Any = str | None
    metavar = {int: "N", float: "X", Path: "PATH"}.get(kind, "NAME")
    if kind is bool:
        annotation, names = bool | None, f"--{flag}/--no-{flag}"
    elif dict in kinds(field):
        annotation, metavar, default = list[str] | None, "NAME=X", None
    elif kind is tuple and key != "target_range":  # whose ends are no list
        annotation, metavar, default = list[str] | None, "A,B", ", ".join(map(str, default or ()))
    if len(choices(field)) > 1 and (allowed := ", ".join(choices(field))) != default:
        text += f" Choices: {allowed}{', torch.optim.NAME' * (key == 'optimiser')}."
    if field.default is not None and NoneType in get_args(field.annotation):
        text += " none turns it off."
    option = typer.Option(
        None,
        names,
        *OTHER_SPELLINGS.get(key, ()),
        help=text,
        metavar=None if kind is bool else METAVARS.get(key, metavar),
        show_default=False if default is False or default in (None, "") else str(default),
        rich_help_panel=heading,
    )
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation
    )
