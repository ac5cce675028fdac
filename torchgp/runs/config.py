"""The keys of a configuration, and their values as a file or a command line spells them."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from torchgp.errors import SettingsError, unknown
from torchgp.io.reading import read_bounded
from torchgp.runs.spelling import FORMULA_LISTS, MAPPINGS, spelt
from torchgp.settings import Settings
from torchgp.settings.table import STDIN, OutputOptions, TableOptions

MAX_BYTES = 2**20
#: Stands for a setting that is off, since TOML has no null.
NONE = "none"
SPELLINGS = {"optimizer": "optimiser"}
FIELDS = {
    field.alias or name: field
    for model in (TableOptions, OutputOptions, Settings)
    for name, field in model.model_fields.items()
}
_COLLECTIONS = {
    *("target", "features", "ignore", "encode", "functions", "constant_range", "mutations"),
    *("increasing", "decreasing", "convex", "concave", "required"),
    *FORMULA_LISTS,
    *MAPPINGS,
}


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The values in a configuration file."""
    data = read_bounded(Path(path), MAX_BYTES, "configuration", SettingsError)
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None


def located(values: Mapping[str, Any], file: str | os.PathLike[str]) -> dict[str, Any]:
    """The `values` that were read from `file`, with their paths starting from its folder."""
    try:
        values = understood(values)
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None
    for key in ("data", "out"):
        if isinstance(values.get(key), str) and values[key] != STDIN:
            values[key] = str(Path(file).parent / values[key])
    return values


def understood(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` under their own names, with lists and mappings that are text taken apart."""
    known: dict[str, Any] = {}
    for given, value in values.items():
        key = SPELLINGS.get(given, given)
        if key in ("plugin", "plugins"):
            raise SettingsError(f"{key}: a configuration never runs code; pass --plugin instead")
        if key not in FIELDS:
            raise SettingsError(unknown("setting", key, FIELDS))
        if isinstance(value, str) and value == NONE and _can_be_off(key):
            value = None
        elif isinstance(value, str) and key in _COLLECTIONS and key != "target":
            value = spelt(key, [value])
        known[key] = value
    return known


def from_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given: text, or a list of texts where an option may be repeated."""
    values = {}
    for key, value in given.items():
        if isinstance(value, list):
            values[key] = NONE if value == [NONE] and _can_be_off(key) else spelt(key, value)
        elif value is not None:
            values[key] = value
    return understood(values)


def _can_be_off(key: str) -> bool:
    """Where any text is a value, such as a column's name, "none" is one too."""
    kinds = get_args(FIELDS[key].annotation)
    return NoneType in kinds and str not in kinds and key != "features"
