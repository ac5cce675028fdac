"""How widely a generation searches.

Short laws fall in a few cheap generations. Once they have not, larger batches spend less of their
time between the kernels, and try more of the rare steps that a longer law needs.
"""

from torchgp.evolution.state import State

WIDEST = 4.0  # times the first generations' effort
RAMP = 10  # generations for each further multiple
#: With more of the variance unexplained, a law is too far off for its last digits to matter.
FAR = 0.02
#: Where the errors look like noise, a search widens only after this many generations with no gain.
STALL, STALL_RAMP = 150, 50


def approximates(state: State) -> bool:
    """Whether the best formula is close, and yet a better one is evidently to be found."""
    return state.samples.misfit and state.unexplained < FAR


def breadth(state: State) -> float:
    """From 1 to `WIDEST`."""
    waited = state.generation / RAMP if approximates(state) else (state.stall - STALL) / STALL_RAMP
    return min(max(waited, 1.0), WIDEST)
