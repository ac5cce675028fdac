"""Binary formats, compression and where the bytes come from."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from torchgp.errors import DataError
from torchgp.io.tables import read_inputs, read_training_table

CSV = b"a,y\n0.1,2\n3,4.5\n"
DATA = np.random.default_rng(0).normal(size=(5, 3))


def zipped(data, names=("table.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zstd, zipped])
def test_compressed_standard_input(monkeypatch, pack):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(CSV))))
    table = read_training_table("-")
    assert (table.X.tolist(), table.y.tolist()) == ([[0.1], [3]], [2, 4.5])


@pytest.mark.parametrize("decimal", [None, ","])
def test_workbook(tmp_path, decimal):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    rows = [["Trial 4"], [], ["day", "a", "y"], [date(2024, 1, 2), 1.234, 1e-20]]
    for row in [*rows, [date(2024, 1, 3), None, 1], [date(2024, 1, 4), 3, 0.1]]:
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    table = read_training_table(tmp_path / "t.xlsx", decimal=decimal)
    assert (table.X.tolist(), table.y.tolist()) == ([[1.234], [3]], [1e-20, 0.1])
    assert (table.left_out, table.dropped_rows) == ({"day": 'dates, such as "2024-01-02"'}, 1)

    sheet["C6"] = "3 m"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match='row 6, column "a": "3 m"'):
        read_training_table(tmp_path / "t.xlsx", decimal=decimal)


def test_parquet(tmp_path):
    columns = {
        "a": np.float32([0.1, 0.2, np.nan]),
        "n": [1, 2, 3],
        "on": [True, False, True],
        "site": pd.Categorical(["p", "q", "p"]),
        "day": pd.date_range("2024-01-01", periods=3),
        "wait": pd.to_timedelta([1, 2, 3], unit="s"),
        "y": np.float32([1, 2, 3]),
    }
    pd.DataFrame(columns, index=[7, 3, 5]).to_parquet(tmp_path / "t.parquet")
    table = read_training_table(tmp_path / "t.parquet", labels=["site"])
    assert (table.variables, table.target) == (("a", "n", "on"), "y")
    assert table.X.dtype == table.y.dtype == np.float32
    assert table.X.tolist() == np.float32([[0.1, 1, 1], [0.2, 2, 0]]).tolist()
    assert table.labels["site"].tolist() == ["p", "q"]
    assert set(table.left_out) == {"day", "wait", "column 8"}


@pytest.mark.parametrize("dtype", ["<f4", "<f8", ">f8"])
def test_npy(tmp_path, dtype):
    data = DATA.astype(dtype)
    np.save(tmp_path / "t.npy", data)
    table = read_training_table(tmp_path / "t.npy")
    assert (table.variables, table.X.itemsize) == (("x0", "x1"), data.itemsize)
    assert np.array_equal(np.c_[table.X, table.y], data)


def test_named_arrays(tmp_path):
    np.savez_compressed(tmp_path / "t.npz", y=DATA[:, 2], X=DATA[:, :2])
    table = read_training_table(tmp_path / "t.npz")
    assert (table.variables, table.target) == (("x0", "x1"), "y")
    assert np.array_equal(np.c_[table.X, table.y], DATA)
    np.save(tmp_path / "t.npy", np.rec.fromarrays(DATA.T, names="p,q,r"))
    assert np.array_equal(read_inputs(tmp_path / "t.npy", ["r", "p"]), DATA[:, [2, 0]])


@pytest.mark.parametrize(
    "y", [DATA[:, 2], DATA[:, 2:], DATA[:, 2:].T], ids=["flat", "tall", "wide"]
)
@pytest.mark.parametrize(
    "x", [DATA[:, :2], DATA[:, :2].T, DATA[:, :1].T], ids=["tall", "wide", "1"]
)
def test_the_length_of_y_tells_how_x_lies(tmp_path, x, y):
    np.savez(tmp_path / "t.npz", x=x, y=y)
    table = read_training_table(tmp_path / "t.npz")
    assert np.array_equal(table.X, DATA[:, : x.size // 5])
    assert np.array_equal(table.y, DATA[:, 2])
    np.savez(tmp_path / "new.npz", x=x)
    assert np.array_equal(read_inputs(tmp_path / "new.npz", ["x0"], width=x.size // 5), DATA[:, :1])


def test_a_square_x_is_said_to_be_ambiguous(tmp_path):
    np.savez(tmp_path / "t.npz", x=DATA[:3], y=DATA[3])
    table = read_training_table(tmp_path / "t.npz")
    assert np.array_equal(table.X, DATA[:3])
    assert "(3, 3) of x is ambiguous" in "".join(table.describe())


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_matrix_y_is_several_targets(tmp_path, turn):
    np.savez(tmp_path / "t.npz", x=turn(DATA), y=turn(2 * DATA[:, :2]))
    table = read_training_table(tmp_path / "t.npz")
    assert (table.variables, table.target) == (("x0", "x1", "x2"), ("y0", "y1"))
    assert np.array_equal(table.y, 2 * DATA[:, :2])


def test_a_pickled_npy_is_refused(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{}, {}]))
    with pytest.raises(DataError, match="pickled objects"):
        read_training_table(tmp_path / "t.npy")


@pytest.mark.parametrize("separator", [",", " ", None])
def test_too_many_columns_are_refused(tmp_path, separator):
    path = tmp_path / "t.npy"
    if separator:
        path.write_text((separator.join("1" * 100_001) + "\n") * 2)
    else:
        np.save(path, np.ones((2, 100_001)))
    with pytest.raises(DataError, match="100,001 columns, and the limit is 100,000"):
        read_training_table(path)


def test_float32_never_rounds_its_neighbours(tmp_path):
    np.savez(tmp_path / "t.npz", a=np.float32([1, 2]), t=[1_700_000_001, 1_700_000_002])
    assert read_inputs(tmp_path / "t.npz", ["a", "t"])[:, 1].tolist() == [1.7e9 + 1, 1.7e9 + 2]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.array([{}, {}])}, "pickled objects"),
        ({"a": np.ones(2), "y": np.ones(3)}, r"a is \(2,\), y is \(3,\)"),
        ({"a": np.ones((2, 2, 2))}, r"a is \(2, 2, 2\)"),
        ({"a": np.ones(2, complex)}, "is complex"),
    ],
)
def test_unusable_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "t.npz", **arrays)
    with pytest.raises(DataError, match=message):
        read_training_table(tmp_path / "t.npz")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(CSV, mtime=0)[:-9], "damaged"),
        (b"PAR1\x15 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (zipped(CSV, ["[Content_Types].xml"]), "damaged"),
        (zipped(CSV, ["a.csv", "b.csv"]), "holds 2 files"),
    ],
    ids=["gzip", "parquet", "zip", "workbook", "two files"],
)
def test_unusable_files(tmp_path, data, message):
    (tmp_path / "t").write_bytes(data)
    with pytest.raises(DataError, match=message):
        read_training_table(tmp_path / "t")


def test_missing_sources(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    for source, message in [(tmp_path / "t", "no such file"), (tmp_path, "folder"), ("-", "pipe")]:
        with pytest.raises(DataError, match=message):
            read_training_table(source)


def test_torch_is_not_imported():
    code = "import sys, torchgp.io.tables; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def deflated(data, names=("table.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: pa.compress(data, "zstd", asbytes=True),
        deflated,
        lambda data: deflated(gzip.compress(data)),
        lambda data: deflated(data, ["x.npy"]),
        lambda data: deflated(data, ["[Content_Types].xml"]),
        lambda data: pd.DataFrame({"a": np.zeros(len(data))}).to_parquet(),
    ],
    ids=["gzip", "bzip2", "xz", "zstd", "zip", "twice", "npz", "xlsx", "parquet"],
)
def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr("torchgp.io.tables.packed.ANY_FILE_BYTES", 1000)
    (tmp_path / "table").write_bytes(pack(b"0,0\n" * 50_000))
    with pytest.raises(DataError, match="the limit is 50 times"):
        read_training_table(tmp_path / "table")
