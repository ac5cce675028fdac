"""The report's charts as figures, for a script or a notebook."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from torchgp.errors import DataError, SettingsError
from torchgp.io.model import Fitted, Model, load
from torchgp.io.predicting import column_names, named_columns
from torchgp.language.arrays import without_torch
from torchgp.report.figure import drawn_for_paper
from torchgp.report.fit import check_axes, views_of
from torchgp.report.panels import TEMPLATE, Panel, label, title
from torchgp.report.rows import Rows
from torchgp.report.search import front_panel, history_panels, listed
from torchgp.report.solutions import given_series
from torchgp.report.source import TableToPlot, record_of, rows_of_run, with_outliers

if TYPE_CHECKING:
    import matplotlib.figure

    from torchgp.tuning.tuned import Tuned

Source = Fitted | str | os.PathLike[str]

_ROW_HEIGHT, _COLUMNS = 380, 3


def plot_front(model: Source) -> Figure:
    """Loss against size, with a ring round the pick, and any ties and guesses."""
    found = _model(model)
    return _figure([[front_panel(listed(found.result), found.result, found.measured)]])


def plot_fit(
    model: "Source | Tuned",
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    sigma: Any = None,
    weights: Any = None,
    target: str | None = None,
    axes: str = "auto",
) -> Figure:
    """The fit, its residuals and the variables' importance; a classifier has its own charts.

    A run folder has rows of its own. `groups` gives each row's label to a model with groups,
    `sigma` its error bar, and `target` chooses one of a team's. `axes` may be "log" or "linear".
    For differential equations `X` is the times, with any inputs after them, and `y` the states.
    """
    views = views_of(*_fit(model, X, y, groups, sigma, weights), target)
    check_axes(axes, views)
    figure = _figure([view.on(axes) for view in views])
    lines = [label(f"{view.target}: {view.scores}", 300) for view in views]
    heading = {"text": "<br>".join(lines), "font": {"size": 12}, "x": 0.01}
    heading |= {"y": 1, "yanchor": "top", "pad": {"t": 18}}
    return figure.update_layout(title=heading, margin={"t": 70 + 16 * len(lines)})


def paper_figure(
    model: "Source | Tuned",
    X: Any = None,
    y: Any = None,
    *,
    groups: Any = None,
    sigma: Any = None,
    weights: Any = None,
    target: str | None = None,
    axes: str = "auto",
) -> "matplotlib.figure.Figure":
    """The data, error bars, curve, band and residuals, in Matplotlib. Call it as `plot_fit`."""
    return drawn_for_paper(*_fit(model, X, y, groups, sigma, weights), target, axes)


def plot_history(run: Source) -> Figure:
    """The best loss of each generation, on a log scale unless a loss is negative."""
    if isinstance(run, str | os.PathLike):
        history = record_of(run).history
    else:
        _model(run)  # refuses an estimator until it is fitted
        history = getattr(run, "history_", [])
    if not history:
        raise DataError("there is no history here; pass a fitted estimator or a run's folder")
    return _figure([history_panels(history)[:1]])


def _model(source: Any) -> Model:
    source = getattr(source, "model", source)  # of a `Tuned`, whose module would load torch
    if not isinstance(source, Fitted | str | os.PathLike):
        kind = type(source).__name__
        raise SettingsError(f"expected a fitted estimator, a Model or a run's folder, not {kind}")
    return source._model() if isinstance(source, Fitted) else load(source)


def _fit(source: Any, X: Any, y: Any, groups: Any, *weighing: Any) -> tuple[Model, Rows]:
    model = _model(source)
    if model.task == "custom":
        raise SettingsError("a model with a fitness of its own has no target to plot")
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    if is_folder and all(each is None for each in (X, y, groups, *weighing)):
        rows = rows_of_run(model, record_of(source), TableToPlot())
        if isinstance(rows, Rows):
            return model, rows
    if X is None or y is None:
        raise DataError("there are no rows to plot: pass both X and y")
    if model.system:
        return model, given_series(model, X, y, groups, *weighing)
    if names := column_names(X):
        groups = X[model.group] if groups is None and model.group in names else groups
        X = named_columns(X, model.variables, range(len(model.variables)), model.other_values)
    if set(model.outputs) <= set(column_names(y)):
        y = y[list(model.outputs)]
    X, y = (np.asarray(without_torch(each)) for each in (X, y))
    X = X[:, None] if X.ndim == len(model.variables) == 1 else X
    rows = Rows.of(model, X, y, *map(without_torch, (groups, *weighing)))
    return model, with_outliers(model, replace(rows, table="the data given"))


def _figure(views: list[list[Panel]]) -> Figure:
    """Each of the `views` begins a row."""
    most = max(map(len, views))
    columns = 2 if most == 4 else min(most, _COLUMNS)
    cells = [cell for view in views for cell in (*view, *[None] * (-len(view) % columns))]
    rows = math.ceil(len(cells) / columns)
    specs: list[list[Any]] = [
        [cell and {} for cell in cells[at : at + columns]] for at in range(0, len(cells), columns)
    ]
    figure = make_subplots(
        rows,
        columns,
        specs=specs,
        subplot_titles=[
            title(panel.title) + f"<br><sub>{label(panel.note, 100)}</sub>" * bool(panel.note)
            for panel in filter(None, cells)
        ],
        horizontal_spacing=0.1,
        vertical_spacing=0.36 / rows,
    )
    figure.layout.template = TEMPLATE
    figure.update_layout(height=_ROW_HEIGHT * rows, margin={"l": 20, "r": 20, "t": 60, "b": 20})
    figure.update_annotations(font_size=14)
    for place, panel in enumerate(cells):
        if panel is None:
            continue
        cell = {"row": place // columns + 1, "col": place % columns + 1}
        layout, known = dict(panel.layout), {t.name for t in figure.data if t.showlegend}
        has_legend = layout.pop("showlegend", True)
        for trace in panel.data:
            shown = has_legend and trace.get("showlegend", True) and trace.get("name") not in known
            figure.add_trace(trace | {"showlegend": shown}, **cell)
        figure.update_xaxes(layout.pop("xaxis"), **cell)
        figure.update_yaxes(layout.pop("yaxis"), **cell)
        figure.update_layout(layout)
    return figure
