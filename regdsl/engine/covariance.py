"""Sandwich covariances: each is a function of the rows' scores and a bread."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.blocks import Rows, Step
from regdsl.engine.compression import MOST_INFLATION
from regdsl.engine.groups import Grouping, crossed, group_sums
from regdsl.engine.indicators import indicators, product
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.orthonormal import Orthonormal, orthonormal
from regdsl.engine.triangles import triangle_inverse
from regdsl.errors import Error

Meat = Callable[[Grouping | None], Matrix]  # the outer products of the scores, or of their sums within clusters

_CANCELLED = 1e-11  # a robust variance, beside the classical one, that is only rounding


def sandwich(rows: Rows, scores: Step[Matrix], bread: Matrix, clusters: Sequence[Grouping] = ()) -> Matrix:
    """bread @ S'S @ bread.T, where `scores` gives a line per parameter."""
    return around(bread, partial(_meat, rows, scores, bread.shape[1]), rows, clusters)


def scaled_meat(fit: LeastSquares, regressors: Orthonormal, factors: Step[Vector]) -> Meat:
    """That of scores which are the fit's orthonormal regressors, times a factor for each row."""
    scores = partial(_scaled, regressors, factors)
    return partial(_meat if fit.family is None else _sparse_meat, fit.rows, scores, fit.width)


def around(bread: Matrix, meat: Meat, rows: Rows, clusters: Sequence[Grouping]) -> Matrix:
    """Each clustering brings its G/(G-1), and what two of them share is counted once."""

    def clustered(groups: Grouping) -> Matrix:
        return meat(groups) * (groups.size / (groups.size - 1))

    total = clustered(clusters[0]) if clusters else meat(None)
    if len(clusters) == 2:
        total += clustered(clusters[1]) - clustered(crossed(rows, *clusters))
    return transformed(bread, total)


def transformed(change: Matrix, covariance: Matrix) -> Matrix:
    """change @ covariance @ change.T, exactly symmetric."""
    both = product(change, product(change, covariance).T)
    return (both + both.T) / 2


def robust_covariance(root: Matrix, middle: Matrix, classical: Vector | float) -> Matrix:
    """root @ middle @ root.T, where `classical` is the diagonal that the middle would have if it were not robust.

    Scores cancel where one cluster or row alone decides a coefficient, and what is left is no standard error. Such a
    variance is marked here, and in `middle` too.
    """
    covariance, sizes = transformed(root, middle), (np.square(root) * classical).sum(axis=1)
    if len(lost := _cancelled(covariance, sizes)):
        covariance[lost, lost] = -1e-30 * sizes[lost]  # as good as 0 in VARB, and with no root
        lost = _cancelled(middle, classical)
        middle[lost, lost] = math.nan
    return covariance


def robust_middle(fit: LeastSquares, leverage_power: int = 0, clusters: Sequence[Grouping] = ()) -> Matrix:
    """White's covariance in the orthonormal basis, with no factor; squared residuals are over (1-h)^leverage_power."""
    if found := sparse_scores(fit, leverage_power):
        return around(found[1], partial(_sparse_meat, fit.rows, found[0], fit.width), fit.rows, clusters)
    return sandwich(fit.rows, *orthonormal_scores(fit, leverage_power), clusters)


def orthonormal_scores(fit: LeastSquares, leverage_power: int = 0) -> tuple[Step[Matrix], Matrix]:
    """The scores, and the bread that takes them to the fit's orthonormal basis."""
    # Squaring the scores of nearly dependent columns would lose digits, so those are made orthonormal first.
    whitened = leverage_power > 0 or fit.inflation > MOST_INFLATION
    return partial(_scores, fit, whitened, leverage_power), np.eye(len(fit.x)) if whitened else fit.basis.whiten.T


def sparse_scores(fit: LeastSquares, leverage_power: int = 0) -> tuple[Step[Any], Matrix] | None:
    """The same as sparse arrays, if the fit has a large category."""
    if fit.family is None:
        return None
    regressors = orthonormal(fit)
    bread = product(triangle_inverse(fit.basis.whiten), regressors.combinations(fit))
    return partial(_scaled, regressors, partial(_weighted_residuals, fit, regressors, leverage_power)), bread


def _cancelled(robust: Matrix, classical: Vector | float) -> Integers:
    return np.flatnonzero(np.abs(robust.diagonal()) < _CANCELLED * classical)


def _scores(fit: LeastSquares, whitened: bool, leverage_power: int, start: int, stop: int) -> Matrix:
    x, residuals = fit.block(start, stop)
    weights = 1.0 if fit.weights is None else fit.weights.read(start, stop)
    if whitened:
        x = np.dot(fit.basis.whiten.T, x)
    if leverage_power:
        residuals = residuals * _enlargement(weights * np.einsum("kr,kr->r", x, x), leverage_power)
    x *= residuals * weights
    return x


def _weighted_residuals(fit: LeastSquares, regressors: Orthonormal, leverage_power: int, *rows: int) -> Vector:
    factors = fit.read(*rows) * (1.0 if fit.weights is None else fit.weights.read(*rows))
    return factors * _enlargement(regressors.leverages(*rows), leverage_power) if leverage_power else factors


def _scaled(regressors: Orthonormal, factors: Step[Vector], start: int, stop: int) -> Any:
    return regressors.block(start, stop, factors(start, stop))


def _enlargement(leverages: Vector, power: int) -> Vector:
    """What Hc2 and Hc3 multiply the residuals by."""
    if leverages.max() > 1 - 1e-10:
        message = "Hc2 and Hc3 are not defined here, because one row alone decides a coefficient"
        raise Error(message, "use Hetero, or leave out the term that marks a single row")
    return (1 - leverages) ** (-power / 2)


def _meat(rows: Rows, scores: Step[Matrix], width: int, groups: Grouping | None) -> Matrix:
    if groups is None:
        return rows.reduce(partial(_outer_products, scores), width)
    sums = group_sums(rows, scores, width, groups)
    return sums @ sums.T


def _sparse_meat(rows: Rows, scores: Step[Any], width: int, groups: Grouping | None) -> Matrix:
    if groups is None:
        return rows.reduce(partial(_outer_products, scores), width).toarray()
    sums = rows.reduce(partial(_cluster_sums, scores, groups), width)
    return (sums @ sums.T).toarray()


def _outer_products(scores: Step[Any], start: int, stop: int) -> Any:
    block = scores(start, stop)
    return block.dot(block.T)


def _cluster_sums(scores: Step[Any], groups: Grouping, start: int, stop: int) -> Any:
    return scores(start, stop) @ indicators(groups.codes(start, stop), groups.size)
