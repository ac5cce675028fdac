"""Writes projectile.csv: the height of a ball thrown at a speed and an angle, after a time."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 200
GRAVITY = 9.81

rng = np.random.default_rng(0)
speed = rng.uniform(10, 30, ROWS)
angle = rng.uniform(0.3, 1.4, ROWS)
time = rng.uniform(0.1, 2, ROWS)
height = speed * time * np.sin(angle) - GRAVITY / 2 * time**2

table = pd.DataFrame({"speed": speed, "angle": angle, "time": time, "height": height})
table.to_csv(Path(__file__).with_name("projectile.csv"), index=False)
