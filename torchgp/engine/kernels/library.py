"""The columns of guided mutation's library, and the sums and products of its entries."""

import math

import numpy as np

from torchgp.engine.codes import ADD, CONSTANT, DIV, FIRST_VARIABLE, FIXED, MUL
from torchgp.engine.kernels.common import (
    Batch,
    Floats,
    Floats2,
    Ints,
    Ints2,
    Marks2,
    Singles2,
    compiled,
    copy,
    size_of,
    vectorised,
)

#: The forms of a power: a**b, exp(a*b), and then one for each of these exponents.
ANY_POWER, EXPONENTIAL, NAMED = range(3)
KEY_STEPS = 3000  # for each unit of a column's product with a fixed vector


@vectorised
def unit_columns(values: Floats2, centred: bool) -> tuple[Singles2, Floats, Floats, Floats, Ints]:
    """Each entry's values, less their mean if `centred`, over their largest size.

    Then that mean, that size and the values' range, which is NaN unless all are finite; and a key
    that is equal for entries which are multiples of each other.
    """
    entries, rows = values.shape
    columns, found = np.zeros((entries, rows), np.float32), np.zeros((3, entries))
    keys, probes = np.zeros(entries, np.int64), np.empty((2, rows), np.float32)
    for row in range(rows):
        probes[0, row], probes[1, row] = math.sin(2.4 * row), math.cos(0.9 * row + 1)
    for entry in range(entries):
        own, total, low, high = values[entry], 0.0, math.inf, -math.inf
        for row in range(rows):
            total, low, high = total + own[row], min(low, own[row]), max(high, own[row])
        centre = total / rows if centred else 0.0
        size = max(high - centre, centre - low)
        usable = math.isfinite(total) and 0 < size < math.inf
        found[0, entry], found[1, entry] = centre, size
        found[2, entry] = high - low if usable else math.nan
        first = second = np.float32(0)
        for row in range(rows if usable else 0):
            columns[entry, row] = unit = np.float32((own[row] - centre) / size)
            first, second = first + unit * probes[0, row], second + unit * probes[1, row]
        keys[entry] = int(KEY_STEPS * abs(first)) << 32 | int(KEY_STEPS * abs(second))
    return columns, found[0], found[1], found[2], keys


@compiled
def weighted_sum(
    offset: Floats, terms: Ints2, constants: Floats2, index: Ints2, weights: Floats2
) -> Batch:
    """For each row, offset + the sum of weights * terms[index]. Zeros are left out."""
    width = 1
    for row in range(len(index)):
        size = 1
        for place in range(index.shape[1]):
            size += size_of(terms[index[row, place]]) + 3 if weights[row, place] != 0 else 0
        width = max(width, size)
    new, values = np.zeros((len(index), width), np.int64), np.zeros((len(index), width))
    for row in range(len(index)):
        to, into, at = new[row], values[row], 1
        to[0], into[0] = CONSTANT if offset[row] != 0 else FIXED, offset[row]
        for place in range(index.shape[1]):
            if weights[row, place] != 0:
                term = index[row, place]
                at = copy(terms[term], constants[term], 0, size_of(terms[term]), to, into, at)
                to[at], into[at], to[at + 1], to[at + 2] = CONSTANT, weights[row, place], MUL, ADD
                at += 3
    return new, values


@compiled
def power_product(
    first: Ints,  # (rows,): the code of each leading constant
    leading: Floats,
    factors: Ints2,
    constants: Floats2,
    index: Ints2,  # (rows, factors of each)
    exponents: Floats2,
    exponential: Marks2,  # where the base is exp(factor)
    forms: Ints2,  # of a base a and an exponent b
    form_constants: Floats2,
    named: Floats,  # the exponents that have a form of their own
    may_divide: bool,
) -> Batch:
    """For each row, first * the product of factors[index] ** exponents.

    Whole and half exponents are fixed, and the others tuned.
    """
    new, values, width = np.zeros((len(index), 0), np.int64), np.zeros((len(index), 0)), 1
    for writing in (False, True):  # the first pass finds the width
        for row in range(len(index)):
            to, into, at = new[row], values[row], 1
            if writing:
                to[0], into[0] = first[row], leading[row]
            for place in range(index.shape[1]):
                power, factor = exponents[row, place], index[row, place]
                if power == 0:
                    continue
                fixed = 2 * power == np.floor(2 * power) and not exponential[row, place]
                divides, form = fixed and power < 0 and may_divide, EXPONENTIAL
                power = -power if divides else power
                if not exponential[row, place]:
                    form = ANY_POWER
                    for number in range(len(named)):
                        form = NAMED + number if power == named[number] else form
                size = size_of(factors[factor])
                for node in range(size_of(forms[form])):
                    code, value = forms[form, node], form_constants[form, node]
                    if writing and code == FIRST_VARIABLE:
                        copy(factors[factor], constants[factor], 0, size, to, into, at)
                    elif writing and code > FIRST_VARIABLE:
                        to[at], into[at] = FIXED if fixed else CONSTANT, power
                    elif writing:
                        to[at], into[at] = code, value
                    at += size if code == FIRST_VARIABLE else 1
                if writing:
                    to[at] = DIV if divides else MUL
                at += 1
            width = max(width, at)
        if not writing:
            new, values = np.zeros((len(index), width), np.int64), np.zeros((len(index), width))
    return new, values
