import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from torchgp import CustomProblem, Regression, Run, Settings, SettingsError

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (60, 2))
Y = 2 * X[:, 0] + RNG.normal(0, 0.1, 60)
PROBLEM = Regression(X, Y)
SIGNALS = (signal.SIGINT, signal.SIGTERM)


def small(**changes):
    sizes = {"population_size": 40, "library_size": 50, "max_size": 15, "n_jobs": 1}
    return Settings(**sizes | {"generations": 3, "seed": 0} | changes)


def test_each_member_is_scored_on_rows_that_the_search_did_not_see():
    model = Run(PROBLEM, small(validation=0.25), extrapolate=X[:, 0]).execute()
    held = X[:, 0] >= np.sort(X[:, 0])[-15]
    for member in model.front_:
        errors = (member.expression(X) - Y) ** 2
        assert member.loss == pytest.approx(errors[~held].mean())
        assert member.validation_loss == pytest.approx(
            np.nan_to_num(errors[held].mean(), nan=np.inf)
        )


def test_the_drawn_seed_repeats_the_split_and_the_search():
    first = Run(PROBLEM, small(validation=0.2, seed=None)).execute()
    assert first.settings["seed"] == first.seed_
    assert Run(PROBLEM, small(validation=0.2, seed=first.seed_)).execute().front_ == first.front_


def test_callbacks_see_every_generation():
    seen = []
    model = Run(PROBLEM, small()).execute(seen.append)
    assert [progress.generation for progress in seen] == [1, 2, 3]
    assert seen[-1].completed == 1
    assert seen[-1].front()[0].size == 1
    assert model.generations_ == 3


def test_a_kind_of_validation_needs_a_share_and_no_rival():
    with pytest.raises(SettingsError, match="share of rows"):
        Run(PROBLEM, small(), validation_groups=Y > 4)
    with pytest.raises(SettingsError, match="not both"):
        Run(PROBLEM, small(validation=0.2), validation_groups=Y > 4, extrapolate=Y)


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_stops_and_keeps_the_best(number):
    before = list(map(signal.getsignal, SIGNALS))
    model = Run(PROBLEM, small(generations=1000)).execute(lambda _: signal.raise_signal(number))
    assert (model.stop_reason_, model.generations_) == ("interrupted", 1)
    assert model.result.best.loss <= Y.var() * 1.0001
    assert list(map(signal.getsignal, SIGNALS)) == before


def test_a_second_signal_aborts():
    def press(_):
        signal.raise_signal(signal.SIGINT)

    before = list(map(signal.getsignal, SIGNALS))
    with pytest.raises(KeyboardInterrupt):
        Run(PROBLEM, small()).execute(press, press)
    assert list(map(signal.getsignal, SIGNALS)) == before


def test_a_run_works_in_a_worker_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(Run(PROBLEM, small()).execute).result().generations_ == 3


def test_only_true_stops_a_search():
    run = Run(PROBLEM, small(generations=9))
    model = run.execute(lambda _: 1, lambda progress: np.int64(progress.generation) == 2)
    assert (model.stop_reason_, model.generations_) == ("callback", 2)
    assert model.result.polished
    assert [entry["generation"] for entry in run.history] == [1, 2]


def test_a_stop_before_the_first_generation_gives_a_formula_and_a_checkpoint():
    run = Run(PROBLEM, small())
    run.search.stop()
    model = run.execute()
    assert (model.stop_reason_, model.generations_) == ("interrupted", 0)
    assert np.isfinite(model.predict(X)).all()
    resumed = Run(PROBLEM, small(), resume=run.checkpoint()).execute()
    assert resumed == Run(PROBLEM, small()).execute()


def test_a_signal_leaves_out_a_slow_polish():
    run = Run(PROBLEM, small())

    def press(_):
        run.search.finish_seconds = 60
        signal.raise_signal(signal.SIGINT)

    model = run.execute(press)
    assert not model.result.polished
    assert model.front_ == run.search.state.front


def test_an_error_in_a_users_function_keeps_its_traceback_and_the_best_so_far():
    seen = []

    def fitness(outputs):
        if seen:
            raise ZeroDivisionError("the simulator broke")
        return (outputs - outputs.new_tensor(Y)).square().mean(1)

    run = Run(CustomProblem(fitness, X), small())
    with pytest.raises(ZeroDivisionError) as caught:
        run.execute(seen.append)
    assert caught.traceback[-1].name == "fitness"
    assert (run.partial.stop_reason_, run.partial.generations_) == ("error", 1)
    assert run.partial.front_ == seen[0].front()
