"""A controller that balances a pole on a cart. The whole population is simulated at once."""

import torch

from torchgp import CustomProblem, Policy, Run, Settings

STEPS, TICK = 500, 0.02  # seconds
GRAVITY, FORCE, CART_MASS, POLE_MASS, HALF_LENGTH = 9.8, 10.0, 1.0, 0.1, 0.5
TRACK, TILT = 2.4, 0.21  # how far the cart may go, and the pole may lean
VARIABLES = ("position", "speed", "angle", "spin")
STARTS = torch.tensor([[1.0, 0.5, 0.1, 0.0], [-0.5, 0.0, -0.12, -0.3]], dtype=torch.float64)


def advance(state: torch.Tensor, force: torch.Tensor) -> torch.Tensor:
    _, speed, angle, spin = state.unbind(-1)
    sine, cosine, mass = angle.sin(), angle.cos(), CART_MASS + POLE_MASS
    push = (force + POLE_MASS * HALF_LENGTH * spin**2 * sine) / mass
    turn = (GRAVITY * sine - cosine * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS / mass * cosine**2))
    acceleration = push - POLE_MASS * HALF_LENGTH / mass * turn * cosine
    return state + TICK * torch.stack([speed, acceleration, spin, turn], -1)


def steps_short(policy: Policy) -> torch.Tensor:
    """(programs,): by how many steps each falls short, on average over the starts."""
    state = STARTS.to(policy.device).repeat(len(policy), 1, 1)  # (programs, starts, variables)
    upright = torch.ones_like(state[..., 0], dtype=torch.bool)
    short = torch.full_like(state[..., 0], STEPS)
    for _ in range(STEPS):
        state = advance(state, FORCE * policy(state).sign())
        upright &= (state[..., 0].abs() < TRACK) & (state[..., 2].abs() < TILT)
        short -= upright.double()
        if not upright.any():
            break
    return short.mean(1)


def controller(seed: int = 0) -> Run:
    # Steps are counted, so the loss has no slope for refinement to follow.
    settings = Settings(seed=seed, operators="add sub mul", optimiser="none", max_time=10)
    return Run(CustomProblem.stepwise(steps_short, VARIABLES), settings)


if __name__ == "__main__":
    best = controller().execute().result.best
    print(f"push by the sign of {best.expression.format(4)}: {STEPS - best.loss:g} steps")
