from pathlib import Path

import openpyxl
import pytest

from sample_models import model_of


@pytest.fixture
def export(command):
    model_of("2*a*exp(-b**2)").save("model.json")
    Path("rows.csv").write_text("b;a\n0,5;1\n;2\n")
    return lambda *words: command("export", "model.json", *words)


def test_the_line_comes_with_the_cells_that_it_takes(export):
    assert export("--to", "excel") == (
        0,
        "=2*A2*EXP(-(B2^2))\n",
        "note: it takes a in A2, b in B2\n",
    )


def test_a_workbook_holds_the_rows_and_replaces_no_file_unasked(export):
    assert export("--out", "m.xlsx", "--data", "rows.csv") == (0, "m.xlsx\n", "")
    rows = [row[:2] for row in openpyxl.load_workbook("m.xlsx")["Table"].values]
    assert rows[:3] == [("a", "b"), (1, 0.5), (2, None)]
    assert "--overwrite" in export("--out", "m.xlsx").err
    assert export("--to", "excel", "--out", "m.xlsx", "--overwrite").code == 0


def test_text_goes_to_a_file_too(export):
    export("--to", "latex", "--out", "f.tex")
    assert Path("f.tex").read_text() == export("--to", "latex").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--to"),
        ("--to c --out m.xlsx", "would be a workbook"),
        ("--to excel --out m.xls", "ends in .xlsx"),
        ("--to excel --data rows.csv", "--out model.xlsx"),
        ("--out no/m.xlsx", "cannot save"),
        ("--to c --out no/m.c", "No such file"),
    ],
)
def test_mistakes_are_named(export, words, message):
    code, out, err = export(*words.split())
    assert (code, out) == (2, "") and message in err


def test_a_fit_remembers_its_raw_columns(command):
    rows = (
        f"{colour},{a},{a + 5 * (colour == 'red')}" for a in range(6) for colour in ("red", "tan")
    )
    Path("t.csv").write_text("\n".join(["colour,a,y", *rows]))
    command("fit", "t.csv", "--encode", "colour", "--generations", 1, "--n-jobs", 1, "--out", "run")
    assert "colour in A2, a in B2" in command("export", "run", "--to", "excel").err


def test_a_tuned_formula_keeps_its_raw_columns_groups_and_names(command):
    cases = [(c, run, a) for c in ("red", "tan") for run in (1, 2) for a in (1, 2, 3)]
    rows = (f"{c},{run},{a},{(run * a + (c == 'red')) ** 2 + a % 2 / 10}" for c, run, a in cases)
    Path("t.csv").write_text("\n".join(["colour,run,a,y", *rows]))
    options = "--encode colour --group run --shared d --starts 5 --n-jobs 1 --out m.json"
    assert command("tune", 'sqrt(y) = k*a + d*"colour=red"', "t.csv", *options.split()).code == 0
    assert command("export", "m.json", "--to", "excel").err.count(" in ") == 3
    assert 'TRIM(B2)="tan"' in command("export", "m.json", "--to", "excel").out
    latex = command("export", "m.json", "--to", "latex-equation").out
    assert r"\sqrt{y} = k a + d" in latex and latex.count(r"\pm") == 3
