"""Takes parameters out of each program's normal equations, in place.

Marks have a row for each program, or one for all.
"""

import numpy as np

from torchgp.engine.kernels.common import Floats3, Marks2, compiled


@compiled
def drop(gram: Floats3, held: Marks2) -> Floats3:
    """Zeroes the rows and columns of the `held` parameters."""
    for program in range(len(gram)):
        own = program if len(held) > 1 else 0
        for place in range(1, gram.shape[1]):
            if held[own, place - 1]:
                for column in range(gram.shape[2]):
                    gram[program, place, column] = 0
                for row in range(gram.shape[1] if place < gram.shape[2] else 0):
                    gram[program, row, place] = 0
    return gram


@compiled
def eliminate(gram: Floats3, marks: Marks2, precision: float, solved: bool) -> Floats3:
    """Gaussian elimination of the marked parameters, but for any whose pivot is mere rounding."""
    size = gram.shape[1]
    rounding, column = np.empty(size), np.empty(size)
    for program in range(len(gram)):
        own, total = program if len(marks) > 1 else 0, gram[program, 0, 0]
        for place in range(size):
            rounding[place] = 16 * precision * gram[program, place, place]
        for place in range(1, size):
            if not marks[own, place - 1]:
                continue
            for row in range(size):
                column[row] = gram[program, row, place]
            usable = column[place] > rounding[place]
            for row in range(size):
                share = column[row] / column[place] if usable else 0.0
                for other in range(size):
                    gram[program, row, other] -= share * column[other]
            for row in range(size):
                gram[program, row, place] = gram[program, place, row] = 0
        for place in range(size):
            gram[program, place, place] = np.maximum(gram[program, place, place], rounding[place])
        if not solved:
            gram[program, 0, 0] = total
    return gram
