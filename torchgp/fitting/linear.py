"""The weights of additive terms, which have a closed form."""

from typing import TypeVar

import torch

from torchgp.engine.backend import Backend
from torchgp.engine.chains import terms_and_weights
from torchgp.engine.data import Data
from torchgp.engine.linking import link, write_back
from torchgp.engine.trees import Trees

T = TypeVar("T", bound=Trees)


def solve_weights(trees: T, data: Data, backend: Backend) -> T:
    """The same trees with the least-squares weights, where those exist."""
    weights = terms_and_weights(trees)[1]
    programs = link(trees, weights)
    # From zero, a weight that is off by many orders of magnitude costs no precision.
    gram = backend.gram(programs.at(torch.zeros_like(programs.parameters)), data)
    ridge = 4 * torch.finfo(data.dtype).eps * gram.diagonal(dim1=1, dim2=2)[:, 1:]
    solved = backend.solve(gram, ridge)
    usable = solved.isfinite().all(1, keepdim=True) & gram[:, 0, :1].isfinite()
    return trees.with_constants(
        write_back(trees, weights, solved.where(usable, programs.parameters))
    )
