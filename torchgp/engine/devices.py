"""Chooses the device and the back end."""

import logging
import os
from functools import cache

import torch

from torchgp.engine.backend import Backend
from torchgp.engine.codes import Vocabulary
from torchgp.engine.torch_backend import TorchBackend
from torchgp.errors import DeviceError, unknown

BACKENDS = ("auto", "torch", "numba", "triton")
#: Below this many inputs in all, a search should end sooner on the CPU. It is an estimate.
GPU_CELLS = 100_000


def device_for_search(name: str, rows: int, columns: int) -> torch.device:
    """Where a search of a table of that shape computes: `auto` leaves a small one on the CPU."""
    return resolve_device("cpu" if name == "auto" and rows * columns < GPU_CELLS else name)


def resolve_device(name: str | torch.device) -> torch.device:
    """The device called `name`. Under torchrun, `auto` and `cuda` are the local rank's card."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and _card_works() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise DeviceError(unknown("device", str(name), ["auto", "cpu", "cuda"])) from None
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise DeviceError(f'the device "{name}" is not supported; choose cpu or cuda')
    cards = torch.cuda.device_count()
    if (device.index or 0) >= cards:
        raise DeviceError(f'the device "{name}" is not there: torch finds {cards} CUDA devices')
    rank = os.environ.get("LOCAL_RANK")
    if device.index is None:
        device = torch.device("cuda", int(rank) % cards if rank else torch.cuda.current_device())
    if rank:  # or each rank would also open the first card
        torch.cuda.set_device(device)
    return device


@cache
def _card_works() -> bool:
    try:
        return bool(torch.ones(1, device=resolve_device("cuda")).sum())
    except RuntimeError as error:  # such as a card that this build of torch has no kernels for
        logging.getLogger("torchgp").warning("Using the CPU, because CUDA fails: %s", error)
        return False


def backend_for(name: str, device: torch.device, vocabulary: Vocabulary) -> Backend:
    """The back end called `name`, which must be able to run every operator of `vocabulary`."""
    if vocabulary.opaque and name in ("numba", "triton"):
        raise DeviceError(
            f'the operator "{vocabulary.opaque[0]}" cannot be traced into built-in operators, '
            f'so it runs on the back end "torch" only, not on "{name}"'
        )
    return resolve_backend("torch" if vocabulary.opaque and name == "auto" else name, device)


@cache
def resolve_backend(name: str, device: torch.device) -> Backend:
    """The back end called `name`. Only `auto` ever stands for another."""
    if name not in BACKENDS:
        raise DeviceError(unknown("back end", name, BACKENDS))
    if name == "torch":
        return TorchBackend(device)
    if name == "triton":
        return _triton(device)
    if name == "auto" and device.type == "cuda":
        try:
            return resolve_backend("triton", device)
        except DeviceError as error:
            logging.getLogger("torchgp").warning("Using the torch back end, because %s", error)
            return TorchBackend(device)
    if device.type != "cpu":
        raise DeviceError(f'the back end "numba" runs on the CPU, not on {device}')
    from torchgp.engine.cpu.backend import NumbaBackend  # Numba is slow to import

    return NumbaBackend()


def _triton(device: torch.device) -> Backend:
    if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        raise DeviceError('the back end "triton" needs a CUDA device')
    logging.getLogger("torchgp").info("Checking the GPU kernels, which compile on first use...")
    try:
        from torchgp.engine.gpu.backend import TritonBackend
        from torchgp.engine.gpu.check import agrees

        backend = TritonBackend(device)
        right = all(agrees(backend, dtype) for dtype in (torch.float32, torch.float64))
    except Exception as error:  # Triton has no common base for its errors, and may be missing
        raise DeviceError(f"Triton cannot run here: {type(error).__name__}: {error}") from error
    if not right:
        raise DeviceError("Triton's kernels disagree with the torch back end on a small case")
    return backend
