import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sample_models import model_of
from torchgp import Expression, Member
from torchgp.export.spreadsheet import csv_text

#: Names that HTML, Plotly, MathJax or Rich would each act on.
NAMES = ("</script><b>", "[red] %{x} $a$ &amp;")


@pytest.fixture(scope="session")
def names():
    return NAMES


@pytest.fixture(scope="session")
def make_run():
    """Writes a run folder as the first release did, with the table that it names."""

    def make(folder, model, table=None, losses=(8.0, 0.5, 0.25)):
        folder.mkdir()
        model.save(folder / "model.json")
        (folder / "settings.toml").write_text(f"data = '{folder / 'data.csv'}'\nseed = 42\n")
        if table is not None:
            pd.DataFrame(table).to_csv(folder / "data.csv", index=False)
        entries = (
            {"generation": at, "evaluations": 400 * at, "elapsed": at / 10, "best_loss": loss}
            for at, loss in enumerate(losses, 1)
        )
        (folder / "history.jsonl").write_text("".join(json.dumps(each) + "\n" for each in entries))
        return folder

    return make


@pytest.fixture(scope="session")
def kinds():
    """A model of each kind over `NAMES`, with a table that its pick fits exactly."""
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 60))
    A, B = map(json.dumps, NAMES)
    inputs = dict(zip(NAMES, (a, b), strict=True))

    def model(*formulas, **fields):
        return replace(model_of(*formulas, variables=NAMES, target="<i>y"), **fields)

    def classifier(formula, *classes):
        outputs = classes[len(classes) == 2 :]
        return model(formula, task="classification", classes=classes, outputs=outputs)

    groups = {"<u>p": (2.0,), "q": (5.0,)}
    grouped = model("1", group="g")
    member = Member(Expression.parse(f"c1*{A}", (*NAMES, "c1")), 0.0, 1.0, groups=groups)
    three = ("<s>left", "2", "3")
    return {
        "regression": (
            model("1", f"3*{A}", f"3*{A} + sin({B})"),
            inputs | {"<i>y": 3 * a + np.sin(b)},
        ),
        "binary": (
            classifier(f"9*({A} - {B})", "no", "<s>yes"),
            inputs | {"<i>y": np.where(a > b, "<s>yes", "no")},
        ),
        "classes": (
            classifier(f"{A}; {B}; 0", *three),
            inputs | {"<i>y": np.array(three)[np.argmax([a, b, 0 * a], axis=0)]},
        ),
        "team": (
            model(
                f"f({A})*{B}; f({B}) where f(x) = x + 2", target="u, <i>v", outputs=("u", "<i>v")
            ),
            inputs | {"u": (a + 2) * b, "<i>v": b + 2},
        ),
        "groups": (
            replace(grouped, result=replace(grouped.result, front=(member,))),
            inputs | {"g": list(groups) * 30, "<i>y": np.tile([2, 5], 30) * a},
        ),
    }


@pytest.fixture
def sweep(tmp_path):
    """Three seeds of two arms. Seed s starts at a loss of s + 1, and lasts s + 2 generations."""
    results, history = [], []
    for run, (arm, seed) in enumerate(
        (arm, seed) for arm in ("=1+1", NAMES[0]) for seed in range(3)
    ):
        cell = {"run": run, "data": "d.csv", "arm": arm, "seed": seed}
        if run == 5:
            results.append(cell | {"status": "failed", "error": "<i>no memory"})
            continue
        form = "c*x" if seed else "-x"
        results.append(
            cell | {"status": "ok", "loss": seed, "size": 3, "formula": "2*x", "form": form}
        )
        history += [
            cell | {"generation": at, "seconds": at * (1 + seed / 10), "best_loss": (seed + 1) / at}
            for at in range(1, seed + 3)
        ]
    columns = "run data arm seed status loss r2 validation_loss accuracy size generations seconds"
    columns += " stop_reason formula form error"
    (tmp_path / "results.csv").write_text(csv_text(columns.split(), results))
    (tmp_path / "history.csv").write_text(csv_text(list(history[0]), history))
    described = {"format": "torchgp-sweep", "version": 1, "name": "study", "seeds": [0, 1, 2]}
    (tmp_path / "sweep.json").write_text(json.dumps(described))
    return tmp_path
