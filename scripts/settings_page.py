"""Writes docs/settings.md from the declarations in `Settings`."""

import json
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from pydantic.fields import FieldInfo

from torchgp import Settings
from torchgp.settings.search import FALLBACK_STALL
from torchgp_cli.options import choices, declared, kinds

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """\
<!-- Written by scripts/settings_page.py. Edit the declarations in torchgp/settings instead. -->

# Settings

Settings steer a search. The defaults suit most tables. The ones that people most often change are
`max_time`, `operators`, `max_size` and `seed`, and [the guide to searching](search.md) says when.

A setting has one name everywhere:

| Where | Written |
|---|---|
| The command line | `--max-time 30` |
| A configuration file | `max_time = 30` |
| Python | `SymbolicRegressor(max_time=30)` or `Settings(max_time=30)` |

The one exception is `seed`, which the estimators call `random_state`. A function can be given in
Python only. [The command line](command-line.md#lists-and-mappings) says how to write lists and
mappings, and has the options that choose a table's columns.
"""
#: What a reader needs before the table under each heading.
PREFACES = {
    "When to stop": "A search works in rounds, called *generations*. The *loss* is how badly a "
    "formula fits. A search stops at the first limit that it meets, or at an exact fit. With "
    f"neither `max_time` nor `generations`, `stall` is {FALLBACK_STALL} unless you set it.",
    "What a formula may be": "A formula's *size* counts its variables, constants and "
    "[operators](operators.md).",
    "Constants": "These say how a search makes [the numbers in a formula](operators.md#constants).",
    "Prior knowledge": "[Tell the search what you know](knowledge.md), and it has less to find.",
    "Shapes": "A [shape](shapes.md) is something that the curve must do, such as always rise.",
    "The loss": "Choose a [loss](knowledge.md) if you know what kind of errors your data has.",
    "Where it runs": "See [big tables and GPUs](big-data.md).",
    "Held-out rows": "[Held-out rows](command-line.md#held-out-rows) show how a formula does on "
    "data that it was not fitted to.",
    "Evolution": "You will rarely need the settings from here on. A search keeps a *population* "
    "of formulas. In each generation it chooses good ones as *parents*, and changes them to make "
    "*children*. [Selection and variation](fitness.md#selection) explains the choices.",
    "Refinement": "[Refinement](refinement.md) fits each child's constants before it is judged.",
    "Guided mutation": "[Guided mutation](guided-mutation.md) works out the values that a place "
    "in a formula should have. It then looks for them in a *library* of small expressions.",
}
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
        lines += [f"## {heading}\n", f"{PREFACES[heading]}\n"]
        lines += ["| Setting | Default | Values | Meaning |", "|---" * 4 + "|"]
        lines += [
            f"| `{name}` | {default(field)} | {allowed(field)} | {field.description} |"
            for _, name, field in fields
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
