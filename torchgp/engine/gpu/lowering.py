"""From linked programs to the instructions that the kernels read, sent to the card in one copy."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine import codes
from torchgp.engine.data import as_array, moved
from torchgp.engine.generated import compile_kernel, import_source
from torchgp.engine.gpu import instructions
from torchgp.engine.gpu.instructions import COUNT, HEADER, STACK_DEPTH, WORDS
from torchgp.engine.linking import Linked

_ALIGNMENT = 16  # bytes; Triton compiles a kernel again for a pointer that is less aligned


class Lowered(NamedTuple):
    """A batch of programs on the device, laid out as `instructions` describes."""

    code: tuple[Tensor, ...]  # the headers, the instructions and the literals
    extras: list[Tensor]  # what was sent along with them
    longest: int  # the most instructions of one program
    fits_stack: bool


def lower(programs: Linked, device: torch.device, *extras: Tensor) -> Lowered:
    """Lowers `programs` on the host, and sends them to `device` along with `extras`."""
    trees = programs.trees
    cells = len(trees) * trees.width
    headers, words = np.empty((len(trees), HEADER), np.int32), np.empty((cells, WORDS), np.int32)
    literals, arities = np.zeros(cells), np.array(trees.vocabulary.arities, np.int64)
    nodes = map(as_array, (trees.codes, trees.constants, programs.slots))
    written, pooled, depth = _kernel()(*nodes, arities, headers, words, literals)
    arrays: list[NDArray[Any]] = [headers, words[:written], literals[: max(pooled, 1)]]
    there = sent([*arrays, *map(as_array, extras)], device)
    return Lowered(tuple(there[:3]), there[3:], int(headers[:, COUNT].max()), depth <= STACK_DEPTH)


def sent(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    """`arrays` on `device`, by one copy."""
    ends = np.cumsum([each.nbytes + -each.nbytes % _ALIGNMENT for each in arrays]).tolist()
    places = [slice(at, at + each.nbytes) for at, each in zip([0, *ends], arrays, strict=False)]
    packed = np.empty(ends[-1], np.uint8)
    for place, each in zip(places, arrays, strict=True):
        packed[place] = each.reshape(-1).view(np.uint8)
    arrived = moved(torch.from_numpy(packed), device)
    return [
        arrived[place].view(getattr(torch, each.dtype.name)).view(each.shape)
        for place, each in zip(places, arrays, strict=True)
    ]


@cache
def _kernel() -> Any:
    shapers = b"".join(Path(str(each.__file__)).read_bytes() for each in (codes, instructions))
    source = Path(__file__).with_name("lowerer.py").read_bytes()
    kernel = import_source(source, f"{numba.__version__}{sys.version}".encode() + shapers).lower
    nodes, words = numba.int64[:, ::1], numba.int32[:, ::1]
    trees = (nodes, numba.float64[:, ::1], nodes, numba.int64[::1])
    compile_kernel(kernel, (*trees, words, words, numba.float64[::1]))
    return kernel
