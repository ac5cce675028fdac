import numpy as np
import pytest

from torchgp import DataError, Regression
from torchgp.runs.holdout import split

Y = np.arange(100.0)
ROWS = Regression(Y[:, None], Y)


def test_random_rows_follow_the_seed():
    training, held = split(ROWS, 0.2, seed=1)
    assert len(held.y) == 20
    assert sorted(training.y.tolist() + held.y.tolist()) == ROWS.y.tolist()
    assert held.y.tolist() == held.X[:, 0].tolist() == split(ROWS, 0.2, seed=1)[1].y.tolist()
    assert held.y.tolist() != split(ROWS, 0.2, seed=2)[1].y.tolist()


def test_groups_stay_whole():
    groups = np.array([f"site {row % 10}" for row in range(100)], object)
    training, held = split(ROWS, 0.3, 0, groups=groups)
    assert len(held.y) == 30
    assert not set((training.y % 10).tolist()) & set((held.y % 10).tolist())


def test_the_far_end_is_the_highest_values_with_their_ties():
    _, held = split(ROWS, 0.22, 0, extrapolate=-(Y // 10))
    assert held.y.tolist() == list(range(20))


@pytest.mark.parametrize("share", [0.01, 0.9])
def test_neither_part_is_empty(share):
    assert [len(part.y) for part in split(ROWS.subset(slice(2)), share, 0)] == [1, 1]


def test_rows_of_weight_zero_are_in_neither_part():
    training, held = split(Regression(Y[:, None], Y, Y % 2), 0.2, 0)
    assert (len(training.y), len(held.y)) == (40, 10)
    assert training.weights.all()
    assert held.weights.all()


def test_what_cannot_be_split_is_refused():
    with pytest.raises(DataError, match="two rows"):
        split(ROWS.subset(slice(1)), 0.2, 0)
    with pytest.raises(DataError, match="two groups"):
        split(ROWS, 0.2, 0, groups=np.zeros(100))
    with pytest.raises(DataError, match="one label for each row"):
        split(ROWS, 0.2, 0, groups=[1, 2])
