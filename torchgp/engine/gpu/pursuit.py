"""One step of guided mutation's pursuit, between its matrix products, with a block for each search.

It is `project`, `best_entries` and `take_entries` of `kernels/pursuit.py`, so that the products,
which are as many as searches times entries, never leave the card.
"""

import triton
import triton.language as tl

from torchgp.engine.backend import PURSUIT_RESOLUTION

_RESOLUTION, _WORST = tl.constexpr(PURSUIT_RESOLUTION), tl.constexpr(3e38)
_LANES = tl.constexpr(256)


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor, rows: tl.tensor) -> tl.tensor:
    total, start = tl.zeros([_LANES], tl.float64), 0
    while start < rows:
        row = start + tl.arange(0, _LANES)
        total += tl.load(a + row, row < rows, 0.0) * tl.load(b + row, row < rows, 0.0)
        start += _LANES
    return tl.sum(total)


@triton.jit
def _remove(
    vector: tl.tensor, directions: tl.tensor, count: tl.tensor, rows: tl.tensor
) -> tl.tensor:
    """Takes out its share of each of `count` unit `directions`, and gives that of the last."""
    share, done = tl.zeros([], tl.float64), 0
    while done < count:
        direction, start = directions + done * rows, 0
        share = _dot(vector, direction, rows)
        while start < rows:
            row = start + tl.arange(0, _LANES)
            along = share * tl.load(direction + row, row < rows, 0.0)
            tl.store(vector + row, tl.load(vector + row, row < rows, 0.0) - along, row < rows)
            start += _LANES
        tl.debug_barrier()
        done += 1
    return share


@triton.jit
def _of_rank(scores: tl.tensor, entries: tl.tensor, rank: tl.tensor) -> tl.tensor:
    """The place of the least of `scores` but `rank`. Those up to it are struck out."""
    best, struck = tl.zeros([], tl.int32), 0
    while (struck <= rank) & (struck < entries):
        least, start = tl.full([], float("inf"), tl.float32), 0
        while start < entries:
            entry = start + tl.arange(0, _LANES)
            own = tl.load(scores + entry, entry < entries, float("inf"))
            lowest = tl.min(own)
            best = tl.where(lowest < least, tl.min(tl.where(own == lowest, entry, entries)), best)
            least = tl.minimum(lowest, least)
            start += _LANES
        tl.debug_barrier()
        tl.store(scores + best, float("inf"))
        tl.debug_barrier()
        struck += 1
    return best


@triton.jit(do_not_specialize=["entries", "rows", "given", "beam", "steps", "step"])
def take_step(
    columns: tl.tensor,  # (entries, rows)
    handicap: tl.tensor,  # (sites, entries), as is the next
    whole: tl.tensor,  # the square of each entry times the lever
    products: tl.tensor,  # (vectors, entries): at first the sites' vectors, and later `vectors`
    first: tl.tensor,  # (sites + 1,): where each site's vectors begin
    ranks: tl.tensor,  # (searches,): of the first choice
    basis: tl.tensor,  # (sites, given, rows)
    levers: tl.tensor,  # (sites, rows)
    residuals: tl.tensor,  # (searches, rows), updated; all below are written
    taken: tl.tensor,  # (searches, steps, rows): unit directions
    vectors: tl.tensor,  # (searches, rows): the last direction times the lever
    shares: tl.tensor,  # (searches,): the residual's share of that direction
    known: tl.tensor,  # (searches, 3, entries): overlaps, squares that are left, and scores
    chosen: tl.tensor,  # (searches, steps)
    entries: tl.tensor,
    rows: tl.tensor,
    given: tl.tensor,
    beam: tl.tensor,
    steps: tl.tensor,
    step: tl.tensor,
) -> None:
    """Each search chooses an entry, and takes its direction out of the residual."""
    search, lanes, begun = tl.program_id(0).to(tl.int64), tl.arange(0, _LANES), step > 0
    site, residual, new = search // beam, residuals + search * rows, taken + search * steps * rows
    overlaps, lever = known + search * 3 * entries, levers + site * rows
    lengths, scores = overlaps + entries, overlaps + 2 * entries
    leading = tl.where(begun, search, tl.load(first + site))
    end = tl.where(begun, search + 1, tl.load(first + site + 1))
    share = tl.load(shares + search, begun, -1.0).to(tl.float32)
    square = (_dot(residual, residual, rows) * (1 + 10 * _RESOLUTION)).to(tl.float32)
    start = 0
    while start < entries:
        entry = start + lanes
        live, full = entry < entries, tl.load(whole + site * entries + entry, entry < entries, 0.0)
        overlap = tl.load(overlaps + entry, live & begun, 0.0)
        overlap -= share * tl.load(products + leading * entries + entry, live, 0.0)
        left = tl.where(begun, tl.load(lengths + entry, live & begun, 0.0), full)
        vector = tl.where(begun, leading, leading + 1)  # a site's first vector is its residual's
        while vector < end:
            product = tl.load(products + vector * entries + entry, live, 0.0)
            left -= product * product
            vector += 1
        gain = overlap * overlap / (tl.maximum(left, 0.0) + _RESOLUTION * full + 1e-30)
        score = tl.abs(square - gain) * tl.load(handicap + site * entries + entry, live, 0.0)
        tl.store(overlaps + entry, overlap, live)
        tl.store(lengths + entry, left, live)
        tl.store(scores + entry, tl.where(score < _WORST, score, _WORST), live)
        start += _LANES
    tl.debug_barrier()
    best = _of_rank(scores, entries, tl.load(ranks + search, ~begun, 0)).to(tl.int64)
    tl.store(chosen + search * steps + step, best)

    earlier, new, start = new, new + step * rows, 0
    while start < rows:
        row = start + lanes
        column = tl.load(columns + best * rows + row, row < rows, 0.0)
        tl.store(new + row, column * tl.load(lever + row, row < rows, 0.0), row < rows)
        start += _LANES
    tl.debug_barrier()
    _remove(new, basis + site * given * rows, given, rows)
    _remove(new, earlier, step, rows)
    length, start = tl.sqrt(_dot(new, new, rows)), 0
    while start < rows:
        row = start + lanes
        unit = tl.load(new + row, row < rows, 0.0) / length
        unit = tl.where((length > 0) & (length < float("inf")), unit, 0.0)
        levered = unit * tl.load(lever + row, row < rows, 0.0)
        tl.store(new + row, unit, row < rows)
        tl.store(vectors + search * rows + row, levered.to(tl.float32), row < rows)
        start += _LANES
    tl.debug_barrier()
    tl.store(shares + search, _remove(residual, new, 1, rows))
