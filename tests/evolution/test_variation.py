import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from oracle import evaluate, inputs
from torchgp import Expression, Operator, Population, Regression, Settings
from torchgp.evolution.breeding import Offspring, simplified
from torchgp.evolution.environment import Environment
from torchgp.evolution.generation import start
from torchgp.evolution.guided.children import guided_children
from torchgp.evolution.random_trees import TreeSampler
from torchgp.evolution.randomness import Random
from torchgp.evolution.variation import MUTATIONS, Variation, blend, crossover
from torchgp.language.operators import OPERATORS

CPU = torch.device("cpu")
X = inputs(40)
X[:, 2] = X[:, 2] > 1
REAL = [name for name, op in OPERATORS.items() if op.is_real]
FMA = Operator("fma", 3, lambda a, b, c: a * b + c)
TURN = Operator("turn", 1, lambda a: a * 6.28, gives="angle")
SINE = Operator("sine", 1, lambda a: a.sin(), takes=("angle",))
SMALL = {"population_size": 24, "library_size": 40, "invented_terms": 20, "guided_sites": 8}
PLAIN = st.fixed_dictionaries(
    {
        "operators": st.lists(st.sampled_from(REAL), min_size=1) | st.just(["add", "mul", "sin"]),
        "max_size": st.integers(1, 30),
        "max_depth": st.integers(1, 8),
    }
)
STRUCTURED = st.sampled_from(
    [
        {"operators": ["add", "mul", "if", "lt", "and", "not", FMA], "constants": {"g": 9.81}},
        {"operators": ["if", "or", "gt", "sub"], "output_type": "boolean"},
        {"operators": ["add", "mul", TURN, SINE], "types": {"x1": "angle"}},
        {"operators": ["add", "mul", "sin"], "functions": (1, 4)},
        {"template": "f(x1, x0)*exp(-k*x0) + g(x2) - g(x0 + k)"},
    ]
)
SETTINGS = st.builds(
    lambda own, seed: Settings(**own, **SMALL, seed=seed), PLAIN | STRUCTURED, st.integers(0, 1000)
)


def environment(chosen):
    return Environment(Regression(X, X[:, 0] * X[:, 1] + X[:, 2] ** 2), chosen, chosen.seed)


def variation(env):
    probe = env.scorer.probe(env.table)

    def magnitude(trees):
        return env.values(trees, probe).abs().mean(1)

    return Variation(env.grammar, env.settings, Random(CPU, env.seed), torch.ones(3), magnitude)


def types_of(expression, chosen):
    """The types that each member can give, worked out from the leaves up."""

    def operator(op, *arguments):
        free = {"real", "boolean", "angle"}
        for wanted, given_types in zip(op.takes, arguments, strict=True):
            free &= given_types if wanted == "any" else free
            assert wanted == "any" or wanted in given_types, expression
        return free if op.gives == "any" else {op.gives}

    def variable(index):
        return {chosen.types.get(f"x{index}", "real"), *["boolean"] * (index == 2)}

    return [each.fold(lambda _: {"real"}, variable, operator) for each in expression.members]


def assert_sound(programs, env):
    """Well formed and well typed, with each part keeping to its own variables and functions."""
    architecture = env.grammar.architecture
    assert not programs.constants[~programs.is_constant].any()
    assert ((programs.codes != 0) == (programs.positions < programs.sizes[:, None])).all()
    for individual in programs.expressions():
        assert all(env.settings.output_type in each for each in types_of(individual, env.settings))
        for place, (part, tree) in enumerate(
            zip(architecture.parts, individual.members, strict=True)
        ):
            assert part.arguments is None or set(tree.used_columns) <= set(part.arguments)
            assert not {later.call for later in architecture.parts[place:]} & set(tree.nodes)
        assert evaluate(architecture.present(individual), X).shape == (len(X),)


def assert_allowed_once_simplified(offspring, env):
    assert_sound(offspring.programs, env)
    offspring, fits = simplified(offspring, start(env), env)
    assert_sound(offspring.programs, env)
    # The limits are worked out afresh for every child, so keeping none or all would fail.
    for individual, kept in zip(offspring.programs.expressions(), fits.tolist(), strict=True):
        formula = env.grammar.architecture.present(individual)
        used = {node for node in individual.nodes if isinstance(node, Operator)}
        allowed = used <= set(env.grammar.operators) and formula.size <= env.settings.max_size
        allowed &= formula.depth <= env.settings.max_depth
        assert kept == allowed if env.grammar.architecture.is_plain else kept <= allowed, individual


