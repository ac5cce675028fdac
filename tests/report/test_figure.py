"""The figure for a paper."""

import sys
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from sample_models import model_of
from torchgp import SettingsError, paper_figure, tune, write_report


def texts(file):
    nodes = ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(node.itertext()) for node in nodes]


def test_a_tuned_formula_has_data_error_bars_curve_band_and_residuals():
    x, sigma = np.geomspace(0.01, 100, 20), np.geomspace(0.001, 10, 20)
    y = 2 * x + sigma * np.random.default_rng(0).normal(size=20)
    fit = tune("k*x", x[:, None], y, sigma=sigma, variables=["x"], init={"k": 1})
    above, below = paper_figure(fit, x, y, sigma=sigma).axes
    assert (above.get_xscale(), above.get_yscale(), below.get_xscale()) == ("log",) * 3
    (dots, _, (bars,)), [band] = above.containers[0], above.patches
    assert dots.get_ydata() == pytest.approx(y)
    assert np.array(bars.get_segments())[..., 1] == pytest.approx(np.c_[y - sigma, y + sigma])
    assert above.lines[-1].get_ydata() == pytest.approx(
        fit.constants["k"] * above.lines[-1].get_xdata()
    )
    assert band.get_xy()[:, 1].max() == pytest.approx(fit.model.prediction_band([[100.0]])[1][0])
    assert below.containers[0][0].get_ydata() == pytest.approx(
        (y - fit.predict(x[:, None])) / sigma
    )


@pytest.mark.parametrize("kind", ["regression", "classes", "team", "groups"])
def test_each_kind_is_drawn_and_names_stay_text(kind, kinds, names, make_run, tmp_path):
    model = kinds[kind][0]
    found = texts(write_report(make_run(tmp_path / "run", *kinds[kind]), tmp_path / "fit.svg"))
    expected = {
        "regression": [*names, "actual <i>y", "residual", "(c)"],
        "classes": [*names, "<s>left", "predicted"],
        "team": ["actual u", model.outputs[-1], "(b)"],
        "groups": [names[0], "<u>p", "q", "residual"],
    }
    assert set(expected[kind]) <= set(found)


def test_long_numbers_on_an_axis_do_not_touch():
    year = np.linspace(1900, 1920, 21)
    fit = tune("k*(t - 1890)", year[:, None], year - 1890 + np.sin(year), variables=["t"])
    labels = paper_figure(fit, year, year - 1890).axes[1].get_xticklabels()
    boxes = [each.get_window_extent() for each in labels]
    assert len(boxes) > 3 and all(a.x1 < b.x0 for a, b in pairwise(boxes))


def test_the_name_chooses_the_format_and_size_chooses_the_formula(tmp_path):
    model_of("a", "a + b").save(model := tmp_path / "m.json")
    table = pd.DataFrame({"a": [1, 2, 4], "b": [3, 1, 2], "y": [4, 3, 6]})
    table.to_csv(data := tmp_path / "t.csv", index=False)
    for suffix, start in {".PDF": b"%PDF", ".png": b"\x89PNG", ".svg": b"<?xml"}.items():
        file = write_report(model, tmp_path / f"fit{suffix}", data=data, size=1)
        assert file.read_bytes().startswith(start)
    assert "a" in texts(file) and "b" not in texts(file)


def test_without_matplotlib_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(SettingsError, match=r"torchgp\[figures\]"):
        paper_figure(model_of("a"), np.eye(2), [1, 2])
