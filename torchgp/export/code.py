"""What the programming languages share: masks, identifiers, temporaries and subroutines."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import ClassVar

from torchgp.errors import FormulaError
from torchgp.export.printer import Printer, Rule, Text
from torchgp.export.subject import Subject, explanation, group_constants, quoted
from torchgp.language.expression import Expression
from torchgp.language.operators import BOOLEAN, BuiltIn, Operator
from torchgp.language.printing import COMPARISON, SUM
from torchgp.language.tracing import traced

#: A longer part of a formula gets a temporary, since compilers limit how deep brackets nest.
LONGEST_PART = 160


def plain_word(name: str) -> str:
    """An ASCII identifier that looks like `name`."""
    spelt = "".join(map(_spelt, unicodedata.normalize("NFKD", name)))
    word = "_".join(re.findall(r"[A-Za-z0-9]+", spelt))[:40]
    return word if word[:1].isalpha() else f"x{word}"


def _spelt(character: str) -> str:
    greek = re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    return "" if unicodedata.combining(character) else character


class Code(Printer):
    """A source file that defines `formula`. A user's text reaches only comments and strings."""

    reserved: ClassVar[frozenset[str]] = frozenset()
    #: By operator name: source that its rule needs.
    preludes: ClassVar[dict[str, str]] = {}
    #: Built-in functions that go by another name.
    spellings: ClassVar[dict[str, str]] = {}
    as_mask = Rule("#1 != 0", COMPARISON, (SUM,))
    as_number: Rule
    #: Where the language's own arithmetic on two literals is not IEEE's: what converts one.
    as_value: Rule | None = None
    library = ""  # before a built-in function's name
    prefix = ""  # before an identifier that comes from a user's name
    comment: str

    def __init__(self, model: Subject, digits: int | None = None) -> None:
        super().__init__(model.result.best.expression, digits)
        self.model, self.groups = model, group_constants(model, model.result.best)
        self.taken = set(self.reserved)
        self.needed: dict[str, None] = {}
        self.steps: list[tuple[str, str]] = []
        self.subroutines = self.definitions()
        self.functions = {op: self.identifier(op.name) for op in self.subroutines}
        self.names = [
            self.identifier(name) if index in self.expression.used_columns else ""
            for index, name in enumerate(self.expression.variables)
        ]

    def identifier(self, name: str) -> str:
        word = candidate = self.prefix + plain_word(name)
        count = 1
        while candidate in self.taken:
            candidate = f"{word}_{(count := count + 1)}"
        self.taken.add(candidate)
        return candidate

    def heading(self, usage: Iterable[str]) -> list[str]:
        columns = (f"  {i}: {quoted(name)}" for i, name in enumerate(self.model.variables))
        # Python reads its encoding from the first two lines, so they hold nothing of the user's.
        lines = ["A formula found by torchgp:", "", f"  {self.expression.format(self.digits)}", ""]
        lines += [*usage, *columns, *explanation(self.model)]
        return [f"{self.comment} {line}".rstrip() for line in lines]

    def block(
        self, formula: Expression, names: Sequence[str]
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """The temporaries to assign, in order, and then the value of each member."""
        self.steps = []
        return self.steps, [self.value(each).text for each in self.members(formula, names)]

    def subroutine(self, op: Operator) -> tuple[list[str], list[tuple[str, str]], str]:
        """Its parameters, its temporaries and its result."""
        outer, body = self.taken, self.subroutines[op]
        self.taken = outer.difference(self.names)
        parameters = [self.identifier(name) for name in body.variables]
        steps, (result,) = self.block(body, parameters)
        self.taken = outer
        return parameters, steps, result

    def row(self, constants: Iterable[float]) -> str:
        return ", ".join(self.constant(value).text for value in constants)

    def body(self, op: Operator) -> Expression | None:
        if op.opaque is not None:
            raise FormulaError(
                f'the operator "{op.name}" is a torch function with no formula, so it cannot be '
                "written as code; define it by a formula, or use to_torch()"
            )
        if not isinstance(op, BuiltIn):
            return op.body
        if op.name in self.rules or op.symbol or op.exponent is not None:
            return None
        # A built-in that is made of others is a subroutine, and any other is the library's.
        body = traced(op.function, op.arity)
        return None if body is None or op in body.nodes else body

    def function(self, op: Operator) -> str:
        return self.functions.get(op) or self.library + self.spellings.get(op.name, op.name)

    def number(self, digits: str) -> Text:
        return Text(digits)

    def constant(self, value: float) -> Text:
        return super().constant(value)._replace(is_literal=True)

    def exponent(self, exponent: int) -> Text:
        return Text(str(exponent), is_literal=True)

    def numeric(self, text: Text) -> Text:
        return self.by_rule(self.as_number, text) if text.is_mask else text

    def value(self, text: Text) -> Text:
        if text.is_literal and self.as_value:
            return self.by_rule(self.as_value, text)
        return self.numeric(text)

    def mask(self, text: Text) -> Text:
        return text if text.is_mask else self.by_rule(self.as_mask, self.value(text))

    def apply(self, op: Operator, *arguments: Text) -> Text:
        parts = list(map(self._short, arguments))
        if op in self.functions:
            return self.call(self.functions[op], *map(self.value, parts))
        if op.name in self.preludes:
            self.needed[self.preludes[op.name]] = None
        parts = [
            self.mask(part) if kind == BOOLEAN else self.numeric(part)
            for part, kind in zip(parts, op.takes, strict=True)
        ]
        if op.symbol and all(part.is_literal for part in parts):
            parts[0] = self.value(parts[0])
        return super().apply(op, *parts)._replace(is_mask=op.gives == BOOLEAN)

    def _short(self, part: Text) -> Text:
        if len(part.text) <= LONGEST_PART:
            return part
        self.steps.append((name := self.identifier(f"part{len(self.steps) + 1}"), part.text))
        return Text(name, is_mask=part.is_mask)
