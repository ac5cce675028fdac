"""The charts of a fit, whatever the task."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torchgp.errors import SettingsError, unknown
from torchgp.io.model import Model
from torchgp.language.front import Member
from torchgp.report.classes import class_views
from torchgp.report.dynamics import dynamics_views
from torchgp.report.panels import View
from torchgp.report.regression import regression_views
from torchgp.report.rows import Rows

AXES = ("auto", "log", "linear")
#: By task. A new one needs only an entry: the page, `plot_fit` and a paper's figure draw any view.
VIEWS: dict[str, Callable[[Model, Rows], Iterator[View]]] = {
    "regression": regression_views,
    "classification": class_views,
    "dynamics": dynamics_views,
}


def targets_of(model: Model) -> tuple[str, ...]:
    """Each has its own view. A classifier's formulas share one."""
    return (model.target,) if model.classes else model.measured


def every_view(model: Model, rows: Rows) -> Iterator[View]:
    """Of the formula that `model` uses."""
    return VIEWS["dynamics" if model.system else model.task](model, rows)


def alone(model: Model, member: Member) -> Model:
    """A model whose only formula is `member`."""
    return replace(
        model, result=replace(model.result, front=(member,), pick=0, ties=(), guesses=())
    )


def views_of(model: Model, rows: Rows, target: str | None = None) -> list[View]:
    """Of the picked formula: for one `target`, or for each."""
    if target is not None and target not in targets_of(model):
        raise SettingsError(unknown("target", target, targets_of(model)))
    views = every_view(alone(model, model.result.best), rows)
    return [view for view in views if target in (None, view.target)]


def check_axes(axes: str, views: list[View]) -> None:
    """Refuses `axes` that none of the `views` can have."""
    if axes not in AXES:
        raise SettingsError(f"axes: {unknown('choice', axes, AXES)}")
    if axes != "auto" and not any(axes in view.panels for view in views):
        raise SettingsError(
            f"this fit has no chart on {axes} axes; log axes need numbers above zero that differ "
            "fivefold or more"
        )
