"""What the residuals of a least-squares fit say about it: influential rows, and tests of its assumptions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import ONES, Readable, Step, gather
from regdsl.engine.compression import compress, orthonormalise
from regdsl.engine.least_squares import LeastSquares, solve
from regdsl.engine.moments import moments
from regdsl.engine.orthonormal import Orthonormal, orthonormal
from regdsl.engine.statistic import Test
from regdsl.engine.triangles import triangle, triangle_inverse

_MOST_PRODUCTS = 1500  # in White's test
_MOST_WORK = 5e11  # likewise, as rows times the square of the products
WORST = 4  # rows are listed for each way of being unusual


class Standardised(NamedTuple):
    """The residuals, each times the root of its weight."""

    fit: LeastSquares

    def read(self, start: int, stop: int) -> Vector:
        residuals, weights = self.fit.read(start, stop), self.fit.weights
        return residuals if weights is None else residuals * np.sqrt(weights.read(start, stop))


def influence(fit: LeastSquares, regressors: Orthonormal, start: int, stop: int) -> Matrix:
    """A line each of leverage, internally and externally studentised residuals, and Cook's distance."""
    count, df = len(fit.x), fit.rows.size - len(fit.x)
    leverage, variance = regressors.leverages(start, stop), math.nan if fit.exact else fit.error_sum / df
    room = np.where(leverage < 1 - 1e-10, 1 - leverage, np.nan)  # a row that decides its own fit has no residual
    inner = Standardised(fit).read(start, stop) / np.sqrt(room * variance)
    others = df - inner**2  # is 0 if the other rows fit exactly
    outer = inner * np.sqrt((df - 1) / np.where(others > 1e-13 * df, others, np.nan))
    return np.array([leverage, inner, outer, inner**2 * leverage / (count * room)])


class Unusual(NamedTuple):
    counts: Vector  # of the rows beyond each limit
    rows: Matrix  # the worst of them: a line each of position, size of studentised residual, leverage, Cook's distance


def unusual(fit: LeastSquares, limits: Sequence[float]) -> Unusual:
    """`limits` are for the size of the externally studentised residual, for leverage and for Cook's distance."""
    bounds = np.array(limits)[:, None]
    step = partial(_unusual, partial(influence, fit, orthonormal(fit)), bounds)
    return fit.rows.reduce(step, fit.width + 8, partial(_join_unusual, bounds))


def _unusual(measures: Step[Matrix], limits: Matrix, start: int, stop: int) -> Unusual:
    leverage, inner, outer, distance = measures(start, stop)
    outer = np.where(np.isnan(outer) & (inner**2 > 2), inner * np.inf, outer)
    rows = np.array([np.arange(start, stop), outer, leverage, distance])
    beyond = np.abs(rows[1:]) > limits
    return Unusual(beyond.sum(axis=1), _worst(rows[:, beyond.any(axis=0)], limits))


def _join_unusual(limits: Matrix, a: Unusual, b: Unusual) -> Unusual:
    return Unusual(a.counts + b.counts, _worst(np.hstack([a.rows, b.rows]), limits))


def _worst(rows: Matrix, limits: Matrix) -> Matrix:
    sizes = np.abs(rows[1:])
    ranked = np.argsort(-sizes, axis=1, kind="stable")[:, :WORST]
    return rows[:, np.unique(ranked[np.take_along_axis(sizes, ranked, 1) > limits])]


class Diagnosis(NamedTuple):
    inflation: Vector  # the variance inflation factor of each column but the constant
    breusch_pagan: Test
    white: Test  # its statistic is missing if there are too many products
    reset: Test
    jarque_bera: Test
    breusch_godfrey: Test


def diagnose(fit: LeastSquares, x: Sequence[Readable], y: Readable, categories: Sequence[int | None]) -> Diagnosis:
    """`x` and `y` are the model's independent columns and its outcome; under restrictions, the fit has others.

    Columns with the same number in `categories` are the indicators of one category.
    """
    shape = moments(fit.rows, Standardised(fit))
    normal = Test(fit.rows.size * (shape.skewness**2 / 6 + (shape.kurtosis - 3) ** 2 / 24), 2)
    breusch_pagan, white = _variance_tests(fit, x, categories)
    reset, serial = _mean_tests(fit, y)
    return Diagnosis(_inflation(fit, x), breusch_pagan, white, reset, normal, serial)


def _inflation(fit: LeastSquares, x: Sequence[Readable]) -> Vector:
    root = compress(fit.rows, x, fit.weights).root
    slopes = root[:, [column is not ONES for column in x]]
    if slopes.shape[1] < len(x):
        slopes = slopes[1:]  # centred, since the model has a constant
    return np.square(triangle_inverse(triangle(slopes / np.linalg.norm(slopes, axis=0)))).sum(axis=1)


class _Excess(NamedTuple):
    """Each squared residual over their mean, less 1."""

    fit: LeastSquares

    def read(self, start: int, stop: int) -> Vector:
        return Standardised(self.fit).read(start, stop) ** 2 * (self.fit.rows.size / self.fit.error_sum) - 1


