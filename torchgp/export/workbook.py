"""A model as a workbook whose formulas are live: one case by names, and a table of many."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from io import BytesIO
from typing import Any

import xlsxwriter

from torchgp.export.code import plain_word
from torchgp.export.constants import with_names
from torchgp.export.excel import (
    FIRST_DAY_OF_1970,
    Excel,
    Input,
    as_cell,
    column_letters,
    nesting,
)
from torchgp.export.printer import Text
from torchgp.export.subject import Subject, group_constants
from torchgp.language.bands import group_standard_errors
from torchgp.language.expression import Expression
from torchgp.language.named_constants import named_constants, named_form
from torchgp.language.operators import OPERATORS

SPARE_ROWS = 500  # of the table, whose formulas wait for inputs
#: A part past these gets a cell of its own, so that three of them still fit in one.
LONGEST_PART, DEEPEST_PART = 2000, 50
#: Names that a spreadsheet would read as a cell, such as c1 and R, or as a truth value.
_NO_NAME = re.compile(r"[a-z]{1,3}\d+|(r\d*)?(c\d*)?|[rc]\d.*|true|false", re.IGNORECASE)
_ROW = "\0"  # stands for the row's number; no literal holds it
_WIDTH = 18  # characters
_STYLES = {
    "heading": {"bold": True, "bottom": 1},
    "input": {"bg_color": "#FFF8DC"},
    "date": {"bg_color": "#FFF8DC", "num_format": "yyyy-mm-dd hh:mm"},
    "result": {"bold": True},
    "step": {"font_color": "#777777"},
}


class _Steps(Excel):
    """Writes the results as formulas of each other, and of steps that each have a cell."""

    unichar = "_xlfn.UNICHAR"  # as files spell the newer functions

    def __init__(
        self, model: Subject, formula: Expression, digits: int | None, cell: Callable[[int], str]
    ) -> None:
        """`cell` gives the address of the step at a place."""
        super().__init__(model, formula, digits)
        self.cell, self.steps = cell, list[tuple[str, str]]()

    def kept(self, name: str, text: Text) -> Text:
        self.steps.append((name, text.text))
        return Text(self.cell(len(self.steps) - 1), is_mask=text.is_mask)

    def fitted(self, text: Text) -> Text:
        fits = len(text.text) <= LONGEST_PART and nesting(text.text) <= DEEPEST_PART
        return text if fits else self.kept(f"step {len(self.steps) + 1}", text)

    def of_group(self, name: str, column: Input, cell: str) -> Text:
        labels, values = (
            f"Groups!${letters}$2:${letters}${len(column.labels) + 1}"
            for letters in ("A", column_letters(1 + column.variables.index(name)))
        )
        # MATCH would take * and ? in a label for wildcards.
        return Text(f"LOOKUP(2,1/({self.holds(cell, Text(labels), column).text}),{values})")

    def classified(self, scores: Sequence[Text]) -> list[Text]:
        """The class, and then the probability of each."""
        kind = "log odds" if len(scores) == 1 else "score"
        scores = [*map(self.kept, (f"{kind}({name})" for name in self.model.outputs), scores)]
        chosen, scores = super().classified(scores), [Text("0")] * (len(scores) == 1) + scores
        highest = self.call("MAX", *scores)
        shares = [Text(f"EXP({score.text}-{highest.text})") for score in scores]
        total = shares[0]
        for share in shares[1:]:
            total = self.apply(OPERATORS["add"], total, share)
        total = self.kept("sum of odds", total)
        return chosen + [Text(f"{share.text}/{total.text}") for share in shares]


class _Workbook:
    def __init__(self, book: Any, model: Subject, inputs: list[Input], digits: int | None) -> None:
        self.book, self.model, self.inputs, self.digits = book, model, inputs, digits
        self.styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        self.member = with_names(model.result.best)
        self.form, self.constants = named_form(self.member), named_constants(self.member)
        self.outputs = list(model.outputs)
        if model.classes:
            self.outputs = [model.target, *(f"P({label})" for label in model.classes)]
        self.taken: set[str] = set()
        self.names = {name: self._name(name) for name in self.constants}

    def add_case(self, values: Sequence[object]) -> None:
        """The sheet for one case, on which every input, constant and result has a name."""
        sheet, row = self._sheet("Model"), 0

        def add(*cells: object, style: str = "", name: str = "") -> None:
            """The style is the whole row's, or else that of the named cell."""
            nonlocal row
            for place, value in enumerate(cells):
                self._write(sheet, row, place, value, style if place == 1 or not name else "")
            row += 1
            if name:
                self.book.define_name(name, f"=Model!$B${row}")

        heads = [f"score({name})" if self.model.classes else name for name in self.model.outputs]
        heads = [f"log odds({self.model.outputs[0]})"] if len(self.model.classes) == 2 else heads
        for head, member in zip(heads, self.form.members, strict=True):
            add(f"{head} = {member.format(self.digits)}", style="result")
        add()
        add("Input", "Value", style="heading")
        cells = {each: self._name(each.name) for each in self.inputs}
        for (each, name), value in zip(cells.items(), values, strict=True):
            add(each.name, value, style="date" if each.is_date else "input", name=name)
        if self.constants:
            add()
            add("Constant", "Value", "Standard error", style="heading")
        for name, (value, error) in self.constants.items():
            add(name, self._rounded(value), error, name=self.names[name])
        add()
        add("Result", "Value", style="heading")
        first = row + len(self.outputs) + 1
        steps = _Steps(self.model, self.form, self.digits, lambda place: f"B{first + place}")
        for name, text in zip(self.outputs, steps.results(cells, self.names), strict=True):
            add(name, text, style="result", name=self._name(name))
        for name, step in steps.steps:
            add(name, Text(step), style="step")

    def add_table(self, rows: Sequence[Sequence[object]]) -> None:
        """The sheet with a row for each case. A row that lacks an input has empty results."""
        sheet, width = self._sheet("Table"), len(self.inputs)
        cells = {each: column_letters(place) + _ROW for place, each in enumerate(self.inputs)}
        first = width + len(self.outputs)
        steps = _Steps(
            self.model, self.form, self.digits, lambda i: column_letters(first + i) + _ROW
        )
        results = [each.text for each in steps.results(cells, self.names)]
        columns = [*zip(self.outputs, results, strict=True), *steps.steps]
        for place, name in enumerate([*(each.name for each in cells), *(c[0] for c in columns)]):
            self._write(sheet, 0, place, name, "heading")
        sheet.freeze_panes(1, 0)
        for place, each in enumerate(self.inputs):
            sheet.set_column(place, place, _WIDTH, self.styles["date" if each.is_date else "input"])
        for row, values in enumerate(rows, 1):
            for place, value in enumerate(values):
                self._write(sheet, row, place, value)
        filled = f"COUNTA(A{_ROW}:{column_letters(max(width - 1, 0))}{_ROW})"
        for place, (_, text) in enumerate(columns, width):
            text = f'IF({filled}<{width},"",{text})' if width else text
            for row in range(1, 1 + (len(rows) + SPARE_ROWS if width else 1)):
                formula = Text(text.replace(_ROW, str(row + 1)))
                self._write(sheet, row, place, formula, "step" * (place >= first))

    def add_groups(self, groups: Mapping[str, Mapping[str, float]]) -> None:
        """The sheet in which the others look up each group's constants."""
        sheet, names = self._sheet("Groups"), list(next(iter(groups.values())))
        errors = group_standard_errors(self.member)
        known = any(map(any, errors.values()))
        headings = [self.model.group, *names, *(f"{name} standard error" for name in names * known)]
        for place, heading in enumerate(headings):
            self._write(sheet, 0, place, heading, "heading")
        for row, (label, own) in enumerate(groups.items(), 1):
            values = (as_cell(label), *map(self._rounded, own.values()), *errors[label])
            for place, value in enumerate(values):
                self._write(sheet, row, place, value)

    def _sheet(self, title: str) -> Any:
        sheet = self.book.add_worksheet(title)
        sheet.set_column(0, 255, _WIDTH)
        return sheet

    def _name(self, text: str) -> str:
        """A name for a cell that looks like `text`. Names ignore case."""
        word = plain_word(text)
        if _NO_NAME.fullmatch(word):
            word = re.sub(r"(?=\d)|$", "_", word, count=1)
        while word.lower() in self.taken:
            word += "_"
        self.taken.add(word.lower())
        return word

    def _rounded(self, value: float) -> float:
        return value if self.digits is None else float(f"{value:.{self.digits}g}")

    def _write(self, sheet: Any, row: int, place: int, value: object, style: str = "") -> None:
        """Only a `Text` is a formula, whatever a string begins with."""
        look = self.styles.get(style)
        if isinstance(value, Text):  # with no stored result, so that every program computes it
            sheet.write_formula(row, place, f"={value.text}", look, "")
        elif isinstance(value, str):
            sheet.write_string(row, place, value, look)
        elif value is not None:
            sheet.write(row, place, value, look)


def workbook(
    model: Subject, inputs: list[Input], rows: Iterable[Sequence[object]], digits: int | None = None
) -> bytes:
    """An .xlsx file. Each of `rows` has a cell for each of the `inputs`; None is an empty one."""
    file, rows = BytesIO(), list(rows)
    examples = [
        as_cell(each.labels[0]) if each.labels else FIRST_DAY_OF_1970 if each.is_date else 1
        for each in inputs
    ]
    with xlsxwriter.Workbook(file, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheets = _Workbook(book, model, inputs, digits)
        sheets.add_case(next((row for row in rows if None not in row), examples))
        sheets.add_table(rows)
        if groups := group_constants(model, model.result.best):
            sheets.add_groups(groups)
    return file.getvalue()
