"""The kernels on other processors than this one, and their shared cache."""

import os
import stat

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.extending import intrinsic

from torchgp.engine import generated
from torchgp.engine.cpu import lanes
from torchgp.engine.cpu.maths import Maths


def compiled(name):
    """One elementary function, and the LLVM code that it was given."""
    texts = []

    @intrinsic
    def lane(typing, number):
        def generate(context, builder, signature, arguments):
            zero = ir.IntType(32)(0)
            vector = builder.insert_element(
                ir.VectorType(arguments[0].type, 2)(1.0), *arguments, zero
            )
            result = getattr(Maths(builder, vector), name)().value
            texts.append(str(builder.module))
            return builder.extract_element(result, zero)

        return number(number), generate

    @numba.njit
    def each(values):
        for place in range(len(values)):
            values[place] = lane(values[place])
        return values

    return each, texts


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "decades"), [("exp", 1.9), ("log", 30), ("sin", 15), ("cos", 15)])
def test_functions_need_no_fused_multiply_add(monkeypatch, name, decades, dtype):
    monkeypatch.setattr(lanes, "HAS_FMA", False)
    sizes = 10 ** np.random.default_rng(0).uniform(-3, decades, 20_000)
    roots = np.pi / 2 * np.arange(1, 5000) if name in ("sin", "cos") else []
    values = np.r_[sizes, sizes if name == "log" else -sizes, roots].astype(dtype)
    function, texts = compiled(name)
    exact = getattr(np, name)(values.astype(np.float64))
    np.testing.assert_allclose(function(values.copy()), exact, rtol=4 * np.finfo(dtype).eps)
    assert texts and not any("llvm.fma" in text for text in texts)


def test_each_processor_has_its_own_files_which_others_can_read(monkeypatch, tmp_path):
    monkeypatch.setattr(generated, "cache_folder", lambda: tmp_path)
    before = os.umask(0o022)
    try:
        for each in [("a", ("fma",)), ("a", ()), ("b", ()), ("b", ())]:
            monkeypatch.setattr(generated, "processor", lambda each=each: each)
            assert generated.import_source(b"answer = 7").answer == 7
    finally:
        os.umask(before)
    files = [path for path in tmp_path.iterdir() if path.is_file()]
    assert len(files) == 3 and all(path.stat().st_mode & stat.S_IROTH for path in files)
