"""Infix text to postfix nodes. Nothing here is ever executed as Python."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, NoReturn

from torchgp.errors import FormulaError, unknown
from torchgp.language.declaring import defined, limited, placeholder
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator
from torchgp.language.printing import BINDING, COMPARISON, NOT, OR, POWER, POWERS, SIGN

MAX_CHARACTERS = 100_000
MAX_NESTING = 250  # a level takes up to three of Python's 1,000 frames
MAX_FUNCTIONS = 64
MAX_TEAM = 1000

_INFIX = {op.symbol: op for op in OPERATORS.values() if op.symbol and op.arity == 2}
_SPELLINGS = {"^": "**", "[": "(", "]": ")"}
_ALIASES = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_BASES = {"log10": 10.0, "log2": 2.0}
_NO_FUNCTION = {*BINDING, "where"}  # the words that may follow a column named "where"
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>[^\W\d]\w*(?:'+(?!['\w]))?)
      | (?P<quoted>"(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`)
      | (?P<unclosed>["'`].*)
      | (?P<symbol>\*\*|[<>=]=|\S)""",
    re.VERBOSE | re.DOTALL,
)


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(
    text: str, variables: Sequence[str] | None, operators: Iterable[Operator] = ()
) -> Expression:
    """Formulas that semicolons part and then, after "where", their functions and named parts."""
    parser = _Parser(text, operators)
    functions = parser.functions()
    if columns := parser.parts.keys() & set(variables or ()):
        raise FormulaError(f'"{min(columns)}" is a column, so it cannot be defined after "where"')
    formula = parser.formula(variables, team=True)
    parser.finish()
    return limited(Expression(formula.nodes, formula.variables, functions))


def parse_definition(text: str) -> Operator:
    parser = _Parser(text, ())
    op = parser.definition()
    parser.finish()
    return op


def parse_template(
    text: str, variables: Sequence[str], operators: Iterable[Operator]
) -> tuple[Expression, tuple[Operator, ...]]:
    """A formula whose unknown names are blanks, and those: operators that a search fills in."""
    parser = _Parser(text, operators)
    parser.blanks = {}
    formula = parser.formula(variables, team=True)
    parser.finish()
    return formula, tuple(parser.blanks.values())


