"""The work on trees, as plain loops over one tree at a time that Numba compiles.

`kernel("editing", "splice")` is the function `splice` of `editing.py`, taking and giving tensors.
The modules are never imported themselves: they run from a copy in the user's cache folder.
"""

import logging
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchgp.engine import codes, primitives
from torchgp.engine.data import as_array
from torchgp.engine.generated import compile_kernel, import_source
from torchgp.language import operators

MODULES = (
    "shapes",
    "editing",
    "rewriting",
    "drawing",
    "mutation",
    "ranking",
    "damping",
    "library",
    "pursuit",
)
_HERE = Path(__file__).parent
#: The files that shape every kernel, which Numba's cache would not watch.
_SHAPERS = (_HERE / "common.py", *(Path(str(m.__file__)) for m in (codes, primitives, operators)))
#: The modules that are loaded only when they are needed, and the others that shape each.
_OPTIONAL = {"proving": (_HERE / "intervals.py", _HERE / "tapes.py"), "elimination": ()}
_LOCK = threading.Lock()


def load_all() -> None:
    """Compiles or loads every kernel, which is not a search's time to spend."""
    for name in MODULES:
        with _LOCK:
            _module(name)


@cache
def kernel(module: str, name: str) -> Callable[..., Any]:
    """The compiled function, for arrays, or tensors on any device. Results are like the first."""
    with _LOCK:
        function = getattr(_module(module), name)

    def call(first: Tensor | np.ndarray, *others: Any) -> Any:
        found = function(*[as_array(a) if isinstance(a, Tensor) else a for a in (first, *others)])
        if not isinstance(first, Tensor):
            return found
        if isinstance(found, tuple):
            return tuple([_tensor(each, first) for each in found])
        return _tensor(found, first)

    return call


def _tensor(found: Any, like: Tensor) -> Any:
    if not isinstance(found, np.ndarray):
        return found
    return torch.from_numpy(found) if like.is_cpu else torch.from_numpy(found).to(like.device)


@cache
def _module(name: str) -> ModuleType:
    import numba  # slow to import

    shapers = (*_SHAPERS, *_OPTIONAL.get(name, ()))
    salt = f"{numba.__version__}{sys.version}".encode() + b"".join(map(Path.read_bytes, shapers))
    module = import_source((_HERE / f"{name}.py").read_bytes(), salt)
    kernels = [each for each in vars(module).values() if hasattr(each, "argument_types")]
    if not any(Path(kernels[0].stats.cache_path).glob(f"{module.__name__}.*.nbi")):
        place = name if name in _OPTIONAL else f"{MODULES.index(name) + 1} of {len(MODULES)}"
        logging.getLogger("torchgp").info("Compiling the tree kernels, once: %s...", place)
    for each in kernels:
        compile_kernel(each, each.argument_types)
        each.disable_compile()
    return module
