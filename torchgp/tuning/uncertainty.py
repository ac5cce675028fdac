"""What the data says of the constants of each formula on a front."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from torchgp.engine.data import Data
from torchgp.engine.devices import resolve_device
from torchgp.engine.threads import threads
from torchgp.language.algebra import numbers
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Uncertainty
from torchgp.language.losses import Loss
from torchgp.model_selection.noise import sized
from torchgp.problems.problem import Problem, TableProblem
from torchgp.problems.weighting import Weighting, host, row_weights
from torchgp.tuning.covariance import Estimate, estimate
from torchgp.tuning.forms import Form, linked, programs_of, whole_exponents

FRONT_ROWS = 4096
MAX_CONSTANTS = 32  # a model file holds each member's covariance, and has a limit
MAX_INLINED = 2000  # nodes


@torch.no_grad()
@threads(None)
def with_uncertainty(
    front: Sequence[Member],
    problem: Problem,
    loss_record: Loss,
    device: str | torch.device = "cpu",
    backend: str = "auto",
    weighed: Callable[[Data], tuple[Data, Weighting]] | None = None,
) -> tuple[Member, ...]:
    """`front`, which minimises `loss_record` on `problem`, with each `uncertainty` that is known.

    Where noise was learnt, `weighed` gives rows as it weighs them. The uncertainty stays None for
    teams, groups and custom problems.
    """
    if not isinstance(problem, TableProblem) or len(problem.outputs) > 1 or problem.y.ndim > 1:
        return tuple(front)
    every = [Form(m.expression, tuple(range(1, len(m.expression.constants) + 1))) for m in front]
    forms = {
        place: form
        for place, form in enumerate(every)
        if len(form.slots) <= MAX_CONSTANTS and len(form.inlined()) <= MAX_INLINED
    }
    if not forms:
        return tuple(front)
    programs, slots = programs_of(list(forms.values()), resolve_device(device))
    plain = data = weighted_rows(problem, loss_record, programs.device).sampled(FRONT_ROWS)
    rows, weighting = len(problem), None
    if weighed is not None:
        data, weighting = weighed(plain)
        kept = torch.from_numpy(row_weights(data) > 0)
        rows = round(rows * float(kept.double().mean()))
        plain, data = plain[kept], data[kept]
    jacobians = programs.backend(backend).jacobian(linked(programs, slots), data).cpu()
    members, precision = list(front), getattr(problem, "precision", None)
    for (place, form), jacobian in zip(forms.items(), jacobians, strict=True):
        constants, held = form.expression.constants, exact_numbers(form.expression)
        order = [index for index in by_roundness(constants) if not held[index]]
        own, is_plain = jacobian[: 1 + len(constants)], weighting is None or weighting.is_plain
        found = estimate(own, data, order, rows, precision, front[place].loss if is_plain else None)
        if weighting is not None and (weighting.noise.power or not is_plain):
            noise = sized(weighting, plain, host(own[0]), 1 - found.freedom / rows)
            found = found._replace(noise=noise.scale**2)
        members[place] = replace(front[place], uncertainty=by_constant(found, form))
    return tuple(members)


def exact_numbers(expression: Expression) -> list[bool]:
    """By `Expression.constants`: whole exponents, and numbers with a name, such as 2 or pi."""
    pairs = zip(expression.constants, whole_exponents(expression), strict=True)
    return [
        whole or numbers.ratio_near(abs(value)) is not None or abs(value) in numbers.BASES
        for value, whole in pairs
    ]


def by_roundness(constants: Sequence[float]) -> list[int]:
    """Their places, those that look measured first: of a redundant set, the first is fitted."""
    roundness = [(abs(value) == math.pi, value.is_integer()) for value in constants]
    return sorted(range(len(constants)), key=roundness.__getitem__)


def weighted_rows(problem: TableProblem, loss: Loss, device: torch.device) -> Data:
    """All rows, weighted as the loss is. With sigma, that is the loss of an error over it."""
    data = problem.data(device, loss)
    if getattr(problem, "precision", None) is None or data.weights is None or loss.degree == 2:
        return data
    weights = data.weights ** (loss.degree / 2)
    return data.changed(weights=weights / weights.mean())


def by_constant(found: Estimate, form: Form) -> Uncertainty | None:
    """From the covariance of the parameters to that of the formula's constants."""
    if found.covariance is None:
        return None
    covariance = np.pad(found.covariance, (1, 0))[np.ix_(form.slots, form.slots)]
    return Uncertainty(tuple(map(tuple, covariance.tolist())), found.noise, found.freedom)
