"""The contract between the host and a card, on a stand-in for one."""

import numpy as np
import pytest
import torch

import manual
import searching
from oracle import VARIABLES, inputs
from torchgp import (
    Classification,
    Operator,
    Population,
    Regression,
    Search,
    Settings,
    refine,
    tune,
)
from torchgp.engine import data as tables
from torchgp.engine import devices
from torchgp.engine.backend import Descent
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.grouped import GroupedData
from torchgp.engine.linking import link
from torchgp.fitting.grouped import GroupObjective
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.objective import Effort

pytest.importorskip("triton")
if torch.cuda.is_available():
    pytest.skip("a real card is there", allow_module_level=True)

from stand_in import CARD, Interpreted, stand_in
from torchgp.engine.gpu import backend as gpu

X = inputs(60)
Y = 3 * X[:, 0] / X[:, 1]
TINY = {"population_size": 24, "guided_sites": 6, "library_size": 60, "invented_terms": 20}
TINY |= {"polish": False, "device": "cuda"}


@pytest.fixture
def no_job_is_small(monkeypatch):
    monkeypatch.setattr(gpu, "_HOST_ROWS", 0)
    monkeypatch.setattr(gpu, "_HOST_WORK", 0)


@pytest.fixture
def card(no_job_is_small):
    torch.use_deterministic_algorithms(True)
    try:
        with stand_in() as card:
            yield card
    finally:
        torch.use_deterministic_algorithms(False)


def test_the_stand_in_refuses_and_counts(card):
    there = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="two devices"):
        there + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        there.numpy()
    assert (there[1:] * 2).sum().item() == 4
    assert (card.launches.total(), card.waits.total()) == (4, 1)


def test_the_kernels_take_host_programs_in_one_copy_and_keep_the_table(no_job_is_small):
    programs = Population.parse(["1.5*exp(0.7*x0)", "x1 + 2"], VARIABLES)
    linked, data = link(programs, programs.codes == CONSTANT), programs.data(X, Y)
    with stand_in(Interpreted) as card:
        backend = devices.resolve_backend("auto", CARD)
        for copies, call in zip((3, 2, 2, 2), ("values", "jacobian", "loss", "gram"), strict=True):
            card.launches.clear(), card.waits.clear()
            found = getattr(backend, call)(linked, data)
            assert (card.launches["copy"], card.waits.total()) == (copies, 1)
            torch.testing.assert_close(found, getattr(programs.backend(), call)(linked, data))
        assert backend.values(linked, data, backend.device).is_cuda
        card.launches.clear(), card.waits.clear()
        found = backend.levenberg_marquardt(
            [(linked, data)], Descent(5, 1e-3, 1e-9, 0), lambda: None
        )
        assert (card.launches["normal_equations"], card.waits.total()) == (1, 1)
        assert found[0][1, 0] == pytest.approx(np.mean(Y - X[:, 1]))


@pytest.mark.parametrize(("free_bytes", "kept"), [(1 << 20, True), (1 << 10, False)])
def test_a_big_table_is_kept_or_streamed_as_memory_allows(free_bytes, kept, monkeypatch):
    monkeypatch.setattr(tables, "_KEPT_CELLS", 10)
    monkeypatch.setattr(tables, "_SMALL_CELLS", 10)
    monkeypatch.setattr(tables, "_DEVICE_BLOCK_ROWS", 32)
    data = Data(torch.tensor(X), torch.tensor(Y))
    with stand_in(free_bytes=free_bytes):
        first, again = list(data.blocks(CARD)), list(data.blocks(CARD))
        assert [a is b for a, b in zip(first, again, strict=True)] == [kept, kept]
        assert np.array_equal(torch.cat([b.columns[-2, : b.count] for b in first]).cpu(), Y)


@pytest.mark.parametrize("backend", ["triton", "torch"])
def test_a_population_on_the_card_has_its_results_there(backend, card):
    programs = Population.parse(["2*x0/x1", "x2"], VARIABLES, "cuda")
    values, loss = programs.evaluate(X, backend), programs.mse(X, Y, backend=backend)
    refined = refine(programs, torch.tensor(X).cuda(), Y, backend=backend)
    assert values.is_cuda and loss.is_cuda and refined.constants.is_cuda
    assert np.allclose(values[0].cpu(), Y / 1.5)
    assert loss[0].item() == pytest.approx(np.mean((Y / 3) ** 2))
    assert refined.constants[0, 0].item() == pytest.approx(3)


def test_tune_runs_on_the_card(card):
    tuned = tune("a*x0/x1", X, Y, device="cuda")
    assert tuned.constants["a"] == pytest.approx(3) and card.launches["normal_equations"]


