"""From a loss's name, or a user's function, to a record that suits the target."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from torchgp.errors import DataError, SettingsError, unknown
from torchgp.language.losses import AUTO, LOSSES, SQUARED, Loss

LossFunction = Callable[[Tensor, Tensor], Tensor]

HUBER_SHARE = 0.02  # of the target's typical distance from its median
_INSPECTED = 4096  # values


def resolve_loss(
    loss: str | LossFunction, y: Tensor, huber_delta: float | None = None, quantile: float = 0.5
) -> Loss:
    """`loss` for the target `y`, which must be in its domain."""
    some = y[:: max(len(y) // _INSPECTED, 1)].flatten().double()
    if callable(loss):
        return _of_function(loss, some)
    if loss == AUTO:
        return SQUARED
    if loss not in LOSSES:
        raise SettingsError(unknown("loss", str(loss), LOSSES))
    record = LOSSES[loss]
    if record.domain is not None and not (allowed := record.domain[1](y)).all():
        place = (~allowed).nonzero()[0]
        raise DataError(
            f'the loss "{loss}" needs a target that is {record.domain[0]}, '
            f"but it is {float(y[tuple(place)]):g} in row {int(place[0])}"
        )
    parameters = {"huber": huber_delta or HUBER_SHARE * _spread(some), "quantile": quantile}
    return replace(record, parameter=parameters[loss]) if loss in parameters else record


def _spread(values: Tensor) -> float:
    distance = (values - values.median()).abs()
    return float(distance.median() or distance.mean() or values.abs().max() or 1)


def _of_function(function: LossFunction, y: Tensor) -> Loss:
    """Tries the function near `y`, which also shows how fast it grows."""
    name = getattr(function, "__name__", type(function).__name__)
    errors = _spread(y) * y.new_tensor([0, 1, 2, -1, -2])[:, None]
    values = function(y + errors, y.expand(len(errors), -1))
    if not isinstance(values, Tensor) or values.shape != (len(errors), len(y)):
        found = f"the shape {tuple(values.shape)}" if torch.is_tensor(values) else repr(values)
        raise SettingsError(
            f'the loss "{name}" must return a tensor with one value for each prediction, here '
            f"{(len(errors), len(y))}, not {found}; take no mean or sum"
        )
    if (values < -1e-9 * values.abs().nanmean()).any():
        raise SettingsError(
            f'the loss "{name}" is negative for some predictions; subtract its least value'
        )
    near, far = (float((values[rows] - values[0]).nanmean()) for rows in ([1, 3], [2, 4]))
    robust = near > 0 and math.isfinite(far) and far < 2**1.5 * near

    def value(prediction: Tensor, target: Tensor, _: float) -> Tensor:
        losses = function(*torch.broadcast_tensors(prediction, target))
        return (
            losses.clamp(min=0) + 0 * prediction
        )  # undefined stays so, whatever the function does

    return Loss(name, value, partial(_square, function), degree=1 if robust else 2, robust=robust)


@torch.inference_mode(False)
@torch.enable_grad()
def _square(function: LossFunction, p: Tensor, y: Tensor, _: float) -> tuple[Tensor, Tensor]:
    """The stiffer of two squares: that of the loss's curvature, and that which is least at `y`."""
    p, y = (each.clone() for each in torch.broadcast_tensors(p, y))

    def derivative(values: Tensor) -> Tensor:
        if not values.requires_grad:
            return torch.zeros_like(p)
        return torch.autograd.grad(values.sum(), p, create_graph=True, materialize_grads=True)[0]

    slope = derivative(function(p.requires_grad_(), y))
    squares = (derivative(slope), slope / (p - y))
    stiffness = 0.5 * torch.maximum(*(each.detach().nan_to_num(0, 0, 0) for each in squares))
    stiffness = stiffness.clamp(min=0)
    return (-0.5 * slope.detach() / stiffness).nan_to_num(0, 0, 0), stiffness
