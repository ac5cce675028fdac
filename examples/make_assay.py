"""Writes assay.csv: a simulated enzyme assay in four runs, as a spreadsheet would save it.

Each run has its own largest rate, and all have one Michaelis constant.
"""

from pathlib import Path

import numpy as np
import pandas as pd

LARGEST_RATES = {"day1": 52.0, "day2": 44.0, "day3": 35.0, "day4": 27.0}
MICHAELIS = 1.8
SUBSTRATE = [0.25, 0.5, 1, 1.5, 2.5, 4, 6, 10, 16]
HEADING = """\
Enzyme assay, one stock over four days (simulated)

run;conc;rate;rate_sd;note
;[mM];[uM/min];[uM/min];
"""

rng = np.random.default_rng(2)
table = pd.DataFrame(
    [(run, s) for run in LARGEST_RATES for s in SUBSTRATE], columns=["run", "conc"]
)
truth = table["run"].map(LARGEST_RATES) * table["conc"] / (MICHAELIS + table["conc"])
error = 0.4 + 0.025 * truth
table = table.assign(rate=rng.normal(truth, error), rate_sd=error, note="").round(2)
table.loc[12, ["rate", "rate_sd", "note"]] = np.nan, np.nan, "tube dropped"
table.loc[18, "note"] = "new buffer"

rows = table.to_csv(sep=";", decimal=",", header=False, index=False)
Path(__file__).with_name("assay.csv").write_text(HEADING + rows, encoding="utf-8")
