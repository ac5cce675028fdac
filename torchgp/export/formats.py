"""Every text format of a model, by name."""

from collections.abc import Callable

from torchgp.errors import SettingsError, unknown
from torchgp.export.c import C
from torchgp.export.equation import latex_equation
from torchgp.export.excel import excel_line
from torchgp.export.front import front_csv, front_json
from torchgp.export.latex import latex_formula, latex_table
from torchgp.export.plain import counted
from torchgp.export.printer import checked_digits
from torchgp.export.python import Jax, NumPy, SymPy
from torchgp.export.subject import Subject
from torchgp.export.trees import Graphviz, Prefix

FORMATS: dict[str, Callable[[Subject, int | None], str]] = {
    "latex": latex_formula,
    "latex-equation": latex_equation,
    "latex-table": latex_table,
    "excel": excel_line,
    "sympy": lambda *given: SymPy(*given).text(),
    "numpy": lambda *given: NumPy(*given).text(),
    "jax": lambda *given: Jax(*given).text(),
    "c": lambda *given: C(*given).text(),
    "prefix": lambda *given: Prefix(*given).text(),
    "graphviz": lambda *given: Graphviz(*given).text(),
    "csv": front_csv,
    "json": front_json,
}


def export_model(model: Subject, to: str, digits: int | None = None) -> str:
    """A `Model`'s formula, or its front, as the text of a file in the format `to`.

    Constants are exact, or rounded to `digits` significant digits.
    """
    if to not in FORMATS:
        raise SettingsError(unknown("format", to, FORMATS))
    return FORMATS[to](model, faithful_digits(model, digits))


def faithful_digits(model: Subject, digits: int | None) -> int | None:
    """`digits`, unless rounding the picked formula to so few would spoil its fit."""
    digits, least = checked_digits(digits), model.result.best.least_digits
    if digits is not None and digits < least:
        spoilt = "fit, or the proof of its shapes" if model.result.shapes else "fit"
        raise SettingsError(
            f"rounding to {counted(digits, 'digit')} spoils this formula's {spoilt}; "
            f"it needs {least} or more"
        )
    return digits
