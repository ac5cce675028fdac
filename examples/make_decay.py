"""Writes decay.csv: a signal that decays to a background, with each reading's standard error."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 60

rng = np.random.default_rng(0)
t = np.linspace(0, 15, ROWS)
truth = 5 * np.exp(-0.4 * t) + 1
sigma = 0.05 * np.sqrt(truth)

table = pd.DataFrame({"t": t, "sigma": sigma, "y": rng.normal(truth, sigma)})
table.round(4).to_csv(Path(__file__).with_name("decay.csv"), index=False)
