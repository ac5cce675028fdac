"""What a run keeps for its report is the same on either device."""

import numpy as np
import pytest
import torch

from torchgp import Regression, Run, Settings

pytest.importorskip("triton")
if torch.cuda.is_available():
    pytest.skip("a real card is there", allow_module_level=True)

from stand_in import stand_in


def test_sigmas_and_each_targets_r2_come_back_from_a_card():
    x, sigma = np.linspace(1, 2, 20), np.linspace(0.1, 0.2, 20)
    y = np.c_[x**2, np.sin(40 * x)]
    small = {"generations": 1, "population_size": 12, "guided_sites": 0, "polish": False}
    with stand_in():
        settings = Settings(**small, device="cuda", backend="torch", seed=0)
        run = Run(Regression(x[:, None], y, sigma=sigma), settings)
        model, sample = run.execute(), run.sample()
    assert sample.sigma == pytest.approx(sigma)
    errors = np.average((y - model.predict(x[:, None])) ** 2, 0, sigma**-2)
    spread = np.average((y - np.average(y, 0, sigma**-2)) ** 2, 0, sigma**-2)
    assert model.result.best.r2_by_target == pytest.approx(1 - errors / spread, abs=1e-6)
