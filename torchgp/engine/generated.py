"""Imports generated source from the user's cache folder, since compilers want a file to read."""

import atexit
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType

from platformdirs import user_cache_path


def import_source(source: bytes, salt: bytes = b"") -> ModuleType:
    """The module of `source`, in a file that is named by its hash and that of `salt`."""
    path = cache_folder() / f"torchgp_{hashlib.sha256(source + salt).hexdigest()[:16]}.py"
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(source)
        Path(draft.name).replace(path)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def cache_folder() -> Path:
    """The user's cache folder or, where that is read-only, a private one for this process."""
    folder = Path(os.environ.get("TORCHGP_CACHE") or user_cache_path("torchgp"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="torchgp-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
