"""Compiles the Triton kernels for a card that need not be there, and prints what came out.

It is a process of its own, because the other tests run Triton's interpreter.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptxas

from torchgp import Population
from torchgp.engine.codes import CONSTANT
from torchgp.engine.gpu import kernels
from torchgp.engine.gpu.backend import TritonBackend
from torchgp.engine.linking import link


class AbsentCard:
    """Enough of a driver for Triton to compile as it would before a launch."""

    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


def compiled(dtype, capability):
    """The different kernels that each of the back end's calls needs, for many shapes."""
    triton.runtime.driver.set_active(AbsentCard(capability))
    launched, found = [], {"sums": set(), "values": set(), "jacobian": set()}
    for kernel in (kernels.on_stack, kernels.on_tape):
        kernel.run = lambda *arguments, run=kernel.run, **options: launched.append(
            run(*arguments, **options | {"warmup": True})
        )
    backend = TritonBackend()
    for formulas, columns, rows in (
        (["2"], 1, 1),
        (["x0*2 + 1"] * 16, 16, 64),
        (["-(" + " + ".join(["1.5"] * 16) + ")", "x1"] * 3, 2, 1001),
    ):
        programs = Population.parse(formulas, [f"x{i}" for i in range(columns)])
        data = programs.data(torch.ones(rows, columns, dtype=dtype), torch.ones(rows))
        backend.loss(link(programs), data)
        backend.values(link(programs), data)
        backend.jacobian(link(programs, programs.codes == CONSTANT), data)
        for each, kernel in zip(found.values(), launched[-3:], strict=True):
            each.add(kernel)
    return found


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
