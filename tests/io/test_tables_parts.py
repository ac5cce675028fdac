"""Columns that are weights, sigmas, classes or several targets, and columns that are encoded."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

from torchgp.errors import DataError
from torchgp.io.tables import read_grouped_inputs, read_inputs, read_training_table

MARCH_10 = 19792  # of 2024, in days since 1970


@pytest.fixture
def save(tmp_path):
    def save(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("part", ["weights", "sigma"])
def test_weights_and_sigmas_are_neither_inputs_nor_the_target(save, part):
    table = read_training_table(save("t,y,y_err", "1,2,.5", "2,3,", "3,4,2"), **{part: "y_err"})
    assert (table.variables, table.target, table.dropped_rows) == (("t",), "y", 1)
    assert getattr(table, part).tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("options", "cells", "message"),
    [
        ({"sigma": "s"}, "1 0", 'line 4, column "s": "0" is a sigma, which must be above zero'),
        ({"sigma": "s"}, "-1 1", 'line 3, column "s": "-1" is a sigma'),
        ({"weights": "s"}, "1 -2", 'line 4, column "s": "-2" is a negative weight'),
        ({"weights": "s"}, "0 0", 'column "s" are all zero'),
        ({"weights": "s"}, "1 inf", 'line 4, column "s": "inf" is infinite'),
        ({"weights": "s"}, "1 l", 'line 4, column "s": "l" is not a number'),
        ({"weights": "s", "features": ["s"]}, "1 1", "both in --features and the --weights"),
        ({"sigma": "y", "target": "y"}, "1 1", "both the target and the --sigma"),
        ({"sigma": "S"}, "1 1", 'did you mean "s"'),
        ({"target": "s,y"}, "1 1", "repeat --target"),
        ({"target": "y", "encode": ["y"]}, "1 1", "both the target and in --encode"),
    ],
)
def test_mistakes_are_named(save, options, cells, message):
    with pytest.raises(DataError, match=message):
        read_training_table(
            save("# a note", "t,s,y", *(f"1,{cell},2" for cell in cells.split())), **options
        )


def test_several_targets_and_one_with_a_comma(save):
    path = save('a,b,"a,b",c', "1,2,3,4", "5,6,7,8")
    assert read_training_table(path, target="a,b").y.tolist() == [3, 7]
    table = read_training_table(path, target=["c", "a"])
    assert (table.variables, table.y.tolist()) == (("b", "a,b"), [[4, 1], [8, 5]])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["cat", "", "None"], ["cat", "None"]),
        (["0", "", "1"], [0, 1]),
        (["True", "", "False"], ["True", "False"]),
        (["0.5", "NA", "1"], [0.5, 1.0]),
    ],
)
def test_classes_keep_their_spelling(save, cells, labels):
    path = save("a,kind", *(f"1.5,{cell}" for cell in cells))
    assert repr(read_training_table(path, classes=True).y.tolist()) == repr(labels)


def test_a_text_target_points_to_classification(save):
    with pytest.raises(DataError, match="--task classification"):
        read_training_table(save("a,kind", "1,cat", "2,dog"))


def test_encoded_text_is_made_again_by_name(save):
    path = save("a=b,n,y", "red,1,2", "x=1,2,3", ",3,4", "1.50,4,5")
    table = read_training_table(path, encode=["a=b"])
    assert table.variables == ("a=b=1.50", "a=b=red", "a=b=x=1", "n")
    assert table.X.tolist() == [[0, 1, 0, 1], [0, 0, 1, 2], [1, 0, 0, 4]]
    again = read_inputs(save("n,a=b", "1,x=1", "2,unseen", "3,"), table.variables[1:3])
    assert np.array_equal(again, [[0, 1], [0, 0], [np.nan, np.nan]], equal_nan=True)
    assert read_inputs(save("n,a=b", "1,1.50"), ["a=b=1.50"]).tolist() == [[1]]


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2024-03-10", "2024/3/13"], [0, 3]),
        (["10/03/2024", "13/03/2024"], [0, 3]),
        (["3/10/2024 12:00 AM", "3/13/2024 6:00 PM"], [0, 3.75]),
        (["10.03.2024", "11.03.2024 6:00"], [0, 1.25]),
        (["10 Mar 2024", '"March 13, 2024"'], [0, 3]),
        (["2024-03-10T06:00:00Z", "2024-03-10T06:00:00+06:00"], [0.25, 0]),
        (["6:00", "12:00:00"], [0.25 - MARCH_10, 0.5 - MARCH_10]),
    ],
)
def test_dates_become_days(save, cells, days):
    rows = ["when,y", *(f"{cell},1.5" for cell in cells)]
    table = read_training_table(save(*rows), encode=["when"])
    assert (table.X[:, 0] - MARCH_10).tolist() == days
    assert read_inputs(save(*rows[:2]), table.variables).tolist() == table.X[:1].tolist()


def test_typed_dates_are_encoded_too(tmp_path):
    frame = pd.DataFrame({"when": pd.date_range("2024-03-10", periods=2, freq="12h"), "y": [1, 2]})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for path in tmp_path.iterdir():
        assert (read_training_table(path, encode=["when"]).X - MARCH_10).tolist() == [[0], [0.5]]


def test_doubtful_and_wrong_dates_are_refused(save):
    path = save("when,y", "10/03/2024,1", "11/03/2024,2")
    with pytest.raises(DataError, match=r'line 2, column "when".* ambiguous.* --dates dmy'):
        read_training_table(path, encode=["when"])
    assert read_training_table(path, encode=["when"], dates="dmy").X[0] == MARCH_10
    with pytest.raises(DataError, match=r'line 3, column "when": "2024-02-30" is not a date'):
        read_training_table(save("when,y", "2024-02-03,1", "2024-02-30,2"), encode=["when"])


def test_a_column_of_identifiers_is_not_encoded(save):
    with pytest.raises(DataError, match="101 different values"):
        read_training_table(save("id,y", *(f"n{i},1" for i in range(101))), encode=["id"])


def test_inputs_and_groups_come_from_one_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"site,t\np,1\n,2\n")))
    X, labels = read_grouped_inputs("-", ["t"], "site")
    assert (X.tolist(), labels.tolist()) == ([[1], [2]], ["p", ""])
