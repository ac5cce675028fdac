"""The start-up check: every kernel on a small case, beside the `torch` back end on the host."""

from dataclasses import replace

import torch
from torch import Tensor

from torchgp.engine.backend import Backend, Descent, Pursuit
from torchgp.engine.codes import CONSTANT, Vocabulary
from torchgp.engine.data import HOST, Data
from torchgp.engine.gpu.source import FUSED_LOSSES
from torchgp.engine.grouped import GroupedData, values_by_group
from torchgp.engine.kernels import kernel
from torchgp.engine.linking import Linked, link
from torchgp.engine.primitives import PRIMITIVES
from torchgp.engine.torch_backend import TorchBackend
from torchgp.engine.trees import Trees
from torchgp.language.expression import Expression
from torchgp.language.nodes import Node, Variable

_VARIABLES = ("x", "y")


def agrees(backend: Backend, dtype: torch.dtype) -> bool:
    """Whether `backend` is right on every operator and loss, and finds what is known."""
    X = torch.linspace(0.2, 1.4, 100, dtype=dtype).view(2, 50).T
    data = Data(X, 2 * (0.5 * X[:, 0]).exp())
    programs, curve = _every_operator(), _linked(Expression.parse("1.5*exp(0.8*x)", _VARIABLES))

    grouped = GroupedData(data, torch.arange(len(X)) % 2, 2)
    curves = curve.at(curve.parameters * curve.parameters.new_tensor([[1.0], [1.1]]))

    def results(each: Backend) -> list[Tensor]:
        # Asked for on its own device, even so small a job is done there.
        found = [call(programs, data, each.device).cpu() for call in (each.values, each.jacobian)]
        for loss in FUSED_LOSSES:
            rows = data.changed(loss=replace(loss, parameter=0.3))
            found += [each.loss(curve, rows), each.gram(curve, rows)]
        found.append(values_by_group(each, curves, grouped))
        return [*found, each.loss(programs, data), each.gram(programs, data)]

    pairs = list(zip(results(backend), results(TorchBackend()), strict=True))
    # In one launch, by slices, and by groups.
    for views in ([(curve, data)], [(curve, data)] * 2, [(curves, grouped)]):
        optimum = backend.levenberg_marquardt(views, Descent(6, 1e-3, 1e-6, 1e-6), lambda: None)
        assert optimum is not None
        pairs.append((optimum[0], curve.parameters.new_tensor([[2.0, 0.5]])))
    close = all(torch.allclose(found, expected, 1e-3, 1e-4) for found, expected in pairs)
    return close and (dtype == torch.float64 or _finds_waves(backend))  # it has one precision


def _finds_waves(backend: Backend) -> bool:
    """Whether a pursuit takes the three waves of a sum, from the loudest or the next."""
    times = torch.linspace(0, 6, 50, dtype=torch.float64)
    waves, ones = (torch.arange(1, 9)[:, None] * times).sin(), torch.ones_like(times)[None]
    target = 4 * waves[5] + 2 * waves[1] + waves[3] + 7 * ones
    sites = Pursuit(*kernel("pursuit", "orthonormalise")(ones[None], target, ones))
    found = backend.pursue(sites, waves.float(), ones[:, :8].float(), torch.tensor([[0, 1]]), 3)
    return found is not None and found.tolist() == [[5, 1, 3], [1, 5, 3]]


def _every_operator() -> Linked:
    """A program for each, two that are one leaf, and one that fills the stack."""
    arguments: tuple[tuple[Node, ...], ...] = (
        (0.5, Variable(0), PRIMITIVES["mul"]),
        (Variable(1), 0.25, PRIMITIVES["add"]),
    )
    deep = "sqrt(x)"
    for level in range(5):
        deep = f"({deep}) {'+*-*+'[level]} ({deep.replace('x', 'y', level + 1)})"
    formulas = [Expression.parse(text, _VARIABLES) for text in (deep, "2", "y")]
    for op in PRIMITIVES.values():
        formulas.append(Expression((*sum(arguments[: op.arity], ()), op), _VARIABLES))
    return _linked(*formulas)


def _linked(*formulas: Expression) -> Linked:
    trees = Trees.of(formulas, Vocabulary(_VARIABLES), HOST)
    return link(trees, trees.codes == CONSTANT)
