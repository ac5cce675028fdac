"""The model file: versioned JSON with formulas as exact text. Reading one runs no code."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from torchgp.errors import FormulaError, ModelFileError
from torchgp.io.writing import write_then_rename
from torchgp.language.expression import Expression, definition
from torchgp.language.front import Member, Result, Uncertainty
from torchgp.language.operators import Operator

FILE_NAME = "model.json"  # within a run folder
FORMAT = "torchgp-model"
FORMAT_VERSION = 2
MAX_BYTES = 8 * 2**20
MAX_MEMBERS = 1000

Task = Literal["regression", "classification", "custom"]
Label = str | bool | int | float


@dataclass(frozen=True, repr=False)
class Contents:
    result: Result
    target: str  # a team's targets are joined by commas
    #: Plain data, never checked against `Settings`: a file outlives the settings of its release.
    settings: dict[str, Any]
    variables: tuple[str, ...]  # the table's inputs
    outputs: tuple[str, ...]  # what each member of the formula gives: a target, or a class
    task: Task = "regression"
    classes: tuple[Label, ...] = ()
    group: str | None = None  # the column that says which group's constants a row takes


class _Record(BaseModel):
    # JSON has no infinity, and a loss on held-out rows may be infinite.
    model_config = ConfigDict(ser_json_inf_nan="strings")


class _StoredOperator(_Record):
    definition: str | None  # None for one that must be supplied
    takes: tuple[str, ...]
    gives: str


class _StoredMember(_Record):
    formula: str
    loss: float
    r2: float
    validation_loss: float | None = None
    accuracy: float | None = None
    reduced_chi2: float | None = None
    operators: list[str] = []
    group_constants: list[str] = []  # their names in the formula
    groups: dict[str, tuple[float, ...]] | None = None
    uncertainty: Uncertainty | None = None


class _StoredModel(_Record):
    format: str
    format_version: int = Field(ge=1)
    variables: tuple[str, ...]
    target: str
    outputs: tuple[str, ...] = ()
    task: Task = "regression"
    classes: tuple[Label, ...] = ()
    group: str | None = None
    operators: dict[str, _StoredOperator] = {}
    front: list[_StoredMember] = Field(min_length=1, max_length=MAX_MEMBERS)
    pick: int = Field(ge=0)
    generations: int
    evaluations: int
    seed: int
    stop_reason: str
    settings: dict[str, Any]


_SCORES = ("loss", "r2", "validation_loss", "accuracy", "reduced_chi2", "groups", "uncertainty")
_SEARCH = ("pick", "generations", "evaluations", "seed", "stop_reason")
_TABLE = ("target", "settings", "variables", "outputs", "task", "classes", "group")


def _fields(record: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def write(path: Path, contents: Contents) -> None:
    front = contents.result.front
    stored = _StoredModel(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        operators={
            op.name: _StoredOperator(
                definition=definition(op) if op.body else None, takes=op.takes, gives=op.gives
            )
            for member in front
            for op in member.expression.operators
        },
        front=[
            _StoredMember(
                formula=str(member.expression),
                operators=[op.name for op in member.expression.operators],
                group_constants=list(member.expression.variables[len(contents.variables) :]),
                **_fields(member, _SCORES),
            )
            for member in front
        ],
        **_fields(contents.result, _SEARCH),
        **_fields(contents, _TABLE),
    )
    try:
        write_then_rename(path, stored.model_dump_json(indent=2, exclude_defaults=True) + "\n")
    except FileNotFoundError:
        raise ModelFileError(f"cannot save {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise ModelFileError(f"cannot save {path}: {error.strerror}") from None


def read(path: Path, supplied: Iterable[Operator] = ()) -> Contents:
    try:
        stored = _StoredModel.model_validate(_document(path))
        operators = _operators(stored, {op.name: op for op in supplied}, path)
        front = tuple(
            Member(
                Expression.parse(
                    each.formula,
                    (*stored.variables, *each.group_constants),
                    [op for op in operators if op.name in each.operators],
                ),
                **_fields(each, _SCORES),
            )
            for each in stored.front
        )
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ModelFileError(f"{path} is damaged: {where}: {first['msg'].lower()}") from None
    except FormulaError as error:
        raise ModelFileError(f"{path} is damaged: {error}") from None
    if stored.pick >= len(front):
        raise ModelFileError(f"{path} is damaged: its pick is not a member of its front")
    if len(set(stored.variables)) < len(stored.variables):
        raise ModelFileError(f"{path} is damaged: two variables have one name")
    table: dict[str, Any] = _fields(stored, _TABLE) | {
        "outputs": stored.outputs or (stored.target,)
    }
    return Contents(Result(front, **_fields(stored, _SEARCH)), **table)


def _operators(stored: _StoredModel, supplied: dict[str, Operator], path: Path) -> list[Operator]:
    found = []
    for name, each in stored.operators.items():
        if each.definition is not None:
            op = replace(Operator.parse(each.definition), takes=each.takes, gives=each.gives)
        elif (op := supplied.get(name)) is None or op.arity != len(each.takes):  # type: ignore[assignment]
            raise ModelFileError(
                f'{path} uses the operator "{name}" of {len(each.takes)} argument(s), which a file '
                "cannot hold; supply it with load(..., operators=[...]) or with --plugin"
            )
        found.append(op)
    return found


def _document(path: Path) -> dict[str, Any]:
    """The file's JSON, once it is known to be a model in a format that this release reads."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ModelFileError(f"{path} is over {MAX_BYTES >> 20} MB: too large to be a model")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        raise ModelFileError(f"{path} is cut short, or is not a torchgp model") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a torchgp model")
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, which is newer than this release's "
            f"{FORMAT_VERSION}; upgrade torchgp to open it"
        )
    return document
