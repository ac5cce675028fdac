"""Expressions with their values on a sample, ready for matrix products."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.kernels import kernel
from torchgp.engine.linking import link
from torchgp.engine.population import Population

_FLAT = 1e-6  # an entry that varies by less than this share of its size is a constant
_PRODUCTS = ("mul", "div", "pow", "square", "cube", "sqrt", "cbrt", "inv", "exp", "abs", "neg")


@dataclass(frozen=True)
class Library:
    """A term is entered by its values, and a factor by the logarithm of their size."""

    trees: Population
    columns: Tensor  # (entries, rows) float32: what is entered, less `centre`, over `scale`
    centre: Tensor  # (entries,), as are all below; zero for a term
    scale: Tensor
    nats: Tensor
    is_factor: Tensor
    positive: Tensor  # whether the values are, on every row
    first_sign: Tensor  # of the value on the first row
    keys: Tensor  # equal for entries that are multiples of each other

    @classmethod
    def of(
        cls, trees: Population, is_factor: bool, data: Data, grammar: Grammar, backend: Backend
    ) -> "Library":
        """Entries for all of `trees`; one that is constant or not finite has infinite `nats`."""
        return cls.of_values(trees, is_factor, backend.values(link(trees), data), grammar)

    @classmethod
    def of_values(
        cls, trees: Population, is_factor: bool, values: Tensor, grammar: Grammar
    ) -> "Library":
        """The same, for trees whose `values` (entries, rows) are known."""
        positive, first_sign = values.amin(1) >= 0, values[:, 0].sign().double()
        if is_factor:
            with np.errstate(all="ignore"):  # NumPy's logarithm is several times as fast
                values = torch.from_numpy(np.log(np.abs(values.numpy())))
        columns, centre, scale, span, keys = kernel("library", "unit_columns")(
            values.double(), is_factor
        )
        usable = span > _FLAT * (1 if is_factor else scale)
        usable &= grammar.permits(trees) & (trees.sizes <= grammar.max_size)
        if grammar.dimensions is not None:
            usable &= grammar.dimensions.agree_within(trees)
        nats = (grammar.nats(trees) + 0.1 * ~positive).where(usable, torch.inf)
        kind = torch.full_like(positive, is_factor)
        return cls(trees, columns, centre, scale, nats, kind, positive, first_sign, keys)

    @classmethod
    def stack(cls, parts: list["Library"]) -> "Library":
        """The entries of all `parts`, in order."""
        tensors = (torch.cat([getattr(p, f.name) for p in parts]) for f in fields(cls)[1:])
        return cls(Population.stack([part.trees for part in parts]), *tensors)

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, entries: Tensor | slice) -> "Library":
        trees, *tensors = (getattr(self, each.name) for each in fields(self))
        if isinstance(entries, Tensor) and entries.dtype == torch.long:  # faster than indexing
            return Library(trees[entries], *(each.index_select(0, entries) for each in tensors))
        return Library(trees[entries], *(each[entries] for each in tensors))

    def distinct(self) -> "Library":
        """The usable entries, cheapest first, less any that is a multiple of a cheaper one."""
        order = np.argsort(nats := self.nats.numpy(), kind="stable")[: np.isfinite(nats).sum()]
        first = np.unique(self.keys.numpy()[order], return_index=True)[1]
        return self[torch.from_numpy(order[np.sort(first)])]


def irreducible(trees: Population, keep: tuple[str, ...] = ()) -> Tensor:
    """Marks the trees that are no product or power, whose parts would do as well as factors."""
    codes = tuple(CODE[name] for name in _PRODUCTS if name not in keep)
    roots = trees.codes.gather(1, trees.sizes[:, None] - 1)
    return (roots != roots.new_tensor(codes)).all(1)
