"""What the data says of the constants of each formula on a front."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from torchgp.engine.data import HOST, Data
from torchgp.engine.devices import backend_for, resolve_device
from torchgp.engine.threads import threads
from torchgp.language.algebra import numbers
from torchgp.language.expression import Expression
from torchgp.language.front import Member, Uncertainty
from torchgp.language.losses import Loss
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS
from torchgp.model_selection.noise import sized
from torchgp.problems.problem import Problem, TableProblem
from torchgp.problems.sampling import sample_by_group
from torchgp.problems.weighting import Weighting, host, row_weights
from torchgp.tuning.blocks import joint_estimate
from torchgp.tuning.covariance import Array, Estimate, estimate
from torchgp.tuning.forms import Form, linked, programs_of, whole_exponents

FRONT_ROWS, GROUP_ROWS = 4096, 64  # in all, and in each group at least
MAX_CONSTANTS = 32  # of each output: a model file holds each member's covariance, and has a limit
MAX_INLINED = 2000  # nodes
MAX_GROUP_CELLS = 50_000  # covariances by group, of the members other than the pick

#: For some rows, each target's as the learnt noise weighs them, that noise, and the loss's share.
Weighed = Callable[[Data], tuple[list[Data], Sequence[Weighting], Sequence[float]]]


@torch.no_grad()
@threads(None)
def with_uncertainty(
    front: Sequence[Member],
    problem: Problem,
    loss_record: Loss,
    device: str | torch.device = "cpu",
    backend: str = "auto",
    weighed: Weighed | None = None,
    pick: int = 0,
) -> tuple[Member, ...]:
    """`front`, which minimises `loss_record` on `problem`, with each `uncertainty` that is known.

    It stays None for custom problems, and where variances would overflow. With many groups, only
    the `pick` is sure to get one.
    """
    if not isinstance(problem, TableProblem) or getattr(problem, "is_rescaled", False):
        return tuple(front)
    sample = _Sample(problem, loss_record, weighed)
    members, cells = list(front), 0
    for place, member in enumerate(front):
        forms, slots = member_forms(member, len(problem.variables))
        own = len(member.expression.variables) - len(problem.variables)
        size = len(slots) + own
        cells += len(problem.groups) * own * size * (place != pick)
        if (
            size > MAX_CONSTANTS * min(len(forms), 3)
            or max(len(form.inlined()) for form in forms) > MAX_INLINED
            or (cells > MAX_GROUP_CELLS and place != pick)
        ):
            continue
        programs, numbers = programs_of(forms)
        values = np.zeros(size)
        values[np.array(slots, int) - 1] = member.expression.constants
        run = linked(programs, numbers).at(torch.from_numpy(values).repeat(len(forms), 1))
        interpreter = backend_for(backend, resolve_device(device), programs.vocabulary)
        jacobians = interpreter.jacobian(run, sample.inputs(member)).cpu()
        members[place] = replace(member, uncertainty=sample.uncertainty(member, slots, jacobians))
    return tuple(members)


class _Sample:
    """The rows on which a front's errors are computed."""

    def __init__(self, problem: TableProblem, loss: Loss, weighed: Weighed | None) -> None:
        self.problem, self.precision = problem, getattr(problem, "precision", None)
        table = weighted_rows(problem, loss)
        if problem.groups:
            every = table.target[:, -1].long()
            data = table[sample_by_group(every, max(FRONT_ROWS // len(problem.groups), GROUP_ROWS))]
            self.group = data.target[:, -1].long().numpy()
            self.stands_for = (
                every.bincount().numpy()[self.group] / np.bincount(self.group)[self.group]
            )
        else:
            data = table.sampled(FRONT_ROWS)
            self.group = np.zeros(len(data), np.intp)
            self.stands_for = np.full(len(data), len(table) / len(data))
        columns = data.target.reshape(len(data), -1).T[: -1 if problem.groups else None]
        self.X, self.plain = data.X, [data.changed(y=y) for y in columns]
        self.targets, self.weightings, self.shares = (
            (self.plain, (), ()) if weighed is None else weighed(data)
        )

    def inputs(self, member: Member) -> Data:
        """The rows, each with its group's constants."""
        if not member.groups:
            return self.targets[0]
        nothing = [np.nan] * len(next(iter(member.groups.values())))
        constants = np.array([member.groups.get(name, nothing) for name in self.problem.groups])
        return Data(torch.from_numpy(np.hstack([host(self.X), constants[self.group]])))

    def uncertainty(
        self, member: Member, slots: list[int], jacobians: Tensor
    ) -> Uncertainty | None:
        """From `jacobians` (outputs, 1 + parameters, rows), by the numbers and a group's own."""
        constants, held = member.expression.constants, exact_numbers(member.expression)
        order = [i for i in by_roundness(constants) if not held[i] and slots[i] == 1 + i]
        kept = [row_weights(rows) > 0 for rows in self.targets]
        if member.groups is None and len(jacobians) == 1:
            rows, used = round(self.stands_for[kept[0]].sum()), torch.from_numpy(kept[0])
            loss = member.loss if all(each.is_plain for each in self.weightings) else None
            given = jacobians[0][:, used], self.targets[0][used], order, rows, self.precision, loss
            found, labels, by_group = estimate(*given), [], None
            noises, freedoms = [found.noise], [float(found.freedom)]
        else:
            own = range(len(constants), jacobians.shape[1] - 1)
            columns = jacobians[:, [0, *(1 + i for i in (*order, *own))]]
            free = np.ones((len(self.problem.groups) or 1, len(order) + len(own)), bool)
            rest = free, len(own), self.group, self.stands_for, self.precision, self.shares
            if (joint := joint_estimate(columns, self.targets, *rest)) is None:
                return None
            noises, freedoms, blocks = joint.noises, joint.freedoms, joint.blocks
            found = Estimate(blocks.free, joint.covariance, noises[0], max(round(min(freedoms)), 0))
            slots = [1 + order.index(slot - 1) if slot - 1 in order else 0 for slot in slots]
            sound = joint.has_band()
            labels = list(compress(self.problem.groups, sound))
            by_group = None if member.groups is None else joint.by_group[sound]
        for place, weighting in enumerate(self.weightings):
            if weighting.noise.power or not weighting.is_plain:
                rows_kept = self.plain[place][torch.from_numpy(kept[place])]
                fitted = 1 - freedoms[place] / self.stands_for[kept[place]].sum()
                values = host(jacobians[place, 0])[kept[place]]
                noises[place] = sized(weighting, rows_kept, values, fitted).scale ** 2
        known = by_constant(found._replace(noise=noises[0]), slots, labels, by_group)
        return replace(known, noises=tuple(noises)) if known and len(noises) > 1 else known


def member_forms(member: Member, inputs: int) -> tuple[list[Form], list[int]]:
    """A form for each output, and the slot of each of the member's numbers.

    The parameters are those numbers, and then an offset to each of a group's own constants. With
    groups, functions are written out, so equal numbers are one constant.
    """
    formula, constants = member.expression, member.expression.constants
    slots = [1 + (constants.index(c) if member.groups else i) for i, c in enumerate(constants)]
    top = sum(isinstance(node, float) for node in formula.nodes)
    given, forms = iter(slots), []
    for part in formula.members:
        nodes, own = list[Node](), list[int]()
        for node in part.nodes:
            nodes.append(node)
            if isinstance(node, float):
                own.append(next(given))
            elif isinstance(node, Variable) and node.index >= inputs:
                nodes += [0.0, OPERATORS["add"]]
                own.append(1 + len(slots) + node.index - inputs)
        forms.append(Form(replace(part, nodes=tuple(nodes)), (*own, *slots[top:])))
    return forms, slots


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


def weighted_rows(problem: TableProblem, loss: Loss) -> Data:
    """All rows, weighted as the loss is. With sigma, that is the loss of an error over it."""
    data = problem.data(HOST, loss)
    if getattr(problem, "precision", None) is None or data.weights is None or loss.degree == 2:
        return data
    weights = data.weights ** (loss.degree / 2)
    return data.changed(weights=weights / weights.mean())


def by_constant(
    found: Estimate, slots: ArrayLike, labels: Sequence[str] = (), by_group: Array | None = None
) -> Uncertainty | None:
    """From the covariance of the parameters to that of the formula's constants.

    `slots` are as in a `Form`, and negative where a constant is its parameter's negative.
    `by_group` is (labels, own, parameters + own).
    """
    if found.covariance is None:
        return None
    places, signs, count = np.abs(slots).astype(int), np.sign(slots), len(found.covariance)
    covariance = np.pad(found.covariance, (1, 0))[np.ix_(places, places)] * np.outer(signs, signs)
    groups = None
    if by_group is not None:
        blocks = np.pad(by_group, ((0, 0), (0, 0), (1, 0)))
        blocks = np.concatenate([blocks[..., places] * signs, blocks[..., 1 + count :]], 2)
        groups = dict(zip(labels, as_tuples(blocks + 0.0), strict=True))
    return Uncertainty(as_tuples(covariance + 0.0), found.noise, found.freedom, groups)


def as_tuples(array: NDArray[Any]) -> Any:
    """As `tolist`. For thousands of groups, going through lists would take longer than the fit."""
    items = array.ravel().tolist()
    for axis in reversed(range(1, array.ndim)):
        size, count = array.shape[axis], math.prod(array.shape[:axis])
        items = list(zip(*[iter(items)] * size, strict=True)) if size else [()] * count
    return tuple(items)
