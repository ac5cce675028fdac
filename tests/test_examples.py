"""Each example in configs/ and examples/ runs, for a number of generations in place of a time."""

import pytest

from bench.classics import CASES, ROOT
from torchgp import Run, Sweep
from torchgp.runs.config import read_toml

#: The generations in which each is solved, with some to spare.
SOLVED = {"piecewise": 40, "cubic": 10, "team-numbers": 10, "team-functions": 60, "curve3": 10}
SOLVED |= {
    "npz3": 5,
    "npz6": 10,
    "multiplexer": 40,
    "parity-functions": 80,
    "textbook-refined": 200,
}
SOLVED |= {"cart-pole": 15, "outliers-huber": 8, "outliers-absolute": 8, "groups": 3}


def run_for(name, generations):
    run = CASES[name].make(0)
    return Run(run.problem, run.settings.changed(max_time=None, generations=generations, n_jobs=1))


@pytest.mark.parametrize("name", SOLVED)
def test_an_example_is_solved(name):
    run = run_for(name, SOLVED[name])
    model = run.execute()
    assert CASES[name].solved(model, run), model


@pytest.mark.parametrize("name", [name for name in CASES if name not in SOLVED])
def test_a_longer_example_makes_progress(name):
    run = run_for(name, 2)
    assert run.execute().front_[-1].loss < run.search.state.scorer.baseline * (
        2 if name == "parity" else 1
    )


@pytest.mark.parametrize("name", ["mutation", "crossover", "population"])
def test_a_study_runs_from_its_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "configs")
    values = read_toml(f"{name}-study.toml") | {"seeds": 1, "generations": 2}
    results = Sweep(values).run(tmp_path / "study", jobs=1)
    assert set(results["status"]) == {"ok"} and results["arm"].nunique() >= 4
