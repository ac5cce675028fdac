"""Which columns and rows are used, and what is said of the others."""

import numpy as np
import pytest

from torchgp.errors import DataError
from torchgp.io.tables import read_inputs, read_training_table

MIXED = """\
,site,day,a,b,spare,y
0,north,2024-01-01,1,2,,3
1,south,2024-01-02,,5,,6
2,,2024-01-03,7,8,,9
3,east,2024-01-04,10,NA,,12
"""


@pytest.fixture
def save(tmp_path):
    def save(text=MIXED):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


def test_defaults(save):
    table = read_training_table(save())
    assert (table.X.tolist(), table.y.tolist(), table.dropped_rows) == ([[1, 2], [7, 8]], [3, 9], 2)
    assert table.left_out == {
        "column 1": "an unnamed index",
        "site": 'text, such as "north"',
        "day": 'dates, such as "2024-01-01"',
        "spare": "empty",
    }


def test_only_used_columns_drop_rows(save):
    table = read_training_table(save(), target="b", features=["y"])
    assert (table.X.tolist(), table.y.tolist()) == ([[3], [6], [9]], [2, 5, 8])
    assert table.left_out["a"] == "not in --features"


def test_features_keep_their_order(save):
    table = read_training_table(save(), features=["b", "a"])
    assert (table.variables, table.X[0].tolist()) == (("b", "a"), [2, 1])


def test_ignored_typos_do_no_harm(save):
    table = read_training_table(save("a,y,z\n1,2,3\n4,5,6o\n"), ignore=["z"])
    assert (table.target, table.left_out) == ("y", {"z": "named in --ignore"})


def test_labels_stay_aligned(save):
    table = read_training_table(save(), labels=["site"], ignore=["b"])
    assert (table.labels["site"].tolist(), table.y.tolist()) == (["north", "east"], [3, 12])
    assert "site" not in table.left_out


@pytest.mark.parametrize("ids", [[2**53, 2**53 + 1], [0.5, 1.5], ["01", "1"], ["NA", "EU"]])
def test_labels_are_never_inputs_or_the_target(save, ids):
    table = read_training_table(save(f"a,y,id\n1,2,{ids[0]}\n3,4,{ids[1]}\n"), labels=["id"])
    assert (table.variables, table.target, table.labels["id"].tolist()) == (("a",), "y", ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Y"}, 'unknown column "Y"; did you mean "y"'),
        ({"ignore": ["sight"]}, 'unknown column "sight"'),
        ({"target": "site"}, "not numeric.*--target"),
        ({"features": ["day"]}, '"day" of --features is not numeric'),
        ({"features": ["y"]}, "--target"),
        ({"features": ["a"], "target": "a"}, "both the target and in --features"),
        ({"features": ["a"], "ignore": ["a"]}, "both in --features and in --ignore"),
        ({"ignore": ["a", "b"]}, "no column is left as an input"),
        ({"decimal": ";"}, "--decimal"),
    ],
)
def test_bad_options(save, options, message):
    with pytest.raises(DataError, match=message):
        read_training_table(save(), **options)


@pytest.mark.parametrize("bar", ["y_err", "yerr", "Y error [m]", "sigma_y", "err(y)", "t.sd"])
def test_error_bars_are_not_taken_for_data(save, bar):
    path = save(f"t,y,{bar}\n1,2,0.1\n2,4,0.2\n")
    for options in ({}, {"features": ["t"]}):
        with pytest.raises(DataError, match=r"uncertainty.*--ignore.*--target"):
            read_training_table(path, **options)
    with pytest.raises(DataError, match=r"uncertainty.*--ignore.*--features"):
        read_training_table(path, target="y")
    for options in ({"ignore": [bar]}, {"labels": [bar]}, {"target": "y", "features": ["t"]}):
        table = read_training_table(path, **options)
        assert (table.variables, table.target) == (("t",), "y")
    assert read_training_table(path, target=bar).y.tolist() == [0.1, 0.2]
    assert read_training_table(path, target="y", features=[bar]).variables == (bar,)


def test_ordinary_names_are_no_error_bars(save):
    table = read_training_table(save("x,sigma,E_x,do,dose,dx\n1,2,3,4,5,6\n"))
    assert table.target == "dx"


def test_inputs_are_matched_by_name_and_keep_every_row(save):
    read = read_inputs(save(), ["b", "a"])
    np.testing.assert_array_equal(read, [[2, 1], [5, np.nan], [8, 7], [np.nan, 10]])
    assert read_inputs(save(), []).shape == (4, 0)
    read = read_inputs(save("a,b\n,\n1,2\n,\n3,4\nNA,NA\n"), ["a"])
    np.testing.assert_array_equal(read[:, 0], [np.nan, 1, np.nan, 3, np.nan])


def test_missing_inputs_are_all_named(save):
    with pytest.raises(DataError, match=r'"mass".*"speed"'):
        read_inputs(save(), ["a", "mass", "speed"])


@pytest.mark.parametrize("last", ["north", "2024-01-01", ""])
def test_the_default_target_is_the_last_numeric_column_and_that_is_said(save, last):
    path = save(f"a,y,note\n1,2,{last}\n3,4,{last}\n")
    table = read_training_table(path)
    assert (table.variables, table.target) == (("a",), "y")
    assert 'the last numeric column, "y"' in table.notes[0]
    assert ("--task classification" in table.notes[0]) == (last == "north")
    assert read_training_table(path, features=lambda names: names[:1]).notes == table.notes
    assert not read_training_table(path, target="y").notes


def test_a_classification_takes_the_last_column_whatever_it_holds(save):
    assert read_training_table(save("a,b,kind\n1,2,x\n3,4,z\n"), classes=True).target == "kind"


@pytest.mark.parametrize("separator", " ,;\t")
@pytest.mark.parametrize("place", range(1, 5))
def test_a_row_that_is_commented_out_is_skipped_and_counted(save, separator, place):
    lines = ["n m y", "16 10 0.5", "32 20 0.75", "128 80 2.5"]
    lines.insert(place, "#64 40 1.25")
    table = read_training_table(save("\n".join(lines).replace(" ", separator)))
    assert table.y.tolist() == [0.5, 0.75, 2.5]
    assert table.notes == ("Skipped 1 row commented out with #",)


def test_a_hash_before_every_number_of_a_column_makes_labels(save):
    table = read_training_table(save("id,a,y\n#1,1,2\n#2,3,4\n"))
    assert (table.y.tolist(), table.notes) == ([2, 4], ())