@pytest.mark.parametrize("name", [*MUTATIONS, "crossover"])
@settings(max_examples=20)
@given(chosen=SETTINGS)
def test_every_variation_gives_sound_programs(name, chosen):
    env = environment(chosen)
    parents = start(env).population
    assert_sound(parents, env)
    if name == "crossover":
        children = crossover(parents[:12], parents[12:], variation(env))
    else:
        children = MUTATIONS[name][0](parents, variation(env))
    assert len(children) == len(parents)
    assert_allowed_once_simplified(Offspring(children, children.sizes * 0), env)


@settings(max_examples=30)
@given(SETTINGS)
def test_guided_children_are_sound(chosen):
    env = environment(chosen)
    for offspring in guided_children(start(env), env, Random(CPU, chosen.seed)):
        assert_allowed_once_simplified(offspring, env)


@settings(max_examples=20)
@given(SETTINGS)
def test_linked_individuals_give_the_values_of_the_formulas_that_users_see(chosen):
    env = environment(chosen)
    programs = start(env).population
    expected = [
        evaluate(env.grammar.architecture.present(each), X) for each in programs.expressions()
    ]
    for found, values in zip(env.scorer.outputs(programs, env.table)[:, 0], expected, strict=True):
        tame = abs(values) < 1e3
        assert found.numpy()[tame] == pytest.approx(values[tame], rel=1e-5, abs=1e-5)


def test_full_grow_and_ramped_trees_have_their_shapes():
    sampler = variation(environment(Settings(operators=["add", "mul"], seed=0)))

    def sizes(method):
        return set(sampler.individuals(300, 4, method).sizes.tolist())

    assert sizes("full") == {15}
    assert sizes("grow") == sizes("ramped") == {3, 5, 7, 9, 11, 13, 15}


@pytest.mark.parametrize(
    ("given", "drawn"),
    [
        ({"constant_range": (0, 9), "integer_constants": True}, set(range(10))),
        ({"constant_range": (2.5, 2.5)}, {2.5}),
        (
            {"constant_sampler": lambda n, rng: 10.0 ** torch.randint(2, (n,), generator=rng)},
            {1, 10},
        ),
    ],
)
def test_constants_are_drawn_as_the_settings_say(given, drawn):
    env = environment(Settings(seed=0, **given))
    programs = TreeSampler(env.grammar, env.settings, Random(CPU, 0), torch.ones(3)).individuals(
        300, 4, "full"
    )
    assert set(programs.constants[programs.is_constant].tolist()) == drawn


def test_blending_mixes_the_constants_of_one_shape_only():
    env = environment(Settings(seed=0))
    parents = Population.parse(["1*x0", "50 + x1", "3*x0"], env.problem.variables)
    first, other, third = (
        each.constants[0] for each in blend(parents, variation(env)).expressions()
    )
    assert other == 50 and first != 1 and third != 3
    assert 0.5 <= min(first, third) <= max(first, third) <= 3.5


def mutants(name, formula):
    """The different children that a mutation makes of many copies, with no rescaling."""
    env = environment(
        Settings(seed=0, rescale=False, operators=["add", "mul", "pow", "sin", "cos"])
    )
    parents = Population.parse([formula] * 300, env.problem.variables)
    return {str(each): each for each in MUTATIONS[name][0](parents, variation(env)).expressions()}


@pytest.mark.parametrize(
    ("name", "formula", "children"),
    [
        (
            "delete",
            "sin(x0*x1) + x2",
            {"x2", "sin(x0*x1)", "x0*x1 + x2", "sin(x0) + x2", "sin(x1) + x2"},
        ),
        ("hoist", "sin(cos(x0))", {"x0", "cos(x0)", "sin(x0)"}),
        ("hoist", "x1", {"x1"}),
        ("round", "1.1*x0**1.6", {"1.1*x0**1.6", "1.1*x0**1.5", "1.1*x0**2.0"}),
    ],
)
def test_a_mutation_makes_all_the_children_that_it_should_and_no_others(name, formula, children):
    assert set(mutants(name, formula)) == children


def test_a_point_mutation_changes_one_node_to_one_of_the_same_arity():
    parent = Expression.parse("sin(x0)*x1", ["x0", "x1", "x2"])
    children = mutants("point", str(parent))
    assert {"cos(x0)*x1", "sin(x0) + x1", "sin(x0)**x1", "sin(x2)*x1"} <= set(children)
    for child in children.values():
        assert sum(a != b for a, b in zip(child.nodes, parent.nodes, strict=True)) <= 1


def test_loosening_adds_constants_and_changes_no_value():
    for child in mutants("loosen", "x0*cos(x1)").values():
        assert child.constants and child(X) == pytest.approx(X[:, 0] * np.cos(X[:, 1]))


def test_new_constants_have_either_sign_and_at_least_one_changes():
    drawn = [tuple(child.constants) for child in mutants("constant", "2*x0 + 3").values()]
    assert (2, 3) not in drawn and 0.1 < np.mean([min(each) < 0 for each in drawn]) < 0.4
