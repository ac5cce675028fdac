"""The engine's public face: a batch of programs that can be run on data."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CONSTANT, Vocabulary
from torchgp.engine.data import Data, checked_data
from torchgp.engine.devices import backend_for, resolve_device
from torchgp.engine.linking import Linked, link
from torchgp.engine.threads import threads
from torchgp.engine.trees import Trees
from torchgp.errors import DataError, FormulaError
from torchgp.language.expression import Expression
from torchgp.language.operators import Operator

_JACOBIAN_CELLS = 1 << 25  # held at once in a backward pass


class Population(Trees):
    """Programs as padded postfix tensors on one device.

    They are run in the precision of `X`: float32 if that is what it holds, else float64.
    """

    @classmethod
    def parse(
        cls,
        formulas: Iterable[str | Expression],
        variables: Sequence[str],
        device: str | torch.device = "cpu",
        operators: Iterable[Operator] = (),
    ) -> Self:
        """Programs from infix text, which may also call `operators`."""
        if isinstance(formulas, str):
            raise FormulaError("expected a list of formulas, not one string")
        operators = tuple(operators)
        parsed = [
            Expression.parse(str(each), variables, (*operators, *getattr(each, "operators", ())))
            for each in formulas
        ]
        return cls.of_formulas(parsed, variables, resolve_device(device))

    @classmethod
    def of_formulas(
        cls, formulas: Sequence[Expression], variables: Sequence[str], device: torch.device
    ) -> Self:
        """Programs from parsed formulas, with whatever operators they use."""
        vocabulary = Vocabulary.of(variables, (node for each in formulas for node in each.nodes))
        programs = cls.of(formulas, vocabulary, device)
        if (programs.heights.gather(1, programs.sizes[:, None] - 1) > 1).any():
            raise FormulaError("a program is one formula, not a team")
        if vocabulary.expands and link(programs).trees.constants.isnan().any():
            raise FormulaError(f"a formula expands to more than {vocabulary.most_linked:,} nodes")
        return programs

    def backend(self, name: str = "auto") -> Backend:
        """The back end that runs these programs on their device."""
        return backend_for(name, self.device, self.vocabulary)

    def __repr__(self) -> str:
        return f"Population({len(self)} programs on {self.device})"

    @threads(None)
    def evaluate(self, X: Any, backend: str = "auto") -> Tensor:
        """(programs, rows) for `X` (rows, variables); differentiable in `constants`."""
        interpreter, data = self.backend(backend), self.data(X)
        if not (self.constants.requires_grad and torch.is_grad_enabled()):
            return interpreter.values(link(self), data)
        programs = link(self, self.codes == CONSTANT)
        return _Evaluate.apply(programs.parameters, programs, data, interpreter)

    @torch.no_grad()
    @threads(None)
    def mse(self, X: Any, y: Any, weights: Any = None, backend: str = "auto") -> Tensor:
        """(programs,) float64, with no array of values in between; infinite where not finite."""
        return self.backend(backend).loss(link(self), self.data(X, y, weights))

    def data(self, X: Any, y: Any = None, weights: Any = None) -> Data:
        """A user's arrays or tensors, checked, as these programs read them."""
        data, expected = checked_data(X, y, weights), len(self.vocabulary.variables)
        if data.X.shape[1] != expected:
            raise DataError(f"X has {data.X.shape[1]} columns, for {expected} variables")
        return Data(data.X, data.y, data.weights, device=self.device)


class _Evaluate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Tensor, programs: Linked, data: Data, backend: Backend) -> Tensor:
        ctx.call = programs, data, backend
        return backend.values(programs, data).clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, above: Tensor) -> tuple[Tensor | None, ...]:
        programs, data, backend = ctx.call
        gradient = torch.zeros_like(programs.parameters)
        for block in data.blocks():
            batch = max(_JACOBIAN_CELLS // (block.count * (1 + gradient.shape[1])), 1)
            for first in range(0, len(gradient), batch):
                some = slice(first, first + batch)
                jacobian = backend.block_jacobian(programs[some], block)[:, 1:, : block.count]
                gradient[some] += (jacobian @ above[some, block.rows, None])[..., 0]
        return gradient, None, None, None
