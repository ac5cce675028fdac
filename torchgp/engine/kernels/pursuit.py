"""Orthogonal least squares, between its matrix products. `guided/pursuit.py` has the equations."""

import math

import numpy as np

from torchgp.engine.backend import PURSUIT_RESOLUTION
from torchgp.engine.kernels.common import (
    REORDERED,
    Floats,
    Floats2,
    Floats3,
    Ints,
    Ints2,
    Marks,
    Singles2,
    helper,
    vectorised,
)

#: A unit column of which others leave less than this square adds nothing.
DEPENDENT = 1e-11
RESOLUTION = np.float32(PURSUIT_RESOLUTION)


def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for row in range(len(a)):
        total += a[row] * b[row]
    return total


dot = helper(_dot, REORDERED)


@helper
def _normalise(vector: Floats, least: float) -> float:
    """Gives its length. One whose square is no more than `least` becomes zero."""
    square = dot(vector, vector)
    length = math.sqrt(square) if least < square < math.inf else 0.0
    factor = 1 / length if length else 0.0
    for row in range(len(vector)):
        vector[row] = vector[row] * factor if length else 0.0
    return length


@helper
def _remove(vector: Floats, direction: Floats) -> float:
    """Takes out its share of a unit `direction`, and gives that share."""
    share = dot(vector, direction)
    for row in range(len(vector)):
        vector[row] -= share * direction[row]
    return share


@vectorised
def orthonormalise(
    given: Floats3, target: Floats2, lever: Floats2
) -> tuple[Floats3, Floats2, Floats2, Singles2, Ints, Singles2]:
    """For each site: a basis of its `given` columns, the unit residual, and the unit lever.

    Then the vectors whose products with the library are needed, which are each site's residual
    and basis times its lever; where each site's begin; and the squares of the levers.
    """
    basis, residual, lever = given.copy(), target.copy(), lever.copy()
    sites, count, rows = given.shape
    vectors, at = np.empty((sites * (1 + count), rows), np.float32), 0
    first, squares = np.zeros(sites + 1, np.int64), np.empty((sites, rows), np.float32)
    for site in range(sites):
        _normalise(lever[site], 0.0)
        _normalise(residual[site], 0.0)
        at += 1
        for column in range(count):
            own = basis[site, column]
            for earlier in range(column if _normalise(own, 0.0) else 0):
                _remove(own, basis[site, earlier])
            if _normalise(own, DEPENDENT):
                _remove(residual[site], own)
                for row in range(rows):
                    vectors[at, row] = own[row] * lever[site, row]
                at += 1
        _normalise(residual[site], 0.0)
        for row in range(rows):
            vectors[first[site], row] = residual[site, row] * lever[site, row]
            squares[site, row] = lever[site, row] ** 2
        first[site + 1] = at
    return basis, residual, lever, vectors[:at], first, squares


@vectorised
def project(
    products: Singles2, first: Ints, whole: Singles2, beam: int
) -> tuple[Singles2, Singles2]:
    """For each search (sites * beam, entries): an entry's overlap with the residual, and the
    square of what the given columns leave of it.
    """
    shape = (len(whole) * beam, whole.shape[1])
    overlap, length = np.empty(shape, np.float32), np.empty(shape, np.float32)
    for search in range(shape[0]):
        site, own = search // beam, length[search]
        for entry in range(shape[1]):
            overlap[search, entry], own[entry] = products[first[site], entry], whole[site, entry]
        for vector in range(first[site] + 1, first[site + 1]):
            for entry in range(shape[1]):
                own[entry] -= products[vector, entry] * products[vector, entry]
    return overlap, length


@vectorised
def best_entries(
    overlap: Singles2,
    length: Singles2,
    whole: Singles2,
    handicap: Singles2,
    residual: Floats2,
    products: Singles2,  # with the entry that each search chose last; or empty
    shares: Floats,  # of that in the residual
    ranks: Ints,
) -> Ints:
    """For each search, the entry that would leave the least residual, or that of rank `ranks`."""
    searches, entries = overlap.shape
    found, scores = np.zeros(searches, np.int64), np.empty(entries, np.float32)
    bits = scores.view(np.int32)  # of floats that are not negative, and so in their order
    for search in range(searches):
        site, own, left = search // (searches // len(whole)), overlap[search], length[search]
        if len(products):
            share = np.float32(shares[search])
            for entry in range(entries):
                own[entry] -= share * products[search, entry]
                left[entry] -= products[search, entry] * products[search, entry]
        square = np.float32(dot(residual[search], residual[search]) * (1 + 10 * RESOLUTION))
        for entry in range(entries):
            room = max(left[entry], np.float32(0)) + RESOLUTION * whole[site, entry]
            gain = own[entry] * own[entry] / (room + np.float32(1e-30))
            scores[entry] = abs(square - gain) * handicap[site, entry]
        for _ in range(min(ranks[search] + 1, entries)):
            least = np.int32(0x7FFFFFFF)
            for entry in range(entries):
                least = min(least, bits[entry] & np.int32(0x7FFFFFFF))
            best = 0
            while best < entries - 1 and bits[best] != least:
                best += 1
            found[search], bits[best] = best, 0x7FFFFFFF
    return found


