"""Writes doses.csv: a drug's level in the blood of six subjects, who all clear it at one rate."""

from pathlib import Path

import numpy as np
import pandas as pd

SUBJECTS, HOURS = list("ABCDEF"), np.array([0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12])

rng = np.random.default_rng(0)
fast, rate, slow = (rng.uniform(*ends, (len(SUBJECTS), 1)) for ends in ((4, 9), (1.5, 4), (1, 3)))
truth = fast * np.exp(-rate * HOURS) + slow * np.exp(-0.2 * HOURS)

table = pd.DataFrame({"subject": np.repeat(SUBJECTS, len(HOURS)), "t": np.tile(HOURS, len(truth))})
table["level"] = (truth * rng.normal(1, 0.02, truth.shape)).ravel()
table.round(4).to_csv(Path(__file__).with_name("doses.csv"), index=False)
