"""`write_report`: one HTML file that works offline, or a figure for a paper."""

import os
from collections.abc import Iterable
from pathlib import Path

from torchgp.errors import DataError, RunError, SettingsError
from torchgp.io.model import load
from torchgp.io.sweep_files import DESCRIPTION
from torchgp.io.writing import write_then_rename
from torchgp.language.operators import Operator
from torchgp.report.document import fitted
from torchgp.report.figure import FORMATS, drawn_for_paper, figure_file
from torchgp.report.run import RunPage
from torchgp.report.source import TableToPlot, record_of, rows_of_run
from torchgp.runs.storage import SETTINGS

FILE_NAME = "report.html"
_PAGES = (".html", ".htm")


def write_report(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    decimal: str | None = None,
    sigma: str | None = None,
    weights: str | None = None,
    size: int | None = None,
    target: str | None = None,
    axes: str = "auto",
    operators: Iterable[Operator] = (),
) -> Path:
    """Writes the report of a run folder, a model file or a sweep's folder, and returns its path.

    That is `report.html` in a folder, or a model file's name with `.html`, unless `out` says
    otherwise. `data` is a table to plot instead of the training rows; `sigma` or `weights` names a
    column of it. An `out` that ends in .pdf, .svg or .png is a figure for a paper, of the formula
    of that `size`, for one `target` of a team, and on "log" or "linear" `axes` if those are given.
    """
    source, table = Path(run), TableToPlot(data, decimal, sigma, weights)
    try:
        file = _destination(source, out)
        suffix = file.suffix.lower()
        if suffix in _PAGES and (size, target, axes) != (None, None, "auto"):
            raise SettingsError(
                "--size, --target and --axes are for a figure, such as --out fit.pdf; "
                "a page has every size and target, and a switch for the axes"
            )
        if (source / DESCRIPTION).exists():
            content = _sweep_page(source, table, suffix)
        else:
            model = load(source, operators)
            record = record_of(source) if (source / SETTINGS).exists() else None
            rows = rows_of_run(model, record, table)
            if suffix in _PAGES:
                content = fitted(RunPage(source, model, record, rows).render)
            elif isinstance(rows, str):
                raise DataError(f"a figure needs rows to plot. {rows}")
            else:
                model = model if size is None else model.with_size(size)
                content = figure_file(drawn_for_paper(model, rows, target, axes), suffix)
    except OSError as error:
        raise RunError(f"cannot use {error.filename}: {error.strerror}") from None
    try:
        write_then_rename(file, content)
    except OSError as error:
        raise RunError(
            f"cannot write {file}: {error.strerror}; choose another file with --out"
        ) from None
    return file


def _sweep_page(folder: Path, table: TableToPlot, suffix: str) -> bytes:
    from torchgp.report.sweep import SweepPage  # pandas is slow to import

    if table != TableToPlot():
        raise SettingsError("a sweep's report plots no rows of data; omit --data and its options")
    if suffix not in _PAGES:
        raise SettingsError(
            "a figure shows one fit, and a sweep has many; name a run's folder under cells/, "
            "and its table with --data"
        )
    return fitted(SweepPage(folder).render)


def _destination(source: Path, out: str | os.PathLike[str] | None) -> Path:
    if out is None:
        return source / FILE_NAME if source.is_dir() else source.parent / f"{source.stem}.html"
    if (target := Path(out)).is_dir():
        return target / FILE_NAME
    if target.suffix.lower() not in (*_PAGES, *FORMATS):  # so a slip overwrites no table or model
        raise SettingsError(
            f"a report's name must end in .html, or for a figure in .pdf, .svg or .png: {target}"
        )
    if not target.parent.is_dir():
        raise RunError(f"cannot write {target}: there is no folder {target.parent}")
    return target
