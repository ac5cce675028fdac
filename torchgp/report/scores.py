"""How well a formula fits, under names that say on which table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torchgp.display.front import r2_by_heading
from torchgp.display.snapshot import Row
from torchgp.display.text import distinct, r2_text
from torchgp.export.plain import counted, undefined_on
from torchgp.io.model import Model
from torchgp.language.front import Member
from torchgp.report.panels import number
from torchgp.report.rows import Floats, Rows, predictions
from torchgp.report.solutions import solution
from torchgp.tuning.left_side import transformed

_NAME_LENGTH = 24


def training_scores(member: Member, targets: Sequence[str]) -> dict[str, str]:
    """What the search recorded."""
    found = {"loss": number(member.loss), **_goodness(member, targets)}
    found["reduced χ²"] = number(member.reduced_chi2)
    found = {f"training {name}": text for name, text in found.items()}
    found = {"size": str(member.size), **found, "validation loss": number(member.validation_loss)}
    return {name: text for name, text in found.items() if text}


def table_scores(model: Model, rows: Rows) -> dict[str, str]:
    """On all rows of a table that the user has named."""
    rows, predicted = as_fitted(model, rows)
    member = replace(model.result.best, weighted=rows.weights is not None, reduced_chi2=None)
    if model.classes:
        member, undefined = replace(member, accuracy=_accuracy(rows, predicted)), ""
    else:
        r2 = r_squared(rows, predicted).tolist()
        member = replace(member, r2=r2[0], r2_by_target=tuple(r2) * (len(r2) > 1))
        undefined = "" if model.system else _undefined(np.isnan(predicted.sum(1)))
    [table] = distinct([str(rows.table)], _NAME_LENGTH)
    scores = _goodness(member, model.measured).items()
    return {f"{name} on {table}": text + undefined for name, text in scores}


@np.errstate(all="ignore")
def described(model: Model, rows: Rows) -> list[str]:
    """For each target, or for a classifier, its scores on the `rows` as one phrase."""
    (rows, predicted), name = as_fitted(model, rows), rows_name(rows)
    transform = model.result.best.transform
    if model.classes:
        return [f"accuracy {_accuracy(rows, predicted):.1%} on {name}"]
    if aside := int(rows.set_aside.sum()):
        name += f", without the {aside:,} set aside"
    found = []
    for r2, actual, own in zip(r_squared(rows, predicted), rows.y.T, predicted.T, strict=True):
        if not (kept := ~rows.set_aside & ~np.isnan(own)).any():
            found.append(f"undefined on {name}")
            continue
        errors = abs(actual - own)[kept]
        scores = ["weighted " * (rows.weights is not None) + f"R² {r2_text(r2)}"]
        scores.append(f"RMS error {np.hypot.reduce(errors) / np.sqrt(len(errors)):.3g}")
        if not transform and (actual[kept].min() > 0 or actual[kept].max() < 0):
            scores.append(f"median error {100 * np.median(errors / abs(actual[kept])):.3g}%")
        if rows.sigma is not None:
            scores.append(f"χ² per row {np.mean((errors / rows.sigma[kept]) ** 2):.3g}")
        scores[0] = f"for {transform.left}: {scores[0]}" if transform else scores[0]
        found.append(
            f"{', '.join(scores)} on {name}" + _undefined(np.isnan(own)) * (not model.system)
        )
    return found


@np.errstate(all="ignore")
def as_fitted(model: Model, rows: Rows) -> tuple[Rows, Floats]:
    """The rows and their predictions, as the fit saw them: through its left side, if it has one."""
    if model.system:  # a gap counts as a row without a prediction
        solved = np.where(np.isnan(rows.y), np.nan, solution(model, rows).predicted)
        return replace(rows, y=np.nan_to_num(rows.y)), solved
    predicted = predictions(model, rows.X, rows.groups)
    if (transform := model.result.best.transform) is None:
        return rows, predicted
    columns = dict(zip(model.variables, rows.X.T, strict=True))
    y, sigma = transformed(transform, rows.y[:, 0], columns, rows.sigma, used=False)
    predicted = np.where(np.isfinite(y), transform.forward(predicted[:, 0], columns), np.nan)
    weights = rows.weights if sigma is None else np.nan_to_num(sigma**-2, posinf=0)
    y = np.nan_to_num(y, posinf=0, neginf=0)[:, None]
    return replace(rows, y=y, sigma=sigma, weights=weights), predicted[:, None]


def rows_name(rows: Rows) -> str:
    """Such as "60 rows from test.csv"."""
    sampled = f"a sample of {len(rows):,} of " * (len(rows) < rows.total)
    return f"{sampled}{counted(rows.total, 'row')} from {rows.table or 'the training data'}"


@np.errstate(all="ignore")
def r_squared(rows: Rows, predicted: Floats) -> Floats:
    """(targets,), on the rows that are not set aside and have a prediction."""
    weights = (~rows.set_aside * (1.0 if rows.weights is None else rows.weights))[:, None]
    weights = weights * ~np.isnan(predicted)
    deviations = rows.y - (weights * rows.y).sum(0) / weights.sum(0)
    errors, spread = (
        np.hypot.reduce(np.where(weights > 0, np.sqrt(weights) * abs(each), 0))
        for each in (rows.y - predicted, deviations)
    )
    return 1 - np.where(errors == 0, 0 / weights.sum(0), errors / spread) ** 2


def _accuracy(rows: Rows, probabilities: Floats) -> float:
    """A row on which the formula is undefined counts as wrong."""
    right = probabilities.argmax(1) == rows.y.argmax(1)
    return float(np.mean(right & ~np.isnan(probabilities).any(1)))


def _goodness(member: Member, targets: Sequence[str]) -> dict[str, str]:
    if member.accuracy is not None:
        return {"accuracy": f"{member.accuracy:.1%}"}
    by_heading = r2_by_heading(Row.of(member, False), distinct(targets, _NAME_LENGTH))
    left = f" of {member.transform.left}" if member.transform else ""
    return {name + left: r2_text(r2) for name, r2 in by_heading.items()}


def _undefined(marks: np.ndarray) -> str:
    return f" ({undefined_on(int(marks.sum()), len(marks))})" * bool(marks.any())
