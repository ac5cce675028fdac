"""Writes cooling.csv and saturation.csv: two laws whose constants lie inside their functions."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 100
NOISE = 0.01  # of the target's spread

rng = np.random.default_rng(0)


def write(name: str, inputs: dict[str, np.ndarray], target: str, values: np.ndarray) -> None:
    table = pd.DataFrame(inputs | {target: rng.normal(values, NOISE * values.std())})
    table.round(4).to_csv(Path(__file__).with_name(name), index=False)


start, time = rng.uniform(1, 5, ROWS), rng.uniform(0, 8, ROWS)
write(
    "cooling.csv", {"start": start, "time": time}, "heat", 2.5 * start * np.exp(-0.37 * time) + 1.8
)

enzyme, substrate = rng.uniform(1, 3, ROWS), rng.uniform(0.1, 20, ROWS)
rate = 7.3 * enzyme * substrate / (4.2 + substrate)
write("saturation.csv", {"enzyme": enzyme, "substrate": substrate}, "rate", rate)
