"""Writes capacitor.csv: simulated readings of a capacitor that discharges through three resistors.

The voltage has 2% noise and one typing error. The room's temperature has no effect on it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

BATTERY, CAPACITANCE = 9.0, 0.47  # volts and millifarads
RESISTANCES = [22, 33, 47]  # kilohms
TIMES = [2, 4, 6, 8, 10, 13, 16, 20, 25, 30, 35, 40]  # seconds
NOISE = 0.02

rng = np.random.default_rng(0)
resistance, time = np.repeat(RESISTANCES, len(TIMES)), np.tile(TIMES, len(RESISTANCES))
voltage = BATTERY * np.exp(-time / (resistance * CAPACITANCE)) * rng.normal(1, NOISE, len(time))
voltage[20] *= 10  # a misplaced decimal point

table = pd.DataFrame({"resistance": resistance, "time": time})
table["temperature"] = rng.normal(21, 0.8, len(time)).round(1)
table["voltage"] = voltage.round(3)
table.to_csv(Path(__file__).with_name("capacitor.csv"), index=False)
