"""Operators from a user's Python files."""

import os
import runpy
import traceback
from collections.abc import Iterable
from pathlib import Path

from torchgp.errors import SettingsError
from torchgp.language.operators import BuiltIn, Operator


def load_plugins(paths: Iterable[str | os.PathLike[str]]) -> tuple[Operator, ...]:
    """Runs each file, and gives the operators that it names or lists at its top level.

    This executes code, so `paths` must come from the user, never from a configuration or a model.
    """
    found: dict[str, Operator] = {}
    files = map(Path, [paths] if isinstance(paths, str | Path) else paths)
    for path in {file.resolve(): file for file in files}.values():
        for op in _operators_in(path):
            if found.setdefault(op.name, op) != op:
                raise SettingsError(f'plugin {path}: another operator is named "{op.name}" too')
    return tuple(found.values())


def _operators_in(path: Path) -> list[Operator]:
    if not path.is_file():
        raise SettingsError(f"plugin {path}: no such file")
    try:
        names = runpy.run_path(str(path), run_name=f"torchgp_plugin_{path.stem}")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise SettingsError(
            f"plugin {path}{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from error
    operators = [
        each
        for value in names.values()
        for each in (value if isinstance(value, list | tuple) else [value])
        if isinstance(each, Operator) and not isinstance(each, BuiltIn)
    ]
    if not operators:
        raise SettingsError(
            f"plugin {path} declares no operator; give one a name at the top level, "
            'as in: fma = Operator("fma", 3, lambda a, b, c: a*b + c)'
        )
    return operators
