"""Formulas for spreadsheets, recalculated by LibreOffice in one go and compared with predict."""

import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.formula.translate import Translator

from export_cases import HOSTILE, NAMES, X, formulas, hostile_formula, wrapped
from sample_models import classifier_of, grouped_model, model_of, team_of, with_members
from torchgp import Expression, FormulaError, Operator, excel_cells, load
from torchgp.export import workbook
from torchgp.language.operators import OPERATORS
from torchgp.language.transform import Transform

ROWS = pd.DataFrame({"a": [0.5, 2.0, -1.5, 3.0], "b": [1.0, -2.0, 0.25, 4.0]})
CELL_LIKE = ["c1", "R", "C", "r", "x0", "AB12", "rate", "Rate", "TRUE", "R1C1", "sum", "t"]
AWKWARD = ["a*", "ab", 'say "x"', "=1+1", "007", "0.5", "3", "two\nlines", "x" * 300]


def grouped(labels):
    groups = {label: (place + 1.0, -0.1 * place) for place, label in enumerate(labels)}
    rows = pd.DataFrame({"a": np.arange(len(labels)) / 2, "b": 1.0, "batch": labels[::-1]})
    return with_members(grouped_model(), groups=groups), rows


def weighed(names):
    formula = " + ".join(f'{place + 1.23456}*"{name}"' for place, name in enumerate(names))
    values = np.random.default_rng(0).uniform(size=(2, len(names)))
    return model_of(formula, variables=names), pd.DataFrame(values, columns=names)


def encoded():
    variables = ("colour=blue", "colour=red", "a", "day [days]", "age [days]")
    model = model_of('2*"colour=red" + a*"age [days]" + "day [days]"/7', variables=variables)
    days = [datetime(2024, 3, day, 6) for day in (1, 2, 3, 4)]
    columns = {"colour": ["red", "Red ", "blue", "green"], "a": ROWS.a, "day": days}
    rows = pd.DataFrame(columns | {"age [days]": ROWS.b})
    return replace(model, encoded=("colour", "day")), rows


def transformed():
    transform = Transform(Expression.parse("log(y)"), Expression.parse("exp(y)"))
    model = model_of("exp(0.5 + -0.25*a)")
    return with_members(model, transform=transform, names=("c", "-k")), ROWS


KINDS = {
    "plain": (model_of("3.14159*exp(-a**2) - -1.5e-07*b"), ROWS),
    "constant": (model_of("2.34567"), ROWS),
    "team": (team_of("f(a)*b; a < b where f(x) = x**2 + 0.5"), ROWS),
    "two classes": (classifier_of("400*a - b", classes=("=no", 'y"es')), ROWS),
    "truth": (classifier_of("a - b", classes=(False, True)), ROWS),
    "three classes": (classifier_of("a; b; 0.75", classes=(3, 5, 7)), ROWS),
    "groups": grouped(AWKWARD),
    "groups by case": grouped(["a", "A", "b"]),
    "encoded": encoded(),
    "left side": transformed(),
    "names": weighed(CELL_LIKE),
}
#: Past what one cell holds.
LARGE = {
    "deep": (model_of("sin(" * 120 + "a" + " + b)" * 120), ROWS),
    "many groups": grouped([f"g{place}" for place in range(80)]),
    "many classes": (
        classifier_of("; ".join(f"sin({k}*a)" for k in range(70)), classes=range(70)),
        ROWS,
    ),
}
FORMULAS = formulas(30)


def add_sheet(book, title, model, rows):
    """The model's line, pasted beside the rows and filled down."""
    sheet, line = book.create_sheet(title), model.export("excel")
    assert line.count("\n") == 1
    for row, values in enumerate(rows.values.tolist(), 2):
        for column, value in enumerate(values, 1):
            cell = sheet.cell(row, column, value)
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
        for column, text in enumerate(line[:-1].split("\t"), len(values) + 1):
            sheet.cell(row, column, Translator(text, "A2").translate_formula(f"A{row}"))


