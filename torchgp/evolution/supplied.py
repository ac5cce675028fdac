"""Calls the functions that a user supplies to the loop, and checks what they return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchgp.engine.editing import subtree
from torchgp.engine.grammar import Grammar
from torchgp.engine.population import Population
from torchgp.engine.trees import Trees
from torchgp.errors import SettingsError


@torch.inference_mode(False)
def called(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result. It gets copies, which it may change."""

    def copied(each: Any) -> Any:
        if isinstance(each, Trees):
            return each.with_nodes(each.codes.clone(), each.constants.clone())
        return each.clone() if isinstance(each, Tensor) else each

    return function(*map(copied, arguments))


def _refusal(setting: str, function: Any, wanted: str, result: Any) -> SettingsError:
    found = getattr(getattr(result, "codes", result), "shape", None)
    return SettingsError(
        f'{setting}: "{getattr(function, "__name__", function)}" must return {wanted}, not '
        + (type(result).__name__ if found is None else f"the shape {tuple(found)}")
    )


def vector(
    setting: str, function: Callable[..., Any], count: int, device: torch.device, *arguments: Any
) -> Tensor:
    """The function's result, which must be `count` numbers."""
    result = called(function, *arguments)
    if not hasattr(result, "__len__") or (tensor := torch.as_tensor(result)).shape != (count,):
        raise _refusal(setting, function, f"{count} values", result)
    return tensor.detach().to(device)


@dataclass(frozen=True)
class Validator:
    """A user's rule, which marks the programs that are allowed."""

    function: Callable[..., Any]

    def __call__(self, programs: Trees) -> Tensor:
        return vector("validator", self.function, len(programs), programs.device, programs).bool()


def children(
    setting: str, function: Callable[..., Any], grammar: Grammar, parents: Population, *others: Any
) -> Population:
    """The function's children, one for each of `parents`, repaired.

    One that is too large is cut down to its largest subtree that fits. One that is malformed,
    or still breaks a rule, becomes its parent again.
    """
    result = called(function, parents, *others)
    pair = (result.codes, result.constants) if isinstance(result, Trees) else result
    tensors = isinstance(pair, tuple) and len(pair) == 2 and all(map(torch.is_tensor, pair))
    if not tensors or pair[0].shape != pair[1].shape or pair[0].shape[:-1] != (len(parents),):
        wanted = f"{len(parents)} programs, or their codes and constants"
        raise _refusal(setting, function, wanted, pair[0] if tensors else result)
    found = parents.with_nodes(pair[0].detach().long(), pair[1].detach().double()).to(
        parents.device
    )
    found = found.resized(max(found.width, 1))
    found = found.with_constants(found.constants.where(found.is_constant, 0.0))
    found = found.where(grammar.well_formed(found) & found.constants.isfinite().all(1), parents)
    if grammar.architecture.is_plain:
        lengths = (found.positions + 1 - found.starts) * (found.codes != 0)
        found = subtree(found, (lengths * (lengths <= grammar.max_size)).argmax(1))
    return found.where(grammar.within_limits(found), parents)
