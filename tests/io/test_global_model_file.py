"""Names, errors by group and a left side in a model file."""

import json

import numpy as np
import pytest

from torchgp import ModelFileError, load, tune
from torchgp.io import model_file

T, RUN = np.linspace(1, 4, 40), np.arange(40) % 4
Y = (1 + RUN) * np.exp(-0.7 * T) * np.random.default_rng(0).normal(1, 0.02, 40)


@pytest.fixture(scope="module")
def fit():
    return tune("log(y) = a + -k*t", {"t": T}, Y, group=RUN, shared="k", starts=4)


def test_they_come_back_as_they_were(fit, tmp_path):
    fit.save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    assert model.result == fit.model.result and model.result.best.names == ("-k",)
    assert model.named_constants() == {"k": (fit.constants["k"], fit.standard_errors["k"])}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("names", ["k", "j"], "its names"),
        ("names", ["k + 1"], "its names"),
        ("transform", ["log(y)", "sqrt(y)"], "not the inverse"),
        ("transform", ["log(y)", "1"], "not the inverse"),
        ("transform", ["log(y)", "exp("], "damaged"),
        ("transform", ["log(y*z)", "exp(y)/z"], "not the inverse"),
        ("groups", {"0": [[1.0]]}, "1 by 2"),
        ("groups", {"0": [[1.0, 1.0]], "1": []}, "1 by 2"),
        ("groups", {"0": [[1.0, "NaN"]]}, "not finite"),
        ("noises", [1.0, 2.0], "noise of every target"),
    ],
)
def test_damage_is_named(fit, key, value, message, tmp_path):
    fit.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    (member,) = document["front"]
    (member["uncertainty"] if key in ("groups", "noises") else member)[key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_a_file_without_room_for_the_errors_keeps_the_constants(fit, tmp_path, monkeypatch):
    fit.save(path := tmp_path / "m.json")
    least = len(json.dumps(json.loads(path.read_text()), separators=(",", ":")))
    monkeypatch.setattr(model_file, "MAX_BYTES", least - 50)
    with pytest.warns(RuntimeWarning, match="no room for the standard errors"):
        fit.save(path)
    assert load(path).group_constants() == fit.model.group_constants()
