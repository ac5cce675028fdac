"""A model as the formulas of a spreadsheet's cells."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, groupby
from typing import ClassVar, NamedTuple

from torchgp.errors import FormulaError
from torchgp.export.printer import Printer, Rule, Text
from torchgp.export.subject import Subject, group_constants
from torchgp.language.expression import Expression
from torchgp.language.front import group_name
from torchgp.language.operators import BOOLEAN, OPERATORS, Operator
from torchgp.language.printing import ATOM, COMPARISON, POWER, PRODUCT, SIGN, SUM
from torchgp.language.readable import plain_signs

MAX_CHARACTERS, MAX_NESTING, MAX_STRING = 8192, 64, 255  # Excel's limits
FIRST_DAY_OF_1970 = 25569  # as a spreadsheet counts days
_IF, _UNKNOWN = OPERATORS["if"], Text("NA()")
_DAYS = re.compile(r" \[days(, (dmy|mdy))?\]")
_STRING = re.compile(r'"[^"]*"')


class Input(NamedTuple):
    """A column as the user's own table has it."""

    name: str
    variables: tuple[str, ...]  # that are made of it
    labels: tuple[str, ...] = ()  # all that it may hold, if it is encoded or names the groups
    is_date: bool = False


def inputs_of(model: Subject) -> list[Input]:
    """In the order of the model's variables, and then the group's column."""
    found: dict[str, Input] = {}
    for variable in (*model.variables, *model.other_values):
        each = Input(variable, (variable,))
        for column in sorted(model.encoded, key=len):
            if (rest := variable.removeprefix(column)) == variable:
                continue
            if _DAYS.fullmatch(rest):
                each = Input(column, (variable,), is_date=True)
            elif rest.startswith("="):
                old = found.get(column, Input(column, ()))
                each = Input(column, (*old.variables, variable), (*old.labels, rest[1:]))
        found[each.name] = each
    inputs = [each for each in found.values() if set(each.variables) & set(model.variables)]
    if groups := group_constants(model, model.result.best):
        inputs.append(Input(str(model.group), tuple(next(iter(groups.values()))), tuple(groups)))
    return inputs


