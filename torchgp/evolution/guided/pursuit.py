"""Orthogonal least squares for many targets at once: one product ranks the whole library.

A site asks for t ≈ Σ wⱼ·(s∘cⱼ), where the cⱼ are library columns and s is the site's lever. With
Q an orthonormal basis of the columns fitted so far and r the residual, adding column c leaves

    |r|² - (r·(s∘c))² / (|s∘c|² - |Qᵀ(s∘c)|²).

Each inner product there is one of a site's vectors times s, against c. So all sites and all
entries take one matrix product a step (Chen, Billings and Luo, 1989).
"""

import numpy as np
import torch
from torch import Tensor

from torchgp.engine.kernels import kernel


def pursue(
    target: Tensor,  # (sites, rows)
    lever: Tensor,  # (sites, rows): what a site multiplies each of `columns` by
    given: Tensor,  # (sites, given, rows): columns that are fitted along with any choice
    columns: Tensor,  # (entries, rows) float32, on the device that is to multiply them
    handicap: Tensor,  # (sites, entries) float32: the factor on the residual that an entry leaves
    starts: Tensor,  # (sites, beam): the rank of each search's first choice
    steps: int,
) -> Tensor:
    """(sites * beam, steps): the entries that, added one by one, leave the least residual."""
    basis, residual, lever, vectors, first, squares = kernel("pursuit", "orthonormalise")(
        given, target, lever
    )
    whole, beam, on_host = _products(squares, columns.square()), starts.shape[1], columns.cpu()
    overlaps = kernel("pursuit", "project")(_products(vectors, columns), first, whole, beam)
    residual, ranks = residual.repeat_interleave(beam, 0), starts.flatten()
    taken = residual.new_empty(len(residual), steps - 1, residual.shape[1])
    products, shares, chosen = whole[:0], residual.new_empty(0), list[Tensor]()
    for step in range(steps):
        known = *overlaps, whole, handicap, residual
        chosen.append(kernel("pursuit", "best_entries")(*known, products, shares, ranks))
        if step < steps - 1:
            vectors, shares = kernel("pursuit", "take_entries")(
                on_host, chosen[-1], lever, basis, taken, step, residual
            )
            products, ranks = _products(vectors, columns), 0 * ranks
    return torch.stack(chosen, 1)


def _products(vectors: Tensor, columns: Tensor) -> Tensor:
    """(vectors, entries), on the host, in true float32."""
    if columns.is_cpu:  # NumPy's BLAS uses the widest instructions on every make of processor
        with np.errstate(all="ignore"):
            return torch.from_numpy(vectors.numpy() @ columns.numpy().T)
    # A user may have let float32 products be TF32, whose rounding hides what is left of a column.
    exact = torch.float32 if torch.get_float32_matmul_precision() == "highest" else torch.float64
    return (vectors.to(columns.device, exact) @ columns.to(exact).T).float().cpu()