FEATURES = {
    "shapes": (Regression(X, Y), {"increasing": "x0", "target_range": "0:", "required": "x2"}),
    "plain": (Regression(X, Y), {"polish": True}),
    "torch back end": (Regression(X, Y), {"backend": "torch"}),
    "weights and a loss": (Regression(X, Y, X[:, 2]), {"loss": "huber"}),
    "a user's loss": (Regression(X, Y), {"loss": lambda p, y: (p - y) ** 4}),
    "team": (Regression(X, np.c_[Y, X[:, 2]]), {}),
    "groups": (Regression(X, Y, groups=np.arange(60) % 2), {}),
    "classes": (Classification(X, np.arange(60) % 3, X[:, 2], class_weight="balanced"), {}),
    "template": (Regression(X, Y), {"template": "f(x0)/g(x1)"}),
    "types": (Regression(X, Y), {"operators": ["add", "mul", "if", "gt"]}),
    "units": (Regression(X, Y), {"units": {"x0": "m", "x1": "s", "x2": "kg", "y": "m/s"}}),
    "functions": (Regression(X, Y), {"functions": [1]}),
    "traced": (Regression(X, Y), {"operators": ["add", "mul", Operator.parse("f(a) = 1/a")]}),
    "opaque": (Regression(X, Y), {"operators": ["add", "mul", Operator("g", 1, torch.lgamma)]}),
    "adam": (Regression(X, Y), {"optimiser": "adam"}),
    "sampler": (
        Regression(X, Y),
        {"constant_sampler": lambda n, rng: torch.rand(n, generator=rng)},
    ),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_searches_on_the_card(feature, card):
    problem, settings = FEATURES[feature]
    search = searching.search(problem, 1, **TINY | settings)
    assert search.device == CARD and card.launches.total() > 0
    assert not search.state.population.codes.is_cuda
    assert np.isfinite(search.result().best.loss)


def test_a_table_that_lies_on_the_card_is_searched(card):
    problem = Regression(torch.tensor(X).cuda(), torch.tensor(Y).cuda())
    assert searching.best(problem, 2, **TINY).loss < 1e-12


@pytest.mark.parametrize("kind", ["groups", "classes"])
def test_groups_and_classes_take_a_table_that_lies_on_the_card(kind, card):
    there, labels = torch.tensor(X).cuda(), np.arange(60) % 3
    problem = (
        Regression(there, torch.tensor(Y).cuda(), groups=labels)
        if kind == "groups"
        else Classification(there, labels, X[:, 2], class_weight="balanced")
    )
    assert np.isfinite(searching.best(problem, 1, **TINY).loss)


def test_all_groups_are_fitted_in_one_launch(no_job_is_small):
    programs, group = Population.parse(["1.5*x0"], VARIABLES), torch.arange(len(X)) % 3
    rows = GroupedData(programs.data(X, X[:, 0] * (2 + group.numpy())), group, 3)
    with stand_in(Interpreted) as card:
        views = [(link(programs, programs.codes == CONSTANT), rows)]
        objective = GroupObjective(views, devices.resolve_backend("auto", CARD))
        found = levenberg_marquardt(objective, Effort(4))
    assert (card.launches["normal_equations"], card.waits.total()) == (1, 1)
    assert found.parameters[:, 0].tolist() == pytest.approx([2, 3, 4])


#: A sweep's workers are processes of their own, which the stand-in does not reach.
PAGES = [page for page in manual.PAGES if page.name != "sweeps.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run_on_the_card(page, card, tmp_path, monkeypatch):
    """Each search is cut to one small generation, so what an example asserts is not checked."""
    begin, searches = Search.__init__, []

    def briefly(self, problem, settings=None, *others, **options):
        begin(self, problem, (settings or Settings()).changed(**TINY), *others, **options)
        searches.append(self)

    monkeypatch.setattr(devices, "GPU_CELLS", 0)
    monkeypatch.setattr(Search, "__init__", briefly)
    monkeypatch.setattr(Search, "_reason_to_stop", lambda *_: "generations")
    manual.run_examples(page, tmp_path, monkeypatch, asserts=False)
    assert all(each.device == CARD for each in searches)
    assert card.launches.total() > 0 or not searches


def test_auto_leaves_a_small_table_on_the_cpu(card):
    assert devices.device_for_search("auto", 1000, 5).type == "cpu"
    assert devices.device_for_search("auto", 10**6, 5) == CARD
    assert devices.device_for_search("cuda", 10, 1) == CARD


def test_each_rank_probes_and_sets_its_own_card(card, monkeypatch):
    probed, chosen = [], []
    monkeypatch.setenv("LOCAL_RANK", "5")
    with monkeypatch.context() as patched:
        patched.setattr(torch.cuda, "device_count", lambda: 4)
        patched.setattr(torch.cuda, "set_device", chosen.append)
        patched.setattr(torch, "ones", lambda _, device: probed.append(device) or torch.eye(1))
        assert {devices.resolve_device("auto"), *probed, *chosen} == {torch.device("cuda:1")}
    assert probed and chosen


def test_the_values_of_a_small_job_are_computed_on_the_host():
    programs = Population.parse(["3*x0/x1"], VARIABLES)
    with stand_in() as card:
        values = devices.resolve_backend("auto", CARD).values(link(programs), programs.data(X))
    assert np.allclose(values[0], Y) and not card.launches


def test_a_default_generation_makes_few_launches_and_waits():
    rows = inputs(2000).astype(np.float32)
    noisy = np.sin(rows.prod(1)) + np.random.default_rng(0).normal(0, 0.1, len(rows))
    with stand_in() as card:
        search = iter(Search(Regression(rows, noisy), Settings(device="cuda", seed=0, n_jobs=1)))
        next(search)
        card.launches.clear(), card.waits.clear()
        next(search)
    assert 0 < card.launches.total() <= 200, card.launches
    assert 0 < card.waits.total() <= 14, card.waits
