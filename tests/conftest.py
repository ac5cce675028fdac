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


@pytest.fixture(
    params=[("numba", "cpu"), ("torch", "cpu"), pytest.param(("torch", "cuda"), marks=NO_CUDA)],
    ids="-".join,
    scope="session",
)
def target(request):
    """Each back end, with a device that it runs on."""
    return request.param
