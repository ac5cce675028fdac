"""A whole front as data."""

import json
from typing import Any

from torchgp.export.latex import to_latex
from torchgp.export.plain import strict_json
from torchgp.export.spreadsheet import csv_text
from torchgp.export.subject import Subject, group_constants
from torchgp.language.expression import definition
from torchgp.language.front import Member

_SCORES = ("loss", "r2", "validation_loss", "accuracy", "reduced_chi2")


def _record(model: Subject, member: Member, digits: int | None) -> dict[str, Any]:
    scores = {name: value for name in _SCORES if (value := getattr(member, name)) is not None}
    record = {
        "size": member.size,
        **strict_json(scores),
        "picked": member is model.result.best,
        "formula": member.expression.format(member.digits(digits)),
    }
    if operators := [definition(op, digits) for op in member.expression.operators if op.body]:
        record["operators"] = operators
    if groups := group_constants(model, member):
        record["groups"] = groups
    return record


def front_csv(model: Subject, digits: int | None = None) -> str:
    rows = [_record(model, member, digits) for member in model.result.front]
    for row in rows:
        row |= {key: json.dumps(row[key]) for key in ("operators", "groups") if key in row}
    return csv_text(list(dict.fromkeys(key for row in rows for key in row)), rows)


def front_json(model: Subject, digits: int | None = None) -> str:
    front = [
        _record(model, member, digits)
        | {"latex": to_latex(member.expression, member.digits(digits))}
        for member in model.result.front
    ]
    about = ("target", "variables", "outputs", "task", "classes", "group")
    described = {name: getattr(model, name) for name in about}
    if shapes := model.result.shapes:
        described["shapes"] = vars(shapes)
    return json.dumps(described | {"front": front}, indent=2) + "\n"
