"""Compiles the kernels once for each machine, and loads them from the cache ever after.

Numba's cache watches only a kernel's own file, and wants to write beside it. So the kernels run
from a copy in the user's cache folder, named by a hash of every file that shapes them.
"""

import logging
import sys
import threading
from functools import cache
from pathlib import Path
from types import ModuleType

import numba
from numba import float32, float64, int64

from torchgp.engine import codes, elementary, primitives
from torchgp.engine.generated import compile_kernel, import_source
from torchgp.language import losses, operators

_HERE = Path(__file__).parent
_SHAPERS = (
    *(_HERE / f"{name}.py" for name in ("instructions", "maths", "lanes")),
    *(Path(str(each.__file__)) for each in (codes, elementary, primitives, losses, operators)),
)
_LOCK = threading.Lock()
_INTEGERS, _DOUBLES, _CUBE = int64[:, ::1], float64[:, ::1], float64[:, :, ::1]


def kernels() -> ModuleType:
    """`kernels.py`, compiled or loaded on the first call."""
    with _LOCK:
        return _kernels()


def expander() -> ModuleType:
    """`expander.py`, likewise."""
    with _LOCK:
        return _expander()


def integrator() -> ModuleType:
    """`integrator.py`, likewise."""
    with _LOCK:
        return _integrator()


@cache
def _kernels() -> ModuleType:
    module = _imported("kernels", "solve", "the CPU kernels")
    for real in (float32, float64):
        program = (_INTEGERS, _DOUBLES, _INTEGERS, _DOUBLES)
        outputs = (float64[::1], _CUBE, real[:, :, ::1])
        rows = (real[:, ::1], int64[::1])
        compile_kernel(module.interpret, (*program, *rows, *outputs, int64, float64, int64, int64))
    compile_kernel(module.solve, (_CUBE, _DOUBLES, _DOUBLES))
    module.interpret.disable_compile()
    return module


@cache
def _expander() -> ModuleType:
    module, vector = _imported("expander", "expand", "the link step"), int64[::1]
    compile_kernel(
        module.expand, (_INTEGERS, vector, _INTEGERS, vector, vector, _INTEGERS, int64, int64)
    )
    module.expand.disable_compile()
    return module


@cache
def _integrator() -> ModuleType:
    module, row, vector = (
        _imported("integrator", "shoot", "the integrator"),
        float64[::1],
        int64[::1],
    )
    programs = (_INTEGERS, _DOUBLES, _INTEGERS, _DOUBLES, _DOUBLES, vector)
    series = (row, _DOUBLES, _DOUBLES, _INTEGERS, row, _CUBE, _DOUBLES, float64, int64)
    compile_kernel(module.shoot, (*programs, *series, row, _CUBE, _CUBE))
    compile_kernel(
        module.respond, (_CUBE, _CUBE, _DOUBLES, _DOUBLES, vector, float64[:, :, :, ::1], _CUBE)
    )
    return module


def _imported(file: str, kernel: str, words: str) -> ModuleType:
    salt = f"{numba.__version__}{sys.version}".encode() + b"".join(map(Path.read_bytes, _SHAPERS))
    module = import_source((_HERE / f"{file}.py").read_bytes(), salt)
    cached = Path(getattr(module, kernel).stats.cache_path)
    if not any(cached.glob(f"{module.__name__}.{kernel}*.nbi")):
        logging.getLogger("torchgp").info("Compiling %s, once for this machine...", words)
    return module
