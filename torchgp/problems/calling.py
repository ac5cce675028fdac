"""Calls a user's fitness, and checks what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchgp.errors import SettingsError
from torchgp.language.expression import Expression
from torchgp.language.losses import Loss


@dataclass
class Fitness:
    """Results are (programs, cases): residuals or, in one case, the loss above `lowest`."""

    function: Callable[[Any], Any]
    is_team: bool
    has_rows: bool
    lowest: float
    device: torch.device
    precision: float  # the relative rounding error of a result
    check: Callable[[], None] = lambda: None
    shape: torch.Size | None = None  # of one program's result, once that is known
    loss: Loss | None = None  # of the residuals, if it returns those
    has_autograd: bool = True  # until it shows otherwise

    @property
    def name(self) -> str:
        """The function's, for messages."""
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def cases(self) -> int:
        """The numbers that it returns for each program."""
        return self.shape.numel() if self.shape else 1

    def losses(self, results: Tensor) -> Tensor:
        """(programs, cases); infinite where a result is not finite."""
        losses = results if self.loss is None else self.loss(results, results.new_zeros(()))
        return losses.nan_to_num(torch.inf, torch.inf, torch.inf)

    def of_outputs(self, outputs: Tensor) -> Tensor:
        """`outputs` is (programs, members, rows)."""
        return self._checked(self._tensor(self._called(self._shaped(outputs))), len(outputs))

    def of_batch(self, given: Any, count: int) -> Tensor:
        """The results for `count` programs, which the function gets as `given`."""
        return self._checked(self._tensor(self._called(given)), count)

    def of_one(self, formula: Expression) -> Tensor:
        """(1, cases)."""
        return self._checked(self._tensor(self._called(formula))[None], 1)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def slope(self, outputs: Tensor) -> Tensor | None:
        """The derivative of a loss by the `outputs`, if autograd can tell it."""
        if self.has_autograd and not self.shape:
            leaves = outputs.clone().requires_grad_()
            try:
                return torch.autograd.grad(self._called(self._shaped(leaves)).sum(), leaves)[0]
            except (RuntimeError, TypeError):  # it ran without autograd, so autograd is what fails
                pass
        self.has_autograd = False
        return None

    def _shaped(self, outputs: Tensor) -> Tensor:
        outputs = outputs if self.has_rows else outputs[..., 0]
        return outputs if self.is_team else outputs[:, 0]

    def _called(self, given: Any) -> Any:
        self.check()
        # Outside inference mode, the function may keep tensors, change them or use autograd.
        with torch.inference_mode(False), np.errstate(all="ignore"):
            return self.function(given.clone() if isinstance(given, Tensor) else given)

    def _tensor(self, result: Any) -> Tensor:
        try:
            tensor = torch.as_tensor(result if torch.is_tensor(result) else np.asarray(result))
        except (TypeError, ValueError):
            raise SettingsError(
                f'the fitness "{self.name}" must return numbers, not {type(result).__name__}'
            ) from None
        if tensor.is_floating_point():
            self.precision = max(self.precision, torch.finfo(tensor.dtype).eps)
        return tensor.detach().to(self.device, torch.float64)

    def _checked(self, tensor: Tensor, count: int) -> Tensor:
        self.shape = tensor.shape[1:] if self.shape is None else self.shape
        if tensor.shape != (count, *self.shape) or tensor.numel() == 0:
            raise SettingsError(
                f'the fitness "{self.name}" must return a loss for each program, or residuals of '
                f"one shape for each; for {count} it gave the shape {tuple(tensor.shape)}"
            )
        if self.shape:
            return tensor.flatten(1)
        if (below := tensor[(tensor < self.lowest) & tensor.isfinite()]).numel():
            raise SettingsError(
                f'the fitness "{self.name}" returned {float(below.min()):g}, but lowest is '
                f"{self.lowest:g}; pass the least loss that it can return as lowest"
            )
        return (tensor - self.lowest)[:, None]
