"""Writes docs/settings.md from the declarations in `Settings`."""

import json
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from pydantic.fields import FieldInfo

from torchgp import Settings
from torchgp_cli.options import choices, declared, kinds

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """\
<!-- Written by scripts/settings_page.py. Edit the declarations in torchgp/settings instead. -->

# Settings

A setting has one name everywhere: `max_time` is a parameter of `Settings` and of
`SymbolicRegressor`, a key in a configuration file, and the option `--max-time`. The one exception
is `seed`, which the estimator calls `random_state`. A function can be given in Python only.
[The command line](command-line.md#lists-and-mappings) says how to write lists and mappings.
"""
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
KINDS = {
    **{int: "integer", float: "number", bool: "true or false", str: "text"},
    **{tuple: "list", dict: "mapping", Callable: "function"},
}


def allowed(field: FieldInfo) -> str:
    if listed := ", ".join(f"`{choice}`" for choice in choices(field)):
        if tuple in kinds(field):
            return f"any of {listed}, or functions"
        return listed + ", or a function" * (Callable in kinds(field))
    constraints = [
        *field.metadata,
        *(c for e in field.metadata for c in getattr(e, "metadata", ())),
    ]
    bounds = [
        f"{sign} {getattr(constraint, key):,}"
        for key, sign in BOUNDS.items()
        for constraint in constraints
        if hasattr(constraint, key)
    ]
    return " ".join([KINDS[kinds(field)[0]], " and ".join(bounds)]).strip()


def default(field: FieldInfo) -> str:
    return "none" if field.default is None else f"`{json.dumps(field.default)}`"


def render() -> str:
    lines = [INTRODUCTION]
    for heading, fields in groupby(declared(Settings), key=lambda entry: entry[0]):
        lines += [f"## {heading}\n", "| Setting | Default | Values | Meaning |", "|---" * 4 + "|"]
        lines += [
            f"| `{name}` | {default(field)} | {allowed(field)} | {field.description} |"
            for _, name, field in fields
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
