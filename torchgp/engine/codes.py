"""The integer that stands for each kind of node."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from torchgp.engine.shapes import look_up
from torchgp.errors import FormulaError
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import OPERATORS, Operator

PAD = 0
CONSTANT = 1  # refinement tunes it
FIXED = 2  # a constant that refinement leaves alone, such as a whole exponent
FIRST_OPERATOR = 3
FIRST_DEFINED = FIRST_OPERATOR + len(OPERATORS)
FIRST_VARIABLE = 128

CODE = {name: FIRST_OPERATOR + index for index, name in enumerate(OPERATORS)}
ADD, SUB, MUL, DIV, POW = (CODE[name] for name in ("add", "sub", "mul", "div", "pow"))


@dataclass(frozen=True)
class Vocabulary:
    """What the codes of a population refer to."""

    variables: tuple[str, ...]
    defined: tuple[Operator, ...] = ()  # operators that the link step expands into built-ins

    def __post_init__(self) -> None:
        if len(self.defined) > FIRST_VARIABLE - FIRST_DEFINED:
            raise FormulaError(f"at most {FIRST_VARIABLE - FIRST_DEFINED} operators can be defined")

    @property
    def operators(self) -> tuple[Operator, ...]:
        return (*OPERATORS.values(), *self.defined)

    def encode(self, node: Node) -> tuple[int, float]:
        if isinstance(node, Operator):
            return CODE.get(node.name) or FIRST_DEFINED + self.defined.index(node), 0.0
        if isinstance(node, Variable):
            return FIRST_VARIABLE + node.index, 0.0
        return CONSTANT, node

    def decode(self, code: int, constant: float) -> Node:
        if code >= FIRST_VARIABLE:
            return Variable(code - FIRST_VARIABLE)
        return constant if code < FIRST_OPERATOR else self.operators[code - FIRST_OPERATOR]

    def arity(self, codes: Tensor) -> Tensor:
        arities = tuple(op.arity for op in self.defined)
        return look_up(_arities(arities, len(self.variables), codes.device), codes)


@cache
def _arities(defined: tuple[int, ...], variables: int, device: torch.device) -> Tensor:
    table = [0] * FIRST_OPERATOR + [op.arity for op in OPERATORS.values()] + list(defined)
    return torch.tensor(table + [0] * (FIRST_VARIABLE + variables - len(table)), device=device)
