"""The cache of compiled kernels, damaged or on a full disk."""

import errno
import os

import numba
import pytest

from torchgp import DeviceError
from torchgp.engine import generated

SOURCE = b"import numba\n@numba.njit(cache=True)\ndef twice(x):\n    return 2 * x\n"


@pytest.fixture
def loaded(monkeypatch, tmp_path):
    def loaded():
        kernel = generated.import_source(SOURCE).twice
        generated.compile_kernel(kernel, (numba.int64,))
        return kernel

    monkeypatch.setattr(generated, "cache_folder", lambda: tmp_path)
    return loaded


@pytest.mark.parametrize("kept", [0, 30])
@pytest.mark.parametrize("ending", ["nbi", "nbc", "py"])
def test_a_damaged_file_is_made_again(loaded, tmp_path, ending, kept):
    loaded()
    [path] = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[:kept])
    assert loaded()(4) == 8
    assert loaded().stats.cache_hits


@pytest.mark.parametrize("failing", ["os.replace", "pathlib.Path.write_bytes"])
def test_a_full_disk_is_named(loaded, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if failing == "os.replace":  # with which Numba saves
        generated.import_source(SOURCE)
    monkeypatch.setattr(failing, full)
    with pytest.raises(DeviceError, match=r"No space left.*TORCHGP_CACHE"):
        loaded()
