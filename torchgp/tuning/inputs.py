"""From the table that `tune` was given to the rows that it fits."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.data import as_floats
from torchgp.errors import DataError, unknown
from torchgp.language.expression import Expression
from torchgp.problems.regression import Regression
from torchgp.problems.weighting import host
from torchgp.tuning.left_side import transform_of, transformed
from torchgp.tuning.naming import Named, listed
from torchgp.tuning.presenting import Task
from torchgp.tuning.sources import Source


class Rows(NamedTuple):
    """A formula, and the columns that it needs."""

    named: Named
    X: Tensor
    y: Any
    target: str
    left: Expression | None
    group: str | None
    labels: Any
    other_values: tuple[str, ...]
    encoded: tuple[str, ...]

    def task(self, weights: Any, sigma: Any, settings: dict[str, Any]) -> Task:
        """The regression of the left side."""
        variables, transform = self.named.expression.variables, None

        def regression(y: Any, sigma: Any) -> Regression:
            given = {"sigma": sigma, "groups": self.labels, "target": self.target}
            return Regression(self.X, y, weights, variables, **given)

        problem = regression(self.y, sigma)
        problem.require_ordinary("tune")
        if len(problem.outputs) > 1:
            raise DataError(f"y must have one value for each row, not {len(problem.outputs)}")
        if self.left is not None:
            transform = transform_of(self.left, self.target)
            y = host(as_floats(self.y, "y")).ravel()
            errors = None if sigma is None else host(as_floats(sigma, "sigma")).ravel()
            columns = dict(zip(variables, host(self.X).T, strict=True))
            used = True if problem.kept is None else problem.kept.numpy(force=True)
            problem = regression(*transformed(transform, y, columns, errors, used))
        total = len(problem) if weights is None else as_floats(weights, "weights").double().sum()
        weight = float(total) / len(problem)
        return Task(
            problem, weight, settings, transform, self.group, self.other_values, self.encoded
        )


def read_rows(
    source: Source,
    X: Any,
    y: Any,
    variables: Sequence[str] | None,
    target: str | None,
    group: Any,
    encode: Sequence[str],
    declared: set[str],
) -> Rows:
    """Of a table whose columns have names, only those that the formula uses are taken."""
    target = target or source.target or _name_of(y)
    own = list(X if isinstance(X, Mapping) else getattr(X, "columns", [0]))
    own = own if variables is None and all(isinstance(name, str) for name in own) else []
    reserved = {} if target is None else {target: "the target"}
    if missing := [n for n in (*encode, *[group] * isinstance(group, str)) if n not in own]:
        raise DataError(f"X must be a table with that column: {unknown('column', missing[0], own)}")
    if isinstance(group, str):
        group, labels = group, X[group]
        reserved[group] = "the group"
    else:
        group, labels = None if group is None else _name_of(group) or "group", group

    known = source.known_inputs
    if own:
        made = _encoded(source, X, own, encode, reserved)
        variables = source.columns([*own, *made], declared, reserved)
        columns = [as_floats(made[n] if n in made else X[n], f'"{n}"') for n in variables]
        if len({column.shape for column in columns}) > 1:
            raise DataError("the columns of X must have one length")
        X, known = torch.column_stack(columns), (*known, *made)
    X = as_floats(X, "X").cpu()
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise DataError(f"X must have the shape (rows, variables), not {tuple(X.shape)}")
    if variables is None:
        own = list(source.formula.variables) if isinstance(source.formula, Expression) else []
        variables = own if len(own) == X.shape[1] else [f"x{i}" for i in range(X.shape[1])]
    elif isinstance(variables, str) or not len(variables) == len(set(variables)) == X.shape[1]:
        raise DataError(f"variables must list {X.shape[1]} different name(s), one for each column")
    if target is None and source.left is not None:
        target = next((name for name in source.left.variables if name not in variables), None)
    others = tuple(name for name in dict.fromkeys(known) if "=" in name and name not in variables)
    named, left = (
        source.named(variables, declared, reserved),
        source.left_side(target or "y", variables),
    )
    return Rows(named, X, y, target or "y", left, group, labels, others, (*source.encoded, *encode))


def _name_of(column: Any) -> str | None:
    return name if isinstance(name := getattr(column, "name", None), str) else None


def _encoded(
    source: Source, X: Any, own: list[str], encode: Sequence[str], reserved: dict[str, str]
) -> dict[str, np.ndarray]:
    """The inputs that stand for text and dates. Their columns are added to `reserved`."""
    needed = []
    if isinstance(formula := source.formula, Expression):
        needed = [n for i in formula.used_columns if (n := formula.variables[i]) not in own]
    if not (needed or encode):
        return {}
    from torchgp.io.tables.encoding import encoded_in_frame, remade_in_frame  # slow to import

    made = remade_in_frame(X, needed, source.known_inputs)
    for column in encode:
        made |= (inputs := encoded_in_frame(X, [column]))
        reserved[column] = f"encoded as {listed(inputs)}"
    return made
