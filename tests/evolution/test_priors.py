import numpy as np
import pytest
import torch

from oracle import inputs
from searching import best, search
from torchgp import FormulaError, Operator, Population, Regression, Search, Settings, SettingsError
from torchgp.engine.grammar import with_fixed_exponents
from torchgp.evolution.priors import build_grammar

X = inputs(150, 1, 3)
x, t, m = X.T
NAMES = ["x", "t", "m"]
UNITS = {"x": "km", "t": "s", "m": "kg", "y": "J"}


def problem(y):
    return Regression(X, y, variables=NAMES)


def allowed(text, **settings):
    grammar = build_grammar(problem(x), Settings(**settings), torch.device("cpu"))
    parsed = Population.parse([text], NAMES, operators=grammar.vocabulary.defined).expressions()
    programs = with_fixed_exponents(Population.of(parsed, grammar.vocabulary, "cpu"))
    return bool(grammar.within_limits(programs))


def test_a_guess_is_refined_and_kept():
    y = np.sin(7.3 * x * t + np.exp(0.9 * m))
    member = best(problem(y), 1, guess="sin(7.25*x*t + exp(0.91*m))")
    assert str(member.expression) == "sin(7.3*x*t + exp(0.9*m))"


def test_a_template_is_filled_in():
    member = best(
        problem(x**2 * np.exp(-0.7 * t) + np.sin(m)), 20, template="f(x)*exp(-k*t) + g(m)"
    )
    assert str(member.expression) == "f(x)*exp(-0.7*t) + g(m) where f(x) = x**2; g(m) = sin(m)"


def test_a_blank_may_be_called_twice_and_with_more_arguments_than_there_are_columns():
    template = "f(x0, 2*x0) - k*f(1, x0)"
    member = best(Regression(X[:, :1], 2 * x * x - 3 * x), template=template, operators="add mul")
    assert member.loss < 1e-20 and "where f(a, b) =" in str(member.expression)


def test_a_named_constant_is_recognised_and_printed_by_name():
    assert str(best(problem(4.905 * t**2), constants={"g": 9.81}).expression) == "0.5*g*t**2"


@pytest.mark.parametrize(
    "function", [lambda a: (-a * a).exp(), torch.digamma], ids=["traced", "opaque"]
)
def test_a_search_uses_a_users_operator(function):
    y = t * function(torch.tensor(x)).numpy()
    found = search(problem(y), operators=["add", "mul", Operator("own", 1, function)])
    assert str(found.result().best.expression) == "t*own(x)"
    assert found.backend == ("torch" if function is torch.digamma else "numba")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((3, lambda a, b: a), "fails on 3 tensor.*takes 2"),
        ((1, torch.atan2), "fails on 1 tensor"),
        ((1, lambda a: a.sum()), "shape"),
        ((1, lambda a: a - a.mean()), "element by element"),
    ],
)
def test_an_operator_is_tried_when_it_is_declared(arguments, cause):
    with pytest.raises(FormulaError, match=f'"own".*{cause}'):
        Operator("own", *arguments)


@pytest.mark.parametrize(
    ("settings", "good", "bad"),
    [
        ({"nesting": {"sin": {"sin": 0}}}, "sin(x)*sin(cos(t))", "sin(1 + sin(x))"),
        ({"nesting": {"exp": {"cos": 1}}}, "cos(exp(cos(x) + cos(t)))", "exp(cos(cos(x)))"),
        ({"argument_size": {"pow": {2: "constant"}}}, "(x + t)**1.5", "1.5**x"),
        ({"argument_size": {"/": {2: 3}}}, "(x + t + m)/(x + t)", "x/sin(x + t)"),
        ({"complexity": {"sin": 4, "constant": 2}, "max_size": 7}, "sin(x)*t", "sin(x)*2"),
        ({"units": UNITS}, "m*(x/t)**2 + 2*m*sin(3*t)", "m*(x/t)**2*sin(t)"),
        ({"units": UNITS}, "2*(x + 3*t)", "2*(x + t)"),
        ({"units": UNITS, "unitless_constants": True}, "2*m*x*sqrt(x**2/t**4.0)", "2*m*x"),
        ({"units": UNITS, "define": "if lt"}, "if(x < 2, 3*t, 2*m)", "2*if(x < t, m, m)"),
        ({"units": UNITS, "define": "if lt"}, "2*if(x < 1, m, m)", "2*if(x < 1, m, t)"),
    ],
)
def test_rules_tell_formulas_apart(settings, good, bad):
    assert allowed(good, **settings) and not allowed(bad, **settings)


def test_every_returned_formula_keeps_to_the_rules():
    rules = {"nesting": {"sin": {"sin": 0}}, "validator": lambda programs: programs.sizes != 4}
    rules |= {"operators": "add mul sin"}
    front = search(problem(np.sin(3 * np.sin(2 * x)) * t), 5, **rules).result().front
    assert len(front) > 3 and all(allowed(member.expression, **rules) for member in front)


def test_units_give_the_law_through_heavy_noise():
    rules = {"units": UNITS, "unitless_constants": True}
    y = 0.5 * m * (x / t) ** 2 * np.random.default_rng(0).lognormal(0, 0.5, 150)
    front = search(problem(y), 2, **rules).result().front
    assert all(allowed(member.expression, **rules) for member in front)
    assert np.ptp(front[0].expression(X) / (m * (x / t) ** 2)) < 1e-9


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"units": {"x": "metrez"}}, 'unknown unit "metrez" for "x"'),
        ({"units": {"x": "m**9**9**9"}}, "powers too high"),
        ({"units": {"z": "m"}}, 'unknown column "z"'),
        ({"units": {"x": "degC"}, "unitless_constants": True}, "zero is arbitrary"),
        ({"guess": "2*speed"}, 'unknown variable "speed"'),
        ({"guess": "erf(x)"}, '"erf" is not among'),
        ({"guess": "x + t", "max_size": 2}, "max_size"),
        ({"template": "x*t"}, "no function or constant"),
        ({"template": "f(x) + f(x, t)"}, "takes 1 argument"),
        ({"nesting": {"sine": {"sin": 0}}}, 'did you mean "sin"'),
        ({"mutations": "hoists"}, 'did you mean "hoist"'),
        ({"constants": {"x": 1}}, "name of a column"),
        ({"operators": "add if"}, '"if" needs the type "boolean"'),
        ({"operators": "add lt"}, "nothing takes"),
        ({"define": Operator("norm", 1, abs, takes=("vector",))}, '"norm" needs the type "vector"'),
    ],
)
def test_a_mistake_is_named_before_the_search(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        Search(problem(x), Settings(**settings))
