"""Real waves, such as seasons, proposed from the periodogram of a formula's errors.

Refinement finds a frequency only from close by, and a periodogram tries them all at once.
"""

import math

import numpy as np

from torchgp.engine.data import Data
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable
from torchgp.language.noise import Floats
from torchgp.language.operators import OPERATORS
from torchgp.problems.weighting import host, row_weights

ROWS, MOST_COLUMNS = 512, 3
OVERSAMPLING = 5
LEAST_CYCLES = 1.5  # fewer do not show that anything repeats
SIGNIFICANT_NATS = 10.0
_ADD, _MUL, _SIN = (OPERATORS[name] for name in ("add", "mul", "sin"))


@np.errstate(all="ignore")
def with_a_wave(formula: Expression, data: Data) -> list[Expression]:
    """`formula` plus the likeliest wave in each input, and times 1 plus one, where any is plain."""
    data, found = data.sampled(ROWS), list[tuple[Node, ...]]()
    X, root = host(data.X), np.sqrt(row_weights(data.as_squares))
    values = formula(X)
    errors = (host(data.target) - values) * root
    columns = range(X.shape[1]) if X.shape[1] <= MOST_COLUMNS else formula.used_columns
    for column in columns[:MOST_COLUMNS]:
        carriers = np.stack([root, root * values])
        for times, wave in enumerate(_strongest(X[:, column], errors, carriers)):
            if wave is not None:
                size, frequency, phase = wave
                term = (Variable(column), frequency, _MUL, phase, _ADD, _SIN, size, _MUL)
                found.append((*formula.nodes, *term, *((1.0, _ADD, _MUL) if times else (_ADD,))))
    return [Expression(nodes, formula.variables) for nodes in found]


def _strongest(x: Floats, errors: Floats, carriers: Floats) -> list[tuple[float, ...] | None]:
    """For each of `carriers`, the size, frequency and phase of the sine that best multiplies it."""
    cycles = np.arange(LEAST_CYCLES, len(np.unique(x)) / 2, 1 / OVERSAMPLING)
    if len(cycles) == 0 or not np.isfinite(errors).all():
        return []
    frequencies = math.tau * cycles / np.ptp(x)
    angles = (frequencies[:, None] * (x - x.min())).astype(np.float32)
    sines, cosines = np.sin(angles), np.cos(angles)
    found: list[tuple[float, ...] | None] = []
    for carrier in carriers:
        unit, own = np.linalg.norm(carrier), np.linalg.norm(errors)
        both = (carrier / unit * errors / own).astype(np.float32)
        pulls = 2 * (sines @ both + 1j * (cosines @ both))
        best = int(np.abs(pulls).argmax())
        explained = min(abs(pulls[best]) ** 2 / 2, 0.999)
        phase = math.remainder(np.angle(pulls[best]) - frequencies[best] * x.min(), math.tau)
        wave = float(abs(pulls[best]) * own / unit), float(frequencies[best]), phase
        found.append(wave if -len(x) / 2 * math.log1p(-explained) > SIGNIFICANT_NATS else None)
    return found