@vectorised
def take_entries(
    columns: Singles2,
    entries: Ints,
    lever: Floats2,
    basis: Floats3,
    taken: Floats3,  # (searches, steps, rows), of which this fills one `step`
    step: int,
    residual: Floats2,  # (searches, rows), which this updates
) -> tuple[Singles2, Floats]:
    """The new direction of each search times its lever, and the residual's share of it."""
    searches, rows = residual.shape
    vectors, shares = np.empty((searches, rows), np.float32), np.empty(searches)
    for search in range(searches):
        site, new = search // (searches // len(lever)), taken[search, step]
        for row in range(rows):
            new[row] = columns[entries[search], row] * lever[site, row]
        for column in range(basis.shape[1]):
            _remove(new, basis[site, column])
        for earlier in range(step):
            _remove(new, taken[search, earlier])
        _normalise(new, 0.0)
        shares[search] = _remove(residual[search], new)
        for row in range(rows):
            vectors[search, row] = new[row] * lever[site, row]
    return vectors, shares


@helper
def _sweep(matrix: Floats2, pivot: int, sign: float) -> None:
    """Goodnight's sweep, which enters a column in a regression, or with a `sign` of -1 drops it."""
    inverse = 1 / matrix[pivot, pivot]
    for row in range(len(matrix)):
        factor = matrix[row, pivot] * inverse
        for column in range(len(matrix) if row != pivot else 0):
            if column != pivot:
                matrix[row, column] -= factor * matrix[pivot, column]
    for other in range(len(matrix)):
        matrix[other, pivot] = matrix[pivot, other] = sign * matrix[other, pivot] * inverse
    matrix[pivot, pivot] = -inverse


@vectorised
def nested_fits(
    target: Floats2,
    given: Floats3,
    lever: Floats2,
    columns: Singles2,
    entries: Ints2,  # (searches, steps)
    counts: Ints,  # of entries in each fit, ascending
    optional: Marks,  # (given + steps,)
    needless: float,
    drops: int,
) -> tuple[Floats3, Floats2]:
    """Least squares of each search's target on the given columns and its first entries.

    Up to `drops` optional columns go, where that raises the squared residual by less than the
    share `needless`. Gives the coefficients (searches, fits, given + steps), and the share of the
    target's square that each fit leaves before any goes.
    """
    searches, fixed, size = len(entries), given.shape[1], len(optional)
    solution, left = np.zeros((searches, len(counts), size)), np.empty((searches, len(counts)))
    units, norms = np.empty((size + 1, target.shape[1])), np.empty(size + 1)
    gram, entered = np.empty((size + 1, size + 1)), np.empty(size, np.bool_)
    for search in range(searches):
        site = search // (searches // len(target))
        for place in range(size + 1):
            source = (
                target[site]
                if place == size
                else given[site, place]
                if place < fixed
                else lever[site]
            )
            for row in range(len(source)):
                units[place, row] = source[row]
            for row in range(len(source) if fixed <= place < size else 0):
                units[place, row] *= columns[entries[search, place - fixed], row]
            norms[place] = _normalise(units[place], 0.0)
            for other in range(place + 1):
                gram[place, other] = gram[other, place] = dot(units[place], units[other])
        done = 0
        for fit in range(len(counts)):
            for place in range(done, fixed + counts[fit]):
                entered[place] = gram[place, place] > DEPENDENT
                if entered[place]:
                    _sweep(gram, place, 1.0)
            done, left[search, fit] = fixed + counts[fit], max(gram[size, size], 100 * DEPENDENT)
            own, kept = gram.copy(), entered.copy()
            for _ in range(drops):
                weakest, least = -1, needless * left[search, fit]
                for place in range(done):
                    rise = own[place, size] ** 2 / -own[place, place]
                    if kept[place] and optional[place] and rise < least:
                        weakest, least = place, rise
                if weakest >= 0:
                    _sweep(own, weakest, -1.0)
                    kept[weakest] = False
            for place in range(done):
                if kept[place]:
                    solution[search, fit, place] = own[place, size] * norms[size] / norms[place]
    return solution, left
