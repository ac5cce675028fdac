"""Expressions with their values on a sample, ready for matrix products."""

from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from torchgp.engine.backend import Backend
from torchgp.engine.codes import CODE
from torchgp.engine.data import Data
from torchgp.engine.grammar import Grammar
from torchgp.engine.linking import link
from torchgp.engine.population import Population
from torchgp.engine.shapes import select, table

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

    @classmethod
    def of(
        cls, trees: Population, is_factor: bool, data: Data, grammar: Grammar, backend: Backend
    ) -> "Library":
        """Entries for all of `trees`; one that is constant or not finite has infinite `nats`."""
        values = backend.values(link(trees), data)
        positive, first_sign = values.amin(1) >= 0, values[:, 0].sign().double()
        centre = torch.zeros_like(first_sign)
        if is_factor:
            values = values.abs().log()
            centre = values.mean(1).double()
            values = values - centre[:, None].to(values.dtype)
        low, high = values.amin(1), values.amax(1)
        scale = torch.maximum(high, -low)
        usable = scale.isfinite() & (high - low > _FLAT * (1 if is_factor else scale))
        usable &= grammar.permits(trees) & (trees.sizes <= grammar.max_size)
        if grammar.dimensions is not None:
            usable &= grammar.dimensions.agree_within(trees)
        columns = (values / scale[:, None]).float().nan_to_num_(0.0, 0.0, 0.0)
        nats = (grammar.nats(trees) + 0.1 * ~positive).where(usable, torch.inf)
        kind = torch.full_like(positive, is_factor)
        return cls(trees, columns, centre, scale.double(), nats, kind, positive, first_sign)

    @classmethod
    def stack(cls, parts: list["Library"]) -> "Library":
        tensors = (torch.cat([getattr(p, f.name) for p in parts]) for f in fields(cls)[1:])
        return cls(Population.stack([part.trees for part in parts]), *tensors)

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, entries: Tensor | slice) -> "Library":
        return Library(*(getattr(self, each.name)[entries] for each in fields(self)))

    def distinct(self) -> "Library":
        """The usable entries, cheapest first, less any that is a multiple of a cheaper one."""
        order = self.nats.argsort(stable=True)
        rows = torch.arange(self.columns.shape[1], device=order.device)
        shadows = (
            self.columns @ torch.stack([(rows * 2.4).sin(), (rows * 0.9 + 1).cos()], 1)
        ).abs()
        keys = (shadows * 3000).long()[order]
        keys, by_key = (keys[:, 0] << 32 | keys[:, 1]).sort(stable=True)
        first = torch.empty_like(keys).scatter_(0, by_key, keys.diff(prepend=keys[:1] - 1)) != 0
        kept = first & self.nats[order].isfinite()
        index = select(kept)
        return replace(self[order[index]], nats=self.nats[order].where(kept, torch.inf)[index])


def irreducible(trees: Population, keep: tuple[str, ...] = ()) -> Tensor:
    """Marks the trees that are no product or power, whose parts would do as well as factors."""
    codes = tuple(CODE[name] for name in _PRODUCTS if name not in keep)
    roots = trees.codes.gather(1, trees.sizes[:, None] - 1)
    return (roots != table(codes, trees.device, torch.long)).all(1)
