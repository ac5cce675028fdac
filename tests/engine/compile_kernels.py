"""Compiles the Triton kernels for a card that need not be there, and prints what came out.

It is a process of its own, because the other tests run Triton's interpreter.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from torchgp import Population
from torchgp.engine.backend import Descent, Pursuit
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import HOST, Data
from torchgp.engine.gpu.backend import _OPTIONS, TritonBackend
from torchgp.engine.grouped import GroupedData, values_by_group
from torchgp.engine.kernels import kernel
from torchgp.engine.linking import link
from torchgp.language.losses import LOSSES


class AbsentCard:
    """Enough of a driver for Triton to compile as it would before a launch."""

    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


class Compiling(TritonBackend):
    """Compiles where it would launch, and keeps the different kernels that came of each."""

    def __init__(self):
        super().__init__(HOST)
        self.found = defaultdict(set)

    def launch(self, kernel, grid, *arguments, **constants):
        name = kernel.__name__ + ("_sums" if constants.get("SUMS") else "")
        self.found[name].add(kernel.warmup(*arguments, grid=grid, **constants, **_OPTIONS))


def compiled(dtype, capability):
    """The different kernels that the back end's calls need, for many shapes and losses."""
    triton.runtime.driver.set_active(AbsentCard(capability))
    backend = Compiling()
    for formulas, columns, rows, loss in (
        (["2"], 1, 1, "squared"),
        (["x0*2 + 1"] * 16, 16, 64, "absolute"),
        (["-(" + " + ".join(["1.5"] * 15) + ")", "x1"] * 3, 2, 5001, "poisson"),
    ):
        programs = Population.parse(formulas, [f"x{i}" for i in range(columns)])
        data = Data(torch.ones(rows, columns, dtype=dtype), torch.ones(rows), loss=LOSSES[loss])
        tuned = link(programs, programs.codes == CONSTANT)
        for call in (backend.loss, backend.values, backend.jacobian, backend.gram):
            call(tuned, data)
        grouped = GroupedData(data, torch.arange(rows) % 3, 3)
        each = tuned.at(tuned.parameters.repeat(3, 1))
        values_by_group(backend, each, grouped)
        for views in ([(tuned, data)], [(tuned, data)] * 2, [(each, grouped)]):
            backend.levenberg_marquardt(views, Descent(1, 1e-3, 1e-6, 1e-6), lambda: None)
        X = data.X.T.contiguous()
        sites = Pursuit(
            *kernel("pursuit", "orthonormalise")(X[:, None].double(), *[X.double()] * 2)
        )
        handicap, starts = torch.ones(columns, columns), torch.zeros(columns, columns).long()
        backend.pursue(sites, X.float(), handicap, starts, columns)
    return backend.found


def resources(ptx, capability):
    architecture = re.search(r"\.target (\w+)", ptx)[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [get_ptxas(capability).path, "-v", f"-arch={architecture}", "kernel.ptx"]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return {
        "registers": int(re.search(r"Used (\d+) registers", report.stderr)[1]),
        "spills": sum(map(int, re.findall(r"(\d+) bytes spill", report.stderr))),
    }


def carried(ttir):
    """The most blocks of floats that any loop hands from one turn to the next."""
    loops = re.findall(r"scf\.while .*? : \((.*?)\) ->", ttir)
    return max(len(re.findall(r"tensor<\d+xf", types)) for types in loops)


if __name__ == "__main__":
    report, capability = {}, int(sys.argv[2])
    for name, versions in compiled(getattr(torch, sys.argv[1]), capability).items():
        code = next(iter(versions)).asm
        report[name] = resources(code["ptx"], capability) | {"carried": carried(code["ttir"])}
        report[name]["versions"] = len(versions)
    print(json.dumps(report))
