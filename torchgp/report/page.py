"""`write_report`: one HTML file that works offline."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from torchgp.errors import RunError, SettingsError
from torchgp.io.sweep_files import DESCRIPTION
from torchgp.io.writing import write_then_rename
from torchgp.language.operators import Operator
from torchgp.report.document import fitted
from torchgp.report.run import RunPage

if TYPE_CHECKING:
    from torchgp.report.sweep import SweepPage

FILE_NAME = "report.html"


def write_report(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    decimal: str | None = None,
    operators: Iterable[Operator] = (),
) -> Path:
    """Writes the report of a run folder, a model file or a sweep's folder, and returns its path.

    That is `report.html` in a folder, or a model file's name with `.html`, unless `out` says
    otherwise. `data` is a table to plot instead of the training rows.
    """
    source = Path(run)
    try:
        target = _destination(source, out)
        page: RunPage | SweepPage
        if (source / DESCRIPTION).exists():
            from torchgp.report import sweep  # pandas is slow to import

            if data is not None:
                raise SettingsError("a sweep's report plots no rows of data; omit --data")
            page = sweep.SweepPage(source)
        else:
            page = RunPage(source, data, decimal, operators)
    except OSError as error:
        raise RunError(f"cannot use {error.filename}: {error.strerror}") from None
    content = fitted(page.render)
    try:
        write_then_rename(target, content)
    except OSError as error:
        raise RunError(
            f"cannot write {target}: {error.strerror}; choose another file with --out"
        ) from None
    return target


def _destination(source: Path, out: str | os.PathLike[str] | None) -> Path:
    if out is None:
        return source / FILE_NAME if source.is_dir() else source.parent / f"{source.stem}.html"
    if (target := Path(out)).is_dir():
        return target / FILE_NAME
    if target.suffix.lower() not in (".html", ".htm"):  # so a slip overwrites no table or model
        raise SettingsError(f"a report is a web page, so its name must end in .html: {target}")
    if not target.parent.is_dir():
        raise RunError(f"cannot write {target}: there is no folder {target.parent}")
    return target
