"""A model on stdout: as a table, a tree or JSON."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from torchgp import (
    Expression,
    Member,
    Model,
    Operator,
    SettingsError,
    counted,
    noise_lines,
    printable,
    r2_text,
    strict_json,
    summary_table,
)
from torchgp_cli.terminal import console, table

DIGITS = 5  # of the constants in a tree or a table
MOST_DIGITS = 10  # of one whose error calls for more
PICKED = "bold green"
MOST_GROUPS = 50  # in a table; JSON has them all
MOST_STARTS = 8
MOST_LEVELS = 100  # of a tree; a search makes none deeper
_SCORES = ("loss", "r2", "validation_loss", "accuracy", "reduced_chi2")


def print_front(model: Model, *, errors: bool = False, whole: bool = False) -> None:
    screen, result = console(), model.result
    screen.print(shown := summary_table(result, screen, whole=whole, targets=model.measured))
    if not whole and shown.row_count < summary_table(result, screen, whole=True).row_count:
        screen.print(f"`show --all` lists all {len(result.front)} sizes.", style="dim")
    screen.print()
    _print_pick(model, screen, errors)
    screen.print(
        f"{counted(result.generations, 'generation')}, "
        f"{counted(result.evaluations, 'evaluation')}, "
        f"seed {result.seed}, stopped: {printable(result.stop_reason)}",
        style="dim",
    )


def print_tree(model: Model, *, errors: bool = False) -> None:
    screen, formula = console(), model.expression_
    parts = list(zip(_left_sides(model), formula.members, strict=True))
    parts += [(_signature(op), op.body) for op in formula.functions if op.body]
    if (depth := max(part.depth for _, part in parts)) > MOST_LEVELS:
        raise SettingsError(f"--tree draws {MOST_LEVELS} levels at most, and this has {depth:,}")
    _print_pick(model, screen, errors)
    # Rich drops the nodes that are indented past the edge; a deep tree gets the room it needs.
    screen.width = max(screen.width, 4 * depth + 20)
    for name, part in parts:
        if len(parts) > 1:
            screen.print(f"\n{printable(name)}:", style="bold", soft_wrap=True)
        screen.print(_tree(part, _digits(model)))


def print_json(model: Model, **extra: Any) -> None:
    result, formula = model.result, model.expression_
    summary = _summary(result.best) | {
        "constants": formula.constants,
        "standard_errors": model.standard_errors(),
        "front": [_summary(member) for member in result.front],
        "ties": [_summary(member) for member in result.ties],
        "guesses": [_summary(member) for member in result.guesses],
        **noise_summary(model),
        "shapes": result.shapes and vars(result.shapes),
        "variables": model.variables,
        "target": model.target,
        "task": model.task,
        "outputs": model.outputs,
        "generations": result.generations,
        "evaluations": result.evaluations,
        "seed": result.seed,
        "stop_reason": result.stop_reason,
        "polished": result.polished,
        "approximate": result.approximate,
    }
    summary |= system_summary(model)
    if model.classes:
        summary["classes"] = model.classes
    if model.group is not None:
        summary |= {"group": model.group, "group_constants": model.group_constants()}
        summary["group_standard_errors"] = model.group_standard_errors()
    if named := model.named_constants():
        summary["equation"] = model.equation()
        summary["named_constants"] = {
            name: {"value": value, "standard_error": error}
            for name, (value, error) in named.items()
        }
    print(json.dumps(strict_json(summary | extra), allow_nan=False))


def noise_summary(model: Model) -> dict[str, Any]:
    """For JSON. A team has a list of noises, and rows count from 1 as they do in the text."""
    found = [{"kind": each.kind, "text": str(each), **vars(each)} for each in model.noise_]
    noise = found if len(found) > 1 else found[0] if found else None
    return {"noise": noise, "outliers": [row + 1 for row in model.outliers_]}


def system_summary(model: Model) -> dict[str, Any]:
    """For JSON: differential equations by their left sides, and their fitted starts."""
    if (system := model.system) is None:
        return {}
    best = model.result.best
    starts = [
        vars(s) | {"state": dict(zip(system.states, s.state, strict=True))} for s in best.starts
    ]
    formulas = dict(zip(model.outputs, (m.format() for m in best.expression.members), strict=True))
    found = {"time": system.time, "states": system.states, "inputs": system.inputs}
    return found | {"equations": formulas, "fitted_starts": starts}


def start_lines(model: Model) -> Iterator[str]:
    """Where the solution of differential equations begins, on each trajectory."""
    if (system := model.system) is None:
        return
    starts = model.result.best.starts
    firsts = list({each.trajectory: each for each in reversed(starts)}.values())[::-1]
    for start in firsts[:MOST_STARTS]:
        values = ", ".join(map(f"{{}} = {{:.{DIGITS}g}}".format, system.states, start.state))
        which = f"{system.group} {start.trajectory} " * (system.group is not None)
        yield f"{which}from {values} at {system.time} = {system.written(start.time)}"
    if len(firsts) > MOST_STARTS:
        yield f"and {len(firsts) - MOST_STARTS:,} more trajectories, which `show --json` lists"
    if len(starts) > len(firsts):
        yield (
            "One solution cannot follow all the rows, as happens with chaos or a rough model. "
            f"The scores are over {len(starts):,} segments, each from a start of its own."
        )


def _summary(member: Member) -> dict[str, Any]:
    scores = {name: score for name in _SCORES if (score := getattr(member, name)) is not None}
    scores |= {"r2_by_target": member.r2_by_target} if member.r2_by_target else {}
    return {"formula": member.expression.format(), "size": member.size} | scores


def _print_pick(model: Model, screen: Console, errors: bool) -> None:
    """The exact formula, unbroken so that it can be copied, and what is needed to use it."""
    formula, best = model.expression_, model.result.best
    short, parts = formula.abbreviated(taken=(model.target, *model.outputs))
    defined = {_signature(op): op.body for op in formula.functions if op.body} | parts
    lines = [
        f"{name} = {Expression(member.nodes, member.variables).format()}"
        for name, member in zip(_left_sides(model), short.members, strict=True)
    ]
    lines += [f"where {head} = {body.format()}" for head, body in defined.items()]
    for line in lines:
        screen.print(printable(line), style=PICKED, soft_wrap=True)
    notes = [f"with {_signature(op)} = {op.body}" for op in formula.operators if op.body]
    if named := model.named_constants():
        values = (
            f"{name} = {measured(*each, screen, _digits(model))}" for name, each in named.items()
        )
        notes.append(f"It is {model.equation()}, with {', '.join(values)}")
    notes += [_meaning(model)] if model.classes else []
    notes += start_lines(model)
    name = "weighted " * best.weighted + "R2"
    by_target = zip(model.measured, best.r2_by_target, strict=False)
    notes += [f"{name} of {target}: {r2_text(r2)}" for target, r2 in by_target]
    notes += noise_lines(model.result, model.measured)
    notes += model.result.shapes.lines() if model.result.shapes else []
    if best.reduced_chi2 is not None:
        notes.append(f"Reduced chi-squared: {best.reduced_chi2:.4g}")
    if not model.result.polished:
        notes.append("The front is unpolished; its losses may be from a sample of the rows.")
    for note in notes:
        screen.print(printable(note), soft_wrap=True)
    if model.group is not None:
        print_groups(model, screen, model.group_standard_errors())
    if errors:
        _print_errors(model, screen)


def _left_sides(model: Model) -> Sequence[str]:
    kind = "log_odds" if len(model.classes) == 2 else "score"
    return [f"{kind}({name})" for name in model.outputs] if model.classes else model.outputs


def _digits(model: Model) -> int:
    return max(DIGITS, model.result.best.least_digits)


def _signature(op: Operator) -> str:
    return f"{op.name}({', '.join(op.body.variables)})" if op.arity and op.body else op.name


def _meaning(model: Model) -> str:
    if len(model.classes) > 2:
        return (
            f"{model.target} is the class of the highest score; their softmax is the probability."
        )
    low, high = model.classes
    return f"{model.target} is {high} where this is above 0, and else {low}."


def measured(value: float, error: float | None, screen: Console, least: int = DIGITS) -> str:
    sign = "\N{PLUS-MINUS SIGN}" if screen.encoding.startswith("utf") else "+-"
    if not error:
        return f"{value:.{least}g}"
    digits = max(least, min(2 + math.ceil(math.log10(abs(value) / error or 1)), MOST_DIGITS))
    return f"{value:.{digits}g} {sign} {error:#.2g}".removesuffix(".")


def print_groups(model: Model, screen: Console, errors: dict[str, dict[str, float | None]]) -> None:
    """Each group's constants, with their standard `errors`."""
    groups, least = model.group_constants(), _digits(model)
    if names := list(next(iter(groups.values()))):
        shown = list(groups.items())[:MOST_GROUPS]
        rows = (
            [label, *(measured(own[name], errors[label][name], screen, least) for name in names)]
            for label, own in shown
        )
        screen.print("", table(screen, [str(model.group), *names], rows), "")
        if hidden := len(groups) - len(shown):
            screen.print(f"and {counted(hidden, 'more group')}, which --json lists")


def _print_errors(model: Model, screen: Console) -> None:
    constants, errors = model.expression_.constants, model.standard_errors()
    if not any(errors):
        kind = "constant" if model.group is None else "shared constant"
        screen.print(f"No {kind} of this formula has a standard error.")
        return
    pairs = zip(constants, errors, strict=True)
    rows = ([f"{value:.10g}", "-" if error is None else f"{error:.3g}"] for value, error in pairs)
    screen.print("", table(screen, ["constant", "standard error"], rows, left=None), "")
    screen.print("The errors are conditional on this formula: they leave out the choice of it.")


def _tree(formula: Expression, digits: int) -> Tree:
    def branch(op: Operator, *children: Tree) -> Tree:
        tree = Tree(Text(op.symbol or op.name, "bold cyan"))
        tree.children.extend(children)
        return tree

    return formula.fold(
        lambda value: Tree(f"{value:.{digits}g}"),
        lambda index: Tree(Text(printable(formula.variables[index]), "green")),
        branch,
    )