def _variance_tests(fit: LeastSquares, x: Sequence[Readable], categories: Sequence[int | None]) -> tuple[Test, Test]:
    """Breusch-Pagan and White: n R-squared from the squared residuals on the columns, and on their products too."""
    n, excess, slopes = fit.rows.size, _Excess(fit), [j for j, column in enumerate(x) if column is not ONES]
    x, categories = [ONES, *(x[j] for j in slopes)], [None, *(categories[j] for j in slopes)]
    compressed = compress(fit.rows, [*x, excess])
    linear = solve(compressed, fit.rows, x, excess, None)

    def test(share: float, rank: int) -> Test:
        return Test(n * share if 1 < rank < n and linear.y_variation > 1e-20 * n else math.nan, rank - 1)

    breusch_pagan = test(linear.r_squared, len(linear.x))
    sets: dict[int | None, list[int]] = {}
    for j in linear.basis.kept:
        sets.setdefault(categories[j], []).append(j)
    # Column j is multiplied by those from partners[j] on. Products within a category would add nothing.
    continuous = sets.pop(None)
    order, partners = list(continuous), list(range(len(continuous)))
    for members in sets.values():
        order += members
        partners += [len(order)] * len(members)
    count = sum(len(order) - first for first in partners)
    if count == len(order):
        return breusch_pagan, breusch_pagan
    if count > _MOST_PRODUCTS or n * count**2 > _MOST_WORK:
        return breusch_pagan, Test(math.nan, 0)
    # Products of orthonormal columns span the same space as those of the columns themselves, and keep their digits.
    basis, size = orthonormalise(compressed.take(continuous)), len(continuous)
    mix = np.diag(1 / np.linalg.norm(compressed.root[:, order], axis=0))
    mix[:size, :size], centre = basis.whiten, np.pad(basis.centre, (0, len(order) - size))
    step = partial(_products, [x[j] for j in order], centre, mix * compressed.scale, partners, excess)
    gram = fit.rows.reduce(step, count + 2 * len(order) + 4)
    return breusch_pagan, test(*_explained(gram, list(range(count))))


def _products(
    x: Sequence[Readable], centre: Vector, mix: Matrix, partners: list[int], last: Readable, start: int, stop: int
) -> Matrix:
    """Cross products among the products of the columns, and one more column."""
    z = np.dot(mix.T, gather(x, start, stop, centre))
    block = np.empty((sum(len(z) - first for first in partners) + 1, stop - start))
    done = 0
    for line, first in zip(z, partners, strict=True):
        np.multiply(z[first:], line, out=block[done : done + len(z) - first])
        done += len(z) - first
    block[-1] = last.read(start, stop)
    return np.dot(block, block.T)


class _Fitted(NamedTuple):
    fit: LeastSquares
    y: Readable

    def read(self, start: int, stop: int) -> Vector:
        return self.y.read(start, stop) - self.fit.read(start, stop)


def _mean_tests(fit: LeastSquares, y: Readable) -> tuple[Test, Test]:
    """RESET and Breusch-Godfrey: what the fit's square and cube, or the previous residual, add to the regressors."""
    n, df, fitted = fit.rows.size, fit.rows.size - len(fit.x), moments(fit.rows, _Fitted(fit, y))
    centre = fitted.mean if fit.basis.spans_constant else 0.0
    unit = math.hypot(fitted.deviation, fitted.mean - centre)
    unit = unit if unit > 1e-12 * abs(fitted.mean) else math.inf  # a constant fit has no powers to add
    gram, along = fit.rows.reduce(partial(_added_terms, fit, orthonormal(fit), y, centre, unit), fit.width + 8)
    left, size = gram - along.T @ along, gram.trace()
    share, count = _explained(left, [0, 1], size)
    ratio = share / max(1 - share, 1e-16) * (df - count) / count if 0 < count < df else math.nan
    serial = n * _explained(left, [2], size)[0] if df > 1 else math.nan
    return Test(ratio, count, df - count), Test(serial, 1)


def _added_terms(
    fit: LeastSquares, regressors: Orthonormal, y: Readable, centre: float, unit: float, start: int, stop: int
) -> tuple[Matrix, Matrix]:
    """Weighted products of four lines with each other, and with the regressors.

    They are the fit's square and cube, the previous residual and the residual, all of a size near 1.
    """
    before = max(start - 1, 0)
    residuals = fit.read(before, stop)
    fitted = (y.read(before, stop) - residuals - centre) / unit
    residuals = residuals * math.sqrt(fit.total_weight / fit.error_sum)
    roots = np.ones(stop - before) if fit.weights is None else np.sqrt(fit.weights.read(before, stop))
    lines = np.array([fitted**2, fitted**2 * fitted, residuals, residuals]) * roots
    lines[2, 0], lines[2, 1:] = 0.0, lines[3, :-1]
    lines, roots = lines[:, start - before :], roots[start - before :]
    return np.dot(lines, lines.T), regressors.block(start, stop).dot((lines * roots).T)


def _explained(gram: Matrix, columns: Sequence[int], size: float = 0.0) -> tuple[float, int]:
    """The share of the last column's sum of squares that some others explain, and their rank.

    `size` is that of the sums of squares, if the products are what was left of larger ones.
    """
    roots, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)])
    independent = roots > 1e-13 * max(roots[-1], size)
    along = gram[-1, columns] @ vectors[:, independent]
    return float(along**2 @ (1 / roots[independent]) / gram[-1, -1]), int(independent.sum())
