"""A fit for a paper, in LaTeX: its equation with named constants, and their values ± errors."""

from collections.abc import Sequence

from torchgp.export.constants import with_names
from torchgp.export.latex import PACKAGES, Latex, tabular
from torchgp.export.subject import Subject, group_constants
from torchgp.language.bands import group_standard_errors
from torchgp.language.named_constants import named_constants, named_form

ERROR_DIGITS = 2
PLAIN_DIGITS = 6  # of a number that has no error
PLAIN_POWERS = range(-3, 5)  # of ten, which are written out


def with_error(value: float, error: float) -> str:
    """The error to two digits, and the value to the same decimal place."""
    last = _power(error, ERROR_DIGITS) - ERROR_DIGITS + 1
    power = _power(max(abs(round(value, -last)), error), 15)
    power *= power not in PLAIN_POWERS or last > 0  # zeros that only fill up look like digits
    pair = (f"{round(each, -last) / 10.0**power:z.{power - last}f}" for each in (value, error))
    text = r" \pm ".join(pair)
    return rf"({text}) \cdot 10^{{{power}}}" if power else text


def _power(number: float, digits: int) -> int:
    """Of ten, once it is rounded to so many significant digits."""
    return int(f"{number:.{digits - 1}e}".partition("e")[2])


def latex_equation(model: Subject, digits: int | None = None) -> str:
    """`digits` are for the numbers that have no error to round them by."""
    member = with_names(model.result.best)
    constants, groups = named_constants(member), group_constants(model, member)
    form, transform = named_form(member), member.transform
    digits = digits or max(PLAIN_DIGITS, member.least_digits)
    right = transform.right_side(form) if transform else form
    latex = Latex(right, digits, abbreviate=True, beside=(model.target, *model.outputs))
    if transform:
        heads = [Latex(transform.left, digits).text()]
    elif model.classes:
        kind = "logit" if len(model.classes) == 2 else "score"
        chance = "P" * (kind == "logit")
        heads = [
            rf"{latex.operator(kind)} {chance}({latex.name(model.target)} = {latex.word(name)})"
            for name in model.outputs
        ]
    else:
        heads = list(map(latex.name, model.outputs))

    def cell(value: float, error: float | None) -> str:
        return f"${with_error(value, error) if error else latex.constant(value).text}$"

    tables: list[Sequence[Sequence[str]]] = []
    if constants:
        rows = ([f"${latex.name(name)}$", cell(*each)] for name, each in constants.items())
        tables.append([["Constant", "Value"], *rows])
    if groups:
        errors, names = group_standard_errors(member), next(iter(groups.values()))
        head = [f"${each}$" for each in (latex.word(str(model.group)), *map(latex.name, names))]
        rows = (
            [f"${latex.word(label)}$", *map(cell, own.values(), errors[label])]
            for label, own in groups.items()
        )
        tables.append([head, *rows])
    lines = [PACKAGES]
    if member.uncertainty:
        lines.append("% The errors are standard errors, given that this formula is right.")
    if member.least_digits > 1:
        lines.append(f"% To compute with it, keep {member.least_digits} digits of each constant.")
    lines += [r"\begin{equation}", latex.text(heads=heads), r"\end{equation}"]
    for table in tables:
        lines += [r"\begin{center}", tabular(table, "l" * len(table[0])), r"\end{center}"]
    return "\n".join(lines) + "\n"
