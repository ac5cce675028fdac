"""Chooses the device and the back end."""

from functools import cache

import torch

from torchgp.engine.backend import Backend
from torchgp.engine.torch_backend import TorchBackend
from torchgp.errors import DeviceError, unknown


def resolve_device(name: str | torch.device) -> torch.device:
    """The device called `name`. `auto` is the CPU, which has the only fused kernels."""
    try:
        device = torch.device("cpu" if name == "auto" else name)
    except RuntimeError:
        raise DeviceError(unknown("device", str(name), ["auto", "cpu", "cuda"])) from None
    if device.type not in ("cpu", "cuda"):
        raise DeviceError(f'the device "{name}" is not supported; choose cpu or cuda')
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise DeviceError(
            f'the device "{name}" is not there: torch finds {torch.cuda.device_count()} CUDA devices'
        )
    return device


@cache
def resolve_backend(name: str, device: torch.device) -> Backend:
    """The back end called `name`. Only `auto` ever stands for another."""
    if name == "torch" or (name == "auto" and device.type != "cpu"):
        return TorchBackend()
    if name not in ("auto", "numba"):
        raise DeviceError(unknown("back end", name, ["auto", "torch", "numba"]))
    if device.type != "cpu":
        raise DeviceError(f'the back end "numba" runs on the CPU, not on {device}')
    from torchgp.engine.cpu.backend import NumbaBackend  # Numba is slow to import

    return NumbaBackend()
