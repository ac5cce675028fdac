"""What a sweep's results say of its arms, in the words that a terminal and a page both show."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchgp.export.plain import counted

SCORES = ("loss", "validation_loss", "r2", "accuracy", "size", "generations", "seconds")
#: The stops at which a run has found what it was looking for.
#: "loss" is the reason for stop_loss, stop_relative_loss and stop_accuracy alike.
SOLVED = ("loss", "exact")
MOST_FORMS = 5


class Spread(NamedTuple):
    median: str = ""
    quartiles: str = ""  # such as " [1, 3]"; empty where they are equal


class Arm(NamedTuple):
    name: str
    runs: str  # "3/5" where two failed
    solved: int
    scores: dict[str, Spread]


class Form(NamedTuple):
    runs: str
    loss: str
    text: str


@dataclass(frozen=True)
class Comparison:
    """Of the runs on one data set, since only their losses compare."""

    data: str
    seeds: int
    arms: list[Arm]
    forms: list[Form]  # the commonest, and then one for all others


def compare_arms(results: pd.DataFrame) -> list[Comparison]:
    """From the rows that `Sweep.run` gives. Each arm has the scores that any run has."""
    scores, found = known_scores(results), []
    for data, runs in results.groupby("data", sort=False):
        arms = [_arm(str(name), own, scores) for name, own in runs.groupby("arm", sort=False)]
        found.append(
            Comparison(str(data), _done(runs)["seed"].nunique(), arms, _forms(_done(runs)))
        )
    return found


def known_scores(results: pd.DataFrame) -> list[str]:
    return [name for name in SCORES if results[name].notna().any()]


def quartiles(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The three of them, along the first axis. A value that is not finite counts as the worst."""
    worst = np.finfo(float).max / 4  # NumPy's interpolation makes NaN of an infinity
    found = np.quantile(np.where(np.isfinite(values), values, worst), [0.25, 0.5, 0.75], axis=0)
    return np.where(found > worst / 8, np.inf, found)


def _done(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs["status"] == "ok"]


def _arm(name: str, runs: pd.DataFrame, scores: list[str]) -> Arm:
    done = _done(runs)
    return Arm(
        name,
        f"{len(done)}" + f"/{len(runs)}" * (len(done) < len(runs)),
        int(done["stop_reason"].isin(SOLVED).sum()),
        {score: _spread(done[score].dropna().to_numpy(float)) for score in scores},
    )


def _spread(values: NDArray[np.float64]) -> Spread:
    if not len(values):
        return Spread()
    low, median, high = (f"{each:.3g}" for each in quartiles(values))
    return Spread(median, f" [{low}, {high}]" * (low != high))


def _forms(done: pd.DataFrame) -> list[Form]:
    forms = done.groupby("form")["loss"].agg(["size", "median"])
    forms = forms.sort_values(["size", "median"], ascending=[False, True])
    found = [
        Form(f"{count}/{len(done)}", f"{loss:.3g}", form)
        for form, count, loss in forms[:MOST_FORMS].itertuples()
    ]
    if len(rest := forms[MOST_FORMS:]):
        found.append(
            Form(f"{rest['size'].sum()}/{len(done)}", "", counted(len(rest), "other form"))
        )
    return found
