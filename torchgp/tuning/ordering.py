"""Puts the interchangeable terms of a search's formula in one order in all its groups."""

from dataclasses import replace

import numpy as np
import torch

from torchgp.engine.data import HOST
from torchgp.language.front import Member
from torchgp.language.named_constants import labelled, named_constants, named_form
from torchgp.language.nodes import Variable
from torchgp.problems.problem import TableProblem
from torchgp.problems.sampling import sample_by_group
from torchgp.tuning.forms import Form, programs_of
from torchgp.tuning.group_surface import GroupSurface
from torchgp.tuning.structure import linear_parameters
from torchgp.tuning.surface import LossSurface
from torchgp.tuning.symmetry import ROWS, Symmetries
from torchgp.tuning.uncertainty import as_tuples


def in_order(member: Member, problem: TableProblem) -> tuple[Member, list[str]]:
    """The member with the same values, and a note of each other set of constants that has them."""
    form, first = named_form(member), len(problem.variables)
    names, common = form.variables[first:], named_constants(member)
    if not (member.groups and names) or len(form.members) > 1:
        return member, []
    leaves = [n for n in form.nodes if isinstance(n, float) or _is_constant(n, first)]
    slots = tuple(1 + n.index - first if isinstance(n, Variable) else 0 for n in leaves)
    nodes = tuple(1.0 if _is_constant(node, first) else node for node in form.nodes)
    plain = Form(replace(form, nodes=nodes, variables=problem.variables), slots)

    rows = problem.data(HOST)[sample_by_group(problem.y[:, -1].long(), ROWS)]
    present, group = rows.target[:, -1].long().unique(return_inverse=True)
    labels = [problem.groups[place] for place in present.tolist()]
    (program, marks), data = programs_of([plain]), rows.changed(y=rows.target[:, 0])
    surface = LossSurface(program, marks, data, program.backend(), None, linear_parameters(plain))
    values = [value for value, _ in common.values()]
    points = program.constants.new_tensor([[*member.groups[label], *values] for label in labels])
    own = len(names) - len(common)
    shared = torch.arange(len(names)) >= own
    symmetries = Symmetries(GroupSurface(surface, group, len(labels)), plain, names, points, shared)
    points = symmetries.ordered(np.full(len(names), np.nan))

    by_name = dict(zip(names, points[0].tolist(), strict=True))
    pairs = zip(labelled(member), member.expression.constants, strict=True)
    formula = member.expression.with_constants(
        value if name is None else sign * by_name[name] for (name, sign), value in pairs
    )
    groups = dict(zip(labels, as_tuples(points[:, :own].numpy()), strict=True))
    notes = list(symmetries.notes([True] * len(names), labels[symmetries.probe]))
    return replace(member, expression=formula, groups=groups), notes


def _is_constant(node: object, first: int) -> bool:
    return isinstance(node, Variable) and node.index >= first
