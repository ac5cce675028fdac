import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from oracle import VARIABLES, evaluate, inputs
from torchgp import DeviceError, Population
from torchgp.engine import devices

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
    assert kernels["sums"]["carried"] == kernels["values"]["carried"] == 6  # the top and five slots
    assert [each["versions"] for each in kernels.values()] == [1, 1, 1]  # whatever the shapes
    if real == "float32":
        assert [each["spills"] for each in kernels.values()] == [0, 0, 0]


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


@pytest.fixture
def broken_kernel(monkeypatch):
    from torchgp.engine.gpu.backend import TritonBackend

    monkeypatch.setattr(
        TritonBackend,
        "values",
        lambda self, programs, data: programs.parameters.new_zeros(1, 1).to(data.dtype),
    )
    devices.resolve_backend.cache_clear()
    yield
    devices.resolve_backend.cache_clear()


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
