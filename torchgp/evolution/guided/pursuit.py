"""Orthogonal least squares for many targets at once: one product ranks the whole library.

A site asks for t ≈ Σ wⱼ·(s∘cⱼ), where the cⱼ are library columns and s is the site's lever. With
Q an orthonormal basis of the columns fitted so far and r the residual, adding column c leaves

    |r|² - (r·(s∘c))² / (|s∘c|² - |Qᵀ(s∘c)|²).

Each inner product there is one of a site's vectors times s, against c. So all sites and all
entries take one matrix product a step (Chen, Billings and Luo, 1989).
"""

import torch
from torch import Tensor

from torchgp.engine.backend import Backend, Pursuit
from torchgp.engine.data import moved
from torchgp.engine.kernels import kernel


def pursue(
    target: Tensor,  # (sites, rows)
    lever: Tensor,  # (sites, rows): what a site multiplies each of `columns` by
    given: Tensor,  # (sites, given, rows): columns that are fitted along with any choice
    columns: Tensor,  # (entries, rows) float32
    handicap: Tensor,  # (sites, entries) float32: the factor on the residual that an entry leaves
    starts: Tensor,  # (sites, beam): the rank of each search's first choice
    steps: int,
    backend: Backend,
) -> Tensor:
    """(sites * beam, steps): the entries that, added one by one, leave the least residual."""
    sites = Pursuit(*kernel("pursuit", "orthonormalise")(given, target, lever))
    if (found := backend.pursue(sites, columns, handicap, starts, steps)) is not None:
        return found
    basis, residual, lever, vectors, first, squares = sites
    there, beam = moved(columns, backend.device), starts.shape[1]
    whole = backend.products(squares, there.square()).cpu()
    overlaps = kernel("pursuit", "project")(
        backend.products(vectors, there).cpu(), first, whole, beam
    )
    residual, ranks = residual.repeat_interleave(beam, 0), starts.flatten()
    taken = residual.new_empty(len(residual), steps - 1, residual.shape[1])
    products, shares, chosen = whole[:0], residual.new_empty(0), list[Tensor]()
    for step in range(steps):
        known = *overlaps, whole, handicap, residual
        chosen.append(kernel("pursuit", "best_entries")(*known, products, shares, ranks))
        if step < steps - 1:
            vectors, shares = kernel("pursuit", "take_entries")(
                columns, chosen[-1], lever, basis, taken, step, residual
            )
            products, ranks = backend.products(vectors, there).cpu(), 0 * ranks
    return torch.stack(chosen, 1)
