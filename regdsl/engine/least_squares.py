"""The one least-squares solver."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows, gather
from regdsl.engine.compression import Basis, Compressed, compress, orthonormalise
from regdsl.engine.exact import exact_normal_equations
from regdsl.engine.indicators import Family
from regdsl.engine.triangles import triangle

_TRUSTED_INFLATION = 100.0  # up to here the first solution has 13 digits, and the data are read only once
_CHEAP_CELLS = 1_000_000  # for double-double arithmetic


class LeastSquares(NamedTuple):
    """A solved problem. As a Readable, it gives its unweighted residuals."""

    rows: Rows
    x: Sequence[Readable]  # the kept columns
    y: Readable
    weights: Readable | None
    basis: Basis
    y_centre: float
    centred: Vector  # the coefficients of X - centre, in the fit of y - y_centre
    coefficients: Vector  # of the kept columns
    error_sum: float  # e'We
    y_mean: float
    y_variation: float  # the weighted sum of squares about the mean
    total_weight: float
    inflation: float
    family: Family | None = None
    known_inverse: Matrix | None = None  # kept by a loop that fits the same regressors again

    @property
    def trusted(self) -> bool:
        """Whether the first solution needs no refining."""
        return self.inflation < _TRUSTED_INFLATION and self.basis.constant is not None

    @property
    def exact(self) -> bool:
        """Whether the residuals are only rounding."""
        return self.error_sum <= 1e-26 * self.total_sum

    @property
    def total_sum(self) -> float:
        """The sum of squares that R-squared is measured against: about the mean if the terms span a constant."""
        return self.y_variation + (0.0 if self.basis.spans_constant else self.total_weight * self.y_mean**2)

    @property
    def r_squared(self) -> float:
        return max(1 - self.error_sum / self.total_sum, 0.0) if self.total_sum > 0 else math.nan

    @property
    def width(self) -> int:
        """The doubles in a row of `sparse_block`."""
        return len(self.x) + 1 if self.family is None else 2 * len(self.family.others) + 4

    def inverse_root(self) -> Matrix:
        """A with A @ A.T = inv(X'WX)."""
        return self.basis.uncentred(self.basis.whiten)

    def inverse(self) -> Matrix:
        """inv(X'WX)."""
        if self.known_inverse is not None:
            return self.known_inverse
        root = self.inverse_root()
        return root.dot(root.T)

    def block(self, start: int, stop: int) -> tuple[Matrix, Vector]:
        """The centred regressors, a line each, and the residuals."""
        x = gather(self.x, start, stop, self.basis.centre)
        return x, (self.y.read(start, stop) - self.y_centre) - np.dot(self.centred, x)

    def read(self, start: int, stop: int) -> Vector:
        return self.sparse_block(start, stop)[1]

    def sparse_block(self, start: int, stop: int) -> tuple[Any, Vector]:
        """The same as `block`; but with a family of indicators it is sparse, and those are not centred."""
        if self.family is None:
            return self.block(start, stop)
        x = self.family.block(self.x, self.basis.centre, start, stop)
        level = self.y_centre - self.centred @ self.family.offsets(self.basis.centre)
        return x, (self.y.read(start, stop) - level) - self.centred @ x


def least_squares(rows: Rows, x: Sequence[Readable], y: Readable, weights: Readable | None = None) -> LeastSquares:
    return solve(compress(rows, [*x, y], weights), rows, x, y, weights)


def normal_loglik(error_sum: float, size: int) -> float:
    return -size / 2 * (1 + math.log(2 * math.pi * error_sum / size)) if error_sum > 0 else math.nan


def solve(
    compressed: Compressed, rows: Rows, x: Sequence[Readable], y: Readable, weights: Readable | None
) -> LeastSquares:
    """Least squares on columns that are already compressed, with y last."""
    root, scale, _, inflation, whiten = compressed
    target, k = root[:, -1].copy(), len(x)
    y_mean, y_centre = target.item(0) / scale, 0.0
    if whiten is not None:  # the root is triangular already, and its inverse is at hand
        y_centre, target[0] = y_mean, 0.0
        basis, along = compressed.ready_basis(k), target
    else:
        basis = orthonormalise(compressed.take(range(k)))
        regressors, x, k = root[:, basis.kept], [x[j] for j in basis.kept], len(basis.kept)
        if basis.constant is not None:
            y_centre, target[0], regressors[0], regressors[0, basis.constant] = y_mean, 0.0, 0.0, scale
        along = triangle(np.column_stack([regressors, target]))[:, -1]
        # What counts from here on is the inflation of the columns that are kept, as they are centred.
        factors = np.square(regressors).sum(axis=0) * np.square(basis.whiten).sum(axis=1)
        inflation = factors.max(initial=(along @ along) / max(along[k:] @ along[k:], 1e-300))
    centred = basis.whiten.dot(along[:k])
    error_sum, y_variation = along.item(k) ** 2 if k < len(along) else 0.0, float(target[1:].dot(target[1:]))
    fit = LeastSquares(
        rows, x, y, weights, basis, y_centre, centred, _uncentred(basis, centred, y_centre),
        error_sum, y_mean, y_variation, scale * scale, inflation, Family.among(x),
    )  # fmt: skip
    return fit if fit.trusted or k == 0 else _refined(fit)


def orthonormal_regressors(fit: LeastSquares) -> Matrix:
    return fit.basis.whiten.T @ gather(fit.x, 0, fit.rows.size, fit.basis.centre)


def with_outcome(fit: LeastSquares, units: Matrix, y: Readable) -> LeastSquares | None:
    """A trusted, unweighted fit again for another y, from its orthonormal regressors. None if y needs more care."""
    values = y.read(0, fit.rows.size)
    mean = float(np.add.reduce(values)) / len(values)
    deviations = values - mean
    along, variation = units.dot(deviations), float(deviations.dot(deviations))
    error_sum = variation - float(along.dot(along))
    if not 1e-200 < variation < error_sum * _TRUSTED_INFLATION < 1e200:  # a missing value fails this too
        return None
    centred = fit.basis.whiten.dot(along)
    return LeastSquares(
        fit.rows, fit.x, y, None, fit.basis, mean, centred, _uncentred(fit.basis, centred, mean),
        error_sum, mean, variation, fit.total_weight, fit.inflation, None, fit.known_inverse,
    )  # fmt: skip


def _uncentred(basis: Basis, centred: Vector, y_centre: float) -> Vector:
    coefficients = basis.uncentred(centred)
    if basis.constant is not None:
        coefficients[basis.constant] += y_centre
    return coefficients


def _refined(fit: LeastSquares) -> LeastSquares:
    """Correct the solution from its residuals: in doubles if that is enough, and otherwise in double-double."""
    basis = fit.basis
    slope, error_sum = fit.rows.reduce(partial(_normal_equations, fit), fit.width)
    step = basis.whiten @ (slope @ basis.whiten)
    centred = fit.centred + step
    coefficients = _uncentred(basis, centred, fit.y_centre)
    tolerance = 1e-15 * max(fit.rows.size, 10)
    sizes = np.abs(coefficients)
    if fit.rows.size * len(fit.x) > _CHEAP_CELLS:  # here digits far below the standard error are not worth their time
        sizes += np.linalg.norm(fit.inverse_root(), axis=1) * math.sqrt(fit.total_sum / fit.rows.size)
    if (np.abs(basis.uncentred(step)) > tolerance * sizes).any():
        for _ in range(3):
            slope, error_sum = exact_normal_equations(fit.rows, fit.x, fit.y, fit.weights, coefficients)
            if basis.constant is not None:
                slope = slope - basis.centre * slope[basis.constant]
            gain = slope @ basis.whiten
            step = basis.uncentred(basis.whiten @ gain)
            coefficients, error_sum = coefficients + step, max(error_sum - float(gain @ gain), 0.0)
            if (np.abs(step) <= tolerance * np.abs(coefficients)).all():
                break
    return fit._replace(centred=centred, coefficients=coefficients, error_sum=float(error_sum))


def _normal_equations(fit: LeastSquares, start: int, stop: int) -> tuple[Vector, float]:
    x, residuals = fit.sparse_block(start, stop)
    weighted = residuals if fit.weights is None else residuals * fit.weights.read(start, stop)
    slope = x @ weighted
    if fit.family is not None:
        slope -= fit.family.offsets(fit.basis.centre) * weighted.sum()
    return slope, np.dot(residuals, weighted)
