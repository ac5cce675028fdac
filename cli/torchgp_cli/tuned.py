"""A tuned formula on stdout: as a table or JSON."""

import json
from itertools import islice

from torchgp import Tuned, counted, noise_lines, printable, r2_text, strict_json
from torchgp_cli.results import measured, noise_summary, print_groups, start_lines, system_summary
from torchgp_cli.terminal import complain, console, table

MOST_CORRELATED = 9  # constants; the matrix of more is in the JSON only
_FIELDS = (
    *("formula", "form", "constants", "standard_errors", "correlations", "rss", "loss", "r2"),
    *("reduced_chi2", "rows", "freedom", "converged", "fixed", "on_bound", "indistinguishable"),
    *("warnings", "starts"),
)


def print_json(fit: Tuned) -> None:
    model = fit.model
    summary = {name: getattr(fit, name) for name in _FIELDS}
    summary |= {"seed": model.seed_, "variables": model.variables, "target": model.target}
    summary["left"] = fit.left
    summary |= system_summary(model)
    if fit.groups:
        summary |= {"group": (model.system or model).group, "groups": fit.groups}
    print(json.dumps(strict_json(summary | noise_summary(model)), allow_nan=False))


def print_fit(fit: Tuned) -> None:
    screen, target = console(), fit.model.target
    form = fit.form if fit.model.system else f"{fit.left} = {fit.form}"
    screen.print(printable(form), soft_wrap=True)
    rows = ([name, f"{value:.10g}", _error(fit, name)] for name, value in fit.constants.items())
    if fit.constants:
        heading = "shared" if fit.groups else "constant"
        screen.print("", table(screen, [heading, "value", "standard error"], rows), "")
    if 1 < len(names := list(fit.correlations)) <= MOST_CORRELATED:
        rows = (
            [name, *(f"{fit.correlations[name][other]:z.3f}" for other in names[:row])]
            for row, name in enumerate(names[1:], 1)
        )
        screen.print(table(screen, ["correlation", *names[:-1]], rows), "")
    if fit.groups and fit.model.system:
        names = list(next(iter(fit.groups.values()))["constants"])
        rows = (
            [
                label,
                *(measured(own["constants"][n], own["standard_errors"][n], screen) for n in names),
            ]
            for label, own in fit.groups.items()
        )
        screen.print(table(screen, [str(fit.model.system.group), *names], rows), "")
    elif fit.groups:
        errors = {label: own["standard_errors"] for label, own in fit.groups.items()}
        print_groups(fit.model, screen, errors)
    for output, member in zip(fit.model.outputs, fit.expression.members, strict=True):
        formula = member.format(abbreviate=True)
        screen.print(printable(f"{output} = {formula}"), style="bold green", soft_wrap=True)
    for line in islice(start_lines(fit.model), 0 if fit.groups else 1):
        screen.print(printable(line), soft_wrap=True)
    name = "weighted " * fit.model.result.best.weighted + "R2"
    scores = [f"rss {fit.rss:.10g}", f"{name} {r2_text(fit.r2)}"]
    scores[-1] += f" (both of {printable(fit.left)})" * (fit.left != target)
    if (loss := fit.model.settings["loss"]) not in ("squared", "auto"):
        scores.append(f"{loss} loss {fit.loss:.6g}")
    if fit.reduced_chi2 is not None:
        scores.append(f"reduced chi-squared {fit.reduced_chi2:.4g}")
    scores += [counted(fit.rows, "row"), *[counted(len(fit.groups), "group")] * bool(fit.groups)]
    scores += [counted(fit.starts, "start"), fit.model.stop_reason_]
    screen.print(", ".join(scores), soft_wrap=True)
    for line in noise_lines(fit.model.result, fit.model.measured):
        screen.print(printable(line), soft_wrap=True)
    if fit.model.result.best.uncertainty is not None:
        screen.print("The errors are conditional on this formula being right.", style="dim")


def print_warnings(fit: Tuned) -> None:
    for warning in fit.warnings:
        complain("warning", warning)


def _error(fit: Tuned, name: str) -> str:
    if (error := fit.standard_errors[name]) is not None:
        return f"{error:.4g}"
    if any(name in each for each in fit.indistinguishable):
        return "not determined"
    return "fixed" if name in fit.fixed else "on its bound" if name in fit.on_bound else "none"
