"""Tail probabilities, intervals and Wald statistics. `df` of None means the large-sample law."""

import math

import numpy as np

from regdsl import special
from regdsl.arrays import Matrix, Vector
from regdsl.engine.tails import f_tail, t_bound
from regdsl.engine.triangles import triangle_inverse


def two_sided_p(statistics: Vector, df: float | None) -> Vector:
    if df is None:
        return 2 * special.ndtr(-np.abs(statistics))
    return np.vectorize(lambda t: f_tail(t * t, 1, df), otypes=[float])(statistics)


def critical_value(level: float, df: float | None) -> float:
    """The multiple of a standard error that gives a two-sided interval."""
    return float(special.ndtri((1 + level) / 2)) if df is None else t_bound(1 - level, df)


def chi_squared_p(statistic: float, count: float) -> float:
    return float(special.chdtrc(count, max(statistic, 0.0)))


def wald_statistic(distance: Vector, covariance: Matrix) -> float:
    """d' inv(V) d, or NaN if V is singular to rounding, as it is with fewer clusters than restrictions."""
    variances = covariance.diagonal()
    if not len(distance) or not (variances > 0).all() or not np.isfinite(covariance).all():
        return math.nan
    units = np.sqrt(variances)
    scaled = covariance / units / units[:, None]
    try:
        inverse = triangle_inverse(np.linalg.cholesky(scaled).T)
    except np.linalg.LinAlgError:
        return math.nan
    condition = np.vdot(inverse, inverse) * np.abs(scaled).sum(axis=0).max()
    return float(np.square((distance / units) @ inverse).sum()) if condition < 1e13 else math.nan
