"""`torchgp export`: a model as text, or as a workbook."""

import os
from pathlib import Path

import torchgp
from torchgp import Model, SettingsError
from torchgp_cli.terminal import complain

LISTED_CELLS = 26


def export_to(
    model: Model,
    to: str | None,
    digits: int | None,
    out: Path | None,
    overwrite: bool,
    data: str | None,
    decimal: str | None,
) -> None:
    is_workbook = out is not None and out.suffix.lower() == ".xlsx"
    conflicts = {
        "name a format with --to, or a workbook with --out model.xlsx": not (to or is_workbook),
        f"{out} would be a workbook, which --to {to} is not": is_workbook
        and to not in (None, "excel"),
        "the name of a workbook ends in .xlsx": out and out.suffix.lower() in (".xls", ".ods"),
        "--data fills a workbook; give --out model.xlsx too": data and not is_workbook,
        "--decimal is the decimal mark of --data; give that too": decimal and not data,
        f"{out} exists; choose another --out, or pass --overwrite": (
            out and not overwrite and os.path.lexists(out)
        ),
    }
    for message in filter(conflicts.get, conflicts):
        raise SettingsError(message)
    if out is not None and is_workbook:
        model.save_workbook(out, data, decimal=decimal, digits=digits)
    elif out is not None:
        out.write_text(model.export(str(to), digits), encoding="utf-8")
    else:
        print(model.export(str(to), digits), end="", flush=True)
    if out is not None:
        print(torchgp.printable(str(out)))
    if to == "excel" and not is_workbook:
        cells = [f"{name} in {cell}" for name, cell in torchgp.excel_cells(model).items()]
        listed = ", ".join(cells[:LISTED_CELLS]) + ", and so on" * (len(cells) > LISTED_CELLS)
        complain("note", f"it takes {listed or 'no input'}")
