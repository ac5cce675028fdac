import numpy as np
import pytest

from bench import trees

X, y = trees.data(256)
FOREST = trees.random_trees(100, trees.UNARY_SHARES["mixed"], X, y)


def test_trees_are_finite_and_within_the_sizes():
    assert all(10 <= tree.nodes <= 49 and np.isfinite(tree.loss) for tree in FOREST)


def test_operon_reads_the_same_trees_and_tunes_only_their_constants():
    pyoperon = pytest.importorskip("pyoperon")
    from bench import operon, operon_speed

    data = operon.Data(X, y)

    def losses(formulas: list[str]) -> np.ndarray:
        values = [pyoperon.Evaluate(data.parse(f), data.dataset, data.rows) for f in formulas]
        return np.mean((np.array(values, dtype=float) - y) ** 2, axis=1)

    before = losses([tree.formula for tree in FOREST])
    assert np.quantile(np.abs(before / [tree.loss for tree in FOREST] - 1), 0.9) < 1e-3
    _, tuned = operon_speed.refinement(FOREST, X, y, threads=1, iterations=10)
    # A variable whose weight had moved would print as two more nodes.
    assert [data.parse(formula).Length for formula in tuned] == [tree.nodes for tree in FOREST]
    assert np.median(losses(tuned) / before) < 0.9
