"""Finding what there is to plot: in a run's folder, or in a table."""

import os
from pathlib import Path

import numpy as np

from torchgp.errors import DataError
from torchgp.export.plain import counted
from torchgp.io.model import Model
from torchgp.report.rows import Rows
from torchgp.runs.history import FIELDS
from torchgp.runs.record import RunRecord, Sample
from torchgp.runs.storage import HISTORY, reading


def record_of(folder: str | os.PathLike[str]) -> RunRecord:
    """The folder's record, once its history is known to hold numbers."""
    record = RunRecord.read(folder)
    with reading(Path(folder) / HISTORY):
        for entry in record.history:
            known = (entry[name] for name in FIELDS if entry.get(name) is not None)
            if not all(isinstance(each, int | float) for each in (entry["generation"], *known)):
                raise ValueError(entry)
    return record


def rows_of_run(
    model: Model, record: RunRecord | None, data: str | os.PathLike[str] | None, decimal: str | None
) -> tuple[Rows | None, str]:
    """The rows, if there are any, and where they are from or else why there are none."""
    if model.task == "custom":
        if data is not None:
            raise DataError(
                "this model has a fitness of its own, and no target to plot; omit --data"
            )
        return None, "A fitness of one's own has no target to plot."
    config = record.config if record else {}
    if data is not None:
        return _read(model, data, decimal)
    if record and record.sample:
        return _sampled(model, record.sample), "from the training data"
    remedy = "Name a table with --data to see the fit and the variables' importance."
    if "data" not in config or not os.path.isfile(str(config["data"])):  # noqa: PTH113 (never raises)
        return None, f"The data is not at hand. {remedy}"
    try:  # the first release kept no rows, only their file's name
        return _read(model, config["data"], decimal or config.get("decimal"))
    except DataError as error:
        return None, f"The data cannot be plotted: {error}. {remedy}"


def rows_note(rows: Rows, origin: str) -> str:
    sampled = f"A sample of {len(rows):,} of " if len(rows) < rows.total else ""
    return f"{sampled}{counted(rows.total, 'row')} {origin}"


def _sampled(model: Model, sample: Sample) -> Rows:
    y = np.array(model.classes, object)[sample.y.astype(int)] if model.classes else sample.y
    return Rows.of(model, sample.X, y, None if model.group is None else sample.labels)


def _read(model: Model, data: str | os.PathLike[str], decimal: str | None) -> tuple[Rows, str]:
    from torchgp.io.tables import read_grouped_inputs, read_inputs  # slow to import
    from torchgp.io.tables.formats import source_name
    from torchgp.io.tables.labels import unlabelled

    path, count = Path(data), len(model.variables)
    columns = [*model.variables, *(() if model.classes else model.outputs)]
    origin = f"from {source_name(path.name)}"
    named = [name for name in (model.target if model.classes else None, model.group) if name]
    read = [read_grouped_inputs(path, columns, name, decimal=decimal) for name in named]
    table = read[0][0] if read else read_inputs(path, columns, decimal=decimal)
    kept = ~np.any([np.zeros(len(table), bool), *(unlabelled(each) for _, each in read)], 0)
    table, labels = table if kept.all() else table[kept], [each[kept] for _, each in read]
    y = labels[0] if model.classes else table[:, count:]
    return Rows.of(model, table[:, :count], y, labels[-1] if model.group else None), origin
