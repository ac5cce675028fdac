"""Trajectories from SciPy, which shares no code with torchgp's own integrator."""

import numpy as np
from scipy.integrate import solve_ivp

from torchgp import SymbolicDynamics

BRIEF = {
    "generations": 1,
    "population_size": 32,
    "guided_sites": 16,
    "random_state": 0,
    "n_jobs": 1,
}


def solved(slopes, start, times):
    found = solve_ivp(slopes, times[[0, -1]], start, "LSODA", times, rtol=1e-10, atol=1e-13)
    return found.y.T


def noisy(X, share=0.02):
    return X + share * X.std(0) * np.random.default_rng(0).normal(size=X.shape)


def pendulum(_, y):
    return y[1], -0.3 * y[1] - 4 * np.sin(y[0])


def predators(_, y):
    return y[0] * (1.1 - 0.45 * y[1]), y[1] * (0.13 * y[0] - 0.6)


def found(t, X, *more, fit=None, **settings):
    return SymbolicDynamics(**BRIEF | settings).fit(t, X, *more, **fit or {})


def holds_from(model, slopes, start, times, share=0.1):
    """Whether its solution from an unseen `start` is within a `share` of the true one's spread."""
    truth = solved(slopes, start, times)
    return bool(((model.simulate(start, times) - truth).std(0) < share * truth.std(0)).all())
