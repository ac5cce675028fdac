"""Output that cannot be written."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sample_models import model_of
from torchgp import load

TORCHGP = [sys.executable, "-m", "torchgp_cli"]
TABLE = "a,b,y\n" + "".join(f"{i},{i % 3},{2 * i}\n" for i in range(1, 9))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", ["predict m.json t.csv", "show m.json", "export m.json --to c"])
def test_a_full_disk_gives_one_line(tmp_path, words):
    model_of("2*a").save(tmp_path / "m.json")
    (tmp_path / "t.csv").write_text(TABLE)
    with Path("/dev/full").open("w") as full:
        streams = {"stdout": full, "stderr": subprocess.PIPE, "text": True}
        done = subprocess.run([*TORCHGP, *words.split()], cwd=tmp_path, check=False, **streams)
    assert done.stderr == "error: cannot write the output: No space left on device\n"
    assert done.returncode == 2


def test_a_search_outlives_the_reader_of_its_output(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    reader, writer = os.pipe()
    os.close(reader)
    words = "fit t.csv --out run --generations 1 --population-size 20 --n-jobs 1"
    subprocess.run([*TORCHGP, *words.split()], cwd=tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    assert load(tmp_path / "run").predict([[5, 0]]) == pytest.approx([10])