@pytest.fixture(scope="module")
def recalculated(tmp_path_factory):
    """By file and sheet, the rows of values."""
    if not (office := shutil.which("soffice")):
        pytest.skip("needs LibreOffice")
    folder, book = tmp_path_factory.mktemp("books"), openpyxl.Workbook()
    for place, formula in enumerate(FORMULAS):
        add_sheet(book, str(place), wrapped(formula), pd.DataFrame(X, columns=NAMES))
    for title, (model, rows) in KINDS.items():
        add_sheet(book, title, model, rows[list(excel_cells(model))])
    book.save(folder / "lines.xlsx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workbook, "SPARE_ROWS", 1)
        for title, (model, rows) in (KINDS | LARGE).items():
            rows.to_parquet(folder / "rows.parquet")
            model.save_workbook(folder / f"{title}.xlsx", folder / "rows.parquet")
        wrapped(hostile_formula()).save_workbook(folder / "hostile.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    convert = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", folder / "out"]
    subprocess.run([*convert, *folder.glob("*.xlsx")], check=True, capture_output=True)
    return {
        path.stem: {s.title: list(s.values) for s in openpyxl.load_workbook(path, data_only=True)}
        for path in folder.glob("out/*.xlsx")
    }


def numbers(cells):
    """An error is NaN."""
    return np.array([[np.nan if isinstance(c, str) else c for c in row] for row in cells], float)


def every_step_is_finite(formula):
    finite = np.ones(len(X), bool)

    def step(op, *arguments):
        nodes = (*(node for each in arguments for node in each), op)
        finite[:] &= np.isfinite(Expression(nodes, NAMES)(X))
        return nodes

    for member in formula.members:
        member.unfold(lambda c: (c,), lambda i: Expression.parse(NAMES[i], NAMES).nodes, step)
    return finite


def test_every_operator_gives_what_predict_does(recalculated):
    assert {op for each in FORMULAS for op in each.nodes} >= set(OPERATORS.values())
    for place, formula in enumerate(FORMULAS):
        found = numbers(row[3:] for row in recalculated["lines"][str(place)][1:])
        expected, nearby = (formula(rows).reshape(len(X), -1) for rows in (X, X * (1 + 1e-13)))
        steady = np.isclose(expected, nearby, 1e-9, 1e-10, equal_nan=True)
        excused = np.isnan(found) & ~every_step_is_finite(formula)[:, None]
        np.testing.assert_allclose(
            *(each[steady & ~excused] for each in (found, expected)),
            1e-8,
            1e-9,
            err_msg=str(formula),
        )


def assert_predicted(cells, model, rows):
    expected = model.predict(rows).reshape(len(rows), -1)[: len(cells)]
    found = [list(row[: expected.shape[1]]) for row in cells]
    if model.classes:
        assert found == expected.tolist()
    else:
        np.testing.assert_allclose(numbers(found), expected, 1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the colour that is new
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_model_in_one_line(recalculated, kind):
    model, rows = KINDS[kind]
    cells = [row[len(excel_cells(model)) :] for row in recalculated["lines"][kind][1:]]
    assert len(cells) == len(rows)
    assert_predicted(cells, model, rows)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS | LARGE)
def test_each_kind_of_model_as_a_workbook(recalculated, kind):
    (model, rows), book = (KINDS | LARGE)[kind], recalculated[kind]
    head, *table = book["Table"]
    first = head.index(model.target if model.classes else model.outputs[0])
    assert len(table) == (len(rows) + 1 if first else 1)
    assert not first or not any(table[-1])  # it waits for inputs
    cells = [row[first:] for row in table[: len(rows)]]
    assert_predicted(cells, model, rows)
    if model.classes:
        shares = numbers(row[1 : 1 + len(model.classes)] for row in cells)
        np.testing.assert_allclose(shares, model.predict_proba(rows), 1e-12, 1e-300)
    titles = [row[0] for row in book["Model"]]
    assert_predicted([[row[1] for row in book["Model"][titles.index("Result") + 1 :]]], model, rows)


def test_names_stay_text(recalculated):
    head, result = recalculated["hostile"]["Table"][0], recalculated["hostile"]["Model"][-1][1]
    assert set(filter(str.isprintable, HOSTILE)) <= set(head)
    assert result == pytest.approx(hostile_formula()(np.ones((1, len(HOSTILE))))[0])


def test_a_workbooks_formulas_read_by_names(tmp_path):
    transformed()[0].save_workbook(tmp_path / "m.xlsx")
    book = openpyxl.load_workbook(tmp_path / "m.xlsx")
    cells = {name: book["Model"][each.value[6:]].value for name, each in book.defined_names.items()}
    assert cells == {"a": 1, "c_": 0.5, "k": 0.25, "y": "=EXP(c_-k*a)"}
    assert book["Table"]["B3"].value == '=IF(COUNTA(A3:A3)<1,"",EXP(c_-k*A3))'


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("3*exp(-a**2)", "=3*EXP(-(A2^2))"),
        ("(-a)**b**2", "=(-A2)^(B2^2)"),
        ("2.377 - -7.9e-05*log(b)", "=2.377+7.9E-05*LN(B2)"),
        ("(a < b)*pi", "=IF(A2<B2,1,0)*PI()"),
    ],
)
def test_a_line_reads_as_typed_by_hand(text, line):
    assert model_of(text).export("excel") == line + "\n"


def test_what_no_cell_can_compute_is_refused():
    for model, _ in LARGE.values():
        with pytest.raises(FormulaError, match=r"--out model\.xlsx"):
            model.export("excel")
    opaque = Operator("gamma", 1, lambda a: a.lgamma())
    with pytest.raises(FormulaError, match="torch function"):
        model_of("gamma(a)", operators=[opaque]).export("excel")


def test_a_file_remembers_which_columns_were_encoded(tmp_path):
    encoded()[0].save(tmp_path / "model.json")
    cells = excel_cells(load(tmp_path / "model.json"))
    assert cells == {"colour": "A2", "a": "B2", "day": "C2", "age [days]": "D2"}
