import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from oracle import VARIABLES, evaluate, formulas, inputs, is_steady
from torchgp import Regression, Settings
from torchgp.engine.codes import FIXED, Vocabulary
from torchgp.engine.devices import resolve_backend
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.language.operators import OPERATORS
from torchgp.rewriting.simplify import simplify

CPU = torch.device("cpu")
GRAMMAR = Grammar(
    Vocabulary(VARIABLES), tuple(op for op in OPERATORS.values() if op.is_real), 100, 50, CPU
)
ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "div",
    "add",
    "mul",
    "pow",
    "neg",
    "inv",
    "exp",
    "log",
    "sqrt",
    "square",
)


def simplified(texts, fixed=False, weigh=False):
    programs = Population.parse(texts, VARIABLES)
    if fixed:
        programs = programs.with_nodes(
            programs.codes.masked_fill(programs.is_constant, FIXED), programs.constants
        )
    return simplify(programs, GRAMMAR, resolve_backend("auto", CPU), weigh)


@given(st.lists(formulas(ARITHMETIC, leaves=12), min_size=8, max_size=8), st.booleans())
def test_simplifying_keeps_values_and_never_adds_nodes(expressions, fixed):
    X, programs = inputs(), simplified(expressions, fixed)
    weighted = simplified(expressions, fixed, weigh=True).expressions()
    for before, after, third in zip(expressions, programs.expressions(), weighted, strict=True):
        assert after.size <= before.size
        for each in (after, third) if is_steady(before, X) else ():
            assert np.allclose(evaluate(each, X), evaluate(before, X), atol=1e-7), (before, each)


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("2*(x0*3)/4", "x0*1.5"),
        ("x0 + (2 + 3*4)", "x0 + 14"),
        ("2/x0*3", "6/x0"),
        ("1*x0 + 0", "x0"),
        ("x1*x0**-2", "x1/x0**2"),
        ("log(exp(x0))**0.5", "sqrt(x0)"),
    ],
)
def test_constants_merge_and_identities_go(text, short):
    assert str(simplified([text], fixed=True).expressions()[0]) == short


def test_weights_are_solved_in_one_step_at_any_scale():
    X = inputs()
    y = 3e-25 * X[:, 0] * X[:, 1] - 2e-25 * np.sin(0.7 * X[:, 2]) + 1e-25
    programs = simplified(["x0*x1 - sin(0.7*x2) + 5"], weigh=True)
    scorer = Regression(X, y).scorer(GRAMMAR, programs.backend(), Settings())
    solved = scorer.weigh(programs, scorer.table)
    assert solved.expressions()[0].constants == pytest.approx(
        [3e-25, 0.7, 2e-25, 1e-25], rel=1e-9, abs=0
    )
