"""From rows of data to a formula's inputs, and from its values to probabilities."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchgp.errors import DataError, unknown
from torchgp.export.plain import undefined_on
from torchgp.language.arrays import as_numbers, without_torch
from torchgp.language.expression import Expression
from torchgp.language.front import group_name, label_among
from torchgp.language.nodes import Node, Variable


def substituted(
    formula: Expression, nodes: Mapping[int, Node], variables: Sequence[str]
) -> Expression:
    """The formula over other `variables`, with `nodes` in place of those at their positions."""
    renewed = (nodes.get(n.index, n) if isinstance(n, Variable) else n for n in formula.nodes)
    return replace(formula, nodes=tuple(renewed), variables=tuple(variables))


def narrowed(formula: Expression, columns: Sequence[int]) -> Expression:
    """The formula over only the variables at `columns`."""
    places = {column: Variable(place) for place, column in enumerate(columns)}
    return substituted(formula, places, [formula.variables[column] for column in columns])


def column_names(X: Any) -> list[Any]:
    """Those of a DataFrame, unless none is text."""
    names = list(getattr(X, "columns", ()))
    return names if any(isinstance(name, str) for name in names) else []


def named_columns(
    X: Any, variables: Sequence[str], used: Sequence[int], other_values: Sequence[str] = ()
) -> NDArray[np.float64]:
    """(rows, used), from a DataFrame. Encoded inputs are made again from their raw columns."""
    names, wanted, made = column_names(X), [variables[each] for each in used], {}
    if missing := [name for name in wanted if name not in names]:
        from torchgp.io.tables.encoding import remade_in_frame  # slow to import

        made = remade_in_frame(X, missing, (*variables, *other_values))
    if missing := sorted(set(missing).difference(made)):
        raise DataError(
            f"the data lacks the column(s) {', '.join(map(repr, missing))}; "
            "pass an array to match columns by position"
        )
    table = np.empty((len(X), len(wanted)), order="F")
    for column, name in zip(table.T, wanted, strict=True):
        if names.count(name) > 1:
            raise DataError(f'the data has several columns named "{name}"')
        column[:] = made[name] if name in made else as_numbers(X[name], name)
    return table


def group_places(groups: Mapping[str, object], labels: Any, rows: int) -> NDArray[np.intp]:
    """(rows,): the place of each row's label among `groups`, and -1 where it has none."""
    from pandas import factorize  # slow to import

    values = np.asarray(without_torch(labels))
    if values.shape not in ((rows,), (rows, 1)):
        raise DataError(f"groups must have one label for each of {rows} rows, not {values.shape}")
    places, found = factorize(values.ravel())  # a missing label has the place -1
    order = {name: place for place, name in enumerate(groups)}
    names = map(group_name, (found.astype(str) if found.dtype.kind in "Mm" else found).tolist())
    known = [order[known_group(groups, name)] if name else order.get("", -1) for name in names]
    return np.array([*known, -1])[places]


def known_group(groups: Mapping[str, object], name: str) -> str:
    """The label that `name` spells."""
    if (label := label_among(name, groups)) is None:
        raise DataError(f"the model has no constants for an {unknown('group', name, groups)}")
    return label


def probabilities(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """(rows, classes), from log odds or from scores. An infinite one is a certainty."""
    scores = np.stack([np.zeros_like(values), values]) if values.ndim == 1 else values.T
    scores = scores.clip(-1e300, 1e300)
    shares = np.exp(scores - scores.max(0))
    return (shares / shares.sum(0)).T


def warn_of_undefined(defined: NDArray[np.bool_], consequence: str = "") -> None:
    """One warning, at the caller's caller, for the rows where any output is not `defined`."""
    if not defined.all():
        count = int((~defined.reshape(len(defined), -1).all(1)).sum())
        message = f"the formula is {undefined_on(count, len(defined))}{consequence}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
