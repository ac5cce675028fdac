"""The exports that are read rather than run, and the command."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from export_cases import (
    HOSTILE,
    NAMES,
    X,
    assert_same,
    formulas,
    grouped,
    hostile_formula,
    wrapped,
)
from sample_models import model_of
from torchgp import Expression, SettingsError, export_model, to_latex
from torchgp.export.formats import FORMATS
from torchgp.export.mathml import MathML
from torchgp.export.spreadsheet import as_text, from_text
from torchgp_cli.commands.export import FORMATS as HELP


@pytest.mark.parametrize(
    ("text", "digits", "expected"),
    [
        ("sin(theta)/x0", None, r"\frac{\sin{\left(\theta \right)}}{x_{0}}"),
        ("1.23456789*a", 3, "1.23 a"),
        ("1.23456789*a", None, "1.23456789 a"),
        ('"rh %"', None, r"\mathrm{rh\ \%}"),
        ("flow_rate", None, r"\mathrm{flow\_rate}"),
        ("alarm*θ", None, r"\mathrm{alarm} \cdot \theta"),
        ("x1 + x_1", None, r"\mathrm{x1} + \mathrm{x\_1}"),
        ("a - (b - c)", None, r"a - \left(b - c \right)"),
        ("(-2)**2", None, r"\left(-2 \right)^{2}"),
        ("a + -2*b/c", None, r"a - \frac{2 b}{c}"),
        ("a - -b", None, "a + b"),
        ("a*(-b)*(-2)", None, r"a b \cdot 2"),
        ("-(a + b)*c", None, r"-\left(a + b \right) c"),
        ("a*2*3**b", None, r"a \cdot 2 \cdot 3^{b}"),
        ("2*(1/a)", None, r"2 \cdot \frac{1}{a}"),
        ("(a/b)**2", None, r"\left(\frac{a}{b} \right)^{2}"),
        ("(a**b)**c", None, r"\left(a^{b} \right)^{c}"),
        ("6.674e-11*m", 1, r"7 \cdot 10^{-11} m"),
        ("exp(-pi*t)", None, r"e^{-\pi t}"),
        ("exp(e)", None, r"\exp{\left(e \right)}"),
        (
            "if(a <= 1 and not b, a, 2)",
            None,
            r"\begin{cases} a & \text{if } a \leq 1 \wedge \neg b \\ "
            r"2 & \text{otherwise} \end{cases}",
        ),
        (
            "f(x); 2 where f(a) = a**3",
            None,
            r"\begin{aligned} & f{\left(x \right)} \\ & 2 \\ "
            r"& f{\left(a \right)} = a^{3} \end{aligned}",
        ),
    ],
)
def test_latex(text, digits, expected):
    assert to_latex(Expression.parse(text), digits) == expected


def test_latex_is_linear_in_nested_cube_roots():
    assert to_latex(Expression.parse("cbrt(" * 60 + "a" + ")" * 60)).count("a") == 1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(tmp_path):
    latin = replace(hostile_formula(), variables=[re.sub("Привет|😀", "", n) for n in HOSTILE])
    models = [*map(wrapped, [*formulas(), latin]), grouped()]
    body = [f"\\[{export_model(model, 'latex')}\\]" for model in models]
    body += [
        model.export(to) + "\n" for model in models for to in ("latex-table", "latex-equation")
    ]
    (tmp_path / "all.tex").write_text(
        r"\documentclass{article}\usepackage{amsmath, booktabs}\begin{document}"
        + "\n".join(body)
        + r"\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, check=True, input=b"")


def test_the_table_has_a_row_for_each_formula():
    lines = export_model(model_of("2", "2.345*a", "a*b + 1", pick=1), "latex-table", 2).split("\n")
    assert lines[3] == r"Size & Loss & $R^2$ & Formula \\"
    assert lines[6] == r"\textbf{3} & $0.1$ & $0.9$ & $2.3 a$ \\"


def test_mathml_is_well_formed_and_keeps_names_as_text():
    for expression in formulas():
        assert ElementTree.fromstring(MathML(expression).element()).tag == "math"
    page = ElementTree.fromstring(MathML(hostile_formula()).element())
    assert {"</script><b>", "&lt;", "#1"} <= {each.text for each in page.iter("mi")}


def test_prefix_notation_parses_back():
    assert export_model(model_of("2.5*a + sin(b)"), "prefix") == "add(mul(2.5, a), sin(b))\n"
    for expression in formulas():
        parsed = Expression.parse(export_model(wrapped(expression), "prefix"), NAMES)
        assert_same(parsed(X), expression)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_every_node_and_name():
    def drawn(model):
        source = export_model(model, "graphviz").encode()
        svg = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, check=True)
        return [each.text for each in ElementTree.fromstring(svg.stdout).iterfind(".//{*}text")]

    team = Expression.parse("if(a < 1, f(b), 2); c where f(x) = x**2", NAMES)
    assert sorted(drawn(wrapped(team))) == sorted(
        ["y0", "if", "<", "a", "1", "f", "b", "2", "y1", "c", "f(x)", "square", "x"]
    )
    assert set(filter(str.isprintable, HOSTILE)) <= set(drawn(wrapped(hostile_formula())))
    assert '"=2": c1 = 0.30000000000000004, c2 = -1.5' in drawn(grouped())


def test_the_front_as_csv_and_json():
    model = model_of("-2", '"=1+1"*0.30000000000000004', variables=["=1+1"])
    rows = list(csv.DictReader(io.StringIO(export_model(model, "csv"))))
    assert [row["formula"] for row in rows] == ["'-2", str(model.expression_)]
    assert [row["picked"] for row in rows] == ["False", "True"]
    front = json.loads(export_model(model, "json"))["front"]
    assert [(each["formula"], each["size"], each["loss"]) for each in front] == [
        (str(member.expression), member.size, member.loss) for member in model.front_
    ]


@pytest.mark.parametrize("to", FORMATS)
def test_each_format_has_the_groups_constants_and_is_in_the_help(to):
    text = export_model(grouped(), to, 17)
    assert ("0.30000000000000004" in text) == (to != "latex-table")
    assert to in re.split("[ ,;.]", HELP)


@pytest.mark.parametrize("text", ["=1+1", " @x", "-a", "\t+1", "a-b", "'a", ""])
def test_a_cell_stays_text(text):
    assert not as_text(text).lstrip().startswith(tuple("=+-@"))
    assert from_text(as_text(text)) == text


def test_mistakes_are_named():
    with pytest.raises(SettingsError, match='did you mean "numpy"'):
        export_model(model_of("a"), "nunpy")
    with pytest.raises(SettingsError, match="digits"):
        export_model(model_of("a"), "csv", 0)


def test_the_command_needs_neither_torch_nor_sympy(tmp_path):
    model_of("1.2345*a", "a*b + 1").save(tmp_path / "model.json")
    script = """
import sys
from dataclasses import replace
from torchgp_cli.app import app
for to in sys.argv[1:]:
    app(["export", "model.json", "--to", to, "--size", "3", "--digits", "2"], standalone_mode=False)
assert not {"torch", "sympy"} & set(sys.modules)
"""
    arguments = [sys.executable, "-c", script, *FORMATS]
    done = subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert done.stdout.startswith("1.2 a\n")
