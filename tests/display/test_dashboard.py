import io
import math
import re

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from rich.cells import cell_len
from rich.console import Console

from torchgp import Classification, CustomProblem, Regression, Run, Settings, watching
from torchgp.display import live
from torchgp.display.dashboard import Dashboard
from torchgp.display.plots import Axis
from torchgp.display.snapshot import Row, Snapshot

HOSTILE = "[red]</script><b>\x1b[2Jθ温度"
SNAPSHOT = Snapshot(
    target=HOSTILE,
    device="cuda:0 (triton)",
    generation=1234,
    evaluations=56_789_000,
    elapsed=4000,
    best_loss=1e-9,
    completed=0.4,
    seconds_left=6000,
    front=[
        Row(formula=f"{HOSTILE} + " * size, size=size, loss=2.0**-size, r2=0.5, picked=size == 17)
        for size in range(1, 41)
    ],
    losses=[(seconds, 1 / seconds) for seconds in range(1, 4000, 20)],
    fit=[(value, value + math.sin(value)) for value in range(100)],
    rate=14_200,
    refinement_gain=1,
    refinement_share=0.3,
    memory=2 * 10**9,
    device_memory=10**8,
)
RNG = np.random.default_rng(0)
X = RNG.uniform(1, 3, (40, 2))
Y = X.prod(1) + RNG.normal(0, 0.1, 40)
SMALL = Settings(population_size=30, guided_sites=0, max_size=12, n_jobs=1, seed=0, generations=2)


def screen(encoding="utf-8", **options):
    return Console(file=io.TextIOWrapper(io.BytesIO(), encoding), **options)


def shown(console):
    console.file.seek(0)
    return console.file.read()


def drawn(snapshot, width=100, height=30, **options):
    console = screen(width=width, height=height, **options)
    console.print(Dashboard(snapshot, hint="Ctrl-C stops."))
    return shown(console)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("height", [6, 10, 15, 24, 60])
@pytest.mark.parametrize("width", [40, 53, 80, 121, 200])
def test_it_fits_the_screen_and_shows_the_pick(width, height, encoding):
    text = drawn(SNAPSHOT, width, height, encoding=encoding)
    lines = text.splitlines()
    assert len(lines) < height and max(map(cell_len, lines)) <= width
    assert {cell_len(line) for line in lines if line[0] in "│|╭╰+"} <= {width}
    assert "* 17" in text and "1:40:00 left" in text and "[red]" in text and "\x1b" not in text


@pytest.mark.parametrize(("width", "height"), [(40, 45), (80, 24), (200, 24)])
def test_every_panel_is_there_when_there_is_room(width, height):
    text = drawn(SNAPSHOT, width, height)
    for words in (
        *("Loss vs time (log)", "Loss vs size (log)", "Predicted vs actual", "formulas/s 14.2k"),
        *("diversity", "mean size", "10x better, 30% of time", "cuda:0", "2.0 GB + 100 MB"),
    ):
        assert words in text


def test_no_color_is_honoured(monkeypatch):
    colour = re.compile(r"\x1b\[(\d+;)*3\d")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert colour.search(drawn(SNAPSHOT, force_terminal=True, color_system="standard"))
    monkeypatch.setenv("NO_COLOR", "1")
    assert not colour.search(drawn(SNAPSHOT, force_terminal=True, color_system="standard"))


@pytest.mark.parametrize(
    "values", [[], [0], [1, 0], [2, -5], [math.inf], [math.nan, 1], [1e308, -1e308], [5e-324, 0, 1]]
)
def test_any_numbers_are_stored_and_drawn(values):
    points = list(enumerate(values))
    front = [Row(formula="x", size=size, loss=loss, r2=-loss) for size, loss in points]
    fit = [(value, value) for value in values]
    odd = Snapshot(**dict(SNAPSHOT) | {"front": front, "losses": points, "fit": fit})
    assert drawn(Snapshot.model_validate_json(odd.model_dump_json())) == drawn(odd)


def test_an_axis_is_logarithmic_unless_a_value_is_negative():
    assert Axis.around([1, 100], log=True).share(10) == pytest.approx(0.5)
    assert Axis.around([-1, 3], log=True).share(0) == 0.25


@pytest.mark.parametrize(
    ("problem", "words"),
    [
        (Regression(X, Y, groups=Y > 4), "Predicted vs actual"),
        (Regression(X, np.c_[Y, np.ones(40)]), "for y0, y1"),
        (Classification(X, np.digitize(Y, [3, 5])), "Accuracy by class"),
        (CustomProblem(lambda f: (f - f.new_tensor(Y)).abs().mean(1) - 9, X, lowest=-9), "loss -"),
    ],
    ids=["groups", "team", "classes", "custom"],
)
def test_watching_any_problem_leaves_its_result_alone(problem, words, monkeypatch):
    monkeypatch.setattr(live.Pace, "when_due", lambda _, chore: chore())
    console = screen(force_terminal=True, force_interactive=True, color_system=None, height=30)
    with watching(console) as display:
        assert Run(problem, SMALL).execute(display) == Run(problem, SMALL).execute()
    assert words in shown(console) and shown(console).count("\x1b[?25h") == 1  # the cursor is back


class Still:
    def snapshot(self):
        return SNAPSHOT


@pytest.mark.parametrize(("quiet", "lines"), [(False, 15), (True, 0)])
def test_a_pipe_gets_sparse_plain_lines(quiet, lines, monkeypatch):
    console, now = screen(force_terminal=False, quiet=quiet), [0]
    monkeypatch.setattr(live.time, "monotonic", lambda: now[0])
    with watching(console) as display:
        for now[0] in range(600):
            display(Still())
    line = "4000.0 s, generation 1,234, 56,789,000 evaluations, best loss 1e-09\n"
    assert shown(console) == line * lines


def test_a_notebook_gets_one_output_that_is_updated():
    InteractiveShell.instance()
    try:
        with capture_output() as captured, watching(Console(force_jupyter=True)) as display:
            display(Still())
    finally:
        InteractiveShell.clear_instance()
    assert [each.update for each in captured.outputs] == [False, True, True]
    page = captured.outputs[-1].data["text/html"]
    assert "Finished" in page and "&lt;/script&gt;" in page and "</script>" not in page


def test_decades_are_drawn_on_a_log_scale_and_each_target_has_its_r2():
    row = Row(formula="a; b", size=2, loss=0.4, r2=0.632, r2_by_target=(0.99996, 0.264))
    fit = [(value, value) for value in np.geomspace(1e-3, 1e3, 50).tolist()]
    text = drawn(SNAPSHOT.model_copy(update={"front": [row], "outputs": ("u", "v"), "fit": fit}))
    assert "Fit vs actual (log)" in text and "R² u" in text and "R² v" in text
    assert "0.99996" in text and "0.264" in text and "0.632" not in text
