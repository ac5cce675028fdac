"""Runs programs on groups of rows, with other parameters for each group.

Parameters, ceilings and normal equations have a row for each program and group, group after group.
A back end that can do all groups in one call is a `GroupBackend`. Any other gets a call for each.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.data import ROW_MULTIPLE, Block, Data, moved
from torchgp.engine.linking import Linked
from torchgp.language.losses import Loss

_VECTOR_BYTES = 64  # each group is padded to a whole number of the widest vectors


class GroupedData(Data):
    """`data`, and the `group` (rows,) of each row, from 0 to `count`. A group may have no rows.

    Its blocks hold the rows in order of their group, and say where each group's begin.
    """

    def __init__(self, data: Data, group: Tensor, count: int) -> None:
        kind = {"dtype": data.dtype, "device": data.device, "loss": data.loss}
        super().__init__(data.X, data.y, data.weights, **kind)  # type: ignore[arg-type]
        self.group, self.count = group, count
        self._order, self._sizes = group.argsort(stable=True), group.bincount(minlength=count)

    @cached_property
    def as_squares(self) -> "GroupedData":
        """As `Data.as_squares`, in the same groups."""
        squares = super().as_squares
        return self if squares is self else GroupedData(squares, self.group, self.count)

    @cached_property
    def rows(self) -> tuple[Tensor, ...]:
        """The places of each group's rows."""
        return self._order.split(self._sizes.tolist())

    @cached_property
    def parts(self) -> list[Data]:
        """Each group's rows as a table of its own."""
        return [self[rows] for rows in self.rows]

    @cached_property
    def _edges(self) -> Tensor:
        padded = self._sizes + -self._sizes % (_VECTOR_BYTES // self.dtype.itemsize)
        return torch.cat([padded.new_zeros(1), padded.cumsum(0)])

    @cached_property
    def places(self) -> Tensor:
        """(rows,): where each row is in the blocks, were those end to end."""
        shift = self._edges[:-1] - (self._sizes.cumsum(0) - self._sizes)
        places = torch.empty_like(self._order)
        places[self._order] = torch.arange(len(places), device=places.device)
        return places + shift.index_select(0, self.group)

    def _has_room(self, device: torch.device) -> bool:
        return device.type == "cpu" or super()._has_room(device)  # sorting again would cost more

    def _convert(self, device: torch.device) -> Iterator[Block]:
        """Padding repeats a row of its own group with no weight, so it makes no program invalid."""
        edges, most = self._edges, max(self.block_rows(device) // ROW_MULTIPLE, 1) * ROW_MULTIPLE
        firsts = (self._sizes.cumsum(0) - self._sizes).repeat_interleave(edges.diff())
        firsts = torch.cat([firsts, firsts[: -len(firsts) % ROW_MULTIPLE]])
        source, root = (
            self._order.index_select(0, firsts),
            self.X.new_zeros(len(firsts), dtype=torch.float64),
        )
        source[self.places] = torch.arange(len(self), device=source.device)
        root[self.places] = 1.0 if self.weights is None else self.weights.double().sqrt()
        for start in range(0, len(source), most):
            span = slice(start, min(start + most, len(source)))
            rows = source[span]
            columns = self.X.new_empty(self.X.shape[1] + 2, len(rows), dtype=self.dtype)
            columns[:-2], columns[-1] = self.X.index_select(0, rows).T, root[span]
            columns[-2] = 0 if self.y is None else self.y.index_select(0, rows)
            own = (edges - start).clamp(0, len(rows))
            yield Block(moved(columns, device), span, self.loss, moved(own, device))


class GroupBackend(ABC):
    """A back end whose kernels take blocks of several groups, and do them all in one call."""

    @abstractmethod
    def fuses(self, loss: Loss) -> bool:
        """Whether `loss` is in its kernels. If so, its methods that sum one take `GroupedData`."""

    @abstractmethod
    def group_values(self, programs: Linked, block: Block) -> Tensor:
        """(programs, padded rows) on its device, each row with the parameters of its group."""


def add_grams(
    backend: Backend, programs: Linked, grouped: GroupedData, ceiling: Tensor | None, gram: Tensor
) -> None:
    """Adds each group's normal equations to `gram`. If that is 1 by 1, just the loss's sum."""
    if isinstance(backend, GroupBackend) and backend.fuses(grouped.loss):
        backend.gram(programs, grouped, ceiling, gram)
        return
    limits = [None] * grouped.count if ceiling is None else ceiling.tensor_split(grouped.count)
    shares = (each.tensor_split(grouped.count) for each in (programs.parameters, gram))
    for part, limit, parameters, into in zip(grouped.parts, limits, *shares, strict=True):
        if len(part):
            own = programs.at(parameters)
            backend.gram(own if gram.shape[1] > 1 else own.frozen(), part, limit, into)


def values_by_group(backend: Backend, programs: Linked, grouped: GroupedData) -> Tensor:
    """(programs, rows) float64, each row with the parameters of its group."""
    if isinstance(backend, GroupBackend):
        parts = [backend.group_values(programs, each) for each in grouped.blocks(backend.device)]
        return moved(torch.cat(parts, 1), programs.trees.device)[:, grouped.places].double()
    values = programs.parameters.new_empty(len(programs.trees), len(grouped))
    shares = programs.parameters.tensor_split(grouped.count)
    for rows, part, parameters in zip(grouped.rows, grouped.parts, shares, strict=True):
        if len(part):
            values[:, rows] = backend.values(programs.at(parameters), part).double()
    return values
