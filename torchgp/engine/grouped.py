"""Runs programs on groups of rows, with other parameters for each group.

Parameters, ceilings and normal equations have a row for each program and group, group after group.
A back end that can do all groups in one call is a `GroupBackend`. Any other gets a call for each.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import Data
from torchgp.engine.linking import Linked

_VECTOR_BYTES = 64  # each group is padded to a whole number of the widest vectors
_BLOCK_ROWS = 1 << 14  # stays in cache while every program passes over it


class GroupBlock(NamedTuple):
    """Some rows in order of their group, laid out as in a `Block`."""

    columns: Tensor  # (variables + 2, padded rows)
    edges: Tensor  # (groups + 1,): where each group's rows begin, and the last one's end


class GroupedData:
    """`data`, and the `group` (rows,) of each row, from 0 to `count`. A group may have no rows."""

    def __init__(self, data: Data, group: Tensor, count: int) -> None:
        self.data, self.group, self.count = data, group, count
        self._order, self._sizes = group.argsort(stable=True), group.bincount(minlength=count)

    @cached_property
    def as_squares(self) -> "GroupedData":
        """As `Data.as_squares`."""
        squares = self.data.as_squares
        return self if squares is self.data else GroupedData(squares, self.group, self.count)

    @cached_property
    def rows(self) -> tuple[Tensor, ...]:
        """The places of each group's rows."""
        return self._order.split(self._sizes.tolist())

    @cached_property
    def parts(self) -> list[Data]:
        """Each group's rows as a table of its own."""
        return [self.data[rows] for rows in self.rows]

    @cached_property
    def _edges(self) -> Tensor:
        padded = self._sizes + -self._sizes % (_VECTOR_BYTES // self.data.dtype.itemsize)
        return torch.cat([padded.new_zeros(1), padded.cumsum(0)])

    @cached_property
    def places(self) -> Tensor:
        """(rows,): where each row is in the `blocks`, were those end to end."""
        shift = self._edges[:-1] - (self._sizes.cumsum(0) - self._sizes)
        places = torch.empty_like(self._order)
        places[self._order] = torch.arange(len(places), device=places.device)
        return places + shift[self.group]

    @cached_property
    def blocks(self) -> list[GroupBlock]:
        """Padding repeats a row of its own group with no weight, so it makes no program invalid."""
        data, edges = self.data, self._edges
        firsts = (self._sizes.cumsum(0) - self._sizes).repeat_interleave(edges.diff())
        source, root = self._order[firsts], data.X.new_zeros(len(firsts), dtype=torch.float64)
        source[self.places] = torch.arange(len(data), device=source.device)
        root[self.places] = 1.0 if data.weights is None else data.weights.double().sqrt()
        blocks = []
        for start in range(0, len(source), _BLOCK_ROWS):
            rows = source[start : start + _BLOCK_ROWS]
            columns = data.X.new_empty(data.X.shape[1] + 2, len(rows), dtype=data.dtype)
            columns[:-2], columns[-1] = data.X[rows].T, root[start : start + _BLOCK_ROWS]
            columns[-2] = 0 if data.y is None else data.y[rows]
            blocks.append(GroupBlock(columns, (edges - start).clamp(0, len(rows))))
        return blocks


class GroupBackend(ABC):
    """What a back end adds to do all groups in one call."""

    @abstractmethod
    def add_group_grams(
        self, programs: Linked, grouped: GroupedData, ceiling: Tensor, gram: Tensor
    ) -> bool:
        """As `add_grams`. False, with nothing done, for a loss that it has no kernel for."""

    @abstractmethod
    def group_values(self, programs: Linked, grouped: GroupedData) -> Tensor:
        """As `values_by_group`."""


def add_grams(
    backend: Backend, programs: Linked, grouped: GroupedData, ceiling: Tensor | None, gram: Tensor
) -> None:
    """Adds each group's normal equations to `gram`. If that is 1 by 1, just the loss's sum."""
    if ceiling is None:
        ceiling = gram.new_full((len(gram),), torch.finfo(gram.dtype).max)
    if isinstance(backend, GroupBackend) and backend.add_group_grams(
        programs, grouped, ceiling, gram
    ):
        gram[:, 0, 0].nan_to_num_(torch.inf, torch.inf)
        return
    shares = (each.tensor_split(grouped.count) for each in (programs.parameters, ceiling, gram))
    for part, parameters, limit, into in zip(grouped.parts, *shares, strict=True):
        if len(part):
            own = programs.at(parameters)
            backend.gram(own if gram.shape[1] > 1 else own.frozen(), part, limit, into)


def values_by_group(backend: Backend, programs: Linked, grouped: GroupedData) -> Tensor:
    """(programs, rows) float64, each row with the parameters of its group."""
    if isinstance(backend, GroupBackend):
        return backend.group_values(programs, grouped).double()
    values = programs.parameters.new_empty(len(programs.trees), len(grouped.data))
    shares = programs.parameters.tensor_split(grouped.count)
    for rows, part, parameters in zip(grouped.rows, grouped.parts, shares, strict=True):
        if len(part):
            values[:, rows] = backend.values(programs.at(parameters), part).double()
    return values
