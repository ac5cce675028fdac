"""The front as a table."""

import math
from collections.abc import Callable, Sequence

from rich import box
from rich.console import Console, ConsoleOptions
from rich.table import Table
from rich.text import Text

from torchgp.display.snapshot import Row
from torchgp.display.text import distinct, r2_text, told_apart
from torchgp.export.plain import printable
from torchgp.language.front import Member, Result

NARROW = 60  # columns; below this, the lesser scores give their room to the formula
PICKED = "bold green"
#: A smaller formula is notable if each node that it adds lowers the loss by this factor.
NODE_WORTH, MOST_NOTABLE = 1.05, 5
MOST_TARGETS = 3  # that each have a column for their R²
EXACTLY = 1e9  # times the pick's loss, at which the pick is exact and a ratio says nothing


def front_table(
    front: Sequence[Member], pick: Member | None, screen: Console, *, wrap: bool = True
) -> Table:
    """Every formula of a front, with its scores."""
    return _table([Row.of(member, member is pick) for member in front], {}, screen, wrap)


def summary_table(
    result: Result, screen: Console, *, whole: bool = False, targets: Sequence[str] = ()
) -> Table:
    """The pick, its ties, the guesses, and the notable smaller formulas or the `whole` front."""
    best, ties = result.best, {each.expression for each in result.ties}
    shown = {m.expression: m for m in (*(result.front if whole else notable(result)), *result.ties)}
    notes = [(m, "pick" if m is best else "tie" * (m.expression in ties)) for m in shown.values()]
    notes += [(member, "guess") for member in result.guesses]
    notes.sort(key=lambda each: (each[0].size, each[0].loss))
    worse = ["" if m is best else _compared(m.loss, best.loss) for m, _ in notes]
    columns = {"vs pick": worse} if any(worse) and screen.width >= NARROW else {}
    if result.ties or result.guesses:
        columns[""] = [note for _, note in notes]
    rows = [Row.of(member, member is best) for member, _ in notes]
    return _table(rows, columns, screen, True, targets)


def notable(result: Result) -> list[Member]:
    """The pick, and the few smaller formulas that gain most for the nodes that they add."""
    members = list(result.front[: result.pick + 1])

    def gain(place: int) -> float:
        before, own = members[place - 1], members[place]
        return before.loss / max(own.loss, 1e-300) / NODE_WORTH ** (own.size - before.size)

    while len(members) > 2:
        least = min(range(1, len(members) - 1), key=gain)
        if gain(least) > 1 and len(members) <= MOST_NOTABLE + 1:
            break
        del members[least]
    return members


def _compared(loss: float, picked: float) -> str:
    """A loss beside the pick's."""
    if not 0 < picked < math.inf or not loss < EXACTLY * picked:
        return ""
    ratio = loss / picked
    if 10 <= ratio < 1e4:
        return f"{ratio:.0f}x"
    return (
        f"{ratio - 1:+z.{1 if abs(ratio - 1) < 0.1 else 0}%}"
        if ratio < 2
        else f"{ratio:.2g}x".replace("e+0", "e").replace("e+", "e")
    )


def _table(
    rows: Sequence[Row],
    more: dict[str, list[str]],
    screen: Console,
    wrap: bool,
    targets: Sequence[str] = (),
) -> Table:
    wide, options = screen.width >= NARROW, screen.options
    columns = score_columns(rows, options, targets) | more
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, wide))
    for heading in columns:
        table.add_column(Text(heading), justify="right", no_wrap=True, overflow="crop")
    table.add_column("formula", overflow="fold" if wrap or options.ascii_only else "ellipsis")
    for row, *cells in zip(rows, *columns.values(), strict=True):
        formula = Text(printable(row.formula, screen.encoding), no_wrap=not wrap)
        table.add_row(*cells, formula, style=PICKED if row.picked else None)
    return table


def score_columns(
    rows: Sequence[Row], options: ConsoleOptions, targets: Sequence[str] = ()
) -> dict[str, list[str]]:
    """By heading, the cells of each column before the formula's."""
    wide, squared = options.max_width >= NARROW, "2" if options.ascii_only else "²"
    columns = {"size": [f"{'* ' * row.picked}{row.size}" for row in rows]}

    def add(
        heading: str, values: list[float | None], text: Callable[[float, int], str], digits: int
    ) -> None:
        if known := [value for value in values if value is not None]:
            cells = iter(
                told_apart(known, text, digits) if wide else (text(v, digits) for v in known)
            )
            columns[heading] = ["" if value is None else next(cells) for value in values]

    general = "{:.{}g}".format
    add("loss", [row.loss for row in rows], general, 3 + wide)
    add("held-out", [row.validation_loss for row in rows], general, 3 + wide)
    rows_of = "train " * ("held-out" in columns and wide)  # lest a score be read as held-out too
    add(
        rows_of + ("accuracy" if wide else "acc."),
        [row.accuracy for row in rows],
        "{:.{}%}".format,
        1,
    )
    if wide and all(row.accuracy is None for row in rows):
        names = [printable(name, options.encoding) for name in targets]
        names = distinct(names, 10, "..." if options.ascii_only else "…")
        scores = [r2_by_heading(row, names) for row in rows]
        for heading in dict.fromkeys(heading for each in scores for heading in each):
            name = rows_of + heading.replace("²", squared)
            add(name, [each.get(heading) for each in scores], r2_text, 5)
    if wide:
        heading = "chi2/dof" if options.ascii_only else "χ²/dof"
        add(heading, [row.reduced_chi2 for row in rows], general, 4)
    return columns


def r2_by_heading(row: Row, targets: Sequence[str]) -> dict[str, float]:
    """A formula's R² for each of a few targets, under headings that say which R² it is."""
    name, each = "weighted " * row.weighted + "R²", row.r2_by_target
    if len(each) > MOST_TARGETS:
        return {f"least {name}": min(each)}
    if not each:  # a team from an earlier release has only the mean
        return {"mean " * (len(targets) > 1) + name: row.r2}
    names = targets if len(targets) == len(each) else range(1, len(each) + 1)
    return {f"{name} {target}": r2 for target, r2 in zip(names, each, strict=True)}
