"""Compiles the kernels once for each machine, and loads them from the cache ever after.

Numba's cache watches only a kernel's own file, and wants to write beside it. So the kernels run
from a copy in the user's cache folder, named by a hash of every file that shapes them.
"""

import atexit
import hashlib
import importlib.util
import logging
import os
import shutil
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path
from types import ModuleType

import numba
from numba import float32, float64, int64
from platformdirs import user_cache_path

from torchgp.engine import codes
from torchgp.language import operators

_HERE = Path(__file__).parent
_SOURCES = (
    *(_HERE / f"{name}.py" for name in ("kernels", "instructions", "maths", "lanes")),
    Path(codes.__file__),
    Path(operators.__file__),
)
_LOCK = threading.Lock()


def kernels() -> ModuleType:
    with _LOCK:
        return _load()


@cache
def _load() -> ModuleType:
    content = b"".join(path.read_bytes() for path in _SOURCES)
    digest = hashlib.sha256(content + f"{numba.__version__}{sys.version}".encode()).hexdigest()
    path = _folder() / f"torchgp_kernels_{digest[:16]}.py"
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(_SOURCES[0].read_bytes())
        Path(draft.name).replace(path)
    if not any(path.parent.glob(f"__pycache__/{path.stem}.solve*.nbi")):
        logging.getLogger("torchgp").info("Compiling the CPU kernels, once for this machine...")

    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    integers, doubles, cube = int64[:, ::1], float64[:, ::1], float64[:, :, ::1]
    for real in (float32, float64):
        program = (integers, doubles, integers, doubles)
        outputs = (float64[::1], cube, real[:, :, ::1])
        module.interpret.compile((*program, real[:, ::1], *outputs, int64, int64))
    module.solve.compile((cube, doubles, doubles))
    module.interpret.disable_compile()
    return module


def _folder() -> Path:
    """The user's cache folder or, where that is read-only, a private one for this process."""
    folder = Path(os.environ.get("TORCHGP_CACHE") or user_cache_path("torchgp"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="torchgp-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
