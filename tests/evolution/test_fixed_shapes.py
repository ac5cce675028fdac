"""A generation as a GPU runs it, here on the CPU."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from oracle import evaluate, inputs
from torchgp import Regression, Search, Settings
from torchgp.evolution import environment
from torchgp.evolution.generation import step

X = inputs(300, 1, 3)
HARD = np.sin(X[:, 0] * X[:, 1]) / (X[:, 2] + np.cos(3 * X[:, 0])) + 0.1 * np.cos(np.arange(300))
SMALL = {"population_size": 60, "guided_sites": 12, "library_size": 100, "invented_terms": 40}

#: Each of these makes the host wait for a GPU's queue.
WAITING = {"item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__", "__iter__"}
WAITING |= {"nonzero", "unique", "unique_consecutive", "bincount", "masked_select", "isin"}
WAITING |= {"tensor", "new_tensor", "as_tensor", "median", "equal", "multinomial"}


class Waits(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        if name in ("__getitem__", "__setitem__"):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            if any(map(self.is_read_on_host, parts)):
                self.names.append(name)
        elif name in WAITING:
            self.names.append(name)
        return function(*args, **(kwargs or {}))

    @staticmethod
    def is_read_on_host(index):
        if isinstance(index, torch.Tensor):
            return index.dtype == torch.bool or index.ndim == 0
        return isinstance(index, list | range)


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(environment, "QUEUED_DEVICES", ("cpu", "cuda"))


def test_a_generation_waits_for_the_device_a_handful_of_times():
    search = Search(Regression(X, HARD), Settings(seed=0, generations=19, device="cpu", **SMALL))
    states = list(search)
    for state in states[10:18]:  # every kind of library; those before have filled the caches
        with Waits() as waits, torch.inference_mode():
            step(state, search._env)
        assert 1 <= len(waits.names) <= 3, waits.names


def test_a_law_is_found():
    y = X[:, 1] * np.exp(-0.37 * X[:, 0] * X[:, 2]) + 2
    search = Search(Regression(X, y), Settings(seed=0, generations=30, device="cpu"))
    for _ in search:
        pass
    assert str(search.result().best.expression) == "x1*exp(-0.37*x0*x2) + 2"


def test_trees_stay_well_formed_and_within_a_tight_limit():
    settings = Settings(seed=0, generations=12, max_size=9, device="cpu", **SMALL)
    search = Search(Regression(X, HARD), settings)
    for state in search:
        for formula in state.population.expressions() + state.archive.programs.expressions():
            assert formula.size <= 9 and evaluate(formula, X).shape == (300,)
    for member in search.result().front:
        assert member.loss == pytest.approx(np.mean((evaluate(member.expression, X) - HARD) ** 2))


def test_no_tensor_is_made_without_naming_its_device():
    table = inputs(20_000, 1, 3, columns=12)
    problem = Regression(
        table, table[:, 0] * np.exp(table[:, 1] * table[:, 2]) + np.cos(range(20_000))
    )
    with torch.device("meta"):  # such a tensor would land here, and clash with the others
        search = Search(problem, Settings(seed=0, generations=32, device="cpu", **SMALL))
        for _ in search:
            pass
        assert search.result().best.r2 > 0.99
