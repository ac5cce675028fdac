"""Infix text to postfix nodes. Nothing here is ever executed as Python."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, NoReturn

from torchgp.errors import FormulaError, unknown
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.printing import BINDING, POWER, POWERS, SIGN, SUM

MAX_CHARACTERS = 100_000
MAX_NESTING = 250  # a level takes up to three of Python's 1,000 frames

_INFIX = {op.symbol: op for op in OPERATORS.values() if op.symbol and op.arity == 2}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>[^\W\d]\w*)
      | (?P<quoted>"(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`)
      | (?P<symbol>\*\*|\S)""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(
    text: str, variables: Sequence[str] | None, operators: Iterable[Operator] = ()
) -> tuple[tuple[Node, ...], tuple[str, ...]]:
    """The nodes of `text`, and its variables: those given, or its names in order of appearance."""
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"the formula is longer than {MAX_CHARACTERS:,} characters")
    parser = _Parser(text, variables, OPERATORS | {op.name: op for op in operators})
    parser.expression(SUM, 0)
    if parser.peek().kind != "end":
        parser.fail("an operator", parser.peek())
    return tuple(parser.nodes), tuple(parser.columns if variables is None else variables)


class _Parser:
    def __init__(
        self, text: str, variables: Sequence[str] | None, operators: dict[str, Operator]
    ) -> None:
        self.tokens = [
            _Token(match.lastgroup or "", "**" if match[0] == "^" else match[0], match.start())
            for match in _TOKEN.finditer(text)
        ] + [_Token("end", "", len(text))]
        self.next = 0
        self.nodes: list[Node] = []
        self.operators = operators
        self.open_ended = variables is None
        self.columns = {name: index for index, name in enumerate(variables or ())}

    def peek(self, ahead: int = 0) -> _Token:
        return self.tokens[min(self.next + ahead, len(self.tokens) - 1)]

    def take(self) -> _Token:
        self.next += 1
        return self.peek(-1)

    def expect(self, symbol: str) -> None:
        if (token := self.take()).text != symbol:
            self.fail(f'"{symbol}"', token)

    def fail(self, expected: str, token: _Token) -> NoReturn:
        found = f"{token.text[:40]!r}" if token.text else "the end of the formula"
        raise FormulaError(f"expected {expected} at character {token.position + 1}, found {found}")

    def expression(self, floor: int, nesting: int) -> None:
        """Reads operands joined by operators that bind at least as tightly as `floor`."""
        if nesting > MAX_NESTING:
            raise FormulaError(f"the formula is nested more than {MAX_NESTING} deep")
        self.operand(nesting + 1)
        while BINDING.get(self.peek().text, -1) >= floor:
            symbol, start = self.take().text, self.next
            binding = BINDING[symbol]
            self.expression(SIGN if binding == POWER else binding + 1, nesting + 1)
            spelt = "".join(t.text for t in self.tokens[start : min(self.next, start + 3)])
            if binding == POWER and spelt in POWERS:
                self.nodes[-1] = POWERS[spelt]
            else:
                self.nodes.append(_INFIX[symbol])

    def operand(self, nesting: int) -> None:
        token = self.take()
        if token.text == "-" and self.is_number(self.peek()) and self.peek(1).text != "**":
            self.nodes.append(-self.number(self.take()))
        elif token.text in ("-", "+"):
            self.expression(SIGN, nesting)
            self.nodes += [OPERATORS["neg"]] if token.text == "-" else []
        elif token.text == "(":
            self.expression(SUM, nesting)
            self.expect(")")
        elif token.kind == "name" and self.peek().text == "(":
            self.call(token.text, nesting)
        elif self.is_number(token):
            self.nodes.append(self.number(token))
        elif token.kind in ("name", "quoted"):
            self.nodes.append(self.variable(token))
        else:
            self.fail('a number, a name or "("', token)

    def call(self, name: str, nesting: int) -> None:
        if name not in self.operators:
            raise FormulaError(unknown("operator", name, self.operators))
        op, count = self.operators[name], 0
        while count == 0 or self.peek().text == ",":
            self.take()
            self.expression(SUM, nesting)
            count += 1
        self.expect(")")
        if count != op.arity:
            raise FormulaError(f'"{name}" takes {op.arity} argument(s), not {count}')
        self.nodes.append(op)

    def is_number(self, token: _Token) -> bool:
        is_pi = token.text == "pi" and (self.open_ended or "pi" not in self.columns)
        return token.kind == "number" or is_pi

    def number(self, token: _Token) -> float:
        value = math.pi if token.text == "pi" else float(token.text)
        if not math.isfinite(value):
            self.fail("a number that float64 can hold", token)
        return value

    def variable(self, token: _Token) -> Variable:
        name = token.text if token.kind == "name" else token.text[1:-1]
        if token.text.startswith('"'):
            try:
                name = json.loads(token.text, strict=False)
            except json.JSONDecodeError:
                self.fail("a name whose backslashes are doubled", token)
        if name not in self.columns and not self.open_ended:
            raise FormulaError(unknown("variable", name, self.columns))
        return Variable(self.columns.setdefault(name, len(self.columns)))
