"""The noise is learnt with the formula, and everything that follows uses it."""

import numpy as np
import pytest

from torchgp import Checkpoint, Regression, Run, Settings, load, tune

ROWS = 400


def rows(seed=0, count=ROWS):
    rng = np.random.default_rng(seed)
    x = 10 ** rng.uniform(-1.5, 1.5, count)
    return x, 3.3 * x**1.27, rng


NOISES = {
    "constant": lambda f, rng: f + rng.normal(0, 2, len(f)),
    "proportional": lambda f, rng: f * rng.normal(1, 0.03, len(f)),
    "log-normal": lambda f, rng: f * rng.lognormal(0, 0.6, len(f)),
    "square root": lambda f, rng: f + rng.normal(0, 0.05 * np.sqrt(f)),
}


@pytest.mark.parametrize("kind", NOISES)
def test_each_kind_is_told_and_its_band_covers_new_rows(fit, kind, tmp_path):
    x, law, rng = rows(count=1000)
    model = fit(x, NOISES[kind](law, rng), 6)
    assert [each.kind for each in model.noise_] == [kind] and model.outliers_ == ()
    assert model.expression_.size == 5
    assert model.expression_.constants == pytest.approx([3.3, 1.27], rel=0.06)

    model.save(tmp_path / "model.json")
    loaded, (x, law, rng) = load(tmp_path / "model.json"), rows(1, 20_000)
    assert loaded.result == model.model_.result
    low, high = loaded.prediction_band(x[:, None], new_rows=True)
    inside = (low < (y := NOISES[kind](law, rng))) & (y < high)
    for part in (x < 1, x > 1):
        assert 0.93 < inside[part].mean() < 0.97


def test_noise_of_one_size_gives_the_mean_squared_error(fit):
    x, law, rng = rows()
    y = NOISES["constant"](law, rng)
    for member in fit(x, y, 4).front_:
        assert member.loss == pytest.approx(np.mean((member.expression(x[:, None]) - y) ** 2))


def test_a_power_law_over_six_decades_has_no_waves(fit):
    rng = np.random.default_rng(0)
    X = 10 ** rng.uniform(-3, 3, (300, 2))
    model = fit(X, 69 * np.sqrt(X[:, 0] / X[:, 1]) * rng.normal(1, 0.02, 300))
    assert model.expression_.format(2) == "69*sqrt(x0/x1)"
    assert str(model.noise_[0]) in ("about 2% of the value", "about 1.9% of the value")


@pytest.mark.parametrize("loss", ["auto", "relative"])
@pytest.mark.parametrize("even_in_decades", [True, False])
def test_a_target_over_thirty_decades(fit, loss, even_in_decades):
    rng = np.random.default_rng(0)
    x = 5.3 / rng.uniform(1, 70, 300) if even_in_decades else rng.uniform(5.3 / 70, 2, 300)
    model = fit(x, np.exp(-5.3 / x) * rng.normal(1, 0.02, 300), loss=loss)
    assert model.predict(x[:, None]) == pytest.approx(np.exp(-5.3 / x), rel=0.01, abs=0)


def test_a_target_that_is_zero_and_changes_sign(fit):
    x, law, rng = rows()
    side = rng.integers(-1, 2, ROWS)
    model = fit(np.c_[x, side], side * NOISES["proportional"](law, rng))
    assert model.noise_[0].kind == "proportional" and model.outliers_ == ()
    assert model.predict(np.c_[x, side]) == pytest.approx(side * law, rel=0.02)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_gross_error_is_set_aside_and_named(fit, noise):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (300, 3))
    law = 0.5 * X[:, 0] * X[:, 1] ** 2 + np.exp(-0.3 * X[:, 2])
    y, weights = law + noise * rng.normal(size=300), np.arange(300) >= 5
    y[17] = -999
    model = fit(X, y, 12, arguments={"sample_weight": 1.0 * weights})
    assert model.outliers_ == (17,) and model.expression_.size <= 13
    assert model.predict(X) == pytest.approx(law, abs=noise + 1e-12)
    assert model.model_.result.best.r2 > 0.999


