"""What a sweep's results say of its arms, in the words that a terminal and a page both show."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from torchgp.export.plain import counted

SCORES = ("loss", "validation_loss", "r2", "accuracy", "size", "generations", "seconds")
#: The columns of the settings that decide what a loss means.
LOSS_SETTINGS = (
    *("loss_setting", "huber_delta", "quantile", "weights", "sigma", "class_weight"),
    *("target", "task"),
)
#: What stands for each score where those settings differ. Every row counts once in it.
COMMON = {"loss": "unexplained", "validation_loss": "validation_unexplained"}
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
    loss: str  # the median of the comparison's measure
    text: str


@dataclass(frozen=True)
class Comparison:
    """Of the runs on one data set, since only their losses compare."""

    data: str
    seeds: int
    arms: list[Arm]
    forms: list[Form]  # the commonest, and then one for all others
    measure: str = "loss"  # of the pick; "unexplained" where the arms' losses are unlike
    measure_name: str = "loss"


def compare_arms(results: pd.DataFrame) -> list[Comparison]:
    """From the rows that `Sweep.run` gives. Each arm has the scores that any run has."""
    found = []
    for data, runs in with_common_measure(results).groupby("data", sort=False):
        scores, done = known_scores(runs), _done(runs)
        arms = [_arm(str(name), own, scores) for name, own in runs.groupby("arm", sort=False)]
        measure = name = "loss"
        if has_unlike_losses(runs):
            measure, name = (
                "unexplained",
                "share wrong" if "accuracy" in scores else "1\N{MINUS SIGN}R²",
            )
        forms = _forms(done, measure)
        found.append(Comparison(str(data), done["seed"].nunique(), arms, forms, measure, name))
    return found


def has_unlike_losses(runs: pd.DataFrame) -> bool:
    """Whether they differ in what their loss means."""
    return any(runs[name].nunique(dropna=False) > 1 for name in LOSS_SETTINGS if name in runs)


def with_common_measure(results: pd.DataFrame) -> pd.DataFrame:
    """An earlier release did not record it, and its R² or accuracy comes nearest."""
    results = results.reindex(columns=list(dict.fromkeys([*results, *COMMON.values()])))
    accuracy, r2, own = (results[name].astype(float) for name in ("accuracy", "r2", "unexplained"))
    return results.assign(unexplained=own.fillna(1 - accuracy.fillna(r2)))


def known_scores(runs: pd.DataFrame) -> list[str]:
    """Those that any of the `runs` has, and that can be compared between them."""
    if has_unlike_losses(runs):  # R² follows each run's weights
        return [
            n for each in SCORES if runs[n := COMMON.get(each, each)].notna().any() and n != "r2"
        ]
    return [name for name in SCORES if runs[name].notna().any()]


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


def _forms(done: pd.DataFrame, measure: str) -> list[Form]:
    forms = done.groupby("form")[measure].agg(["size", "median"])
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
