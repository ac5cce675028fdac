"""Model files: round trips, damage and limits."""

import json
import math
import os
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sample_models import classifier_of, model_of, one_of_each_kind, uncertain_model, with_members
from torchgp import ModelFileError, Operator, load
from torchgp.io import model_file
from torchgp.language.front import Uncertainty

HERE = Path(__file__).parent
KINDS = one_of_each_kind()


def document(kind):
    return json.loads((HERE / f"model_version_2_{kind}.json").read_bytes())


def loaded(content, folder):
    (folder / "model.json").write_text(json.dumps(content))
    return load(folder)


def saved_and_loaded(model, folder, operators=()):
    model.save(folder / "model.json")
    return load(folder, operators)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_round_trips_and_its_fixture_opens(kind, tmp_path):
    fixture = load(HERE / f"model_version_2_{kind}.json")
    assert saved_and_loaded(KINDS[kind], tmp_path) == fixture == KINDS[kind]


@pytest.mark.parametrize(
    "classes", [(False, True), (0, 2**70), (1.0, 2.5), ("1", "True"), (1, "a")]
)
def test_labels_keep_their_type(classes, tmp_path):
    model = saved_and_loaded(classifier_of("a", classes=classes), tmp_path)
    assert repr(tuple(model.predict([[-1, 0], [1, 0]]).tolist())) == repr(classes)


def test_a_version_3_file_opens_with_its_noise_and_the_row_that_was_set_aside(tmp_path):
    model = load(HERE / "model_version_3.json")
    (noise,) = model.result.noise
    assert noise.power == 1 and noise.scale == pytest.approx(0.0305, abs=1e-4)
    assert model.result.outliers == (17,)
    assert model.predict([[16.0]]) == pytest.approx(8 * 2.505303040779421)
    assert saved_and_loaded(model, tmp_path) == model


def test_labels_that_json_lacks_are_saved_as_text(tmp_path):
    model = classifier_of("a", classes=(date(2020, 1, 2), date(2021, 1, 2)))
    assert saved_and_loaded(model, tmp_path).classes == ("2020-01-02", "2021-01-02")


def test_unknown_noise_and_an_unpolished_front_round_trip(tmp_path):
    model = with_members(model_of("2*a"), uncertainty=Uncertainty(((1.0,),), math.inf, 5))
    model = replace(model, result=replace(model.result, polished=False))
    assert saved_and_loaded(model, tmp_path) == model


def test_an_opaque_operator_is_named_and_must_be_supplied(tmp_path):
    lgamma = Operator("lgamma", 1, torch.lgamma)
    model = model_of("lgamma(a)", operators=[lgamma])
    assert saved_and_loaded(model, tmp_path, [lgamma]) == model
    assert model.predict([[4, 0]]) == pytest.approx(math.log(6))
    with pytest.raises(ModelFileError, match=r'"lgamma" of 1 argument.*--plugin'):
        load(tmp_path)


@pytest.mark.parametrize("name", ["lt", "eq", "where", "ln", '"and"', '"not"', '"if"'])
def test_a_version_1_column_may_be_named_like_a_later_operator(name, tmp_path):
    content = json.loads((HERE / "model_version_1.json").read_bytes())
    content["variables"] = [name.strip('"'), "v"]
    content["front"][1]["formula"] = f"{name} - v*{name} + sqrt({name})/{name}"
    model = loaded(content, tmp_path)
    assert model.predict([[4, 2]]).tolist() == [-3.5]
    assert saved_and_loaded(model, tmp_path) == model


def changed(content, path, value):
    *parents, last = path
    holder = content
    for key in parents:
        holder = holder[key]
    holder[last] = value
    return content


@pytest.mark.parametrize(
    ("kind", "path", "value", "message"),
    [
        ("team", ["outputs"], ["u"], "2 formula.* for 1 output"),
        ("team", ["outputs"], ["u", "u"], "two outputs"),
        ("team", ["classes"], [1, 2], "no classifier"),
        ("team", ["group"], "batch", "no groups"),
        ("team", ["operators"], {}, "unknown operator"),
        ("team", ["operators", "g", "definition"], "h = 1", 'defines "h"'),
        ("team", ["operators", "bump", "takes"], ["real"] * 2, "takes 2 type"),
        ("classifier", ["classes"], ["cat", "dog"], "3 output.* for 2 class"),
        ("classifier", ["classes"], [1, True, 2], "two classes"),
        ("groups", ["group"], None, "no group column"),
        ("groups", ["front", 0, "groups"], {}, "no groups"),
        ("groups", ["front", 0, "groups", "3"], [1], "2 constant"),
        ("groups", ["variables"], ["a", "c1"], "has the name of"),
        ("uncertainty", ["front", 0, "formula"], "2*a", "1 by 1"),
        ("uncertainty", ["front", 0, "uncertainty", "covariance", 0, 0], -1, "below zero"),
        ("uncertainty", ["front", 0, "uncertainty", "covariance", 0, 1], "NaN", "not finite"),
    ],
)
def test_parts_that_disagree_are_refused(kind, path, value, message, tmp_path):
    with pytest.raises(ModelFileError, match=f"is damaged: .*{message}"):
        loaded(changed(document(kind), path, value), tmp_path)


