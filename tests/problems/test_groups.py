"""Constants for each group: against a fit of each group alone, and through every interface."""

import numpy as np
import pandas as pd
import pytest
import torch

from searching import SMALL, best, search
from torchgp import (
    Classification,
    Population,
    Regression,
    Search,
    Settings,
    SymbolicClassifier,
    load,
)
from torchgp.engine.codes import CONSTANT
from torchgp.engine.cpu.backend import NumbaBackend
from torchgp.engine.data import Data
from torchgp.engine.grouped import GroupedData, values_by_group
from torchgp.engine.linking import link
from torchgp.engine.torch_backend import TorchBackend
from torchgp.fitting.grouped import GroupObjective
from torchgp.language.expression import Expression
from torchgp.language.losses import LOSSES

RNG = np.random.default_rng(0)
T, GROUP = RNG.uniform(0.2, 4, (120, 1)), RNG.permutation(np.arange(120) % 3)
RATE, SIZE = np.array([0.4, 0.9, 1.6]), np.array([2.0, 5.0, 9.0])
DECAY = SIZE[GROUP] * np.exp(-RATE[GROUP] * T[:, 0])


def scored(problem, text, **settings):
    """The formula as a scorer presents it, once each group is fitted."""
    scorer = Search(problem, Settings(**SMALL | {"population_size": 4} | settings)).scorer
    formula = Expression.parse(text, problem.variables, scorer.grammar.operators)
    programs = Population.of([formula], scorer.grammar.vocabulary, "cpu")
    return scorer.members(programs, scorer.loss(programs, scorer.table), scorer.table)[0]


@pytest.mark.parametrize("backend", [NumbaBackend, TorchBackend])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("sizes", [(1, 0, 17, 40), (20_000, 3, 13_000)])
def test_one_call_gives_what_a_call_for_each_group_does(backend, loss, sizes):
    rng, backend = np.random.default_rng(1), backend()
    group = torch.tensor(rng.permutation(np.repeat(range(len(sizes)), sizes)))
    data = Data(*(torch.tensor(rng.uniform(1, 2, (len(group), *s))) for s in ((1,), (), ())))
    data = data.changed(loss=LOSSES[loss])
    trees = Population.parse(["1.5*exp(0.3*x) + 0.2", "x", "log(x + 1.1)"], ["x"])
    programs, grouped = link(trees, trees.codes == CONSTANT), GroupedData(data, group, len(sizes))
    objective = GroupObjective([(programs, grouped)], backend)
    parameters = objective.start * torch.tensor(rng.uniform(1, 2, objective.start.shape))
    grams, sums = objective.gram(parameters).split(3), objective.loss(parameters).split(3)
    values = values_by_group(backend, programs.at(parameters), grouped)
    for place, own in enumerate(parameters.split(3)):
        expected = torch.zeros_like(grams[place])
        if len(rows := data[group == place]):
            expected = backend.gram(programs.at(own), rows)
            torch.testing.assert_close(
                values[:, group == place], backend.values(programs.at(own), rows)
            )
        torch.testing.assert_close(grams[place], expected)
        torch.testing.assert_close(sums[place], expected[:, 0, 0])


def test_each_target_of_a_team_has_its_groups_constants():
    problem = Regression(T, np.c_[DECAY, RATE[GROUP] * T[:, 0]], groups=GROUP)
    member = scored(problem, "1.1*exp(-1.1*x0); 1.1*x0")
    assert str(member.expression) == "c1*exp(c2*x0); c3*x0"
    np.testing.assert_allclose(list(member.groups.values()), np.c_[SIZE, -RATE, RATE], 1e-6)


def test_large_groups_are_fitted_on_all_their_rows():
    t, group = RNG.uniform(0, 4, 6000), np.arange(6000) % 3
    y = SIZE[group] * t + RNG.normal(0, 1, 6000)
    member = scored(Regression(t[:, None], y, groups=group), "1.1*x0")
    slopes = [[t[group == g] @ y[group == g] / (t[group == g] ** 2).sum()] for g in range(3)]
    np.testing.assert_allclose(list(member.groups.values()), slopes, 1e-6)


