import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import searching
from oracle import VARIABLES, evaluate, inputs
from torchgp import Classification, DeviceError, Population, Regression
from torchgp.engine import devices
from torchgp.engine.gpu.instructions import STACK_DEPTH

pytest.importorskip("triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize(
    ("real", "capability"), [("float32", 80), ("float32", 90), ("float64", 80), ("float64", 90)]
)
def test_the_kernels_compile_and_the_loop_carries_the_whole_stack(real, capability):
    script = Path(__file__).with_name("compile_kernels.py")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run(
        [sys.executable, script, real, str(capability)],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = json.loads(done.stdout)
    assert kernels["on_stack_sums"]["carried"] == kernels["on_stack"]["carried"] == STACK_DEPTH
    assert [each["versions"] for each in kernels.values()] == [1] * 6  # whatever the shapes
    if real == "float32":
        assert [each["spills"] for each in kernels.values()] == [0] * 6


def balanced(levels, first=0):
    if levels == 0:
        return f"{('sin', 'cos', 'exp', 'sqrt', 'tanh')[first % 5]}(x{first % 3})"
    left, right = (balanced(levels - 1, first + half * 2 ** (levels - 1)) for half in (0, 1))
    return f"({left} {'-*-/-+'[levels - 1]} {right})"


def leaning(levels):
    return f"cos(x{levels % 3}) - ({leaning(levels - 1)})" if levels else "x0"


@pytest.mark.parametrize(
    "formula",
    [
        balanced(5),
        f"{balanced(4)} - x0*({balanced(3, 7)} + {balanced(2, 3)})",
        leaning(30),
        balanced(6),
    ],
    ids=["a full stack", "uneven", "leaning right", "too wide for the stack"],
)
def test_trees_that_hold_many_results_at_once(formula):
    programs, X = Population.parse([formula], VARIABLES, DEVICE), inputs()
    assert np.allclose(programs.evaluate(X, "triton").cpu(), evaluate(programs.expressions()[0], X))


TINY = {"population_size": 8, "guided_sites": 2, "library_size": 20, "invented_terms": 0}
TINY |= {"max_size": 7, "operators": ["add", "mul", "div"], "refine_iterations": 2}
TINY |= {"polish": False, "backend": "triton", "device": DEVICE}


def test_a_whole_search_finds_a_law():
    X = inputs(30)[:, :2]
    search = searching.search(Regression(X, 3 * X[:, 0] / X[:, 1]), 3, **TINY | {"polish": True})
    assert (search.backend, str(search.result().best.expression)) == ("triton", "3*x0/x1")


def test_a_whole_search_for_classes_reports_their_true_loss():
    X = inputs(30)[:, :2]
    labels = np.digitize(X[:, 0], np.quantile(X[:, 0], [1 / 3, 2 / 3]))
    best = searching.best(Classification(X, labels), 1, **TINY)
    entropy = cross_entropy(torch.as_tensor(best.expression(X)), torch.as_tensor(labels))
    assert best.loss == pytest.approx(entropy.item()) and best.loss < np.log(3)


@pytest.fixture
def broken_kernel(monkeypatch):
    from torchgp.engine.gpu.backend import TritonBackend

    monkeypatch.setattr(
        TritonBackend,
        "values",
        lambda self, programs, data, device: programs.parameters.new_zeros(1, 1).to(data.dtype),
    )
    monkeypatch.setattr(devices, "resolve_backend", devices.resolve_backend.__wrapped__)


def test_a_kernel_that_fails_its_check_is_refused_by_name(broken_kernel):
    with pytest.raises(DeviceError, match="disagree with the torch back end"):
        devices.resolve_backend("triton", torch.device(DEVICE))


def test_auto_falls_back_to_torch_and_says_why(broken_kernel, caplog):
    with caplog.at_level(logging.WARNING, "torchgp"):
        assert devices.resolve_backend("auto", torch.device("cuda")).name == "torch"
    assert "Using the torch back end, because Triton" in caplog.text


def test_triton_needs_a_card_or_its_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(DeviceError, match="needs a CUDA device"):
        devices.resolve_backend.__wrapped__("triton", torch.device("cpu"))
