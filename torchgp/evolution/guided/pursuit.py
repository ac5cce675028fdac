"""Orthogonal least squares for many targets at once: one product ranks the whole library."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

_RIDGE = 1e-11
#: Float32 cannot tell what is left of a column once less than this share of its square is.
_RESOLUTION = 2e-6
#: Entries are dealt into this many hands, and only the best of each hand is compared further.
_HANDS = 64
RUNNERS_UP = 7  # that a search may start from
_PADDING = 256  # few shapes of product mean few kernels for the matrix library to generate
_TINY = 1e-300


def pursue(
    target: Tensor,  # (sites, rows)
    carrier: Tensor,  # (sites, rows): what a site multiplies each of `columns` by
    given: Tensor,  # (sites, given, rows): columns that are fitted along with any choice
    columns: Tensor,  # (entries, rows) float32
    handicap: Tensor,  # (sites, entries): the factor on the residual that an entry leaves
    starts: Tensor,  # (sites, beam): the rank of each search's first choice
    steps: int,
) -> Tensor:
    """(sites, beam, steps): the entries that, added one by one, leave the least residual."""
    count, spare = len(columns), -len(columns) % _PADDING
    columns, handicap = pad(columns, (0, 0, 0, spare)), pad(handicap, (0, spare), value=1e30)
    basis = _orthonormal(given)
    residual = normalize(target[:, None] - _projection(basis, target[:, None]), dim=2, eps=_TINY)
    carrier = normalize(carrier, eps=_TINY)[:, None]
    products = _products(torch.cat([residual, basis], 1) * carrier, columns)
    whole = _products(carrier.square(), columns.square())
    least = whole * _RESOLUTION + 1e-30
    overlap, length = (
        products[:, :1],
        whole + least - products[:, 1:].square_().sum(1, keepdim=True),
    )

    def leftovers() -> Tensor:
        left = residual.square().sum(2, keepdim=True).float() * (1 + 10 * _RESOLUTION)
        leftover = torch.addcdiv(left, overlap.square(), torch.maximum(length, least), value=-1)
        return leftover.abs_().mul_(handicap[:, None])

    picks = [_ranked(leftovers().expand(-1, starts.shape[1], -1), starts).clamp(max=count - 1)]
    found = residual.new_empty(*starts.shape, 0, residual.shape[2])
    for _ in range(steps - 1):
        new = columns[picks[-1]] * carrier
        new = new - _projection(basis, new) - _projection(found, new[:, :, None])[:, :, 0]
        new = normalize(new, dim=2, eps=_TINY)
        found = torch.cat([found, new[:, :, None]], 2)
        share = (new * residual).sum(2, keepdim=True)
        residual = residual - share * new
        product = _products(new * carrier, columns)
        overlap = torch.addcmul(overlap, product, share.float(), value=-1)
        length = torch.addcmul(length, product, product, value=-1)
        picks.append(_ranked(leftovers(), torch.zeros_like(starts)).clamp(max=count - 1))
    return torch.stack(picks, 2)


def _products(vectors: Tensor, columns: Tensor) -> Tensor:
    """(..., entries): the float32 products of `vectors` (..., rows) with `columns`."""
    vectors = vectors.float().contiguous()
    if columns.is_cpu and torch.backends.mkldnn.is_available():
        # oneDNN uses the widest instructions on every make of processor, which MKL does not.
        return torch.ops.mkldnn._linear_pointwise(vectors, columns, None, "none", [], "")
    return vectors @ columns.T


def _ranked(scores: Tensor, rank: Tensor) -> Tensor:
    """The place of the score that has `rank` (sites, beam) among the least of each hand."""
    dealt = scores.unflatten(2, (-1, _HANDS))
    hand = dealt.amin(2).topk(1 + RUNNERS_UP, largest=False).indices.gather(2, rank[..., None])
    place = dealt.gather(3, hand[:, :, None].expand(-1, -1, dealt.shape[2], -1))[..., 0].argmin(2)
    return place * _HANDS + hand[..., 0]


def nested_fits(
    target: Tensor, columns: Tensor, members: Tensor, optional: Tensor, needless: float, drops: int
) -> tuple[Tensor, Tensor]:
    """Least squares of each `target` (searches, rows) on subsets of `columns` (searches, n, rows).

    `members` (subsets, n) marks each subset. Up to `drops` of its `optional` (n,) columns go, if
    that raises the squared residual by less than the share `needless`. Returns the coefficients
    (searches, subsets, n) and the share of the target's square that is left (searches, subsets).
    """
    norms, size = columns.norm(dim=2), target.norm(dim=1, keepdim=True)
    norms = norms.where(norms > 0, 1.0)
    unit = columns / norms[..., None]
    overlap = (unit @ (target / size)[..., None]).mT * members
    gram = (unit @ unit.mT)[:, None] * (members[:, :, None] & members[:, None, :])
    inverse = torch.linalg.inv_ex(gram + (_RIDGE + ~members).diag_embed()).inverse
    solution = (inverse @ overlap[..., None])[..., 0]
    left = (1 - (solution * overlap).sum(2, keepdim=True)).clamp(min=100 * _RIDGE)
    kept = members.expand_as(solution)
    for _ in range(drops):
        diagonal = inverse.diagonal(dim1=2, dim2=3)
        rises = (solution.square() / diagonal).where(kept & optional, torch.inf)
        rise, weakest = rises.min(2, keepdim=True)
        drop = rise < needless * left
        row = inverse.gather(2, weakest[..., None].expand(-1, -1, 1, inverse.shape[3]))[:, :, 0]
        ratio = (row / diagonal.gather(2, weakest)).where(drop, 0.0)
        solution = solution - ratio * solution.gather(2, weakest)
        inverse = torch.addcmul(inverse, ratio[..., None], row[:, :, None], value=-1)
        kept = kept & ~torch.zeros_like(kept).scatter_(2, weakest, drop)
    return solution * kept * (size / norms)[:, None], left[..., 0]


def _orthonormal(columns: Tensor) -> Tensor:
    """A basis of each site's columns; one that adds nothing new comes out as zero."""
    unit = normalize(columns, dim=2, eps=_TINY)
    identity = torch.eye(unit.shape[1], dtype=unit.dtype, device=unit.device)
    factor = torch.linalg.cholesky_ex(unit @ unit.mT + _RIDGE * identity).L
    return torch.linalg.solve_triangular(factor, identity, upper=False) @ unit


def _projection(basis: Tensor, vectors: Tensor) -> Tensor:
    return (vectors @ basis.mT) @ basis