def paths(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for key in keys:
        yield (*path, key)
        yield from paths(value[key], (*path, key))


WORDS = ["a", "c1", "f(a)", "g = 1", "a; b", "real", "classification", "NaN", "\ud800", ""]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([0, 1, -1, 10**400, *WORDS]),
    lambda each: st.lists(each, max_size=3) | st.dictionaries(st.sampled_from(WORDS), each),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.sampled_from(list(KINDS)), st.data())
def test_any_damage_is_refused_or_leaves_a_working_model(tmp_path, kind, data):
    content = document(kind)
    path = data.draw(st.sampled_from(list(paths(content))))
    try:
        model = loaded(changed(content, path, data.draw(ANY_JSON)), tmp_path)
    except ModelFileError as error:
        assert "model.json" in str(error)
    else:
        labels = list(model.group_constants())[:1] or None
        assert model.evaluate([[1] * len(model.variables)], labels).size == len(model.outputs)
        assert len(model.standard_errors()) == len(model.expression_.constants)


def test_what_cannot_be_loaded_is_not_saved(tmp_path):
    for model, message in [
        (replace(uncertain_model(), outputs=("u", "v")), "for 2 output"),
        (model_of("a", target="\ud800"), "surrogate"),
    ]:
        with pytest.raises(ModelFileError, match=f"cannot save .*{message}"):
            model.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_front_too_large_for_a_file_keeps_its_pick_and_its_smallest(tmp_path, monkeypatch):
    model = model_of(*(" + ".join("a" * count) for count in range(1, 40)), pick=30)
    monkeypatch.setattr(model_file, "MAX_BYTES", 1500)
    with pytest.warns(RuntimeWarning, match="of this front's 39 formulas"):
        kept = saved_and_loaded(model, tmp_path)
    assert (kept.front_[:5], kept.expression_) == (model.front_[:5], model.expression_)
    monkeypatch.setattr(model_file, "MAX_BYTES", 100)
    with pytest.raises(ModelFileError, match="at most"):
        model.save(tmp_path / "model.json")


CAPPED = """
import resource, sys
from torchgp import ModelFileError, load
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        model = load(path)
        model.save(path)
        print(model.evaluate([[1.0, 1.0]] * 100).shape)
    except ModelFileError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_the_limits_hold_under_a_cap_on_memory_and_time(tmp_path):
    def front(formula, count=1):
        return {"front": [{"formula": formula, "loss": 0, "r2": 0}] * count}

    def doubling(count):
        calls = (f"f{i + 1}(t) = f{i}(t) - f{i}(t + {i})" for i in range(count))
        return f"f{count}(a) where f0(t) = sin(t); " + "; ".join(calls)

    cases = [
        (front("+".join("a" * 25_000)), "(100,)"),
        (front(doubling(13)), "(100,)"),
        (front(doubling(60)), "200,000 operations"),
        (front("f(a) where f(t) = " + "sin(" * 5000 + "t" + ")" * 5000), "nested more than"),
        (front(";".join("a" * 40_000)), "1,000 formulas"),
        (front('"' + '\\"' * 49_000), "never closed"),
        (front("+".join("a" * 40_000), 100), "characters of formulas"),
        (front("a", 2000), "1,000 formulas"),
        (front("v0", 1000) | {"variables": [f"v{i}" for i in range(20_000)]}, "times variables"),
        ({"variables": [0] * 4_000_000}, "variables.0"),
    ]
    files = [tmp_path / f"{place}.json" for place in range(len(cases))]
    for file, (changes, _) in zip(files, cases, strict=True):
        file.write_text(json.dumps(document("uncertainty") | changes))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    lines = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *files], text=True, env=environment
    )
    for line, (_, expected) in zip(lines.splitlines(), cases, strict=True):
        assert expected in line
