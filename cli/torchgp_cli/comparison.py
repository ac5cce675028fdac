"""A sweep's arms and commonest forms on stdout."""

from collections.abc import Collection

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from torchgp import Comparison, printable
from torchgp_cli.terminal import console, table

Parts = Collection[tuple[str, str]]  # each a score, and its median or its quartiles

HEADINGS = {
    **{"unexplained": "", "validation_unexplained": "held-out"},
    **{"loss": "loss", "validation_loss": "held-out", "accuracy": "accuracy"},
    **{"size": "size", "generations": "gens", "seconds": "seconds"},
}
#: What a table that is too wide gives up, in this order.
SPARE = (
    *((name, "quartiles") for name in ("size", "seconds", "accuracy", "validation_loss")),
    *((name, "quartiles") for name in ("validation_unexplained", "generations")),
    *((name, "quartiles") for name in ("unexplained", "loss")),
    *((name, "median") for name in ("size", "seconds", "generations")),
)
_ASCII = str.maketrans("²\N{MINUS SIGN}", "2-")
_UNLIMITED = 10**6


def print_comparison(comparison: Comparison, bootstrap: bool) -> None:
    screen = console()
    title = Text(printable(comparison.data, screen.encoding), "bold")
    arms, spared = _fullest(comparison, screen)
    legend = ": medians" if (comparison.measure, "quartiles") in spared else ": median [quartiles]"
    measure = comparison.measure_name.translate(_ASCII)
    legend += f"; the arms' losses differ in kind, so all are measured by {measure}" * (
        measure != "loss"
    )
    screen.print(title + Text(legend, "not bold dim"), arms)
    if comparison.seeds > 1:
        samples = "bootstrap samples" if bootstrap else "seeds"
        screen.print(f"\nForms, over {samples}{' and arms' * (len(comparison.arms) > 1)}:")
        screen.print(table(screen, ["runs", measure, "form"], comparison.forms, left=2))
    screen.print()


def _fullest(comparison: Comparison, screen: Console) -> tuple[Table, Parts]:
    """The arms on a line each, and what that cost. A name of over half the screen may be folded."""
    folded = max(cell_len(arm.name) for arm in comparison.arms) - screen.width // 2
    unlimited = screen.options.update_width(_UNLIMITED)
    for count in range(len(SPARE) + 1):
        arms = _arms(comparison, SPARE[:count], screen)
        if screen.measure(arms, options=unlimited).maximum - max(folded, 0) <= screen.width:
            break
    return arms, SPARE[:count]


def _arms(comparison: Comparison, spared: Parts, screen: Console) -> Table:
    known, any_solved = comparison.arms[0].scores, any(arm.solved for arm in comparison.arms)
    scores = [name for name in HEADINGS if name in known and (name, "median") not in spared]
    rows: list[list[str | Text]] = []
    for arm in comparison.arms:
        rows.append([arm.name, arm.runs, *[str(arm.solved)] * any_solved])
        for name in scores:
            median, quartiles = arm.scores[name]
            shown = quartiles * ((name, "quartiles") not in spared)
            rows[-1].append(Text.assemble(median, (shown, "dim")))
    names = [HEADINGS[name] or comparison.measure_name.translate(_ASCII) for name in scores]
    headings = ["arm", "runs", *["solved"] * any_solved, *names]
    return table(screen, headings, rows)
