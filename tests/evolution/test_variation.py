import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from oracle import evaluate, inputs
from torchgp.evolution.breeding import Brood, groom, guided_children
from torchgp.evolution.chance import Chance
from torchgp.evolution.environment import Environment
from torchgp.evolution.generation import start
from torchgp.evolution.initialise import random_trees
from torchgp.evolution.selection import ranks, tournament
from torchgp.evolution.variation import MUTATIONS, Variation, crossover
from torchgp.language.operators import OPERATORS, Operator
from torchgp.problems.regression import Regression
from torchgp.settings import Settings

CPU = torch.device("cpu")
X = inputs(40)
SETTINGS = st.builds(
    Settings,
    operators=st.lists(st.sampled_from(list(OPERATORS)), min_size=1)
    | st.just(["add", "mul", "sin"]),
    max_size=st.integers(1, 30),
    max_depth=st.integers(1, 8),
    seed=st.integers(0, 1000),
    population_size=st.just(24),
    library_size=st.just(40),
    invented_terms=st.just(20),
    guided_sites=st.just(8),
)


def environment(chosen):
    return Environment(Regression(X, X[:, 0] * X[:, 1] + X[:, 2] ** 2), chosen, chosen.seed)


def groomed(brood, env):
    brood, _, fits = groom(brood, start(env), env)
    assert_well_formed(brood.programs)
    return brood.programs[fits]


def assert_well_formed(programs):
    assert not programs.constants[~programs.is_constant].any()
    assert ((programs.codes != 0) == (programs.positions < programs.sizes[:, None])).all()
    for expression in programs.expressions():
        assert evaluate(expression, X).shape == (len(X),)


def assert_allowed(programs, chosen):
    assert_well_formed(programs)
    for expression in programs.expressions():
        assert expression.size <= chosen.max_size and expression.depth <= chosen.max_depth
        assert {n.name for n in expression.nodes if isinstance(n, Operator)} <= set(
            chosen.operators
        )


@pytest.mark.parametrize("name", [*MUTATIONS, "crossover"])
@settings(max_examples=20)
@given(chosen=SETTINGS)
def test_every_variation_gives_well_formed_trees_within_the_limits(name, chosen):
    env, chance = environment(chosen), Chance(CPU, chosen.seed)
    parents = start(env).population
    assert_allowed(parents, chosen)
    variation = Variation(env.grammar, chance, torch.ones(3), lambda t: t.evaluate(X).abs().mean(1))
    if name == "crossover":
        broods = crossover(parents[:12], parents[12:], variation)
    else:
        broods = [MUTATIONS[name][0](parents, variation)]
    for children in broods:
        assert_well_formed(children)
        assert_allowed(groomed(Brood(children, children.sizes * 0), env), chosen)


@settings(max_examples=30)
@given(SETTINGS)
def test_guided_children_are_well_formed_and_within_the_limits(chosen):
    env = environment(chosen)
    for brood in guided_children(start(env), env, Chance(CPU, chosen.seed)):
        assert_well_formed(brood.programs)
        assert_allowed(groomed(brood, env), chosen)


def test_full_grow_and_ramped_trees_have_their_shapes():
    grammar = environment(Settings(operators=["add", "mul"], seed=0)).grammar

    def sizes(method):
        return set(
            random_trees(300, 4, method, grammar, torch.ones(3), Chance(CPU, 0)).sizes.tolist()
        )

    assert sizes("full") == {15}
    assert sizes("grow") == sizes("ramped") == {3, 5, 7, 9, 11, 13, 15}


def test_what_is_not_finite_ranks_last_and_copies_next_to_last():
    loss = torch.tensor([[1.0, torch.nan, 0.0, 1.0, 2.0]], dtype=torch.float64)
    rank = ranks(loss, torch.tensor([[1.0, 0.0, 3.0, 2.0, 4.0]]))
    assert rank[0].argsort(stable=True).tolist() == [0, 2, 4, 3, 1]


def test_a_tournament_stays_on_its_island():
    homes, rank = torch.tensor([0, 0, 0, 1, 1]), torch.tensor([2, 0, 1, 5, 4])
    assert tournament(rank, homes, torch.tensor([1, 0]), 50, Chance(CPU, 0)).tolist() == [4, 1]
