"""Levenberg-Marquardt on a whole batch of programs, each with its own damping."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT
from torchgp.engine.data import Data
from torchgp.engine.linking import link, write_back
from torchgp.engine.shapes import fixed_room
from torchgp.engine.trees import Trees

T = TypeVar("T", bound=Trees)

FIRST_DAMPING = 1e-3
EASE, STIFFEN = 0.15, 5.0  # the damping's factors after a step that helped, and one that did not


def levenberg_marquardt(
    trees: T,
    data: Data,
    backend: Backend,
    iterations: int,
    *,
    tuned: Tensor | None = None,
    damping: float = FIRST_DAMPING,
    tolerance: float = 1e-6,
    check: Callable[[], None] = lambda: None,
) -> tuple[T, Tensor]:
    """`trees` with better constants, and their losses. A step that does not help is not taken.

    `tuned` (programs, nodes) marks the constants that may move. A program is left alone once a step
    promises less than `tolerance` of its loss. `check` is called before each step, and may raise.
    """
    tuned = trees.codes == CONSTANT if tuned is None else tuned
    programs = link(trees, tuned)
    parameters = programs.parameters
    if iterations == 0 or parameters.shape[1] == 0:
        return trees, backend.loss(programs, data)

    gram = backend.gram(programs, data)
    dampings = gram.new_full((len(trees),), damping)
    least = 4 * torch.finfo(data.dtype).eps  # below it, the equations' own rounding steers
    scale = torch.zeros_like(parameters)
    settled = ~gram[:, 0, 0].isfinite()
    overshot = torch.zeros_like(settled)
    for _ in range(iterations):
        check()
        # A parameter that once mattered stays damped, or it would run off once it matters less.
        scale = torch.maximum(0.5 * scale, gram.diagonal(dim1=1, dim2=2)[:, 1:])
        step = backend.solve(gram, dampings[:, None] * scale)
        squares = gram[:, 0, 0]
        slight = (step * gram[:, 0, 1:]).sum(1) <= tolerance * squares
        # In a narrow valley a damped step promises little, though an undamped one would gain much.
        settled |= slight & (overshot | (dampings <= least))
        if not fixed_room() and settled.all():
            break
        trial, idle = parameters + step, settled | slight
        tried = backend.gram(programs.at(trial), data, squares.masked_fill(idle, -1.0))
        better = ~idle & (tried[:, 0, 0] < squares)
        parameters = trial.where(better[:, None], parameters)
        gram = tried.where(better[:, None, None], gram)
        overshot = ~idle & ~better
        change = torch.where(overshot, STIFFEN, torch.where(better, EASE, EASE**4))
        dampings = (dampings * change).clamp(min=least)
    refined = trees.with_constants(write_back(trees, tuned, parameters))
    return refined, gram[:, 0, 0] / data.total_weight