def test_a_loss_of_ones_own_is_minimised_in_each_group():
    member = scored(
        Regression(T, DECAY, groups=GROUP), "1.1*exp(-1.1*x0)", loss=lambda p, y: (p - y) ** 2
    )
    np.testing.assert_allclose(list(member.groups.values()), np.c_[SIZE, -RATE], 1e-5)


def test_a_function_is_written_out_with_its_groups_constants():
    problem = Regression(T, DECAY, groups=GROUP)
    member = scored(problem, "exp(-1.1*x0); 7.7*x0; 1.1*f1(x0)", functions=[1, 1])
    assert str(member.expression) == "c2*exp(c1*x0)"
    np.testing.assert_allclose(list(member.groups.values()), np.c_[-RATE, SIZE], 1e-6)


def test_whole_constants_differ_by_group():
    problem = Regression(T, np.array([1, 0, 7])[GROUP] * T[:, 0], groups=GROUP)
    member = best(problem, 3, integer_constants=True)
    assert member.size == 3 and list(member.groups.values()) == [(1,), (0,), (7,)]


def test_a_validator_holds_for_every_group():
    problem = Regression(T, (RATE - 0.6)[GROUP] * T[:, 0], groups=GROUP)
    member = scored(problem, "0.5*x0", validator=lambda each: (each.constants >= 0).all(1))
    np.testing.assert_allclose(list(member.groups.values()), [[0.5], [0.3], [1.0]])


def test_the_optimiser_fits_the_groups():
    steps = []

    class Watched(torch.optim.Adam):
        def step(self, closure):
            steps.append(len(self.param_groups[0]["params"][0]))
            return super().step(closure)

    problem, given = Regression(T, DECAY, groups=GROUP), {"polish": False, "learning_rate": 0.1}
    member = scored(problem, "1.1*exp(-1.1*x0)", optimiser=Watched, **given)
    assert steps[-1] == 3 and 1e-12 < member.loss < 0.01


def test_a_sum_of_two_exponentials_is_fitted_from_a_rough_start():
    y = DECAY * np.exp(-1.5 * T[:, 0]) + 0.3 * np.exp(-0.2 * RATE[GROUP] * T[:, 0])
    assert (
        scored(Regression(T, y, groups=GROUP), "1.1*exp(-1.1*x0) + 1.1*exp(-0.1*x0)").loss < 1e-15
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_each_group_has_its_own_boundaries(classes, tmp_path):
    labels = np.array(list("abc"))[np.digitize(T[:, 0] / (1 + GROUP), [0.6, 1.1][: classes - 1])]
    frame = pd.DataFrame({"t": T[:, 0], "site": np.array(list("pqr"))[GROUP]})
    given = SMALL | {"generations": 2, "random_state": 0, "n_jobs": 1}
    model = SymbolicClassifier(**given).fit(frame, labels, constants_by="site")
    assert model.score(frame, labels) == model.model_.result.best.accuracy > 0.95
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    alone = loaded.for_group("q").predict(T[GROUP == 1])
    np.testing.assert_array_equal(alone, model.predict(frame)[GROUP == 1])


def test_a_group_may_lack_a_class():
    problem = Classification(T, np.digitize(T[:, 0], [1.5, 3]).clip(max=GROUP), groups=GROUP)
    assert scored(problem, "0.1; 0.1*x0 + 0.1; 0.2*x0 + 0.1").accuracy == 1


def test_a_typo_that_bends_its_group_is_set_aside():
    t, run = np.tile([0.25, 0.5, 1, 2, 3, 5, 8, 12], 4), np.repeat(list("abcd"), 8)
    y = np.repeat([5, 7, 3, 6], 8) * np.exp(-0.4 * t) + 0.3
    y *= np.random.default_rng(5).normal(1, 0.02, 32)
    y[26] *= 10
    assert search(Regression(t[:, None], y, groups=run), 3).result().outliers == (26,)
