"""The charts of a fit, whatever the task."""

from torchgp.io.model import Model
from torchgp.report.classes import class_panels
from torchgp.report.importance import importance_panel
from torchgp.report.panels import Panel
from torchgp.report.regression import regression_panels
from torchgp.report.rows import Rows


def targets_of(model: Model) -> tuple[str, ...]:
    """Each has its own view. A classifier's formulas share one."""
    return (model.target,) if model.classes else model.outputs


def fit_panels(model: Model, rows: Rows, target: int) -> list[Panel]:
    found = class_panels(model, rows) if model.classes else regression_panels(model, rows, target)
    if len(model.variables) > 1:
        found.append(importance_panel(model, rows, None if model.classes else target))
    return found
