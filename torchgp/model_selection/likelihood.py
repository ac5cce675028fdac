"""The one likelihood: errors are normal, but for a tail that a few bad rows cannot exploit.

An error of z standard deviations costs z²/2 nats up to the knee, and beyond it grows with log z.
Each row costs the logarithm of the standard deviation too, which is fitted.
"""

import math

import numpy as np

from torchgp.language.noise import Floats

KNEE = 3.5  # standard deviations
#: Nats for each factor of e past the knee. The scale resists one bad row in this many.
TAIL = 4.0
#: At most this share of the rows are gross errors, each of which only has to be written down.
GROSS_SHARE = 0.125
#: Where no errors are gross, the scale is at least this share of their root mean square. Or a
#: formula could gain without end by being exact on most rows, and ignoring a rare regime.
LEAST_SHARE = 0.7
_UPPER_QUARTILE = 1.15  # of the size of a normal error
_ITERATIONS = 4


def gross_limit(rows: int) -> float:
    """The standard deviations beyond which an error is gross: a knee past the largest expected."""
    return KNEE + math.sqrt(2 * math.log(max(rows, 2)))


@np.errstate(all="ignore")
def error_nats(errors: Floats, floor: Floats | float, gross: bool) -> tuple[Floats, Floats]:
    """Minus the log likelihood of `errors` (..., rows), and their scale, which is `floor` or more.

    `gross` says whether a few of them may be of any size.
    """
    rows, sizes = errors.shape[-1], np.abs(errors)
    some = sizes[..., :: -(rows // -256)]
    place = 3 * (some.shape[-1] - 1) // 4
    scale = np.partition(some, place)[..., place] / _UPPER_QUARTILE
    unit = np.maximum(sizes.max(-1), 1e-300)  # squares may leave the range of floats
    squares = np.square(sizes / unit[..., None])
    plain = np.maximum(unit * np.sqrt(squares.mean(-1)), floor)
    least = floor if gross else np.maximum(floor, LEAST_SHARE * plain)
    scale = np.maximum(scale, least)
    for _ in range(_ITERATIONS):
        inside = sizes < KNEE * scale[..., None]
        freedom = np.maximum(rows - TAIL * (rows - inside.sum(-1)), rows / TAIL)
        scale = np.maximum(unit * np.sqrt((squares * inside).sum(-1) / freedom), least)

    z = sizes / scale[..., None]
    costs, beyond = 0.5 * np.square(np.minimum(z, KNEE)).sum(-1), np.nonzero(z > KNEE)
    owner = np.ravel_multi_index(beyond[:-1], scale.shape)

    def summed(values: Floats) -> Floats:
        return np.bincount(owner, values, scale.size).astype(float).reshape(scale.shape)

    costs += TAIL * summed(np.log(z[beyond] / KNEE))
    if gross:
        excess = np.log(z[beyond] / gross_limit(rows)).clip(min=0)
        costs -= (TAIL - 1) * summed(excess) * (summed(np.sign(excess)) <= GROSS_SHARE * rows)
    robust = costs + rows * np.log(scale)
    normal = 0.5 * squares.sum(-1) * (unit / plain) ** 2 + rows * np.log(plain)
    nats = np.where(np.isfinite(plain), np.fmin(robust, normal), np.inf)
    return nats, np.where(robust < normal, scale, plain)
