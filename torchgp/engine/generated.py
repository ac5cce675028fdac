"""Imports generated source from the user's cache folder, since compilers want a file to read."""

import atexit
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from platformdirs import user_cache_path

from torchgp.errors import DeviceError


def import_source(source: bytes, salt: bytes = b"") -> ModuleType:
    """The module of `source`, in a file that is named by a hash of it, `salt` and the processor.

    So the machines of a cluster can share one folder.
    """
    key = hashlib.sha256(source + salt + repr(processor()).encode()).hexdigest()[:16]
    with _writing():
        path = cache_folder() / f"torchgp_{key}.py"
        if not path.exists() or path.read_bytes() != source:  # a crash may have cut it short
            draft = path.with_suffix(f".{uuid.uuid4().hex}")  # a `tempfile` only its owner may read
            draft.write_bytes(source)
            draft.replace(path)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def compile_kernel(kernel: Any, types: tuple[Any, ...]) -> None:
    """Loads a Numba function from the cache, or compiles it if it is missing or damaged there."""
    with _writing():
        try:
            kernel.compile(types)
        except OSError:
            raise
        except Exception:  # a damaged file raises anything; a fault of the kernel's will recur
            for path in Path(kernel.stats.cache_path).glob(f"{kernel.__module__}.*.nb?"):
                path.unlink(missing_ok=True)
            kernel.compile(types)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DeviceError(
            f"cannot keep the compiled kernels in {_chosen_folder()}: {error.strerror}; make room "
            "there, or name another folder in the environment variable TORCHGP_CACHE"
        ) from None


def _chosen_folder() -> Path:
    return Path(os.environ.get("TORCHGP_CACHE") or user_cache_path("torchgp"))


@cache
def processor() -> tuple[str, tuple[str, ...]]:
    """The name of the processor that Numba compiles for, and the features that it may use."""
    from llvmlite import binding
    from numba import config  # slow to import

    settings = vars(config)
    features = settings["CPU_FEATURES"]
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot tell on every platform
            features = ""
    present = (each[1:] for each in features.split(",") if each.startswith("+"))
    usable = (f for f in present if settings["ENABLE_AVX"] or not f.startswith(("avx", "fma")))
    return settings["CPU_NAME"] or binding.get_host_cpu_name(), tuple(sorted(usable))


@cache
def cache_folder() -> Path:
    """The user's cache folder or, where that is read-only, a private one for this process."""
    folder = _chosen_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="torchgp-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
