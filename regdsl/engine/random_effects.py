"""Random effects and the between regression, as transformations in front of least squares, and the panel tests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blends import Sparse, fit_any, orthonormal, outside
from regdsl.engine.blocks import ONES, Readable, Rows, Stored
from regdsl.engine.effects import Effects, crosstab, largest_first
from regdsl.engine.indicators import dense
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.removal import Removal, Scaled, Sums, level_sums, lines_times
from regdsl.engine.statistic import Test

_NEARLY_FIXED = 0.999  # a theta beyond which the cross products of a blend would lose digits


class Summed(NamedTuple):
    """A model's columns, with y last, and their sums in one or two sets of effects."""

    rows: Rows
    columns: Sequence[Readable]
    weights: Readable | None
    sets: Sequence[Effects]
    sums: Sums

    def means(self, which: int, shares: Vector | float = 1.0) -> Matrix | Sparse:
        """Levels by columns: a share of the level's mean."""
        return lines_times(self.sums.by_level[which], shares / self.sets[which].totals)

    def between(self, which: int, weights: Vector | None) -> LeastSquares:
        """Least squares on the means of each level."""
        effects, means, blend = self.sets[which], self.means(which), self.sums.blend
        columns, plain = list(self.columns), outside(blend, len(self.columns))
        rounding = 1e-12 * self.sums.spreads / math.sqrt(effects.totals.sum())
        for j, line in zip(plain, dense(means[:, plain]).T, strict=True):
            if columns[j] is not ONES:  # a term that was centred in each group leaves only rounding
                columns[j] = Stored(line * (np.abs(line).max() > rounding[j]))
        if blend:
            columns = blend._replace(factors=[means[:, blend.places]]).into(columns)
        return fit_any(Rows(effects.size), columns, None if weights is None else Stored(weights))


def summed(rows: Rows, columns: Sequence[Readable], weights: Readable | None, sets: Sequence[Effects]) -> Summed:
    return Summed(rows, columns, weights, sets, level_sums(rows, sets, columns, weights))


def swamy_arora(data: Summed, error_variance: float) -> Vector | None:
    """The variances at which each between regression has its expected sum of squares; None with too few levels."""
    count = len(data.sets)
    slopes, excess = np.zeros((count, count)), np.zeros(count)
    for i, effects in enumerate(data.sets):
        fit, totals = data.between(i, effects.totals), effects.totals
        if (df := effects.size - len(fit.x)) < 1:
            return None
        axes = orthonormal(fit)(0, effects.size)
        excess[i] = fit.error_sum - df * error_variance
        slopes[i, i] = totals.sum() - np.square(axes * totals).sum()
        if count == 2:  # unless the panel is balanced, the other effects also move these means
            table = crosstab(effects, data.sets[1 - i], data.weights)
            slopes[i, 1 - i] = (table.power(2).sum(axis=1) / totals).sum() - np.square(axes @ table).sum()
    return np.linalg.solve(slopes, excess)


def shares(effects: Effects, ratio: float) -> Vector:
    """Theta: how much of each level's mean is taken away, when Var(u) is `ratio` times Var(e)."""
    return 1 - 1 / np.sqrt(1 + ratio * effects.totals)


def generalised(data: Summed, ratios: Vector) -> LeastSquares:
    """Least squares on columns so transformed that their errors are independent, with the variance of e."""
    large = largest_first(data.sets)[0]
    groups, theta, blend = data.sets[large], shares(data.sets[large], ratios[large]), data.sums.blend
    if theta.max() > _NEARLY_FIXED:
        blend = None
    if len(data.sets) == 2:
        removal = _two_way(data, large, theta, ratios[1 - large])
        return fit_any(data.rows, removal.net(data.columns, blend), data.weights)
    # Dividing each row by 1 - theta and weighting it back keeps the constant a constant, which the solver likes.
    net = Removal.one_way(groups, data.means(0, theta)).net(data.columns, blend, 1 / (1 - theta))
    columns = [ONES if column is ONES else each for column, each in zip(data.columns, net, strict=True)]
    return fit_any(data.rows, columns, Scaled(data.weights or ONES, groups.codes, np.square(1 - theta)))


def breusch_pagan(pooled: LeastSquares, sets: Sequence[Effects]) -> Test:
    """The LM test of no random effects, in Baltagi and Li's form for unbalanced panels."""
    rows, n = pooled.rows, pooled.rows.size
    sums = level_sums(rows, sets, [Stored(rows.collect(pooled.read, pooled.width))], pooled.weights)
    statistic = 0.0
    for effects, table in zip(sets, sums.by_level, strict=True):
        totals, whole = table[:, 0], effects.totals.sum()
        excess = totals @ totals / (pooled.error_sum / n) - whole
        statistic += excess**2 / (2 * (effects.totals @ effects.totals - whole**2 / n))
    return Test(float(statistic), len(sets))


def hausman(distance: Vector, consistent: Matrix, efficient: Matrix) -> Test:
    """NaN unless the difference of the two covariances is positive definite, by more than rounding."""
    if not len(distance):
        return Test(math.nan, 0)
    units = np.sqrt(consistent.diagonal())
    roots, vectors = np.linalg.eigh(np.nan_to_num((consistent - efficient) / np.outer(units, units)))
    statistic = np.square((distance / units) @ vectors) @ (1 / roots) if roots[0] > 1e-11 else math.nan
    return Test(float(statistic), len(distance))


def _two_way(data: Summed, large: int, theta: Vector, ratio: float) -> Removal:
    """Take theta of the larger set's means away, then whiten what that leaves of the smaller set's effects."""
    groups, periods = data.sets[large], data.sets[1 - large]
    table, twice = crosstab(groups, periods, data.weights), theta * (2 - theta)  # the share that two such steps take
    products = np.diag(periods.totals) - dense(table.T @ lines_times(table, twice / groups.totals))
    sums = dense(data.sums.by_level[1 - large]) - dense(table.T @ data.means(large, twice))
    roots, vectors = np.linalg.eigh(products)
    stretch = np.sqrt(1 + ratio * roots.clip(0))
    taken = vectors @ ((ratio / (stretch * (1 + stretch)))[:, None] * (vectors.T @ sums))
    return Removal([groups, periods], data.means(large, theta), lines_times(table, theta / groups.totals), taken)
