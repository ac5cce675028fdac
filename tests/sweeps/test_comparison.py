import numpy as np
import pandas as pd
import pytest

from torchgp import compare_arms
from torchgp_cli.comparison import print_comparison

ARM = "mutation_rate=0.05"


@pytest.fixture
def comparison():
    values = [0.101, 0.205, 0.307, 0.409, np.nan]
    results = pd.DataFrame(
        dict.fromkeys(("loss", "accuracy", "size", "generations", "seconds"), values)
        | {"data": "curve.csv", "arm": ARM, "seed": range(5), "form": "c*x", "r2": np.nan}
        | {"status": ["ok"] * 4 + ["failed"], "validation_loss": [1, 2, np.inf, np.nan, np.nan]}
        | {"stop_reason": ["loss", "exact", "generations", "stall", None]}
    )
    [found] = compare_arms(results)
    return found


def test_an_arm_counts_its_runs_and_an_infinite_loss_is_only_the_worst(comparison):
    [arm] = comparison.arms
    assert (arm.runs, arm.solved) == ("4/5", 2)
    assert arm.scores["validation_loss"] == ("2", " [1.5, inf]")
    assert "r2" not in arm.scores


@pytest.mark.parametrize("width", [60, 80, 100, 200])
def test_an_arm_takes_one_line(comparison, width, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    print_comparison(comparison, bootstrap=False)
    title, _, _, row, after, *_ = capsys.readouterr().out.splitlines()
    assert row.startswith(ARM) and not after
    assert ("[" in title) == ("[" in row) == (width >= 100)