class _Parser:
    def __init__(self, text: str, operators: Iterable[Operator]) -> None:
        if len(text) > MAX_CHARACTERS:
            raise FormulaError(f"the formula is longer than {MAX_CHARACTERS:,} characters")
        self.tokens = [
            _Token(match.lastgroup or "", _SPELLINGS.get(match[0], match[0]), match.start())
            for match in _TOKEN.finditer(text)
        ] + [_Token("end", "", len(text))]
        if len(self.tokens) > 1 and (last := self.tokens[-2]).kind == "unclosed":
            raise FormulaError(f"the quote at character {last.position + 1} is never closed")
        self.next = 0
        self.nodes: list[Node] = []
        self.operators = OPERATORS | {op.name: op for op in operators}
        self.blanks: dict[str, Operator] | None = None
        self.parts: dict[str, Expression] = {}  # that a name stands for, as in where u = 2*x

    def formula(self, variables: Sequence[str] | None, team: bool = False) -> Expression:
        self.nodes, self.open_ended = [], variables is None
        self.columns = {name: index for index, name in enumerate(variables or ())}
        self.expression(OR, 0)
        members = 1
        while team and self.accept(";"):
            if (members := members + 1) > MAX_TEAM:
                raise FormulaError(f"a team may have {MAX_TEAM:,} formulas at most")
            self.expression(OR, 0)
        names = self.columns if variables is None else variables
        return Expression(tuple(self.nodes), tuple(names))

    def functions(self) -> tuple[Operator, ...]:
        """Reads what follows "where" ahead of the formula, which needs it."""
        for place, (word, name) in enumerate(pairwise(self.tokens)):
            if word.text == "where" and name.kind == "name" and name.text not in _NO_FUNCTION:
                self.next = place
                break
        else:
            return ()
        functions: list[Operator] = []
        while self.accept("where") or self.accept(";"):
            if self.part():
                continue
            functions.append(op := self.definition())
            if op.name in self.operators:
                raise FormulaError(f'"{op.name}" is defined twice')
            if len(functions) > MAX_FUNCTIONS:
                raise FormulaError(f"a formula may define {MAX_FUNCTIONS} functions at most")
            self.operators[op.name] = op
        self.finish()
        self.tokens[place:], self.next = [_Token("end", "", word.position)], 0
        return tuple(functions)

    def part(self) -> bool:
        """Reads a definition such as `u = 2*x`, unless it has arguments or is a constant."""
        start, name = self.next, self.take()
        if name.kind == "name" and self.accept("=") and (body := self.formula(None)).variables:
            if name.text in self.parts or name.text in self.operators:
                raise FormulaError(f'"{name.text}" is defined twice')
            if any(name.text in each.variables for each in (body, *self.parts.values())):
                raise FormulaError(f'"{name.text}" is used before it is defined')
            self.parts[name.text] = body
            return True
        self.next = start
        return False

    def definition(self) -> Operator:
        if (name := self.take()).kind != "name":
            self.fail("the name of an operator", name)
        arguments: list[str] = []
        while self.accept("," if arguments else "("):
            arguments.append(self.name(self.take()))
        if arguments:
            self.expect(")")
        if len(set(arguments)) < len(arguments):
            raise FormulaError(f'two arguments of "{name.text}" have one name')
        self.expect("=")
        return defined(name.text, self.formula(arguments))

    def finish(self) -> None:
        if self.peek().kind != "end":
            self.fail("an operator", self.peek())

    def accept(self, text: str) -> bool:
        self.next += (found := self.peek().text == text)
        return found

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
            if binding == COMPARISON == BINDING.get(self.peek().text):
                self.fail('"and" between two comparisons', self.peek())

    def operand(self, nesting: int) -> None:
        token = self.take()
        if token.text == "-" and self.is_number(self.peek()) and self.peek(1).text != "**":
            self.nodes.append(-self.number(self.take()))
        elif token.text in ("-", "+"):
            self.expression(SIGN, nesting)
            self.nodes += [OPERATORS["neg"]] if token.text == "-" else []
        elif token.text == "not" and ("not" not in self.columns or self.opens_operand()):
            self.expression(NOT, nesting)
            self.nodes.append(OPERATORS["not"])
        elif token.text == "(":
            self.expression(OR, nesting)
            self.expect(")")
        elif token.kind == "name" and self.peek().text == "(":
            self.call(token.text, nesting)
        elif self.is_number(token):
            self.nodes.append(self.number(token))
        elif token.text in self.parts and token.text not in self.columns:
            part = self.parts[token.text]
            if len(self.nodes) + len(part.nodes) > MAX_CHARACTERS:
                raise FormulaError(f"the formula has more than {MAX_CHARACTERS:,} nodes")
            leaves = [self.leaf(name) for name in part.variables]
            self.nodes += [leaves[n.index] if isinstance(n, Variable) else n for n in part.nodes]
        elif token.kind in ("name", "quoted"):
            self.nodes.append(self.leaf(self.name(token)))
        else:
            self.fail('a number, a name or "("', token)

    def opens_operand(self) -> bool:
        """Whether the next token can only be the start of one."""
        token = self.peek()
        return token.text == "(" or not (token.kind in ("symbol", "end") or token.text in BINDING)

    def call(self, name: str, nesting: int) -> None:
        name, count = name if name in self.operators else _ALIASES.get(name, name), 0
        base = None if name in self.operators else _BASES.get(name)
        name = "log" if base else name
        if name not in self.operators and (self.blanks is None or name in self.columns):
            raise FormulaError(unknown("operator", name, self.operators))
        self.expect("(")
        while self.accept(",") if count else self.peek().text != ")":
            self.expression(OR, nesting)
            count += 1
        self.expect(")")
        op = self.operators.get(name) or self.blank(name, count)
        if count != op.arity:
            raise FormulaError(f'"{name}" takes {op.arity} argument(s), not {count}')
        self.nodes += [op, base, op, OPERATORS["div"]] if base else [op]

    def blank(self, name: str, arity: int) -> Operator:
        assert self.blanks is not None
        self.blanks[name] = self.operators[name] = placeholder(name, arity)
        return self.blanks[name]

    def is_number(self, token: _Token) -> bool:
        if token.text == "pi":
            return "pi" not in self.operators and (self.open_ended or "pi" not in self.columns)
        return token.kind == "number"

    def number(self, token: _Token) -> float:
        value = math.pi if token.text == "pi" else float(token.text)
        if not math.isfinite(value):
            self.fail("a number that float64 can hold", token)
        return value

    def name(self, token: _Token) -> str:
        if token.kind not in ("name", "quoted"):
            self.fail("a name", token)
        if not token.text.startswith('"'):
            return token.text if token.kind == "name" else token.text[1:-1]
        try:
            return json.loads(token.text, strict=False)
        except json.JSONDecodeError:
            self.fail("a name whose backslashes are doubled", token)

    def leaf(self, name: str) -> Node:
        op = self.operators.get(name)
        if name not in self.columns and op is not None and op.arity == 0:
            return op
        if name in self.columns or self.open_ended:
            return Variable(self.columns.setdefault(name, len(self.columns)))
        if self.blanks is None or op is not None:
            raise FormulaError(unknown("variable", name, self.columns))
        return self.blank(name, 0)
