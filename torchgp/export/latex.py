"""A formula in LaTeX, for math mode with amsmath, and a front as a table."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar

from torchgp.export.printer import Rule, Text
from torchgp.export.subject import Subject, group_constants
from torchgp.export.typeset import FRACTION, GREEK, Typeset
from torchgp.language.expression import Expression
from torchgp.language.printing import ATOM, OR, POWER

SCORE_DIGITS = 4
PACKAGES = r"% Needs \usepackage{amsmath, booktabs}"
_COMMANDS = {letter: rf"\{name}" for name, letter in GREEK.items()}
_ESCAPES = (
    {character: f"\\{character}" for character in " #$%&_{}"}
    | {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}", "-": r"\text{-}", "'": "{'}"}
    | {letter: f"{command}{{}}" for letter, command in _COMMANDS.items()}
    | {"\N{MICRO SIGN}": r"\mu{}", "°": r"{}^{\circ}"}
)
_SYMBOLS = {"<=": r"\leq", ">=": r"\geq", "==": "=", "and": r"\wedge", "or": r"\vee"}
_SYMBOLS |= {"not": r"\neg "}
_STANDARD = {"sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"}
_STANDARD |= {"exp", "log", "min", "max"}
_ENDS_IN_A_WORD = re.compile(r"\\mathrm\{[^{}]*\}(\^\{[^{}]*\})?$")


def _escaped(word: str) -> str:
    def spelt(character: str) -> str:
        if character in _ESCAPES or not character.isprintable():
            return _ESCAPES.get(character, r"\ ")
        return character if character.isascii() else rf"\text{{{character}}}"

    return "".join(map(spelt, word))


class Latex(Typeset):
    rules: ClassVar = {
        "div": Rule(r"\frac{#1}{#2}", FRACTION),
        "pow": Rule("#1^{#2}", POWER, (ATOM, OR)),
        "sqrt": Rule(r"\sqrt{#1}"),
        "cbrt": Rule(r"\sqrt[3]{#1}"),
        "abs": Rule(r"\left|#1\right|"),
        "if": Rule(r"\begin{cases} #2 & \text{if } #1 \\ #3 & \text{otherwise} \end{cases}", OR),
    }
    brackets, pi, subscript = r"\left(#1 \right)", r"\pi", "#1_{#2}"
    primed = "{#1#2}"
    superscript_e = Rule("e^{#1}", POWER)

    def letter(self, letter: str) -> str:
        return _COMMANDS.get(letter, letter)

    def word(self, word: str) -> str:
        return rf"\mathrm{{{_escaped(word)}}}"

    def operator(self, name: str) -> str:
        return rf"\{name}" if name in _STANDARD else rf"\operatorname{{{_escaped(name)}}}"

    def symbol(self, symbol: str) -> str:
        return _SYMBOLS.get(symbol, symbol)

    def call(self, function: str, *arguments: Text) -> Text:
        listed = super().call("", *arguments).text
        return Text(f"{function}{{{listed}}}" if arguments else function)

    def times(self, left: str, right: str) -> str:
        # Side by side, 2 and a half would be a mixed number, and two words would be one.
        is_mixed = left[-1].isdigit() and right.startswith(r"\frac")
        has_word = right.startswith(r"\mathrm") or _ENDS_IN_A_WORD.search(left[-200:])
        dotted = right[0].isdigit() or is_mixed or has_word
        return rf"{left} \cdot {right}" if dotted else f"{left} {right}"

    def stacked(self, lines: list[str]) -> str:
        return r"\begin{aligned} & " + r" \\ & ".join(lines) + r" \end{aligned}"


def to_latex(expression: Expression, digits: int | None = None) -> str:
    """The formula, with constants exact or rounded to `digits` significant digits."""
    return Latex(expression, digits).text()


def latex_formula(model: Subject, digits: int | None = None) -> str:
    best = model.result.best
    latex = Latex(best.expression, digits)
    heads = list(map(latex.name, model.outputs)) if model.system else []
    return latex.text(group_constants(model, best), heads) + "\n"


def latex_table(model: Subject, digits: int | None = None) -> str:
    """The front, with the picked formula's size in bold."""
    headings = {"loss": "Loss", "validation_loss": "Held-out loss", "r2": "$R^2$"}
    headings |= {"accuracy": "Accuracy", "reduced_chi2": r"$\chi^2_\nu$"}
    front, best = model.result.front, model.result.best
    scores = [name for name in headings if getattr(best, name) is not None]
    numbers = Latex(best.expression, SCORE_DIGITS)

    def score(value: float | None) -> str:
        is_known = value is not None and math.isfinite(value)
        return f"${numbers.constant(value or 0.0).text}$" if is_known else "--"

    rows = [
        [
            rf"\textbf{{{member.size}}}" if member is best else str(member.size),
            *(score(getattr(member, name)) for name in scores),
            f"${to_latex(member.expression, member.digits(digits))}$",
        ]
        for member in front
    ]
    head = ["Size", *(headings[name] for name in scores), "Formula"]
    table = tabular([head, *rows], f"r{'r' * len(scores)}l")
    return f"{PACKAGES}\n{table}\n"


def tabular(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """A table whose first row is its head."""
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", *lines, r"\end{tabular}"])
