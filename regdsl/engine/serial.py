"""Serial correlation: Newey and West's covariance, correlograms and the Dickey-Fuller test."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Matrix, Vector, Where
from regdsl.columns import row_numbers
from regdsl.engine.blends import Sparse
from regdsl.engine.blocks import ONES, Readable, Rows, Step
from regdsl.engine.covariance import orthonormal_scores, sparse_scores, transformed
from regdsl.engine.least_squares import LeastSquares, least_squares
from regdsl.engine.moments import extent
from regdsl.engine.statistic import Test

# MacKinnon (2010): the 1%, 5% and 10% points as cubics in 1/n, with a constant and then with a trend too.
_CRITICAL = (
    ((-3.43035, -6.5393, -16.786, -79.433), (-2.86154, -2.8903, -4.234, -40.04), (-2.56677, -1.5384, -2.809, 0.0)),
    (
        (-3.95877, -9.0531, -28.428, -134.155),
        (-3.41049, -4.3904, -9.036, -45.374),
        (-3.12705, -2.5856, -3.925, -22.38),
    ),
)
# MacKinnon (1994): the normal quantile of p, as a polynomial from a least t to a middle one, and another up to a most.
_P_VALUES = (
    ((-18.83, -1.61, 2.74), (2.1659, 1.4412, 0.038269), (1.7339, 0.93202, -0.12745, -0.010368)),
    ((-16.18, -2.89, 0.7), (3.2512, 1.6047, 0.049588), (2.5261, 0.61654, -0.37956, -0.060285)),
)


class Onward(NamedTuple):
    """A column from some rows on."""

    column: Readable
    offset: int

    def read(self, start: int, stop: int) -> Vector:
        return self.column.read(start + self.offset, stop + self.offset)


class Changes(NamedTuple):
    """The first differences of a column, of which there is one fewer."""

    column: Readable

    def read(self, start: int, stop: int) -> Vector:
        values = self.column.read(start, stop + 1)
        return values[1:] - values[:-1]


class _Trend:
    def read(self, start: int, stop: int) -> Vector:
        return np.arange(start, stop, dtype=float)


def newey_west(fit: LeastSquares, lags: int, places: Step[Where]) -> Matrix:
    """The covariance in the fit's orthonormal basis. `places` gives the rows' own numbers, which must rise."""
    if 2 * lags < len(fit.x) and (sparse := sparse_scores(fit)):
        half = fit.rows.reduce(partial(_weighted_pairs, sparse[0], places, lags + 1), fit.width + 2 * lags).toarray()
        return transformed(sparse[1], half + half.T)
    scores, bread = orthonormal_scores(fit)
    meat = fit.rows.reduce(partial(_windows, scores, places, lags + 1, fit.rows.size), 4 * len(fit.x))
    return transformed(bread, meat)


def autocorrelations(rows: Rows, column: Readable, lags: int) -> Vector:
    """At lags 1 on. They are NaN if the column is constant."""
    whole = extent(rows, column)
    unit = (whole.maximum - whole.minimum) or 1.0
    sums = rows.reduce(partial(_lagged_products, column, whole.mean, unit, lags), 4 + lags // 50)
    return sums[1:] / sums[0]


def partial_autocorrelations(correlations: Vector) -> Vector:
    """The last coefficient of each Yule-Walker autoregression, by Durbin and Levinson's recursion."""
    found, coefficients, variance = np.empty(len(correlations)), np.zeros(0), 1.0
    for lag, correlation in enumerate(correlations):
        found[lag] = last = (correlation - coefficients[::-1] @ correlations[:lag]) / variance
        coefficients, variance = np.append(coefficients - last * coefficients[::-1], last), variance * (1 - last**2)
    return found


def ljung_box(correlations: Vector, size: int) -> list[Test]:
    """Up to each lag."""
    statistics = size * (size + 2.0) * np.cumsum(correlations**2 / (size - 1 - np.arange(len(correlations))))
    return [Test(statistic, lag) for lag, statistic in enumerate(statistics.tolist(), 1)]


def dickey_fuller(rows: Rows, column: Readable, lags: int, trend: bool) -> LeastSquares:
    """The change on a constant, the level before it, perhaps a trend, and earlier changes, in that order."""
    changes = [Onward(Changes(column), lags - lag) for lag in range(lags + 1)]
    x: list[Readable] = [ONES, Onward(column, lags), *[_Trend()] * trend, *changes[1:]]
    return least_squares(rows._replace(size=rows.size - lags - 1), x, changes[0])


def dickey_fuller_points(size: int, trend: bool) -> list[float]:
    """The critical values at 1%, 5% and 10%."""
    return [float(np.polyval(point[::-1], 1 / size)) for point in _CRITICAL[trend]]


def dickey_fuller_p(statistic: float, trend: bool) -> float:
    (least, middle, most), lower, upper = _P_VALUES[trend]
    if not least <= statistic <= most:
        return float(statistic > most)
    return float(scipy.special.ndtr(np.polyval((lower if statistic <= middle else upper)[::-1], statistic)))


def _windows(scores: Step[Matrix], places: Step[Where], width: int, size: int, start: int, stop: int) -> Matrix:
    """Bartlett's weights are the overlaps of a moving window, so the meat is the mean square of the windows' sums.

    A block takes the windows that end from its first row's time until the next block's.
    """
    first = max(start - width, 0)
    block, time = scores(first, stop), row_numbers(places(first, stop))
    end = row_numbers(places(stop, stop + 1))[0] if stop < size else time[-1] + width
    running = np.zeros((len(block), len(time) + 1))
    np.cumsum(block, axis=1, out=running[:, 1:])
    if first == start - width and time[-1] - time[0] == len(time) - 1 and end == time[-1] + 1:
        sums = running[:, width + 1 :] - running[:, 1:-width]
    else:  # a window's sum changes only when a row enters or leaves it
        events = np.union1d(time, time + width)
        events = events[(events >= time[start - first]) & (events < end)]
        entered, left = np.searchsorted(time, events, "right"), np.searchsorted(time, events - width, "right")
        sums = (running[:, entered] - running[:, left]) * np.sqrt(np.diff(events, append=end))
    return np.dot(sums, sums.T) / width


def _weighted_pairs(scores: Step[Sparse], places: Step[Where], width: int, start: int, stop: int) -> Sparse:
    """Half of the meat from sparse scores: each row of the block, times itself and the rows before it."""
    first = max(start - width, 0)
    block, time = scores(first, stop), row_numbers(places(first, stop))
    bands = [(1 - (time[lag:] - time[:-lag]) / width).clip(0) for lag in range(1, min(width, len(time)))]
    weights = scipy.sparse.diags_array([np.full(len(time), 0.5), *bands], offsets=range(len(bands) + 1), format="csc")
    return block @ weights[:, start - first :] @ block[:, start - first :].T


def _lagged_products(column: Readable, mean: float, unit: float, lags: int, start: int, stop: int) -> Vector:
    first = max(start - lags, 0)
    values = np.pad((column.read(first, stop) - mean) / unit, (lags - start + first, 0))
    return np.correlate(values, values[lags:], "valid")[::-1]
