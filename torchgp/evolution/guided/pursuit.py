"""Orthogonal least squares for many targets at once: one product ranks the whole library."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_RIDGE = 1e-11
#: Float32 cannot tell what is left of a column once less than this share of its square is.
_RESOLUTION = 2e-6
_BEAM_DEPTH = 8  # a beam's other members start from one of this many runners-up


def pursue(
    target: Tensor,  # (sites, rows)
    carrier: Tensor,  # (sites, rows): what a site multiplies each of `columns` by
    given: Tensor,  # (sites, given, rows): columns that are fitted along with any choice
    columns: Tensor,  # (entries, rows) float32
    handicap: Tensor,  # (entries,): the factor on the residual that an entry leaves
    starts: Tensor,  # (sites, beam): the rank of each search's first choice
    steps: int,
) -> Tensor:
    """(sites, beam, steps): the entries that, added one by one, leave the least residual."""
    basis = _orthonormal(given)
    residual = normalize(target - _projection(basis, target[:, None])[:, 0], eps=1e-300)
    carrier = normalize(carrier, eps=1e-300)[:, None]
    products = (torch.cat([residual[:, None], basis], 1) * carrier).float() @ columns.T
    whole = carrier.float().square() @ columns.square().T  # (sites, 1, entries)
    least = whole * _RESOLUTION + 1e-30
    overlap = products[:, :1]
    length = whole - torch.linalg.vecdot(products[:, 1:], products[:, 1:], dim=1)[:, None]
    left = torch.ones_like(whole[..., :1])

    def leftovers() -> Tensor:
        explained = (overlap * overlap).div_(length.clamp(min=0).add_(least))
        return explained.neg_().add_(left * (1 + 10 * _RESOLUTION)).abs_().mul_(handicap)

    best = leftovers()[:, 0].topk(min(_BEAM_DEPTH, len(columns)), largest=False).indices
    picks = [best.gather(1, starts.clamp(max=best.shape[1] - 1))]
    residual, found = residual[:, None], []
    for _ in range(steps - 1):
        new = columns[picks[-1]] * carrier
        new = new - _projection(basis, new)
        for earlier in found:
            new = new - earlier * torch.linalg.vecdot(earlier, new)[..., None]
        found.append(normalize(new, dim=2, eps=1e-300))
        share = torch.linalg.vecdot(found[-1], residual)[..., None]
        residual = residual - share * found[-1]
        product = (found[-1] * carrier).float() @ columns.T
        overlap = torch.addcmul(overlap, product, share.float(), value=-1)
        length = torch.addcmul(length, product, product, value=-1)
        left = residual.square().sum(2, keepdim=True).float()
        picks.append(leftovers().argmin(2))
    return torch.stack(picks, 2)


def nested_fits(
    target: Tensor, columns: Tensor, members: Tensor, optional: Tensor, needless: float
) -> tuple[Tensor, Tensor]:
    """Least squares of each `target` (searches, rows) on subsets of `columns` (searches, n, rows).

    `members` (subsets, n) marks each subset. Up to two of its `optional` (n,) columns are dropped,
    if that raises the squared residual by less than the share `needless`. Returns the coefficients
    (searches, subsets, n) and the share of the target's square that is left (searches, subsets).
    """
    norms, size = columns.norm(dim=2).clamp(min=1e-300), target.norm(dim=1, keepdim=True)
    unit = columns / norms[..., None]
    overlap = (unit @ (target / size)[..., None]).mT * members
    gram = (unit @ unit.mT)[:, None] * (members[:, :, None] & members[:, None, :])
    inverse = torch.linalg.inv_ex(gram + (_RIDGE + ~members).diag_embed()).inverse
    solution = (inverse @ overlap[..., None])[..., 0]
    left = (1 - (solution * overlap).sum(2, keepdim=True)).clamp(min=_RIDGE)
    kept = members.expand_as(solution)
    for _ in range(2):
        diagonal = inverse.diagonal(dim1=2, dim2=3)
        rise, weakest = (
            (solution.square() / diagonal).where(kept & optional, torch.inf).min(2, keepdim=True)
        )
        drop = rise < needless * left
        row = inverse.gather(2, weakest[..., None].expand(-1, -1, 1, inverse.shape[3]))[:, :, 0]
        ratio = (row / diagonal.gather(2, weakest)).where(drop, 0.0)
        solution = solution - ratio * solution.gather(2, weakest)
        inverse = inverse - ratio[..., None] * row[:, :, None]
        kept = kept & ~torch.zeros_like(kept).scatter_(2, weakest, drop)
    return solution * kept * (size / norms)[:, None], left[..., 0]


def _orthonormal(columns: Tensor) -> Tensor:
    """A basis of each site's columns; one that adds nothing new comes out as zero."""
    unit = normalize(columns, dim=2, eps=1e-300)
    ridge = _RIDGE * torch.eye(unit.shape[1], dtype=unit.dtype, device=unit.device)
    factor = torch.linalg.cholesky_ex(unit @ unit.mT + ridge).L
    return torch.linalg.solve_triangular(factor, unit, upper=False)


def _projection(basis: Tensor, vectors: Tensor) -> Tensor:
    return (vectors @ basis.mT) @ basis
