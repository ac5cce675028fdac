"""The model file: versioned JSON with formulas as exact text. Reading one runs no code."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from torchgp.errors import FormulaError, ModelFileError
from torchgp.io.contents import Contents, faults
from torchgp.io.model_records import FORMAT, FORMAT_VERSION, StoredModel, restored, stored
from torchgp.io.reading import read_bounded, refuse_newer
from torchgp.io.writing import write_then_rename
from torchgp.language.operators import Operator

FILE_NAME = "model.json"  # within a run folder
MAX_BYTES = 16 * 2**20


def write(path: Path, contents: Contents) -> None:
    """Writes only what `read` reads."""
    operators = [op for member in contents.result.members for op in member.expression.operators]
    try:
        data = _within_limits(contents)
        _decoded(data, operators, "the model")
    except ValueError as error:
        raise ModelFileError(f"cannot save {path}: {error}") from None
    try:
        write_then_rename(path, data)
    except FileNotFoundError:
        raise ModelFileError(f"cannot save {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise ModelFileError(f"cannot save {path}: {error.strerror}") from None


def read(path: Path, supplied: Iterable[Operator] = ()) -> Contents:
    return _decoded(read_bounded(path, MAX_BYTES, "model", ModelFileError), supplied, str(path))


def _within_limits(contents: Contents) -> bytes:
    """The file. Sooner than lose a search, it leaves out the largest formulas but the pick."""
    result = contents.result
    others = [place for place in range(len(result.front)) if place != result.pick]
    while True:
        places = sorted([*others, result.pick])
        front = tuple(result.front[place] for place in places)
        kept = replace(result, front=front, pick=places.index(result.pick))
        record = stored(replace(contents, result=kept))
        for indent in () if (limit := record.excess()) else (2, None):
            data = record.model_dump_json(indent=indent, exclude_defaults=True).encode() + b"\n"
            if len(data) <= MAX_BYTES:
                if len(front) < len(result.front):
                    warnings.warn(
                        f"a model file has room for {len(front)} of this front's "
                        f"{len(result.front)} formulas: the pick and the smallest",
                        RuntimeWarning,
                        stacklevel=4,
                    )
                return data
        if not others and (known := result.best.uncertainty) and known.groups:
            message = "a model file has no room for the standard errors of so many groups"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
            result = result.with_each(lambda member: replace(member, uncertainty=None))
        elif not others:
            raise ModelFileError(f"a file holds {limit or f'{MAX_BYTES >> 20} MB'} at most")
        del others[len(others) * 3 // 4 :]


def _decoded(data: bytes, supplied: Iterable[Operator], source: str) -> Contents:
    try:
        record = StoredModel.model_validate(_document(data, source))
        if limit := record.excess():
            raise ModelFileError(f"{source} has over {limit}: too large to be a model")
        contents = restored(record, supplied, source)
        fault = next(faults(contents), None)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    except FormulaError as error:
        fault = str(error)
    if fault:
        raise ModelFileError(f"{source} is damaged: {fault}")
    return contents


def _document(data: bytes, source: str) -> dict[str, Any]:
    """The file's JSON, once it is known to be a model in a format that this release reads."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        raise ModelFileError(f"{source} is cut short, or is not a torchgp model") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{source} is not a torchgp model")
    if isinstance(version := document.get("format_version"), int):
        refuse_newer(source, version, FORMAT_VERSION, ModelFileError)
    return document
