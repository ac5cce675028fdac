"""Writes the tables of the classic GP problems to data/."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).with_name("data")
SIDE = 60  # points above the curve, and as many below


def write(name: str, **columns: np.ndarray) -> None:
    pd.DataFrame(columns).to_csv(FOLDER / f"{name}.csv", index=False)


def bits(count: int) -> np.ndarray:
    """(count, 2**count): every combination."""
    return np.arange(2**count) >> np.arange(count)[:, None] & 1


x, y = np.mgrid[-1:6, -1:6].reshape(2, -1)
write("piecewise", x=x, y=y, result=np.where(x == -1, (2 * y - 17) / 3, (y + 6 * x - 12) / 3))

x = np.linspace(-1, 1, 21)
write("cubic", x=x, y=4 * x**3 - 3 * x**2 + x)

inputs = bits(5)
write("parity", **{f"d{i}": each for i, each in enumerate(inputs)}, even=1 - inputs.sum(0) % 2)

inputs = bits(6)
names = ("a0", "a1", "d0", "d1", "d2", "d3")
chosen = inputs[2 + inputs[0] + 2 * inputs[1], np.arange(64)]
write("multiplexer", **dict(zip(names, inputs, strict=True)), out=chosen)

for degree in range(1, 6):
    rng = np.random.default_rng(degree)
    x, above = rng.uniform(-2, 2, 2 * SIDE), np.arange(2 * SIDE) < SIDE
    curve = np.polyval(np.poly(np.linspace(-1.8, 1.8, degree) + rng.uniform(-0.2, 0.2, degree)), x)
    y = 2 * curve / curve.std() + np.where(above, 1, -1) * rng.uniform(0.1, 2, 2 * SIDE)
    write(f"curve{degree}", x=x.round(4), y=y.round(4), side=np.where(above, "above", "below"))
