"""Proves that programs have the shapes that a user asked for, by interval arithmetic."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.architecture import Architecture
from torchgp.engine.codes import FIRST_VARIABLE
from torchgp.engine.derivatives import derivative_tables
from torchgp.engine.kernels import kernel
from torchgp.engine.linking import Linked, link_outputs
from torchgp.engine.trees import Trees
from torchgp.errors import SettingsError
from torchgp.language.nodes import Variable
from torchgp.language.shapes import TRENDS, Shapes

PROVED, UNDECIDED, BROKEN = range(3)
#: The boxes that a proof of one shape may take. More would admit a few more formulas, at a cost
#: in time for each one that cannot be proved.
BOXES = 48


class Counterexamples(NamedTuple):
    """Points at which programs break a condition."""

    owner: Tensor  # (points,): the program
    output: Tensor
    condition: Tensor
    points: Tensor  # (points, nodes): the value of each variable's node in the linked tree

    def joined(self, other: "Counterexamples") -> "Counterexamples":
        """These, and then the others."""
        return Counterexamples(*map(torch.cat, zip(self, other, strict=True)))


class Prover:
    """Each output of a program must keep each condition: finiteness, and then the shapes."""

    def __init__(
        self, shapes: Shapes, variables: tuple[str, ...], architecture: Architecture
    ) -> None:
        self.shapes, self.architecture = shapes, architecture
        self.required = [FIRST_VARIABLE + variables.index(name) for name in shapes.required]
        for name in shapes.required if architecture.is_template else ():
            if not any(Variable(variables.index(name)) in each for each in architecture.outputs):
                raise SettingsError(f'required: the template has no place for "{name}"')
        self._domain = np.array([shapes.domain[name] for name in variables], float).reshape(-1, 2)
        ends = zip((1, -1), shapes.target_range, strict=True)
        conditions = [(0, 0, 0, 0.0), *((0, 0, sign, end) for sign, end in ends if end is not None)]
        for trend, (order, sign) in TRENDS.items():
            conditions += [(order, variables.index(n), sign, 0.0) for n in getattr(shapes, trend)]
        signed = {c for c, (low, high) in enumerate(self._domain) if low < 0 < high}
        self._conditions = np.array([(*each, each[1] not in signed) for each in conditions], float)
        self._prove, self._linearise = kernel("proving", "prove"), kernel("proving", "linearise")

    def __call__(self, programs: Trees) -> Tensor:
        """(programs,): whether each is proved."""
        return self.verdicts(programs) == PROVED

    def verdicts(self, programs: Trees, boxes: int = BOXES) -> Tensor:
        """(programs,): the worst of each one's. One box is a quick look, at some of its corners."""
        outputs = link_outputs(programs, self.architecture)
        return torch.stack([self.within(each.trees, boxes=boxes) for each in outputs]).amax(0)

    def within(
        self, trees: Trees, ends: tuple[Tensor, Tensor] | None = None, boxes: int = BOXES
    ) -> Tensor:
        """The verdicts on linked `trees`, whose constants may be anywhere between two `ends`."""
        return self._proofs(trees, ends or (trees.constants,) * 2, boxes, False)[0].amax(1)

    def uses_required(self, programs: Trees) -> Tensor:
        """(programs,): whether each has every required input, in one output or another."""
        outputs = link_outputs(programs, self.architecture)
        codes = torch.cat([each.trees.codes for each in outputs], 1)
        return (codes[..., None] == codes.new_tensor(self.required)).any(1).all(1)

    def examine(
        self, outputs: list[Linked], which: Tensor, boxes: int
    ) -> tuple[Tensor, Counterexamples]:
        """The verdicts on some programs, and where they break a shape that constants might mend."""
        some = (each[which] for each in outputs)
        proofs = [self._proofs(p.trees, (p.constants,) * 2, boxes, True) for p in some]
        verdicts, points = (torch.stack(each, 1) for each in zip(*proofs, strict=True))
        marks = (verdicts == BROKEN) & (verdicts[:, :, :1] != BROKEN).all(1, keepdim=True)
        owner, output, condition = marks.nonzero().unbind(1)
        found = Counterexamples(which[owner], output, condition, points[marks])
        return verdicts.flatten(1).amax(1), found

    def linearised(self, outputs: list[Linked], at: Counterexamples) -> Tensor:
        """(points, 1 + parameters): by how much each condition holds, and the gradient of that."""
        parts = zip(*((p.trees.codes, p.constants, p.slots) for p in outputs), strict=True)
        trees = [torch.stack(each)[at.output, at.owner] for each in parts]
        conditions, count = self._conditions[at.condition.numpy()], outputs[0].parameters.shape[1]
        arities = outputs[0].trees.vocabulary.arity_table
        return self._linearise(*trees, at.points, conditions, count, arities, *derivative_tables())

    def _proofs(
        self, trees: Trees, ends: tuple[Tensor, ...], boxes: int, goes_on: bool
    ) -> tuple[Tensor, Tensor]:
        task = self._conditions, self._domain, boxes, goes_on, trees.vocabulary.arity_table
        return self._prove(trees.codes, *ends, *task, *derivative_tables())
