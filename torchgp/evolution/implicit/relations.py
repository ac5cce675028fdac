"""The polynomial F(t, a₁, ..., aₙ) that comes closest to zero on every row, in many trials at once.

Here t is the target and the aᵢ are *atoms*. With the monomials' values as the columns of A, and g
the mean of their derivatives by t, the coefficients are

    w = argmin |A·w|  subject to  g·w = 1.

The constraint rules out relations that leave t out. With A = Q·R and z = R⁻ᵀ·g, the solution is
w = R⁻¹·z/|z|², and the first k columns alone leave the residual 1/|z[:k]|. No normal equations are
formed, so nearly collinear monomials do no harm. Constants within the atoms take Gauss-Newton steps
with w eliminated, which is variable projection (Golub and Pereyra, 1973; Kaufman, 1975).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

ROUNDING = 1e-15  # of a unit column
DAMPING = 1e-7
LONGEST_STEP = 0.7  # of an atom, as a share of its size


@dataclass(frozen=True)
class Relations:
    """All are (trials, ...). The target is the first atom."""

    exponents: Ints  # (trials, terms, atoms)
    values: Floats  # (trials, atoms, rows), over their typical sizes
    sizes: Floats  # (trials, atoms)
    columns: Floats  # (trials, terms, rows): the monomials, with rows and columns scaled to match
    lengths: Floats  # (trials, terms): what each column was divided by

    @classmethod
    def of(cls, values: Floats, exponents: Ints) -> "Relations":
        """For atoms with these `values` (trials, atoms, rows)."""
        values = np.where(values == 0, 1e-30, values)
        sizes = np.partition(np.abs(values), values.shape[2] // 2)[..., values.shape[2] // 2]
        values = values / sizes[..., None]
        powers = np.ones((exponents.max() + 1, *values.shape))
        for degree in range(1, len(powers)):
            np.multiply(powers[degree - 1], values, out=powers[degree])
        trial = np.arange(len(values))[:, None]
        columns = powers[exponents[..., 0], trial, 0]
        for atom in range(1, values.shape[1]):
            columns *= powers[exponents[..., atom], trial, atom]
        columns /= np.sqrt(np.einsum("tkr,tkr->tr", columns, columns))[:, None]
        lengths = np.sqrt(np.einsum("tkr,tkr->tk", columns, columns))
        columns /= lengths[..., None]
        columns[~np.isfinite(1 / lengths + lengths).all(1)] = 0
        return cls(exponents, values, sizes, columns, lengths)

    def __getitem__(self, trials: Ints) -> "Relations":
        some = Relations(*(getattr(self, name)[trials] for name in self.__dataclass_fields__))
        vars(some)["_solved"] = tuple(each[trials] for each in self._solved)
        return some

    @cached_property
    def _solved(self) -> tuple[Floats, Floats, Floats]:
        """Q, R⁻¹ and z."""
        basis, triangle = np.linalg.qr(self.columns.mT)
        diagonal = np.einsum("tkk->tk", triangle)
        diagonal[np.abs(diagonal) < ROUNDING] = ROUNDING
        inverse = np.linalg.inv(triangle)
        slopes = (self.columns @ (1 / self.values[:, 0, :, None]))[..., 0] * self.exponents[..., 0]
        return basis, inverse, (slopes[:, None] @ inverse)[:, 0] / self.values.shape[2]

    def _combined(self, weights: Ints) -> Floats:
        """(trials, sums, rows), for `weights` (trials, sums, terms) on the terms of F."""
        _, inverse, z = self._solved
        w = (inverse @ z[..., None]).mT / np.square(z).sum(1)[:, None, None]
        return (weights * w) @ self.columns

    @cached_property
    def error(self) -> Floats:
        """(trials,): how far F = 0 is from the target, as a share of the target's size."""
        of_target = self.exponents[..., 0]
        residual, slope = self._combined(np.stack([1 + 0 * of_target, of_target], 1)).swapaxes(0, 1)
        misses = np.abs(residual / slope / (1 + 1 / np.abs(self.values[:, 0])))
        return np.nan_to_num(np.minimum(misses, 1).mean(1), nan=1)

    def step(self, slopes: Floats) -> Floats:
        """The Gauss-Newton step (trials, atoms, constants) for all atoms but the target.

        `slopes` (trials, atoms, constants, rows) are their derivatives by their constants.
        """
        basis, _, z = self._solved
        trials, atoms, count, rows = slopes.shape
        values, own = self.values[:, 1:], self.exponents[..., 1:].swapaxes(1, 2)
        slopes = slopes / self.sizes[:, 1:, None, None]
        shares = slopes / values[:, :, None]
        jacobian = (shares * self._combined(own)[:, :, None]).reshape(trials, -1, rows)
        mixed = self._combined(own * self.exponents[:, None, :, 0]) / self.values[:, :1]
        drift = (shares * mixed[:, :, None]).mean(3).reshape(trials, -1, 1)  # of g·w
        along = (z / np.square(z).sum(1, keepdims=True))[:, None]
        residual, within = along @ basis.mT, jacobian @ basis
        jacobian += ((within @ z[..., None] - drift) * along - within) @ basis.mT
        gram = np.nan_to_num(jacobian @ jacobian.mT, nan=0, posinf=0, neginf=0)
        diagonal = np.einsum("tkk->tk", gram)
        diagonal += DAMPING * diagonal + (diagonal < 1e-200)
        step = -np.linalg.solve(gram, jacobian @ residual.mT).reshape(trials, atoms, 1, count)
        change = np.abs((step @ slopes)[:, :, 0] / (np.abs(values) + 0.3)).mean(2).max(1)
        return np.nan_to_num(step[:, :, 0] / np.maximum(change / LONGEST_STEP, 1)[:, None, None])

    @np.errstate(all="ignore")
    def pruned(self, price: float, floor: float) -> tuple[Floats, Floats]:
        """Backward elimination: the residuals (trials, steps), and the coefficients at each step.

        It starts from the first columns, as many as pay their `price` in the residual's logarithm.
        Residuals below `floor` count as equal. The coefficients are for the atoms' own values.
        """
        _, inverse, z = self._solved
        place, trial = np.arange(z.shape[1]), np.arange(len(z))
        floor *= np.sqrt(self.values.shape[2])
        residuals = np.maximum(np.square(z).cumsum(1) ** -0.5, floor)
        kept = place <= (np.log(residuals) + price * place).argmin(1)[:, None]
        width = kept.sum(1).max()
        kept = kept[:, :width]
        z, inverse = z[:, :width] * kept, inverse[:, :width, :width] * kept[:, None]
        errors, found = [], []
        for _ in range(width - 1):
            w, norm = (inverse @ z[..., None])[..., 0] * kept, np.square(z).sum(1)
            errors.append(np.where(kept.sum(1) > 1, np.maximum(norm**-0.5, floor), np.inf))
            found.append(w / norm[:, None])
            squares = np.einsum("tkj,tkj->tk", inverse, inverse)
            worst = np.where(kept, np.nan_to_num(w * w / squares, nan=0), np.inf).argmin(1)
            kept[trial, worst] = False
            unit = (inverse[trial, worst] / np.sqrt(squares[trial, worst, None]))[..., None]
            for _ in range(2):  # once leaves rounding errors as large as what remains
                z = z - (z[:, None] @ unit * unit)[..., 0]
                inverse = inverse - inverse @ unit * unit.mT
        units = self.lengths * (self.sizes[:, None] ** self.exponents).prod(2)
        return np.stack(errors, 1), np.stack(found, 1) / units[:, None, :width]
