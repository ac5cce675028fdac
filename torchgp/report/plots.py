"""The report's charts as Plotly figures, for a script or a notebook."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from torchgp.errors import DataError, SettingsError, unknown
from torchgp.io.model import Fitted, Model, load
from torchgp.io.predicting import column_names, named_columns
from torchgp.language.arrays import without_torch
from torchgp.report.fit import fit_panels, targets_of
from torchgp.report.panels import TEMPLATE, Panel, label
from torchgp.report.rows import Rows
from torchgp.report.search import front_panel, history_panels
from torchgp.report.source import record_of, rows_of_run

Source = Fitted | str | os.PathLike[str]

_ROW_HEIGHT = 380


def plot_front(model: Source) -> Figure:
    """Loss against size, with a ring round the pick."""
    result = _model(model).result
    return _figure([front_panel(result.front, result.pick)])


def plot_fit(
    model: Source, X: Any = None, y: Any = None, *, groups: Any = None, target: str | None = None
) -> Figure:
    """The fit, its residuals and the variables' importance; a classifier has its own charts.

    A run folder has rows of its own. `groups` gives each row's label to a model with groups, and
    `target` chooses one of a team's.
    """
    found = _model(model)
    if found.task == "custom":
        raise SettingsError("a model with a fitness of its own has no target to plot")
    targets = targets_of(found)
    if target is not None and target not in targets:
        raise SettingsError(unknown("target", target, targets))
    if X is None and y is None and not isinstance(model, Fitted) and Path(model).is_dir():
        rows, _ = rows_of_run(found, record_of(model), None, None)
    else:
        rows = None if X is None or y is None else _rows(found, X, y, groups)
    if rows is None:
        raise DataError("plot_fit needs the rows to plot: pass both X and y")
    shown = [i for i, name in enumerate(targets) if target in (None, name)]
    views = [fit_panels(found, rows, each) for each in shown]
    if len(views) == 1:
        return _figure(views[0], columns=3 if len(views[0]) == 3 else 2)
    # A row for each target, of the three charts that every target has.
    return _figure([panel for view in views for panel in view[-3:]], columns=3)


def plot_history(run: Source) -> Figure:
    """The best loss of each generation, on a log scale unless a loss is negative."""
    if isinstance(run, str | os.PathLike):
        history = record_of(run).history
    else:
        _model(run)  # refuses an estimator until it is fitted
        history = getattr(run, "history_", [])
    if not history:
        raise DataError("there is no history here; pass a fitted estimator or a run's folder")
    return _figure(history_panels(history)[:1])


def _model(source: Source) -> Model:
    if not isinstance(source, Fitted | str | os.PathLike):
        kind = type(source).__name__
        raise SettingsError(f"expected a fitted estimator, a Model or a run's folder, not {kind}")
    return source._model() if isinstance(source, Fitted) else load(source)


def _rows(model: Model, X: Any, y: Any, groups: Any) -> Rows:
    if names := column_names(X):
        groups = X[model.group] if groups is None and model.group in names else groups
        X = named_columns(X, model.variables, range(len(model.variables)))
    if set(model.outputs) <= set(column_names(y)):
        y = y[list(model.outputs)]
    X, y = (np.asarray(without_torch(each)) for each in (X, y))
    return Rows.of(model, X, y, without_torch(groups))


def _figure(panels: list[Panel], columns: int = 1) -> Figure:
    rows = math.ceil(len(panels) / columns)
    titles = [label(panel.title) for panel in panels]
    figure = make_subplots(
        rows, columns, subplot_titles=titles, horizontal_spacing=0.1, vertical_spacing=0.3 / rows
    )
    figure.layout.template = TEMPLATE
    figure.update_layout(height=_ROW_HEIGHT * rows, margin={"l": 20, "r": 20, "t": 50, "b": 20})
    for place, panel in enumerate(panels):
        cell = {"row": place // columns + 1, "col": place % columns + 1}
        layout = dict(panel.layout)
        has_legend = layout.pop("showlegend", True) and not any(t.showlegend for t in figure.data)
        for trace in panel.data:
            figure.add_trace(
                trace | {"showlegend": has_legend and trace.get("showlegend", True)}, **cell
            )
        figure.update_xaxes(layout.pop("xaxis"), **cell)
        figure.update_yaxes(layout.pop("yaxis"), **cell)
        figure.update_layout(layout)
    return figure
