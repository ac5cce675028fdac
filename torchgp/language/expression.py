"""One immutable formula."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torchgp.errors import DataError
from torchgp.language.arrays import Values
from torchgp.language.nodes import Node, Variable, fold
from torchgp.language.operators import Operator
from torchgp.language.parsing import parse
from torchgp.language.printing import infix

T = TypeVar("T")

_CHUNK_ROWS = 16_384  # keeps the intermediate arrays in cache


@dataclass(frozen=True)
class Expression:
    """A formula over named variables. Call it on data; `str()` parses back to an equal one."""

    nodes: tuple[Node, ...]  # postfix
    variables: tuple[str, ...]  # every column of the data, used or not

    @classmethod
    def parse(
        cls, text: str, variables: Sequence[str] | None = None, operators: Iterable[Operator] = ()
    ) -> "Expression":
        """Reads infix text. Without `variables`, they are its names in order of appearance."""
        return cls(*parse(text, variables, operators))

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.nodes)

    @property
    def depth(self) -> int:
        """The number of nodes on the longest path from the root to a leaf."""
        return self.fold(lambda _: 1, lambda _: 1, lambda _, *depths: 1 + max(depths))

    @property
    def constants(self) -> tuple[float, ...]:
        """The constants, from left to right."""
        return tuple(node for node in self.nodes if isinstance(node, float))

    @property
    def used_columns(self) -> tuple[int, ...]:
        """The positions of the variables that occur in the formula, in ascending order."""
        return tuple(sorted({node.index for node in self.nodes if isinstance(node, Variable)}))

    def fold(
        self,
        constant: Callable[[float], T],
        variable: Callable[[int], T],
        operator: Callable[..., T],
    ) -> T:
        """Reduces the tree from the leaves up; `operator` gets a record and its arguments."""
        return fold(self.nodes, constant, variable, operator)

    def format(self, digits: int | None = None) -> str:
        """Infix text, with constants exact or rounded to `digits` significant digits."""
        return infix(self.nodes, self.variables, digits)

    def __str__(self) -> str:
        return self.format()

    def __repr__(self) -> str:
        return f"Expression({self.format()!r})"

    def __call__(self, X: ArrayLike) -> NDArray[np.float64]:
        """One float64 value for each row of `X`, (rows, variables); not finite where undefined."""
        table = np.asarray(X)
        if table.ndim != 2 or table.shape[1] != len(self.variables):
            raise DataError(
                f"expected data of shape (rows, {len(self.variables)}), got {table.shape}"
            )
        result = np.empty(len(table))
        with np.errstate(all="ignore"):
            for start in range(0, len(table), _CHUNK_ROWS):
                result[start : start + _CHUNK_ROWS] = self._on(table[start : start + _CHUNK_ROWS])
        return result

    def _on(self, rows: NDArray[Any]) -> Values:
        columns = {i: np.array(rows[:, i], np.float64).view(Values) for i in self.used_columns}
        return self.fold(
            lambda value: np.array([value]).view(Values),
            columns.__getitem__,
            lambda op, *arguments: op.function(*arguments),
        )
