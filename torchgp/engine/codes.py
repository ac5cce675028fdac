"""The integer that stands for each kind of node."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchgp.engine.primitives import IF, PRIMITIVES
from torchgp.errors import FormulaError
from torchgp.language.nodes import Node, Variable
from torchgp.language.operators import Operator

PAD = 0
CONSTANT = 1  # refinement tunes it
FIXED = 2  # a constant that refinement leaves alone, such as a whole exponent
FIRST_OPERATOR = 3
FIRST_DEFINED = FIRST_OPERATOR + len(PRIMITIVES)
FIRST_VARIABLE = 128

CODE = {name: FIRST_OPERATOR + index for index, name in enumerate(PRIMITIVES)}
ADD, SUB, MUL, DIV, POW = (CODE[name] for name in ("add", "sub", "mul", "div", "pow"))
WAVES = (CODE["sin"], CODE["cos"])


@dataclass(frozen=True)
class Vocabulary:
    """What the codes of a population refer to."""

    variables: tuple[str, ...]
    #: The operators that kernels lack. The link step expands them, unless they are opaque.
    defined: tuple[Operator, ...] = ()
    #: A program that the link step would expand past this many nodes is invalid.
    most_linked: int = 1 << 16
    arguments: int = 0  # the most that an evolved function takes

    @classmethod
    def of(
        cls,
        variables: Iterable[str],
        nodes: Iterable[Node],
        most_linked: int = 1 << 16,
        arguments: int = 0,
    ) -> "Vocabulary":
        """One that can encode `nodes`."""
        operators = dict.fromkeys(node for node in nodes if isinstance(node, Operator))
        defined = tuple(op for op in operators if op.name not in CODE)
        if len(defined) > FIRST_VARIABLE - FIRST_DEFINED:
            raise FormulaError(f"at most {FIRST_VARIABLE - FIRST_DEFINED} operators can be defined")
        names = [op.name for op in defined]
        if twice := [name for name in names if names.count(name) > 1]:
            raise FormulaError(f'two different operators are called "{twice[0]}"')
        return cls(tuple(variables), defined, most_linked, arguments)

    @cached_property
    def operators(self) -> tuple[Operator, ...]:
        """All of them, in the order of their codes."""
        return (*PRIMITIVES.values(), *self.defined)

    @cached_property
    def expands(self) -> bool:
        """Whether the link step has an operator to write out in built-in ones."""
        return any(op is IF or op.body is not None for op in self.defined)

    @cached_property
    def opaque(self) -> tuple[str, ...]:
        """The names of the operators that only torch can call."""
        return tuple(op.name for op in self.defined if op.opaque is not None)

    @cached_property
    def widest(self) -> int:
        """The most arguments that an operator takes."""
        return max(op.arity for op in self.operators)

    @cached_property
    def columns(self) -> int:
        """The variables that trees may hold. Any beyond the data's stand for arguments."""
        return max(len(self.variables), self.arguments)

    def code(self, op: Operator) -> int:
        """The number that stands for `op` in a tree."""
        return CODE.get(op.name) or FIRST_DEFINED + self.defined.index(op)

    def encode(self, node: Node) -> tuple[int, float]:
        """The node's code and its constant, which is zero unless it is one."""
        if isinstance(node, Operator):
            return self.code(node), 0.0
        if isinstance(node, Variable):
            return FIRST_VARIABLE + node.index, 0.0
        return CONSTANT, node

    def decode(self, code: int, constant: float) -> Node:
        """The inverse of `encode`."""
        if code >= FIRST_VARIABLE:
            return Variable(code - FIRST_VARIABLE)
        return constant if code < FIRST_OPERATOR else self.operators[code - FIRST_OPERATOR]

    @cached_property
    def arities(self) -> tuple[int, ...]:
        """By code. The last stands for every variable."""
        known = (*[0] * FIRST_OPERATOR, *(op.arity for op in self.operators))
        return (*known, *[0] * (FIRST_VARIABLE + 1 - len(known)))

    @cached_property
    def arity_table(self) -> NDArray[np.int64]:
        """`arities`, for the kernels."""
        return np.array(self.arities)

    def arity(self, codes: Tensor) -> Tensor:
        """The arguments that each of `codes` takes."""
        return torch.from_numpy(self.arity_table).to(codes.device)[codes.clamp(max=FIRST_VARIABLE)]
