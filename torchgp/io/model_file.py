"""The model file: versioned JSON with formulas as exact text. Reading one runs no code."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from torchgp.errors import FormulaError, ModelFileError
from torchgp.io.writing import write_then_rename
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Result

FILE_NAME = "model.json"  # within a run folder
FORMAT = "torchgp-model"
FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**20
MAX_MEMBERS = 1000


class Contents(NamedTuple):
    result: Result
    target: str
    #: Plain data, never checked against `Settings`: a file outlives the settings of its release.
    settings: dict[str, Any]


class _Record(BaseModel):
    # JSON has no infinity, and a loss on held-out rows may be infinite.
    model_config = ConfigDict(ser_json_inf_nan="strings")


class _StoredMember(_Record):
    formula: str
    loss: float
    r2: float
    validation_loss: float | None = None


class _StoredModel(_Record):
    format: str
    format_version: int = Field(ge=1)
    variables: list[str]
    target: str
    front: list[_StoredMember] = Field(min_length=1, max_length=MAX_MEMBERS)
    pick: int = Field(ge=0)
    generations: int
    evaluations: int
    seed: int
    stop_reason: str
    settings: dict[str, Any]


def write(path: Path, contents: Contents) -> None:
    result = contents.result
    stored = _StoredModel(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        variables=list(result.best.expression.variables),
        target=contents.target,
        front=[
            _StoredMember(
                formula=str(member.expression),
                loss=member.loss,
                r2=member.r2,
                validation_loss=member.validation_loss,
            )
            for member in result.front
        ],
        pick=result.pick,
        generations=result.generations,
        evaluations=result.evaluations,
        seed=result.seed,
        stop_reason=result.stop_reason,
        settings=contents.settings,
    )
    try:
        write_then_rename(path, stored.model_dump_json(indent=2) + "\n")
    except FileNotFoundError:
        raise ModelFileError(f"cannot save {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise ModelFileError(f"cannot save {path}: {error.strerror}") from None


def read(path: Path) -> Contents:
    try:
        stored = _StoredModel.model_validate(_document(path))
        variables = tuple(stored.variables)
        front = tuple(
            Member(Expression.parse(m.formula, variables), m.loss, m.r2, m.validation_loss)
            for m in stored.front
        )
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ModelFileError(f"{path} is damaged: {where}: {first['msg'].lower()}") from None
    except FormulaError as error:
        raise ModelFileError(f"{path} is damaged: {error}") from None
    if stored.pick >= len(front):
        raise ModelFileError(f"{path} is damaged: its pick is not a member of its front")
    if len(set(variables)) < len(variables):
        raise ModelFileError(f"{path} is damaged: two variables have one name")
    result = Result(
        front, stored.pick, stored.generations, stored.evaluations, stored.seed, stored.stop_reason
    )
    return Contents(result, stored.target, stored.settings)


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
