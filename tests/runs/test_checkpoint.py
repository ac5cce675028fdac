import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from torchgp import (
    Checkpoint,
    Classification,
    DataError,
    Regression,
    Run,
    RunError,
    Settings,
    SettingsError,
)
from torchgp.runs import history
from torchgp.settings.search import DEVICE_DEFAULTS

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (60, 2))
Y = np.sin(X.prod(1)) + RNG.normal(0, 0.1, 60)
PROBLEM = Regression(X, Y)
SMALL = Settings(
    population_size=30,
    library_size=50,
    guided_sites=4,
    max_size=15,
    n_jobs=1,
    seed=0,
    generations=6,
)
TIMES = {"elapsed": 0, "refinement_seconds": 0}


@pytest.fixture(scope="module")
def checkpoint():
    run = Run(PROBLEM, SMALL)
    run.execute()
    return run.checkpoint()


def test_6_and_8_generations_are_14(checkpoint, tmp_path):
    pickle.loads(pickle.dumps(checkpoint)).save(tmp_path / "saved")
    resumed = SMALL.changed(generations=8, seed=None, n_jobs=2)
    split = Run(PROBLEM, resumed, resume=Checkpoint.load(tmp_path / "saved"))
    whole = Run(PROBLEM, SMALL.changed(generations=14))
    assert split.execute().result == whole.execute().result
    np.testing.assert_equal(split.checkpoint().arrays, whole.checkpoint().arrays)
    assert [each | TIMES for each in split.history] == [each | TIMES for each in whole.history]
    assert split.history[6]["elapsed"] > checkpoint.elapsed
    assert len(checkpoint.history) == 6


def test_a_classifier_with_held_out_rows_resumes_exactly():
    problem = Classification(X, np.where(Y > 0, "up", "down"))
    settings = SMALL.changed(generations=1, validation=0.2)
    first = Run(problem, settings)
    first.execute()
    resumed = Run(problem, settings, resume=first.checkpoint()).execute()
    assert resumed == Run(problem, settings.changed(generations=2)).execute()


def test_time_is_more_time_unless_the_limits_count_from_the_start(checkpoint):
    earlier = replace(checkpoint, elapsed=100.0, stop_reason=None)
    settings = SMALL.changed(generations=None, max_time=130)
    assert Run(PROBLEM, settings, resume=earlier).search.time_limit == 130
    assert Run(PROBLEM, settings, resume=earlier, more=False).search.time_limit == 30


def test_another_device_keeps_the_sizes_that_the_search_began_with(checkpoint):
    defaults = DEVICE_DEFAULTS["cuda"] | {"population_size": 30}
    settings = checkpoint.settings | {"population_size": None}
    elsewhere = replace(checkpoint, defaults=defaults, settings=settings)
    here = SMALL.changed(population_size=None, generations=1, backend="torch")
    run = Run(PROBLEM, here, resume=elsewhere)
    assert run.execute().generations_ == 7
    assert len(run.search.state.population) == run.settings.population_size == 30


@pytest.mark.parametrize("change", [{"seed": 1}, {"max_size": 16}, {"operators": "add mul"}])
def test_a_changed_setting_is_refused_by_name(checkpoint, change):
    with pytest.raises(SettingsError, match=f"^{next(iter(change))} was"):
        Run(PROBLEM, SMALL.changed(**change), resume=checkpoint)


@pytest.mark.parametrize(
    ("problem", "part"),
    [
        (Regression(X[1:], Y[1:]), "number of training rows"),
        (Regression(X[:, ::-1].copy(), Y), "inputs"),
        (Regression(X, np.r_[Y[:-1], np.nextafter(Y[-1], 9)]), "target"),
        (Regression(X, Y, X[:, 0]), "weights"),
        (Regression(X, Y, variables=["a", "b"]), "names"),
    ],
)
def test_changed_data_is_refused(checkpoint, problem, part):
    with pytest.raises(DataError, match=f"has changed since the checkpoint, in the {part}"):
        Run(problem, SMALL, resume=checkpoint)


def test_a_bad_file_is_refused(checkpoint, tmp_path):
    checkpoint.save(path := tmp_path / "checkpoint.npz")
    whole = path.read_bytes()
    with np.load(path) as file:
        arrays = dict(file)

    def refused(match="cut short or damaged"):
        with pytest.raises(RunError, match=match):
            Checkpoint.load(path)

    middle = len(whole) // 2
    for data in (
        b"",
        b"{}",
        whole[:middle],
        whole[:-1],
        whole[:middle] + b"?" + whole[middle + 1 :],
    ):
        path.write_bytes(data)
        refused()
    np.savez(path, **arrays | {"search_seen": np.array([{}], object)})  # would need unpickling
    refused()
    np.savez_compressed(path, **arrays)  # could expand without bound
    refused()
    with zipfile.ZipFile(path, "w") as archive:
        claim = {"descr": "<f8", "fortran_order": False, "shape": (2**50,)}
        np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), claim)
        archive.writestr("header.npy", buffer.getvalue())
    refused()
    header = json.loads(arrays["header"].item()) | {"format_version": 3}
    np.savez(path, **arrays | {"header": json.dumps(header).encode()})
    refused("newer than this release")


def test_a_long_history_is_thinned_evenly_and_keeps_its_end():
    entries = []
    for generation in range(1, 45_002):
        history.extend(entries, {"generation": generation})
        assert len(entries) <= history.MAX_ENTRIES + 1
    assert [each["generation"] for each in entries] == [*range(8, 45_001, 8), 45_001]
