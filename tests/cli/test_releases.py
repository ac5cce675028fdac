"""What earlier releases stored opens whole.

In tests/runs/releases.tar.gz each release fitted `data.csv`, and saved its own predictions beside
each folder. Only the table's path in `settings.toml` was changed afterwards.
"""

import io
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from torchgp import load

ARCHIVE = Path(__file__).parents[1] / "runs" / "releases.tar.gz"
RESUMABLE = [f"0.2.0/{kind}" for kind in ("plain", "groups", "team", "classes")]


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")


@pytest.mark.parametrize("folder", ["0.1.0/plain", "0.2.0/tuned", *RESUMABLE])
def test_a_model_predicts_as_its_release_did_and_is_handed_over(command, folder):
    predicted = pd.read_csv(io.StringIO(command("predict", folder, "data.csv").out))
    pd.testing.assert_frame_equal(predicted, pd.read_csv(f"{folder}.csv"), rtol=1e-12)
    assert command("export", folder, "--to", "excel").out.startswith("=")
    assert r"\begin{equation}" in command("export", folder, "--to", "latex-equation").out
    assert command("report", folder, "--data", "data.csv").code == 0
    assert "rows from data.csv" in Path(folder, "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("folder", RESUMABLE)
def test_a_run_resumes_and_then_has_bands(command, folder):
    before = load(folder).result.best.loss
    resumed = command("resume", folder, "--generations", 1, "--json").json
    assert resumed["generations"] == 3
    assert min(each["loss"] for each in resumed["front"]) <= before * 1.001
    assert "_high" in command("predict", folder, "data.csv", "--interval", 0.9).out
