"""A formula as a torch module."""

import torch
from torch import Tensor, nn

from torchgp.errors import DataError
from torchgp.language.expression import Expression
from torchgp.language.operators import OPERATORS


class FormulaModule(nn.Module):
    """Maps (..., variables) to (...). It computes in the dtype of `constants`, at first float64."""

    def __init__(self, expression: Expression) -> None:
        super().__init__()
        self.expression = expression
        self.constants = nn.Parameter(torch.tensor(expression.constants, dtype=torch.float64))
        # A whole exponent gets no gradient: a negative base has no power at any exponent nearby.
        nodes = expression.nodes
        self.frozen = [
            node.is_integer() and following == OPERATORS["pow"]
            for node, following in zip(nodes, (*nodes[1:], None), strict=True)
            if isinstance(node, float)
        ]

    def forward(self, X: Tensor) -> Tensor:
        if X.shape[-1] != (width := len(self.expression.variables)):
            raise DataError(f"expected data of shape (rows, {width}), got {tuple(X.shape)}")
        constants = (
            value.detach() if frozen else value
            for value, frozen in zip(self.constants.unbind(), self.frozen, strict=True)
        )
        values = self.expression.fold(
            lambda _: next(constants),
            lambda index: X[..., index].to(self.constants.dtype),
            lambda op, *arguments: op.function(*arguments),
        )
        dtype = X.dtype if X.is_floating_point() else values.dtype
        return values.expand(X.shape[:-1]).to(dtype, copy=True)

    def extra_repr(self) -> str:
        return self.expression.format(6)


def to_torch(expression: Expression) -> FormulaModule:
    """The formula as a module whose constants are parameters."""
    return FormulaModule(expression)
