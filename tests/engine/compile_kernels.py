"""Compiles the Triton kernels for a card that need not be there, and prints what came out.

It is a process of its own, because the other tests run Triton's interpreter.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from torchgp.engine.gpu import kernels
from torchgp.engine.gpu.backend import STACK_OPTIONS, TAPE_OPTIONS


def compiled(kernel, real, capability, options):
    constants = {name: value for name, value in options.items() if name.isupper()}
    pointers = dict.fromkeys(["constants", "columns", "scratch", "jacobian"], f"*{real}")
    pointers |= {"instructions": "*i32", "counts": "*i32"}
    pointers["out"] = "*fp64" if constants.get("SUMS") else f"*{real}"
    kinds = pointers | dict.fromkeys(constants, "constexpr")
    signature = {name: kinds.get(name, "i32") for name in kernel.arg_names}
    aligned = [
        i for i, name in enumerate(kernel.arg_names) if name in (*pointers, "rows", "stride")
    ]
    source = ASTSource(
        kernel, signature, constants, {(i,): [["tt.divisibility", 16]] for i in aligned}
    )
    target = GPUTarget("cuda", capability, 32)
    return triton.compile(source, target, {"num_warps": options["num_warps"]})


def resources(ptx):
    architecture = re.search(r"\.target (\w+)", ptx)[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [triton.knobs.nvidia.ptxas.path, "-v", f"-arch={architecture}", "kernel.ptx"]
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
    real, capability, found = sys.argv[1], int(sys.argv[2]), {}
    for name, kernel, options in (
        ("sums", kernels.on_stack, STACK_OPTIONS | {"SUMS": True}),
        ("values", kernels.on_stack, STACK_OPTIONS | {"SUMS": False}),
        ("jacobian", kernels.on_tape, TAPE_OPTIONS),
    ):
        code = compiled(kernel, real, capability, options).asm
        found[name] = resources(code["ptx"]) | {"carried": carried(code["ttir"])}
    print(json.dumps(found))
