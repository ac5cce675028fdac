import os
from importlib.util import find_spec

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
INTERPRETED = find_spec("triton") is not None and not torch.cuda.is_available()
if INTERPRETED:
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(
    params=[
        ("numba", "cpu"),
        ("torch", "cpu"),
        pytest.param(
            ("triton", "cpu"),
            marks=pytest.mark.skipif(not INTERPRETED, reason="needs Triton's interpreter"),
        ),
        pytest.param(("torch", "cuda"), marks=NO_CUDA),
        pytest.param(("triton", "cuda"), marks=NO_CUDA),
    ],
    ids="-".join,
    scope="session",
)
def target(request):
    """Each back end, with a device that it runs on."""
    return request.param
