"""Formulas are shown as a person would write them."""

import html
import math
import re
from pathlib import Path

from sample_models import model_of
from torchgp import Expression

WHOLE = "exp(-2.5*a + b)/(1 - -0.5*exp(-2.5*a + b))"
SHORT = "u/(1 + 0.5*u) where u = exp(-2.5*a + b)"


def test_a_repeated_part_is_shown_once_and_json_keeps_one_formula(command):
    model_of(WHOLE).save("model.json")
    shown = command("show", "model.json").out
    assert SHORT in shown and "y = u/(1 + 0.5*u)\nwhere u = exp(-2.5*a + b)\n" in shown
    formula = command("show", "model.json", "--json").json["formula"]
    assert formula == WHOLE.replace("- -", "+ ") == str(Expression.parse(SHORT))


def test_the_report_typesets_it_once(command):
    model_of(WHOLE).save("model.json")
    page = Path(command("report", "model.json").out.strip()).read_text(encoding="utf-8")
    [typeset] = re.findall("<math.*?</math>", page)
    assert typeset.count("<mn>2.5</mn>") == 1 and "where" in html.unescape(typeset)


def test_tune_writes_signs_as_by_hand(command):
    rows = (f"{t},{math.exp(-2 * t) + 0.5}" for t in (0, 0.5, 1, 2))
    Path("t.csv").write_text("\n".join(["t,y", *rows]))
    words = ("tune", "exp(-k*t) - c", "t.csv", "--fix", "k=2", "--init", "c=1", "--n-jobs", 1)
    assert "y = exp(-2*t) + 0." in command(*words).out
