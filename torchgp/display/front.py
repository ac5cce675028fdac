"""The front as a table."""

from collections.abc import Sequence

from rich import box
from rich.console import Console, ConsoleOptions
from rich.table import Table
from rich.text import Text

from torchgp.display.snapshot import Row
from torchgp.export.plain import printable
from torchgp.language.front import Member

NARROW = 60  # columns; below this, the lesser scores give their room to the formula
PICKED = "bold green"


def front_table(
    front: Sequence[Member], pick: Member | None, screen: Console, *, wrap: bool = True
) -> Table:
    rows = [Row.of(member, member is pick) for member in front]
    wide, options = screen.width >= NARROW, screen.options
    columns = score_columns(rows, options)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, wide))
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True, overflow="crop")
    table.add_column("formula", overflow="fold" if wrap or options.ascii_only else "ellipsis")
    for row, *cells in zip(rows, *columns.values(), strict=True):
        formula = Text(printable(row.formula, screen.encoding), no_wrap=not wrap)
        table.add_row(*cells, formula, style=PICKED if row.picked else None)
    return table


def score_columns(rows: Sequence[Row], options: ConsoleOptions) -> dict[str, list[str]]:
    """By heading, the cells of each column before the formula's."""
    wide, squared = options.max_width >= NARROW, "2" if options.ascii_only else "²"
    columns = {"size": [f"{'* ' * row.picked}{row.size}" for row in rows]}

    def add(heading: str, values: list[float | None], style: str) -> None:
        if any(value is not None for value in values):
            columns[heading] = ["" if value is None else format(value, style) for value in values]

    add("loss", [row.loss for row in rows], f".{3 + wide}g")
    add("held-out", [row.validation_loss for row in rows], f".{3 + wide}g")
    add("accuracy" if wide else "acc.", [row.accuracy for row in rows], ".1%")
    if wide and "accuracy" not in columns:
        columns[f"R{squared}"] = [f"{r.r2:z.5f}" if r.r2 > -10 else f"{r.r2:.2g}" for r in rows]
    if wide:
        heading = "chi2/dof" if options.ascii_only else "χ²/dof"
        add(heading, [row.reduced_chi2 for row in rows], ".4g")
    return columns
