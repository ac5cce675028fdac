"""The fused Levenberg-Marquardt and pursuit, against the plain methods on the CPU's kernels."""

from dataclasses import replace

import pytest
import torch

from oracle import VARIABLES, inputs
from torchgp import Population
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import HOST, Data
from torchgp.engine.devices import resolve_backend, resolve_device
from torchgp.engine.grouped import GroupedData, values_by_group
from torchgp.engine.linking import link
from torchgp.evolution.guided.pursuit import pursue
from torchgp.fitting.constrained import Bounded
from torchgp.fitting.grouped import GroupObjective
from torchgp.fitting.levenberg_marquardt import levenberg_marquardt
from torchgp.fitting.losses import resolve_loss
from torchgp.fitting.objective import Effort, RowObjective
from torchgp.language.losses import LOG_SQUARED, LOGISTIC, LOSSES

gpu = pytest.importorskip("torchgp.engine.gpu.backend")
X = torch.tensor(inputs(150))
Y = 2 * (0.5 * X[:, 0]).exp() + 0.1 * X[:, 1]
BUILT_IN = [*LOSSES.values(), LOGISTIC, LOG_SQUARED]


@pytest.fixture
def fused():
    return resolve_backend("triton", resolve_device("auto"))


def linked(*formulas):
    programs = Population.parse(formulas, VARIABLES)
    return link(programs, programs.codes == CONSTANT)


def assert_agreement(views, backend, effort, tolerance=1e-7):
    kind = GroupObjective if isinstance(views[0][1], GroupedData) else RowObjective
    found = kind(views, backend).fused_levenberg_marquardt(effort)
    expected = levenberg_marquardt(kind(views, resolve_backend("numba", HOST)), effort)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance / 100)
    assert (found.loss < found.first_loss).any()


def test_steps_are_taken_rejected_and_given_up_as_by_the_plain_method(fused):
    programs = linked("0.1*exp(-2*x0)", "x0", "3", "log(-2*x0)", "2*x0 + 0*(x1 - x1)")
    assert_agreement([(programs, Data(X[:40], Y[:40]))], fused, Effort(9, tolerance=1e-4))


@pytest.mark.parametrize("loss", BUILT_IN, ids=lambda loss: loss.name)
def test_every_built_in_loss_is_fused(loss, fused):
    y = (Y > 4).double() if loss is LOGISTIC else Y
    data = Data(X, y, X[:, 2], loss=replace(loss, parameter=0.3))[:30]
    programs = linked("1.5*x0 + 0.4")
    assert_agreement([(programs, data)], fused, Effort(2))
    expected = resolve_backend("numba", HOST).loss(programs, data)
    torch.testing.assert_close(fused.loss(programs, data), expected)


def test_any_number_of_constants_is_tuned(fused):
    programs = linked(" + ".join(f"0.5*x{k % 3}" for k in range(18)))
    assert_agreement([(programs, Data(X[:60], Y[:60]))], fused, Effort(1))


def test_float32_rows_give_the_same_constants(fused):
    data = Data(X, Y, dtype=torch.float32)
    assert_agreement([(linked("1.5*exp(0.7*x0)"), data)], fused, Effort(3), tolerance=1e-3)


def test_slices_blocks_and_batches_add_up(fused, monkeypatch):
    monkeypatch.setattr(gpu, "_LEAST_TILES", 1)
    monkeypatch.setattr(gpu, "_batches", lambda programs: [slice(0, 1), slice(1, 2)])
    monkeypatch.setattr(Data, "block_rows", lambda self, device: 300)
    data = Data(X.repeat(4, 1), Y.repeat(4))
    assert_agreement([(linked("exp(0.7*x0)", "2.5*x1"), data)], fused, Effort(2))


def test_views_share_their_parameters_and_stop_early(fused):
    whole, part = linked("1.5*x0 + 0.4"), linked("1.5*x1")
    views = [(part.at(whole.parameters), Data(X[:20], Y[:20])), (whole, Data(X[20:50], Y[20:50]))]
    checks = []
    RowObjective(views, fused).fused_levenberg_marquardt(Effort(99, check=lambda: checks.append(1)))
    assert 0 < len(checks) < 25
    assert_agreement(views, fused, Effort(3))


def test_bounds_and_a_users_loss_take_the_plain_method(fused):
    programs, data = linked("1.5*x0"), Data(X[:20], Y[:20])
    bounds = torch.zeros(1).double(), torch.full((1,), 1.75).double()
    assert levenberg_marquardt(Bounded(programs, data, fused, bounds), Effort(2)).parameters == 1.75
    data = data.changed(loss=resolve_loss(lambda p, y: (p - y) ** 2, Y))
    found = levenberg_marquardt(RowObjective([(programs, data)], fused), Effort(3))
    assert found.parameters.item() == pytest.approx(X[:20, 0] @ Y[:20] / X[:20, 0].square().sum())


@pytest.mark.parametrize("block_rows", [1000, 144], ids=["in one launch", "by blocks"])
def test_each_group_is_fitted_by_itself(block_rows, fused, monkeypatch):
    monkeypatch.setattr(Data, "block_rows", lambda self, device: block_rows)
    group = 2 * (torch.arange(len(X)) % 12 == 0)  # of 137 rows, none and 13
    grouped = GroupedData(Data(X, Y * (1 + group), X[:, 2]), group, 3)
    views, plain = [(linked("1.5*exp(0.7*x0)", "x1"), grouped)], resolve_backend("numba", HOST)
    assert_agreement(views, fused, Effort(2))
    own = GroupObjective(views, plain).start * torch.linspace(1, 2, 6)[:, None]

    def results(backend):
        objective, programs = GroupObjective(views, backend), views[0][0].at(own)
        return objective.loss(own), objective.gram(own), values_by_group(backend, programs, grouped)

    torch.testing.assert_close(results(fused), results(plain))


@pytest.mark.parametrize(("entries", "rows"), [(300, 270), (2, 5)])
def test_a_pursuit_takes_the_entries_that_the_hosts_does(entries, rows, fused):
    rng = torch.Generator().manual_seed(0)
    target, lever, *given = torch.randn(4, 2, rows, generator=rng, dtype=torch.float64)
    given[1][0] = 0  # so that the sites' bases differ in size
    columns, handicap = (1 + torch.rand(s, generator=rng) for s in ((entries, rows), (2, entries)))
    regressions = target, lever, torch.stack(given, 1), columns - 1.5, 1 + handicap / 100
    choices = torch.tensor([[0, 3], [0, 1]]), min(entries, 4)
    expected = pursue(*regressions, *choices, resolve_backend("numba", HOST))
    assert pursue(*regressions, *choices, fused).tolist() == expected.tolist()
