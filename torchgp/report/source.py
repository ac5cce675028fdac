"""Finding what there is to plot: in a run's folder, or in a table."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from torchgp.errors import DataError
from torchgp.io.model import Model
from torchgp.report.rows import Rows
from torchgp.report.scores import as_fitted, r_squared
from torchgp.report.solutions import sampled_series, table_series
from torchgp.runs.history import FIELDS
from torchgp.runs.record import RunRecord, Sample
from torchgp.runs.storage import HISTORY, reading


@dataclass(frozen=True)
class TableToPlot:
    """The user's table, if any, and how to read it."""

    data: str | os.PathLike[str] | None = None
    decimal: str | None = None
    sigma: str | None = None
    weights: str | None = None


def record_of(folder: str | os.PathLike[str]) -> RunRecord:
    """The folder's record, once its history is known to hold numbers."""
    record = RunRecord.read(folder)
    with reading(Path(folder) / HISTORY):
        for entry in record.history:
            known = (entry[name] for name in FIELDS if entry.get(name) is not None)
            if not all(isinstance(each, int | float) for each in (entry["generation"], *known)):
                raise ValueError(entry)
    return record


def rows_of_run(model: Model, record: RunRecord | None, table: TableToPlot) -> Rows | str:
    """The rows, or else why there are none."""
    if model.task == "custom":
        if table.data is not None:
            raise DataError(
                "this model has a fitness of its own, and no target to plot; omit --data"
            )
        return "A fitness of one's own has no target to plot."
    config, sample = (record.config, record.sample) if record else ({}, None)
    if table.data is not None:
        return _read(model, table, config)
    if table.sigma or table.weights:
        raise DataError("--sigma and --weights name a column of --data; give that table too")
    found: Rows | str = "The data is not at hand."
    # The first release kept no rows, only their file's name; the second kept no sigmas.
    lacking = sample is None or ("sigma" in config and sample.sigma is None)
    if lacking and os.path.isfile(str(config.get("data", ""))):  # noqa: PTH113 (never raises)
        try:
            decimal = table.decimal or config.get("decimal")
            return _read(model, TableToPlot(config["data"], decimal), config)
        except DataError as error:
            found = f"The data cannot be plotted: {error}."
    return (
        _sampled(model, sample) if sample else f"{found} Name a table with --data to see the fit."
    )


def with_outliers(model: Model, rows: Rows) -> Rows:
    """Marks the rows that were set aside, if the pick's R² shows that these are the same rows."""
    if not model.outliers_ or model.system:
        return rows
    marked = rows.marked(model.outliers_)
    r2 = r_squared(*as_fitted(model, marked)).mean()
    same = math.isclose(1 - r2, 1 - model.result.best.r2, rel_tol=1e-4, abs_tol=1e-9)
    return marked if same and not marked.set_aside.all() else rows


def _sampled(model: Model, sample: Sample) -> Rows:
    if model.system:
        return sampled_series(model, sample)
    y = np.array(model.classes, object)[sample.y.astype(int)] if model.classes else sample.y
    groups = None if model.group is None else sample.labels
    weights = sample.weights if sample.sigma is None else None
    rows = Rows.of(model, sample.X, y, groups, sample.sigma, weights)
    numbers = None if sample.numbers is None else sample.numbers[rows.numbers]
    total = len(rows) if sample.total is None else int(sample.total)
    return replace(rows, numbers=numbers, total=total).marked(model.outliers_)


def _read(model: Model, table: TableToPlot, config: dict[str, Any]) -> Rows:
    from torchgp.io.tables import read_grouped_inputs, read_inputs  # slow to import
    from torchgp.io.tables.formats import source_name
    from torchgp.io.tables.labels import unlabelled

    path, count = Path(table.data or ""), len(model.variables)
    if model.system:
        rows = table_series(
            model, path, table.decimal, config.get("dates"), _weighing(model, table, config)
        )
        return replace(rows, table=source_name(path.name))
    how: dict[str, Any] = {"decimal": table.decimal, "known": model.known_inputs}
    weighing = _weighing(model, table, config)
    columns = [*model.variables, *(() if model.classes else model.outputs), *weighing.values()]
    named = [name for name in (model.target if model.classes else None, model.group) if name]
    read = [read_grouped_inputs(path, columns, name, **how) for name in named]
    values = read[0][0] if read else read_inputs(path, columns, **how)
    kept = ~np.any([np.zeros(len(values), bool), *(unlabelled(each) for _, each in read)], 0)
    values, labels = values if kept.all() else values[kept], [each[kept] for _, each in read]
    last = len(columns) - len(weighing)
    y, groups = (
        labels[0] if model.classes else values[:, count:last],
        labels[-1] if model.group else None,
    )
    given = dict(zip(weighing, values.T[last:], strict=True))
    rows = Rows.of(model, values[:, :count], y, groups, **given)
    rows = replace(rows, numbers=np.flatnonzero(kept)[rows.numbers], table=source_name(path.name))
    return with_outliers(model, rows)


def _weighing(model: Model, table: TableToPlot, config: dict[str, Any]) -> dict[str, str]:
    """The column of sigmas or of weights: as the user says, or the run's if the table has it."""
    from torchgp.io.tables.formats import read_table
    from torchgp.io.tables.uncertainty import error_bars

    given = {key: name for key in ("sigma", "weights") if (name := getattr(table, key))}
    own = {key: config[key] for key in ("sigma", "weights") if key in config}
    had_sigma, path = model.result.best.reduced_chi2 is not None, Path(table.data or "")
    if given or not (own or had_sigma) or not path.is_file():  # a pipe can be read only once
        return given
    with suppress(DataError):  # which reading its values then reports
        names = read_table(path, table.decimal).names
        bars = [name for name, of in error_bars(names).items() if of in model.outputs]
        own = own or {"sigma": bars[0] if len(bars) == 1 else "sigma"}
        given = {key: name for key, name in own.items() if name in names}
    return given
