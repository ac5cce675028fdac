import json
import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from sample_models import model_of
from torchgp import DataError, ModelFileError, SettingsError, load
from torchgp.io.model_file import MAX_BYTES

VERSION_1 = Path(__file__).with_name("model_version_1.json")


def test_a_saved_model_loads_equal(tmp_path):
    names = ["T [K]", "θ", "pi", 'a"b', "cos"]
    formula = '0.30000000000000004*"T [K]" - θ**2.0/"pi" + 1e-300*cos("cos")'
    model = model_of("0.1", formula, variables=names, target="=1+1")
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == load(tmp_path) == model
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_an_infinite_loss_is_saved_as_strict_json(tmp_path):
    model = model_of("a")
    front = (replace(model.front_[0], validation_loss=math.inf),)
    replace(model, result=replace(model.result, front=front)).save(tmp_path / "m")
    json.loads((tmp_path / "m").read_text(), parse_constant=pytest.fail)
    assert load(tmp_path / "m").front_ == front


def test_format_version_1_opens_whatever_its_settings():
    model = load(VERSION_1)
    assert model.predict([[2.0, 3.0]]).tolist() == [9.0]
    assert (model.generations_, model.seed_, model.stop_reason_) == (7, 42, "generations")
    assert model.settings == {"a_setting_of_another_release": [1, "two"]}


def changed(**changes):
    return json.dumps(json.loads(VERSION_1.read_text()) | changes).encode()


BAD_FILES = {
    "truncated": (VERSION_1.read_bytes()[:200], "cut short"),
    "empty": (b"", "cut short"),
    "binary": (b"\x80\x04\x95\xff", "not a torchgp model"),
    "nested": (b"[" * 100_000, "not a torchgp model"),
    "foreign": (b'{"weights": []}', "not a torchgp model"),
    "list": (b"[]", "not a torchgp model"),
    "newer": (changed(format_version=4, front="?"), "version 4.*upgrade"),
    "oversized": (b" " * (MAX_BYTES + 1), "too large"),
    "no front": (changed(front=[]), "damaged: front"),
    "pick": (changed(pick=2), "damaged: its pick"),
    "variable": (changed(variables=["m"]), 'damaged: unknown variable "v"'),
    "twins": (changed(variables=["m", "v", "v"]), "two variables"),
    "code": (changed(front=[{"formula": "exit(1)", "loss": 0, "r2": 0}]), "unknown operator"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_refused(tmp_path, case):
    content, message = BAD_FILES[case]
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "m.json")


def test_missing_paths_are_named(tmp_path):
    with pytest.raises(ModelFileError, match=r"cannot read .*absent"):
        load(tmp_path / "absent")
    with pytest.raises(ModelFileError, match=r"has no model\.json"):
        load(tmp_path)
    with pytest.raises(ModelFileError, match=r"no folder .*absent"):
        model_of("a").save(tmp_path / "absent" / "m.json")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    model_of("a").save(tmp_path / "m.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ModelFileError, match="No space left"):
        model_of("b").save(tmp_path / "m.json")
    assert str(load(tmp_path / "m.json").expression_) == "a"
    assert len(list(tmp_path.iterdir())) == 1


def test_named_columns_are_matched_by_name():
    model = model_of("a - b")
    assert model.predict(pd.DataFrame({"b": [1], "c": ["x"], "a": [5]})).tolist() == [4]
    assert model.predict(torch.tensor([[1.0, 5.0]], requires_grad=True)).tolist() == [-4]
    with pytest.raises(DataError, match=r"lacks .*'b'"):
        model.predict(pd.DataFrame({"a": [5], "c": [1]}))


def test_undefined_rows_are_counted_in_one_warning():
    with pytest.warns(RuntimeWarning, match="undefined on 2 of 3 rows") as caught:
        values = model_of("log(a)", variables=["a"]).predict([[-1], [0], [1]])
    assert len(caught) == 1
    np.testing.assert_array_equal(values, [np.nan, -np.inf, 0])


def test_another_member_is_chosen_by_size():
    model = model_of("2", "a*b")
    assert model.with_size(1).predict([[3, 4]]).tolist() == [2]
    with pytest.raises(SettingsError, match="size 2; choose from 1, 3"):
        model.with_size(2)
