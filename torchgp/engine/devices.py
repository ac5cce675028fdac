"""Chooses the device and the back end."""

import logging
import os
from functools import cache

import torch

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT, Vocabulary
from torchgp.engine.data import Data
from torchgp.engine.linking import link
from torchgp.engine.primitives import PRIMITIVES
from torchgp.engine.torch_backend import TorchBackend
from torchgp.engine.trees import Trees
from torchgp.errors import DeviceError, unknown
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable

BACKENDS = ("auto", "torch", "numba", "triton")


def device_for_search(name: str, rows: int, columns: int) -> torch.device:
    """Where a search of a table of that shape computes."""
    return resolve_device(name)


def resolve_device(name: str | torch.device) -> torch.device:
    """The device called `name`. Under torchrun, `auto` and `cuda` are the local rank's card."""
    if name == "auto":
        name = "cuda" if _cuda_works() else "cpu"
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
    if device.index is not None:
        return device
    return torch.device(
        "cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())) % cards
    )


@cache
def _cuda_works() -> bool:
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device="cuda").sum())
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
        return TorchBackend()
    if name == "triton":
        return _triton(device)
    if name == "auto" and device.type == "cuda":
        try:
            return resolve_backend("triton", device)
        except DeviceError as error:
            logging.getLogger("torchgp").warning("Using the torch back end, because %s", error)
            return TorchBackend()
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

        backend = TritonBackend()
        agrees = all(_agrees(backend, device, dtype) for dtype in (torch.float32, torch.float64))
    except Exception as error:  # Triton has no common base for its errors, and may be missing
        raise DeviceError(f"Triton cannot run here: {type(error).__name__}: {error}") from error
    if not agrees:
        raise DeviceError("Triton's kernels disagree with the torch back end on a small case")
    return backend


def _agrees(backend: Backend, device: torch.device, dtype: torch.dtype) -> bool:
    """Compares each of the three calls, on every operator and on a tree that fills the stack."""
    arguments: tuple[tuple[Node, ...], ...] = (
        (0.5, Variable(0), PRIMITIVES["mul"]),
        (Variable(1), 0.25, PRIMITIVES["add"]),
    )
    deep = "sqrt(x)"
    for level in range(5):
        deep = f"({deep}) {'+*-*+'[level]} ({deep.replace('x', 'y', level + 1)})"
    variables = ("x", "y")
    formulas = [Expression.parse(text, variables) for text in (deep, "2", "y")]
    for op in PRIMITIVES.values():
        formulas.append(Expression((*sum(arguments[: op.arity], ()), op), variables))
    trees = Trees.of(formulas, Vocabulary(variables), device)
    X = torch.linspace(0.2, 1.4, 100, dtype=dtype, device=device).view(2, 50).T
    programs, data, plain = link(trees, trees.codes == CONSTANT), Data(X, X[:, 0]), TorchBackend()
    return all(
        torch.allclose(
            getattr(backend, call)(programs, data), getattr(plain, call)(programs, data), 1e-3, 1e-4
        )
        for call in ("values", "loss", "jacobian")
    )
