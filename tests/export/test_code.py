"""Each executable export, run by its own language, equals the formula."""

import ctypes
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import sympy
import torch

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
from torchgp import Expression, FormulaError, Operator, export_model, to_sympy
from torchgp.language.nodes import Variable
from torchgp.language.operators import OPERATORS, BuiltIn

CODE = ("numpy", "jax", "c", "sympy")
WIDE = np.random.default_rng(1).uniform(1, 2, (5, len(HOSTILE)))
DEEP = Expression((Variable(0), *(OPERATORS["cbrt"], OPERATORS["tanh"]) * 300), NAMES)
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def run_python(model, to):
    names = {}
    exec(compile(export_model(model, to).encode(), to, "exec"), names)
    return names


def compiled(models, folder):
    """One library, in which the function of each model is `formula` and its position."""
    # A translation unit for each would cost a run of the compiler for each.
    own = re.compile(r"\b(formula\w*|gp_\w+|nan_m\w+)\b")
    sources = (own.sub(rf"\1_{i}", export_model(model, "c")) for i, model in enumerate(models))
    (folder / "all.c").write_text("".join(sources), encoding="utf-8")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "all.c", "-o", "all.so", "-lm"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "all.so"))


def run_c(function, X, members):
    function.restype, y = ctypes.c_double, np.empty(members)
    if members == 1:
        return np.array([function(row.ctypes) for row in X])
    return np.array([(function(row.ctypes, y.ctypes), y.copy())[1] for row in X])


def assert_sympy_same(formula, expression, X=X):
    """SymPy computes in complex numbers, so only where each step of the formula is defined."""
    symbols = [sympy.Symbol(name) for name in expression.variables]
    parts = formula if isinstance(formula, sympy.Tuple) else [formula]
    for part, member in zip(parts, expression.members, strict=True):
        if (rows := defined_rows(member, X)).size:
            function = sympy.lambdify(symbols, part, ["scipy", "numpy"], dummify=True)
            with np.errstate(all="ignore"):
                values = np.full(len(rows), function(*rows.T), float)
            assert_same(values, member, rows)


def defined_rows(expression, X):
    def step(op, *arguments):
        nodes = (*(node for each, _ in arguments for node in each), op)
        defined = np.abs(Expression(nodes, expression.variables)(X)) < 1e6
        needed = arguments[:1] if op.name == "if" else arguments
        return nodes, np.all([defined, *(rows for _, rows in needed)], 0)

    everywhere = np.ones(len(X), bool)
    _, rows = expression.fold(
        lambda value: ((value,), everywhere), lambda i: ((Variable(i),), everywhere), step
    )
    return X[rows]


def test_numpy():
    for expression in [*formulas(300), DEEP]:
        assert_same(run_python(wrapped(expression), "numpy")["formula"](X), expression)


def test_jax_under_jit():
    jax = pytest.importorskip("jax")
    cases = formulas(4)
    with jax.enable_x64():
        functions = [run_python(wrapped(each), "jax")["formula"] for each in cases]
        results = jax.jit(lambda X: [each(X) for each in functions])(X)
    for values, expression in zip(results, cases, strict=True):
        assert_same(values, expression)


@needs_compiler
def test_c(tmp_path):
    cases = [*((each, X) for each in (*formulas(300), DEEP)), (hostile_formula(), WIDE)]
    library = compiled([wrapped(expression) for expression, _ in cases], tmp_path)
    for index, (expression, rows) in enumerate(cases):
        values = run_c(library[f"formula_{index}"], rows, len(expression.members))
        assert_same(values, expression, rows)


def test_sympy_as_a_script_and_as_an_object():
    for expression in formulas(40):
        if all(defined_rows(member, X).size for member in expression.members):
            assert_sympy_same(run_python(wrapped(expression), "sympy")["formula"], expression)
            assert_sympy_same(to_sympy(expression), expression)


def test_names_are_harmless_in_python():
    expression = hostile_formula()
    model = wrapped(expression, outputs=("y\nraise SystemExit",))
    assert_same(run_python(model, "numpy")["formula"](WIDE), expression, WIDE)
    formula = run_python(model, "sympy")["formula"]
    assert {symbol.name for symbol in formula.free_symbols} == set(HOSTILE)
    assert_sympy_same(formula, expression, WIDE)


def test_the_wrong_number_of_columns_is_refused():
    formula = run_python(wrapped(Expression.parse("a", NAMES)), "numpy")["formula"]
    with pytest.raises(ValueError, match=r"\(rows, 3\)"):
        formula(X.T)


def test_groups_in_numpy():
    model, t = grouped(), X[:4, :1]
    names = run_python(model, "numpy")
    labels = [*names["GROUPS"]] * 2
    each_row = [names["GROUPS"][label] for label in labels]
    np.testing.assert_array_equal(names["formula"](t, each_row), model.predict(t, labels))
    np.testing.assert_array_equal(
        names["formula"](t, names["GROUPS"]["=2"]), model.for_group("=2").predict(t)
    )


@needs_compiler
def test_groups_in_c(tmp_path):
    library = compiled([model := grouped()], tmp_path)
    table = (ctypes.c_double * 2 * 2).in_dll(library, "formula_groups_0")
    library.formula_0.restype = ctypes.c_double
    value = library.formula_0(X[5].ctypes, table[1])
    assert value == pytest.approx(model.predict(X[5:6, :1], ["=2"])[0], rel=1e-14)


@pytest.mark.parametrize("to", CODE)
def test_a_classifier_says_what_its_outputs_mean(to):
    two = wrapped(Expression.parse("a", NAMES), task="classification", classes=("no", "yes"))
    assert 'log odds of "yes"' in export_model(two, to)
    three = wrapped(Expression.parse("a; b; c", NAMES), task="classification", classes=(1, 2, 3))
    assert re.search(r'"1".*"2".*"3".*softmax', export_model(three, to), re.DOTALL)


@pytest.mark.parametrize("to", CODE)
def test_a_function_is_written_once(to):
    expression = Expression.parse("f(a) - f(b) where f(x) = 1.25*x", NAMES)
    code = [
        line for line in export_model(wrapped(expression), to).split("\n") if "where" not in line
    ]
    assert "".join(code).count("1.25") == 1


@pytest.mark.parametrize("to", CODE)
def test_an_opaque_operator_is_refused(to):
    expression = Expression.parse("lgamma(a)", NAMES, [Operator("lgamma", 1, torch.lgamma)])
    with pytest.raises(FormulaError, match=r'"lgamma".*to_torch'):
        export_model(wrapped(expression), to)


@needs_compiler
def test_a_new_built_in_needs_only_its_record(monkeypatch, tmp_path):
    for op in (
        BuiltIn("log1p", 1, lambda a: a.log1p()),
        BuiltIn("softplus", 1, lambda a: (1 + a.exp()).log()),
    ):
        monkeypatch.setitem(OPERATORS, op.name, op)
    expression = Expression.parse("log1p(softplus(a))", NAMES)
    assert_same(run_python(wrapped(expression), "numpy")["formula"](X), expression)
    assert_same(run_c(compiled([wrapped(expression)], tmp_path).formula_0, X, 1), expression)
    assert "softplus" in export_model(wrapped(expression), "latex")


@pytest.mark.parametrize("value", [0.0004, 0.1 + 0.2, 1e23, -6.02214076e-123, 5e-324])
def test_constants_are_exact_unless_rounded(value):
    model = wrapped(replace(Expression.parse("1", NAMES), nodes=(value,)))
    assert run_python(model, "numpy")["formula"](X)[0] == value
    assert repr(float(f"{value:.2g}")) in export_model(model, "c", digits=2)
