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

from torchgp.engine import codes, elementary
from torchgp.engine.generated import import_source
from torchgp.language import operators

_HERE = Path(__file__).parent
_SHAPERS = (
    *(_HERE / f"{name}.py" for name in ("instructions", "maths", "lanes")),
    *(Path(str(module.__file__)) for module in (codes, elementary, operators)),
)
_LOCK = threading.Lock()


def kernels() -> ModuleType:
    with _LOCK:
        return _load()


@cache
def _load() -> ModuleType:
    salt = f"{numba.__version__}{sys.version}".encode() + b"".join(map(Path.read_bytes, _SHAPERS))
    module = import_source((_HERE / "kernels.py").read_bytes(), salt)
    if not any(Path(module.solve.stats.cache_path).glob(f"{module.__name__}.solve*.nbi")):
        logging.getLogger("torchgp").info("Compiling the CPU kernels, once for this machine...")
    integers, doubles, cube = int64[:, ::1], float64[:, ::1], float64[:, :, ::1]
    for real in (float32, float64):
        program = (integers, doubles, integers, doubles)
        outputs = (float64[::1], cube, real[:, :, ::1])
        module.interpret.compile((*program, real[:, ::1], *outputs, int64, int64))
    module.solve.compile((cube, doubles, doubles))
    module.interpret.disable_compile()
    return module
