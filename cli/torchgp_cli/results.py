"""A model on stdout: as a table, a tree or JSON."""

import json
import math
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from torchgp import Member, Model, Operator
from torchgp_cli.terminal import console, counted, printable

DIGITS = 5  # of the constants in a table
NARROW = 60  # columns; below this, R² gives its room to the formula
PICKED = "bold green"


def front_table(
    front: Sequence[Member], pick: Member | None, screen: Console, *, wrap: bool = True
) -> Table:
    wide = screen.width >= NARROW
    held_out = any(member.validation_loss is not None for member in front)
    r2 = "R2" if screen.options.ascii_only else "R²"
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, wide))
    for heading in ["size", "loss", *["held-out"] * held_out, *[r2] * wide]:
        table.add_column(heading, justify="right", no_wrap=True, overflow="crop")
    table.add_column(
        "formula", overflow="fold" if wrap or screen.options.ascii_only else "ellipsis"
    )
    for member in front:
        cells = [f"{'* ' * (member is pick)}{member.size}", f"{member.loss:.{3 + wide}g}"]
        if member.validation_loss is not None:
            cells.append(f"{member.validation_loss:.{3 + wide}g}")
        if wide:
            cells.append(f"{member.r2:z.5f}" if member.r2 > -10 else f"{member.r2:.2g}")
        text = printable(member.expression.format(DIGITS), screen.encoding)
        formula = Text(text, no_wrap=not wrap)
        table.add_row(*cells, formula, style=PICKED if member is pick else None)
    return table


def print_front(model: Model) -> None:
    screen, result = console(), model.result
    screen.print(front_table(result.front, result.best, screen))
    screen.print()
    _print_formula(model, screen)
    screen.print(
        f"{counted(result.generations, 'generation')}, "
        f"{counted(result.evaluations, 'evaluation')}, "
        f"seed {result.seed}, stopped: {printable(result.stop_reason)}",
        style="dim",
    )


def print_tree(model: Model) -> None:
    def branch(op: Operator, *children: Tree) -> Tree:
        tree = Tree(Text(op.symbol or op.name, "bold cyan"))
        tree.children.extend(children)
        return tree

    screen, expression = console(), model.expression_
    _print_formula(model, screen)
    tree = expression.fold(
        lambda value: Tree(f"{value:.{DIGITS}g}"),
        lambda index: Tree(Text(printable(expression.variables[index]), "green")),
        branch,
    )
    # Rich drops the nodes that are indented past the edge; a deep tree gets the room it needs.
    screen.width = max(screen.width, 4 * expression.depth + 20)
    screen.print(tree)


def print_json(model: Model, **extra: Any) -> None:
    result = model.result
    summary = _summary(result.best) | {
        "front": [_summary(member) for member in result.front],
        "variables": model.expression_.variables,
        "target": model.target,
        "generations": result.generations,
        "evaluations": result.evaluations,
        "seed": result.seed,
        "stop_reason": result.stop_reason,
    }
    print(json.dumps(summary | extra, allow_nan=False))


def _summary(member: Member) -> dict[str, Any]:
    scores = {"loss": member.loss, "r2": member.r2, "validation_loss": member.validation_loss}
    return {"formula": str(member.expression), "size": member.size} | {
        name: score if math.isfinite(score) else None
        for name, score in scores.items()
        if score is not None
    }


def _print_formula(model: Model, screen: Console) -> None:
    """The exact formula, unbroken so that it can be copied."""
    screen.print(printable(f"{model.target} = {model.expression_}"), style=PICKED, soft_wrap=True)
