"""The two decisions in a step of Levenberg-Marquardt, for each program. They work in place."""

import numpy as np

from torchgp.engine.kernels.common import Floats, Floats2, Floats3, Marks, compiled


@compiled
def ceilings(
    gram: Floats3,
    step: Floats2,
    damping: Floats,
    settled: Marks,
    overshot: Marks,
    tolerance: float,
    least: float,
) -> tuple[Floats, bool]:
    """The loss that each `step` must beat, or -1 if it is not worth trying; and if all settled."""
    found, all_settled = np.empty(len(gram)), True
    for program in range(len(gram)):
        promise = 0.0
        for parameter in range(step.shape[1]):
            promise += step[program, parameter] * gram[program, 0, 1 + parameter]
        slight = promise <= tolerance * gram[program, 0, 0]
        # In a narrow valley a damped step promises little, though an undamped one would gain much.
        settled[program] |= slight and (overshot[program] or damping[program] <= least)
        found[program] = -1.0 if settled[program] or slight else gram[program, 0, 0]
        all_settled &= settled[program]
    return found, all_settled


@compiled
def accept(
    gram: Floats3,
    parameters: Floats2,
    tried: Floats3,
    trial: Floats2,
    ceiling: Floats,
    damping: Floats,
    scale: Floats2,
    overshot: Marks,
    least: float,
    ease: float,
    stiffen: float,
) -> Floats2:
    """Takes each `trial` that beat its `ceiling`. Gives what the next step adds to the diagonal."""
    added, size = np.empty(scale.shape), gram.shape[1]
    for program in range(len(gram)):
        idle = ceiling[program] < 0
        better = not idle and tried[program, 0, 0] < ceiling[program]
        for row in range(size if better else 0):
            for column in range(size):
                gram[program, row, column] = tried[program, row, column]
        overshot[program] = not (idle or better)
        change = ease**4 if idle else ease if better else stiffen
        damping[program] = max(damping[program] * change, least)
        for place in range(size - 1):
            if better:
                parameters[program, place] = trial[program, place]
            # A parameter that once mattered stays damped, or it would run off once it matters less.
            own = max(gram[program, 1 + place, 1 + place], 0.5 * scale[program, place])
            scale[program, place], added[program, place] = own, damping[program] * own
    return added
