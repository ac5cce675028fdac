"""Merges a configuration file with the options that override it."""

import csv
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from torchgp import Settings, SettingsError, unknown
from torchgp_cli.options import FitOptions, declared, is_list

MAX_BYTES = 2**20
STDIN = "-"

_FIELDS = {key: field for model in (FitOptions, Settings) for _, key, field in declared(model)}


def resolve(file: Path | None, given: dict[str, Any]) -> tuple[FitOptions, Settings]:
    """The checked options and settings. In `given`, None stands for an option left out."""
    values = {} if file is None else _read(file)
    for key, value in given.items():
        if value is not None:
            values[key] = _split(value) if is_list(_FIELDS[key]) else value
    if "data" not in values:
        raise SettingsError("name the table to read, as in: torchgp fit data.csv")
    settings = Settings(**{key: values.pop(key) for key in Settings.model_fields if key in values})
    try:
        return FitOptions(**values), settings
    except ValidationError as error:
        first = error.errors()[0]
        complaint = first["msg"].removeprefix("Input ")
        raise SettingsError(f"{first['loc'][0]}: {complaint}, not {first['input']!r}") from None


def repeating(options: FitOptions, settings: Settings) -> dict[str, Any]:
    """The configuration that repeats a run, from any folder and into a new one."""
    table = options.model_dump(mode="json", exclude={"out", "as_json", "quiet"})
    if options.data != STDIN:
        table["data"] = str(Path(options.data).resolve())
    return table | settings.model_dump(mode="json")


def _split(texts: list[str]) -> list[str]:
    """The items of comma-separated lists. An item with a comma in it is quoted, as in CSV."""
    rows = csv.reader((line for text in texts for line in text.splitlines()), skipinitialspace=True)
    return [item for row in rows for item in row if item]


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise SettingsError(f"{file} is over {MAX_BYTES >> 20} MB: too large for a configuration")
    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file} is not valid TOML: {error}") from None
    for key, value in values.items():
        if key not in _FIELDS:
            raise SettingsError(f"{file}: {unknown('setting', key, _FIELDS)}")
        if isinstance(value, str) and is_list(_FIELDS[key]):
            values[key] = _split([value])
        elif isinstance(value, str) and key in ("data", "out") and value != STDIN:
            values[key] = str(file.parent / value)
    return values
