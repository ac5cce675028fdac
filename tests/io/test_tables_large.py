import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from torchgp import read_training_table


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_binary_tables_are_read_without_a_second_copy(suffix, tmp_path):
    table, path = (
        np.random.default_rng(0).random((300_000, 9), np.float32),
        tmp_path / f"t.{suffix}",
    )
    if suffix == "npy":
        np.save(path, table)
    else:
        pq.write_table(pa.table({f"x{j}": column for j, column in enumerate(table.T)}), path)
    read_training_table(path)  # imports what it needs
    tracemalloc.start()
    read = read_training_table(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (0.3 if suffix == "npy" else 1.3) * table.nbytes
    assert read.X.dtype == np.float32
    assert np.array_equal(read.X, table[:, :-1]) and np.array_equal(read.y, table[:, -1])
    assert np.array_equal(read_training_table(path, target="x3").X, np.delete(table, 3, 1))
