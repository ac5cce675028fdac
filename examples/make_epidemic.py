"""Writes epidemic.csv: daily counts of the susceptible, infected and recovered, with 3% noise."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp


def slopes(_, state):
    infections, recoveries = 0.0004 * state[0] * state[1], 0.12 * state[1]
    return -infections, infections - recoveries, recoveries


days = np.arange(61)
truth = solve_ivp(slopes, (0, 60), [990, 10, 0], t_eval=days, rtol=1e-9).y.T
counts = truth * (1 + 0.03 * np.random.default_rng(0).normal(size=truth.shape))

table = pd.DataFrame(counts.round(1) + 0.0, pd.Index(days, name="day"), ["S", "I", "R"])
table.to_csv(Path(__file__).with_name("epidemic.csv"))
