import numpy as np
import pytest
import torch

from oracle import inputs
from searching import search
from torchgp import Population, Regression, Search, Settings, SettingsError
from torchgp.evolution import supplied
from torchgp.evolution.offspring import rates
from torchgp.evolution.randomness import Random
from torchgp.evolution.ranking import by_dominators, by_fronts
from torchgp.evolution.selection import Candidates, lexicase, tournament, truncation

X = inputs(60, 1, 3)
PROBLEM = Regression(X, X[:, 0] * np.exp(-0.7 * X[:, 1]) + 0.1 * np.cos(np.arange(60)))
PLAIN = {"guided_sites": 0, "population_size": 40}


def chosen(select, islands, rank=(2, 0, 1, 5, 4), errors=None):
    island_of, rank = torch.tensor([0, 0, 0, 1, 1]), torch.tensor(rank)
    among = Candidates(rank.double(), rank, rank, island_of, lambda: torch.tensor(errors), 50)
    return select(among, torch.tensor(islands), Random(torch.device("cpu"), 0)).tolist()


def test_what_is_not_finite_ranks_last_and_copies_next_to_last():
    loss = torch.tensor([[1.0, torch.nan, 0.0, 1.0, 2.0]], dtype=torch.float64)
    rank = by_dominators(loss, torch.tensor([[1.0, 0.0, 3.0, 2.0, 4.0]]))
    assert rank[0].argsort(stable=True).tolist() == [0, 2, 4, 3, 1]


def test_nsga2_ranks_by_front_and_then_by_loneliness():
    loss = torch.tensor([[9.0, 3.0, 2.9, 0.1, 4.0, torch.inf, 5.0]], dtype=torch.float64)
    order = by_fronts(loss, torch.tensor([[1, 3, 4, 20, 5, 1, 6]]))[0].argsort().tolist()
    assert set(order[:2]) == {0, 3} and order[2:] == [2, 1, 4, 6, 5]


def test_a_tournament_stays_on_its_island():
    assert chosen(tournament, [1, 0]) == [4, 1]


def test_truncation_takes_any_of_the_best():
    assert set(chosen(lambda *arguments: truncation(0.5, *arguments), [0, 1] * 40)) == {1, 2, 4}


def test_lexicase_takes_specialists_and_never_the_merely_average():
    errors = [[0.0, 9.0], [9.0, 0.0], [2.0, 2.0], [2.0, 2.0], [2.0, 2.0]]
    assert set(chosen(lexicase, [0] * 40, errors=errors)) == {0, 1}
    assert set(chosen(lexicase, [1] * 40, errors=errors)) == {3, 4}


def best_first(loss, sizes, count, generator):
    return loss.argsort()[torch.randint(5, (count,), generator=generator)]


@pytest.mark.parametrize("selection", ["tournament", "truncation", "lexicase", "nsga2", best_first])
def test_each_selection_improves_the_population(selection):
    found = search(PROBLEM, 6, selection=selection, **PLAIN)
    assert found.state.loss.median() < 0.5 * PROBLEM.y.var()


def test_a_size_penalty_keeps_programs_small():
    sizes = [
        search(PROBLEM, 8, selection="tournament", size_penalty=p, **PLAIN).state.mean_size
        for p in (0, 0.05)
    ]
    assert sizes[1] < 0.6 * sizes[0]


def test_a_users_children_are_repaired():
    grammar = Search(PROBLEM, Settings(max_size=4, operators="add mul sin", **PLAIN)).scorer.grammar
    parents = Population.parse(["x0"] * 5, PROBLEM.variables)
    made = Population.parse(
        ["x1 + 2", "sin(x1*x2) + x0", "x1*x2", "exp(x1)", "x2"], PROBLEM.variables
    )
    made.codes[2, 0], made.codes[4, 0] = made.codes[2, 2], 9999
    children = supplied.children("mutations", lambda _: made, grammar, parents)
    assert list(map(str, children.expressions())) == ["x1 + 2", "sin(x1*x2)", "x0", "x0", "x0"]


def test_a_users_mutation_and_crossover_make_the_children():
    def doubled(programs, generator):
        calls.append("mutation")
        return programs.codes, 2 * programs.constants

    def swapped(first, second, generator):
        calls.append("crossover")
        return second

    calls = []
    search(PROBLEM, 2, mutations=[doubled], crossover=swapped, **PLAIN)
    assert calls == ["crossover", "mutation"] * 2


@pytest.mark.parametrize(
    "settings",
    [
        {"mutations": [lambda programs, generator: programs[:1]]},
        {"selection": lambda loss, sizes, count, generator: torch.full((count,), -1)},
        {"validator": lambda programs: True},
        {"constant_sampler": lambda count, generator: torch.ones(2)},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_function_that_returns_the_wrong_thing_is_named(settings):
    with pytest.raises(SettingsError, match=f"{next(iter(settings))}: .*must return"):
        search(PROBLEM, 1, **PLAIN | settings)


def test_adaptive_rates_cool_as_the_loss_falls():
    found = Search(
        PROBLEM, Settings(adaptive=True, tournament_size=8, generations=4, seed=0, **PLAIN)
    )
    early, late = rates(found.state, found._env), rates(list(found)[-1], found._env)
    assert early[0] > late[0] and early[1] < late[1]


def test_a_search_extends_itself_only_while_its_loss_is_high():
    reached = [
        search(PROBLEM, 2, extend_to=5, extend_above=limit, **PLAIN).state.generation
        for limit in (1e-9, 9)
    ]
    assert reached == [5, 2]


def test_baldwinian_programs_keep_their_constants_and_the_front_gets_refined_ones():
    settings = {
        "mutations": ["hoist"],
        "constant_range": (7, 7),
        "rescale": False,
        "simplify": False,
    }
    found = search(PROBLEM, 3, inheritance="baldwinian", linear_scaling=False, **settings, **PLAIN)
    population = found.state.population
    assert set(population.constants[population.is_constant].tolist()) == {7}
    for member in found.state.front:
        errors = member.expression(X) - PROBLEM.y.numpy()
        assert member.loss == pytest.approx(np.mean(errors**2))
    assert {c for member in found.state.front[1:] for c in member.expression.constants} - {7}


def test_refinement_keeps_to_its_share_and_frequency_and_says_what_it_gained():
    settings = Settings(
        refine_share=0.25, refine_every=2, generations=4, seed=0, simplify=False, **PLAIN
    )
    records = [state.refinement for state in Search(PROBLEM, settings)]
    assert [each.programs for each in records] == pytest.approx([10, 0, 10, 0], abs=1)
    assert [each.seconds > 0 for each in records] == [True, False] * 2
    assert records[0].gain > 0 and records[1].gain == records[3].gain == 0
