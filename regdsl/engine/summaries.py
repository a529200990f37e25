"""What describes a column beyond its moments: quantiles, counts, a density and a box."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.groups import Grouping

_GRID = 1024
_FINEST_GRID = 2**18


class Independence(NamedTuple):
    statistic: float
    df: int
    expected: Matrix


def quantiles(values: Vector, shares: Vector, weights: Vector | None = None) -> Vector:
    """By linear interpolation. A weight counts as that many copies of its row, once the weights sum to n."""
    if weights is None:
        ordered = np.sort(values)  # quicker than selecting several ranks
        places = shares * (len(values) - 1)
        below, above = ordered[np.floor(places).astype(np.intp)], ordered[np.ceil(places).astype(np.intp)]
        return below + (places % 1) * (above - below)
    order = np.argsort(values)
    ordered, ends = values[order], np.cumsum(weights[order]) * (len(values) / weights.sum())
    # The rows lie end to end, each as long as its weight, and a quantile is the mean over a stretch of length 1.
    found = []
    for start in shares * (len(values) - 1):
        first, last = np.searchsorted(ends, [start, start + 1])
        overlaps = np.diff(ends[first : last + 1].clip(max=start + 1), prepend=start)
        found.append(np.average(ordered[first : last + 1], weights=overlaps))
    return np.array(found)


def box(values: Vector) -> tuple[list[float], Vector]:
    """The whiskers' ends around the quartiles, and the values more than 1.5 IQR outside the box."""
    first, median, third = quantiles(values, np.array([0.25, 0.5, 0.75])).tolist()
    within = (values >= first - 1.5 * (third - first)) & (values <= third + 1.5 * (third - first))
    inner = values[within]
    return [min(float(inner.min()), first), first, median, third, max(float(inner.max()), third)], values[~within]


def bandwidth(values: Vector) -> float:
    """Silverman's rule: 0.9 times the smaller of the standard deviation and IQR/1.34, over the fifth root of n."""
    first, third = quantiles(values, np.array([0.25, 0.75]))
    return float(0.9 * min(values.std(ddof=1), (third - first) / 1.34 or math.inf) * len(values) ** -0.2)


def kernel_density(values: Vector, width: float) -> tuple[Vector, Vector]:
    """A Gaussian kernel estimate on a grid, from counts that are shared between neighbouring grid points."""
    ordered = np.sort(values)
    # Far-flung values would make one grid too coarse, so each cluster of values gets its own.
    gaps = np.flatnonzero(np.diff(ordered) > 8 * width)
    gaps = np.sort(gaps[np.argsort(ordered[gaps] - ordered[gaps + 1])[:_GRID]]) + 1
    parts = [_smoothed(part, width, 16 if len(gaps) else _GRID) for part in np.split(ordered, gaps)]
    grid, counts = np.concatenate(parts, axis=1)
    return grid, counts / len(values)


def _smoothed(ordered: Vector, width: float, least: int) -> Matrix:
    low, high = ordered[0] - 4 * width, ordered[-1] + 4 * width
    count = int(min(max(least, 10 * (high - low) / width), _FINEST_GRID))
    grid, step = np.linspace(low, high, count, retstep=True)
    places = (ordered - low) / step
    left = places.astype(np.intp).clip(0, count - 2)
    counts = np.bincount(left, 1 - (places - left), count) + np.bincount(left + 1, places - left, count)
    reach = min(int(4 * width / step), (count - 1) // 2)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * (step / width)) ** 2)
    return np.array([grid, np.convolve(counts, kernel / (kernel.sum() * step), "same")])


def cross_counts(rows: Rows, down: Grouping, across: Grouping | None = None, weights: Readable | None = None) -> Matrix:
    """The rows, or their weights, in each cell. With no `across`, there is one column."""
    return rows.reduce(partial(_cell_counts, down, across, weights), 4).reshape(down.size, -1).astype(float)


def _cell_counts(down: Grouping, across: Grouping | None, weights: Readable | None, start: int, stop: int) -> Vector:
    cells, count = down.codes(start, stop), down.size
    if across is not None:
        cells, count = cells * across.size + across.codes(start, stop), count * across.size
    return np.bincount(cells, None if weights is None else weights.read(start, stop), count)


def independence(counts: Matrix) -> Independence:
    """Pearson's chi-squared, with no continuity correction."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    df = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return Independence(float(((counts - expected) ** 2 / expected).sum()), df, expected)
