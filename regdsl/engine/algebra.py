"""Matrix algebra that the units of the data do not mislead, and cross products by blocks of rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.indicators import Lines, dense, line_products

_SINGULAR = 1e14  # a condition number at which rounding alone could have made the inverse
_PLAINLY_REGULAR = 1e8
_BALANCING_SWEEPS = 12  # each halves the logarithm of the imbalance


def cross_products(
    rows: Rows, left: Sequence[Readable], right: Sequence[Readable], weights: Readable | None = None
) -> Matrix:
    """L'WR. Pass one list as both sides for a result that is exactly symmetric."""
    first = Lines.of(left)
    second = first if right is left else Lines.of(right)
    products = dense(rows.reduce(partial(_cross_block, first, second, weights), first.width + second.width))
    return (products + products.T) / 2 if left is right else products


def inverse(values: Matrix) -> Matrix | None:
    """None if the matrix is singular to rounding, in whatever units its rows and columns are."""
    result, condition = _inverse_and_condition(values)
    if not condition < _PLAINLY_REGULAR:
        down, across = _balance(values)
        result, condition = _inverse_and_condition(values * down[:, None] * across)
        result = result * across[:, None] * down
    if not condition < _SINGULAR:
        return None
    return (result + result.T) / 2 if np.array_equal(values, values.T) else result


def rank(values: Matrix) -> int:
    return len(_full_rank_factors(values)[1])


def pseudo_inverse(values: Matrix) -> Matrix:
    """Moore and Penrose's. With A = BC, both of full rank, it is that of C times that of B."""
    left, right = _full_rank_factors(values)
    return _left_inverse(right.T).T @ _left_inverse(left)


def is_symmetric(values: Matrix) -> bool:
    units = np.sqrt(np.abs(values.diagonal()))
    slack = 1e-7 * (np.outer(units, units) + np.abs(values)) + _rounding(values) * np.abs(values).max()
    return bool((np.abs(values - values.T) <= slack).all())


def eigensystem(symmetric: Matrix) -> tuple[Vector, Matrix]:
    """The eigenvalues, largest first, and their vectors in columns, each with its largest element positive."""
    roots, vectors = _in_mixed_units(symmetric) or np.linalg.eigh(symmetric)
    vectors = vectors * np.sign(vectors[np.abs(vectors).round(12).argmax(axis=0), np.arange(len(roots))])
    return roots[::-1], vectors[:, ::-1]


def symmetric_power(symmetric: Matrix, power: float) -> Matrix | None:
    """None unless the matrix is positive definite, or for a positive power semidefinite."""
    roots, vectors = eigensystem(symmetric)
    if roots[-1] < -roots[0] / _SINGULAR * len(roots) or (power < 0 and (roots[-1] <= 0 or inverse(symmetric) is None)):
        return None
    result: Matrix = (vectors * roots.clip(min=0) ** power) @ vectors.T
    return (result + result.T) / 2


def _in_mixed_units(symmetric: Matrix) -> tuple[Vector, Matrix] | None:
    """The eigensystem of a semidefinite matrix whose diagonal varies so much that only Jacobi's method keeps digits."""
    diagonal = symmetric.diagonal()
    if diagonal.min() < 0 or diagonal.max() <= 1e6 * diagonal.min():
        return None
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    roots, vectors = np.linalg.eigh(symmetric / np.outer(units, units))
    if roots[0] < -(noise := roots[-1] / _SINGULAR):
        return None
    half = (vectors * np.sqrt(np.where(roots > noise, roots, 0.0))).T * units
    sizes, _, vectors, (scale, unscale, *_), *_ = scipy.linalg.lapack.dgejsv(half, joba=0, jobu=3)
    return np.square(sizes[::-1] * (scale / unscale)), vectors[:, ::-1]


def _full_rank_factors(values: Matrix) -> tuple[Matrix, Matrix]:
    """Two matrices whose product this is. The rank is judged once rows and columns are of a size."""
    down, across = _balance(values)
    left, sizes, right = np.linalg.svd(values * down[:, None] * across, full_matrices=False)
    kept = sizes > sizes[0] * max(1 / _SINGULAR, _rounding(values))
    return left[:, kept] * sizes[kept] / down[:, None], right[kept] / across


def _left_inverse(tall: Matrix) -> Matrix:
    """With the largest rows first, and pivoted columns, QR keeps the digits of the small rows too."""
    rows = np.argsort(-np.linalg.norm(tall, axis=1))
    q, r, columns = scipy.linalg.qr(tall[rows], mode="economic", pivoting=True)
    return np.asarray(scipy.linalg.solve_triangular(r, q.T)[columns.argsort()][:, rows.argsort()])


def _rounding(values: Matrix) -> float:
    """The share of the largest singular value below which another is only rounding error."""
    return float(max(values.shape) * np.finfo(float).eps)


def _cross_block(left: Lines, right: Lines, weights: Readable | None, start: int, stop: int) -> Any:
    first = left.block(start, stop)
    second = first if right is left else right.block(start, stop)
    return line_products(first, second if weights is None else second * weights.read(start, stop))


def _inverse_and_condition(values: Matrix) -> tuple[Matrix, float]:
    try:
        result = np.linalg.inv(values)
    except np.linalg.LinAlgError:
        return values, np.inf
    return result, float(np.abs(values).sum(axis=0).max() * np.abs(result).sum(axis=0).max())


def _balance(values: Matrix) -> tuple[Vector, Vector]:
    """Powers of two for the rows and the columns that bring the largest element of each near 1."""
    sizes = np.abs(values)
    down, across = np.ones(len(sizes)), np.ones(sizes.shape[1])
    if len(down) == len(across) and (diagonal := sizes.diagonal()).all():  # this alone settles a cross-product matrix
        down, across = _inverse_root(diagonal), _inverse_root(diagonal)
    for _ in range(_BALANCING_SWEEPS):
        scaled = sizes * down[:, None] * across
        down, across = down * _inverse_root(scaled.max(axis=1)), across * _inverse_root(scaled.max(axis=0))
    return down, across


def _inverse_root(sizes: Vector) -> Vector:
    return np.ldexp(1.0, -(np.frexp(sizes)[1] // 2))
