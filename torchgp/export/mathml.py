"""A formula in MathML, which browsers typeset without a script or a font to fetch."""

import re
from html import escape
from typing import ClassVar

from torchgp.export.printer import Rule
from torchgp.export.typeset import FRACTION, Typeset
from torchgp.language.printing import ATOM, OR, POWER

_SYMBOLS = {"-": "\N{MINUS SIGN}", "<=": "≤", ">=": "≥", "==": "=", "not": "¬"}
_SYMBOLS |= {"and": "\N{LOGICAL AND}", "or": "\N{LOGICAL OR}"}
_THIN_SPACE = '<mspace width="0.17em"></mspace>'
_NUMBER_OR_WORD = re.compile("(<msup><mrow>)?(<mn>|<mi mathvariant)")
_ENDS_IN_A_WORD = re.compile('"normal">[^<]*</mi>(</mrow><mrow><mn>[^<]*</mn></mrow></msup>)?$')
_LEFT = '<mtd style="text-align: left">'
_CASES = (
    "<mrow><mo>{</mo><mtable>"
    f"<mtr>{_LEFT}#2</mtd>{_LEFT}<mtext>if\N{NO-BREAK SPACE}</mtext>#1</mtd></mtr>"
    f"<mtr>{_LEFT}#3</mtd>{_LEFT}<mtext>otherwise</mtext></mtd></mtr></mtable></mrow>"
)


class MathML(Typeset):
    rules: ClassVar = {
        "div": Rule("<mfrac><mrow>#1</mrow><mrow>#2</mrow></mfrac>", FRACTION),
        "pow": Rule("<msup><mrow>#1</mrow><mrow>#2</mrow></msup>", POWER, (ATOM, OR)),
        "sqrt": Rule("<msqrt>#1</msqrt>"),
        "cbrt": Rule("<mroot><mrow>#1</mrow><mn>3</mn></mroot>"),
        "abs": Rule("<mrow><mo>|</mo><mrow>#1</mrow><mo>|</mo></mrow>"),
        "if": Rule(_CASES, OR),
    }
    brackets, comma = "<mrow><mo>(</mo><mrow>#1</mrow><mo>)</mo></mrow>", "<mo>,</mo>"
    pi, subscript = "<mi>π</mi>", "<msub>#1#2</msub>"
    superscript_e = Rule("<msup><mi>e</mi><mrow>#1</mrow></msup>", POWER)

    def element(self) -> str:
        return f'<math display="block">{self.text()}</math>'

    def letter(self, letter: str) -> str:
        return f"<mi>{letter}</mi>"

    def word(self, word: str) -> str:
        shown = "".join(each if each.isprintable() else " " for each in word)
        return f'<mi mathvariant="normal">{escape(shown)}</mi>'

    def operator(self, name: str) -> str:
        return f"<mi>{escape(name)}</mi>"

    def numeral(self, digits: str) -> str:
        return f"<mn>{digits}</mn>"

    def symbol(self, symbol: str) -> str:
        return f"<mo>{escape(_SYMBOLS.get(symbol, symbol))}</mo>"

    def stacked(self, lines: list[str]) -> str:
        rows = "".join(f"<mtr>{_LEFT}{line}</mtd></mtr>" for line in lines)
        return f'<mtable displaystyle="true">{rows}</mtable>'

    def times(self, left: str, right: str) -> str:
        is_mixed = left.endswith("</mn>") and right.startswith("<mfrac>")
        dotted = is_mixed or _NUMBER_OR_WORD.match(right) or _ENDS_IN_A_WORD.search(left[-200:])
        return left + (self.symbol("⋅") if dotted else _THIN_SPACE) + right