def test_a_rare_regime_is_no_outlier(fit):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (2000, 3))
    X[12:, 2] = 0
    law = 2.5 * X[:, 0] + 4 * X[:, 2]
    model = fit(X, law + rng.normal(0, 0.02, 2000))
    assert model.outliers_ == () and model.predict(X) == pytest.approx(law, abs=0.05)


@pytest.mark.parametrize("draw", ["exponential", "lognormal"])
def test_a_skewed_target_is_not_predicted_low(fit, draw):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 2000)
    y = (2 + 3 * x) * getattr(rng, draw)(size=2000)
    assert fit(x, y, 4).predict(x[:, None]).mean() == pytest.approx(y.mean(), rel=0.05)


def test_each_target_has_its_own_noise(fit):
    x, law, rng = rows()
    y = np.c_[NOISES["proportional"](law, rng), 2 * np.log(x) + rng.normal(0, 0.1, ROWS)]
    assert [each.kind for each in fit(x, y).noise_] == ["proportional", "constant"]


def test_templates_and_groups_learn_it_too(fit):
    x, law, rng = rows(count=120)
    group = np.arange(120) % 3
    y = NOISES["proportional"](law * (1 + group), rng)
    model = fit(x, y, 3, template="a*x0**b", arguments={"constants_by": group})
    assert model.noise_[0].kind == "proportional"
    found = [list(each.values()) for each in model.group_constants().values()]
    assert np.ravel(found) == pytest.approx([3.3, 6.6, 9.9], rel=0.02)
    assert model.named_constants()["b"][0] == pytest.approx(1.27, rel=0.02)


def test_a_named_loss_or_a_sigma_learns_nothing(fit):
    x, law, rng = rows()
    y = NOISES["proportional"](law, rng)
    assert fit(x, y, 1, loss="squared").noise_ == ()
    assert fit(x, y, 1, arguments={"sigma": 0.03 * law}).noise_ == ()


def test_a_limit_on_the_loss_is_on_the_mean_squared_error(fit):
    x, law, rng = rows()
    y = NOISES["proportional"](law, rng)
    assert fit(x, y, 3, stop_loss=0.5 * np.mean((y - law) ** 2)).stop_reason_ == "generations"
    assert fit(x, y, 9, stop_loss=2 * np.mean((y - law) ** 2)).stop_reason_ == "loss"


def test_a_search_resumes_under_the_noise_that_it_had_learnt(tmp_path):
    x, law, rng = rows()
    y = NOISES["proportional"](law * (1 + 1 / (1 + x)), rng)
    y[5] = -999
    problem, settings = Regression(x[:, None], y), Settings(generations=3, seed=0)
    (first := Run(problem, settings)).execute()
    first.checkpoint().save(tmp_path / "checkpoint.npz")
    resumed = Run(problem, settings, resume=Checkpoint.load(tmp_path / "checkpoint.npz")).execute()
    assert resumed.result == Run(problem, settings.changed(generations=6)).execute().result


def test_tune_keeps_least_squares_unless_asked():
    x, law, rng = rows()
    y = NOISES["log-normal"](law, rng)
    y[3] = -999
    slope, intercept = np.polyfit(np.log(np.delete(x, 3)), np.log(np.delete(y, 3)), 1)
    auto, plain = tune("a*x0**b", x, y, loss="auto"), tune("a*x0**b", x, y)
    assert auto.constants == pytest.approx({"a": np.exp(intercept), "b": slope}, rel=1e-3)
    assert auto.standard_errors["a"] == pytest.approx(3.3 * 0.6 / ROWS**0.5, rel=0.15)
    assert (auto.model.outliers_, auto.freedom) == ((3,), ROWS - 3)
    assert plain.model.noise_ == () and plain.rss < auto.rss + 999**2
