import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from torchgp import Run, Settings, SettingsError

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (60, 2))
Y = 2 * X[:, 0] + RNG.normal(0, 0.1, 60)
SIGNALS = (signal.SIGINT, signal.SIGTERM)


def small(**changes):
    return Settings(**{"population_size": 40, "generations": 3, "seed": 0} | changes)


def test_each_member_is_scored_on_rows_that_the_search_did_not_see():
    model = Run(X, Y, small(validation=0.25), extrapolate=X[:, 0]).execute()
    held = X[:, 0] >= np.sort(X[:, 0])[-15]
    for member in model.front_:
        errors = (member.expression(X) - Y) ** 2
        assert member.loss == pytest.approx(errors[~held].mean())
        assert member.validation_loss == pytest.approx(
            np.nan_to_num(errors[held].mean(), nan=np.inf)
        )


def test_the_drawn_seed_repeats_the_split_and_the_search():
    first = Run(X, Y, small(validation=0.2, seed=None)).execute()
    assert first.settings["seed"] == first.seed_
    assert Run(X, Y, small(validation=0.2, seed=first.seed_)).execute().front_ == first.front_


def test_observers_see_every_generation():
    seen = []
    model = Run(X, Y, small()).execute(seen.append)
    assert [progress.generation for progress in seen] == [1, 2, 3]
    assert seen[-1].completed == 1
    assert seen[-1].front()[0].size == 1
    assert model.generations_ == 3


def test_a_kind_of_validation_needs_a_share_and_no_rival():
    with pytest.raises(SettingsError, match="share of rows"):
        Run(X, Y, small(), groups=Y > 4)
    with pytest.raises(SettingsError, match="not both"):
        Run(X, Y, small(validation=0.2), groups=Y > 4, extrapolate=Y)


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_stops_and_keeps_the_best(number):
    before = list(map(signal.getsignal, SIGNALS))
    model = Run(X, Y, small(generations=1000)).execute(lambda _: signal.raise_signal(number))
    assert (model.stop_reason_, model.generations_) == ("interrupted", 1)
    assert model.result.best.loss <= Y.var() * 1.0001
    assert list(map(signal.getsignal, SIGNALS)) == before


def test_a_second_signal_aborts():
    def press(_):
        signal.raise_signal(signal.SIGINT)

    before = list(map(signal.getsignal, SIGNALS))
    with pytest.raises(KeyboardInterrupt):
        Run(X, Y, small()).execute(press, press)
    assert list(map(signal.getsignal, SIGNALS)) == before


def test_a_run_works_in_a_worker_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(Run(X, Y, small()).execute).result().generations_ == 3
