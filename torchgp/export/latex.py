"""A formula in LaTeX, for math mode."""

import re

import sympy
from sympy.printing.latex import greek_letters_set

from torchgp.export.symbolic import to_sympy
from torchgp.language.expression import Expression

#: Names that SymPy typesets well: a letter, Latin or spelt-out Greek, and perhaps a subscript.
#: It would take the end of a longer name for an accent, as in "xbar" and "alarm".
_LETTER = re.compile(rf"([A-Za-z]|{'|'.join(greek_letters_set)})(_?[0-9]+|_[A-Za-z])?")
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in " #$%&_{}"}
    | {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", "\n": r"\ "}
)


def to_latex(expression: Expression, digits: int | None = None) -> str:
    """The formula, with constants exact or rounded to `digits` significant digits."""
    used = (expression.variables[index] for index in expression.used_columns)
    words = {
        sympy.Symbol(name): rf"\mathrm{{{name.translate(_ESCAPES)}}}"
        for name in used
        if name == "pi" or not _LETTER.fullmatch(name)
    }
    # Sorting the terms would evaluate them, which is as slow as simplifying.
    return sympy.latex(to_sympy(expression, digits), symbol_names=words, order="none")