def column_letters(place: int) -> str:
    """A for 0, and AA for 26."""
    return (column_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def as_cell(label: object) -> object:
    """A label that a spreadsheet would take for a number, as that number."""
    if not (isinstance(label, str) and re.fullmatch(r"-?\d{1,12}(\.\d{1,3})?", label)):
        return label
    return float(label) if group_name(float(label)) == label else label


def nesting(formula: str) -> int:
    """How deep its brackets go."""
    marks = re.findall("[()]", _STRING.sub("", formula))
    return max(accumulate(1 if mark == "(" else -1 for mark in marks), default=0)


class Excel(Printer):
    """Writes each result as one formula of the input cells."""

    rules: ClassVar = {
        # A spreadsheet reads -a^2 as (-a)^2, and a^b^c as (a^b)^c.
        "neg": Rule("-#1", SIGN, (ATOM,)),
        "pow": Rule("#1^#2", POWER, (ATOM, ATOM)),
        "inv": Rule("1/#1", PRODUCT, (POWER,)),
        "cbrt": Rule("SIGN(#1)*ABS(#1)^(1/3)", PRODUCT),
        "log": Rule("LN(#1)"),
        "eq": Rule("#1=#2", COMPARISON, (SUM, SUM)),
        "and": Rule("AND(#1,#2)"),
        "or": Rule("OR(#1,#2)"),
        "not": Rule("NOT(#1)"),
    }
    comma, pi, unichar = ",", "PI()", "UNICHAR"

    def __init__(self, model: Subject, formula: Expression, digits: int | None = None) -> None:
        super().__init__(formula, digits)
        self.model, self.groups = model, group_constants(model, model.result.best)

    def results(self, cells: Mapping[Input, str], constants: Mapping[str, str]) -> list[Text]:
        """Each target, or the class. `cells` and `constants` say where their values are."""
        values, guards = {name: Text(cell) for name, cell in constants.items()}, []
        variables = self.expression.variables
        used = {variables[index] for index in self.expression.used_columns}
        for each, cell in cells.items():
            if not used.intersection(each.variables):
                continue
            if each.name == self.model.group:
                own = (name for name in each.variables if name in used)
                values |= {name: self.kept(name, self.of_group(name, each, cell)) for name in own}
            elif each.labels:
                tests = [self.holds(cell, self.literal(as_cell(k)), each) for k in each.labels]
                values |= dict(zip(each.variables, tests, strict=True))
                guards.append(self.call("OR", *tests))
            elif each.is_date:  # or a time of day, which counts from midnight in both
                days = f"IF({cell}<1,{cell},{cell}-{FIRST_DAY_OF_1970})"
                values[each.variables[0]] = Text(days)
            else:
                values[each.name] = Text(cell)
        members = []
        for member in self.expression.members:
            plain = Expression(plain_signs(member.nodes), member.variables)
            text = plain.unfold(self.constant, lambda i: values[variables[i]], self.apply)
            for guard in guards:  # a label that training never met has no prediction
                text = self.apply(_IF, guard, text, _UNKNOWN)
            members.append(self.numeric(text))
        return self.classified(members) if self.model.classes else members

    def classified(self, scores: Sequence[Text]) -> list[Text]:
        """The first class of the highest score. One score is the second class's log odds."""
        labels = list(map(self.literal, self.model.classes))
        if len(scores) == 1:
            return [self.apply(_IF, self.apply(OPERATORS["gt"], *scores, Text("0")), *labels[::-1])]
        highest = self.kept("highest score", self.call("MAX", *scores))
        tests = [self.apply(OPERATORS["ge"], score, highest) for score in scores[:-1]]
        return [self._first(tests, labels[:-1], labels[-1])]

    def of_group(self, name: str, column: Input, cell: str) -> Text:
        """The constant `name` of the group whose label is in `cell`."""
        tests = [self.holds(cell, self.literal(as_cell(k)), column) for k in column.labels]
        return self._first(tests, [self.constant(c[name]) for c in self.groups.values()], _UNKNOWN)

    def holds(self, cell: str, label: Text, column: Input) -> Text:
        """Whether `cell` holds `label`, in any case and spacing unless those tell labels apart."""
        if len({"".join(each.casefold().split()) for each in column.labels}) < len(column.labels):
            return Text(f"EXACT({cell},{label.text})", is_mask=True)
        is_trimmed = re.fullmatch(r'"[^ "]+( [^ "]+)*"', label.text)
        trimmed = label.text if is_trimmed else f"TRIM({label.text})"  # which makes a number text
        return Text(f"TRIM({cell})={trimmed}", COMPARISON, is_mask=True)

    def kept(self, name: str, text: Text) -> Text:
        """A value that deserves a cell of its own, where there is room for one."""
        return text

    def fitted(self, text: Text) -> Text:
        """A part of a formula, once it is known that a cell can hold it."""
        if len(text.text) >= MAX_CHARACTERS or nesting(text.text) > MAX_NESTING:
            raise FormulaError(
                f"this model is past the {MAX_CHARACTERS:,} characters or {MAX_NESTING} levels of "
                "one cell; write a workbook instead, with --out model.xlsx"
            )
        return text

    def literal(self, value: object) -> Text:
        """A label as a constant. Text stays text, whatever it holds."""
        if isinstance(value, bool):
            return Text(f"{value}()".upper())
        if isinstance(value, int | float):
            return Text(repr(value).removesuffix(".0").upper())
        pieces = []
        for is_printable, run in groupby(str(value), str.isprintable):
            if is_printable:
                plain = re.findall(f".{{1,{MAX_STRING}}}", "".join(run))
                pieces += ['"' + piece.replace('"', '""') + '"' for piece in plain]
            else:
                pieces += [f"{'CHAR' if c.isascii() else self.unichar}({ord(c)})" for c in run]
        return Text("&".join(pieces) or '""')

    def function(self, op: Operator) -> str:
        if op.opaque is not None:
            raise FormulaError(
                f'the operator "{op.name}" is a torch function with no formula, so a spreadsheet '
                "cannot compute it; define it by a formula"
            )
        return op.name.upper()

    def number(self, digits: str) -> Text:
        return Text(digits.removesuffix(".0").upper())

    def numeric(self, text: Text) -> Text:
        """To a spreadsheet, TRUE is more than any number."""
        return Text(f"IF({text.text},1,0)") if text.is_mask else text

    def apply(self, op: Operator, *arguments: Text) -> Text:
        pairs = zip(arguments, op.takes, strict=True)
        parts = [part if kind == BOOLEAN else self.numeric(part) for part, kind in pairs]
        return self.fitted(super().apply(op, *parts)._replace(is_mask=op.gives == BOOLEAN))

    def _symbolic(self, symbol: str, arity: int) -> Rule:
        rule = super()._symbolic(symbol, arity)
        return rule._replace(template=rule.template.replace(" ", ""))

    def _first(self, tests: Sequence[Text], values: Sequence[Text], otherwise: Text) -> Text:
        cases = reversed(list(zip(tests, values, strict=True)))
        return reduce(lambda rest, case: self.apply(_IF, *case, rest), cases, otherwise)


def excel_cells(model: Subject) -> dict[str, str]:
    """By column, the cell from which `excel_line` takes it."""
    return {each.name: f"{column_letters(i)}2" for i, each in enumerate(inputs_of(model))}


def excel_line(model: Subject, digits: int | None = None) -> str:
    """A formula over the cells of row 2. Tabs part those of a team, so each is pasted to a cell."""
    cells = dict(zip(inputs_of(model), excel_cells(model).values(), strict=True))
    results = Excel(model, model.result.best.expression, digits).results(cells, {})
    return "\t".join(f"={each.text}" for each in results) + "\n"
