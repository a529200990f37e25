"""Means, spreads and shapes of single columns, and the Durbin-Watson statistic."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Integers, Matrix, Vector, Where
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.groups import Grouping


class Extent(NamedTuple):
    total: float
    weight: float
    minimum: float
    maximum: float

    @property
    def mean(self) -> float:
        return min(max(self.total / self.weight, self.minimum), self.maximum)  # rounding must not move a constant


class Moments(NamedTuple):
    mean: float
    deviation: float  # the weights are taken to sum to n, and the variance divides by n - 1
    skewness: float
    kurtosis: float
    minimum: float
    maximum: float
    cases: int


def extent(rows: Rows, column: Readable, weights: Readable | None = None) -> Extent:
    return rows.reduce(partial(_extent, column, weights), 2, _join_extents)


def moments(rows: Rows, column: Readable, weights: Readable | None = None) -> Moments:
    return group_moments(rows, [column], weights)[0][0]


def group_moments(
    rows: Rows, columns: Sequence[Readable], weights: Readable | None = None, groups: Grouping | None = None
) -> list[list[Moments]]:
    """For each column, those of each group and last those of all the rows. Missing values are left out."""
    if not columns:
        return []
    found = rows.reduce(partial(_block_powers, columns, weights, groups), 4, _joined)
    if groups is not None:
        found = np.dstack([found, _pooled(found.swapaxes(1, 2))])
    *statistics, cases = _moments(found)
    by_column = zip(*(each.tolist() for each in statistics), cases.astype(int).tolist(), strict=True)
    return [list(map(Moments, *column)) for column in by_column]


def durbin_watson(
    rows: Rows, residuals: Readable, weights: Readable | None, places: Callable[[int, int], Where], width: int
) -> float:
    """`places` gives the rows' own numbers: a pair of residuals with a gap between them is skipped."""
    changes, squares = rows.reduce(partial(_successive, residuals, weights, places), width)
    return float(changes / squares) if squares > 0 and changes > 0 else math.nan


def _extent(column: Readable, weights: Readable | None, start: int, stop: int) -> Extent:
    values = column.read(start, stop)
    w = None if weights is None else weights.read(start, stop)
    total, weight = (values.sum(), stop - start) if w is None else (values @ w, w.sum())
    return Extent(float(total), float(weight), float(values.min()), float(values.max()))


def _join_extents(a: Extent, b: Extent) -> Extent:
    return Extent(a.total + b.total, a.weight + b.weight, min(a.minimum, b.minimum), max(a.maximum, b.maximum))


# What is known of a column in a group is nine numbers: its cases, minimum, maximum and a centre near its mean, and
# the weighted sums of the powers 0 to 4 of (x - centre) / (maximum - minimum), which neither overflow nor vanish.
_NOTHING = np.array([0, math.nan, math.nan, math.nan, 0, 0, 0, 0, 0])


def _block_powers(
    columns: Sequence[Readable], weights: Readable | None, groups: Grouping | None, start: int, stop: int
) -> Matrix:
    """The nine numbers, by column, by group."""
    order: Where = slice(None)
    ends = np.array([stop - start])
    if groups is not None:
        codes = groups.codes(start, stop)
        order = np.argsort(codes.astype(np.min_scalar_type(groups.size)), kind="stable")  # narrow ones sort fastest
        ends = np.cumsum(np.bincount(codes, minlength=groups.size))
    w = None if weights is None else weights.read(start, stop)[order]
    return np.stack([_powers(column.read(start, stop)[order], w, ends) for column in columns], axis=1)


def _powers(x: Vector, w: Vector | None, ends: Integers) -> Matrix:
    """The nine numbers for each run of the values."""
    if not (finite := np.isfinite(x)).all():
        known = np.flatnonzero(finite)
        x, w, ends = x[known], None if w is None else w[known], known.searchsorted(ends)
    found = _NOTHING[:, None].repeat(len(ends), axis=1)
    if not len(x):
        return found
    sizes = ends - np.append(0, ends[:-1])
    cases, starts = sizes[sizes > 0], (ends - sizes)[sizes > 0]

    def sums(a: Vector, b: Vector | None) -> Vector:
        if b is not None and len(starts) == 1:
            return np.dot(a, b)[None]
        return np.add.reduceat(a if b is None else a * b, starts)

    def by_row(values: Vector) -> Vector:
        return values if len(starts) == 1 else values.repeat(cases)

    low, high = np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)
    weight = cases if w is None else sums(w, None)
    centre = np.minimum(np.maximum(sums(x, w) / weight, low), high)
    first = x - by_row(centre)
    first *= by_row(1 / _unit(low, high))
    second = first * first
    weighted = second if w is None else second * w
    powers = sums(first, w), sums(weighted, None), sums(weighted, first), sums(weighted, second)
    found[:, sizes > 0] = cases, low, high, centre, weight, *powers
    return found


def _unit(low: Vector, high: Vector) -> Vector:
    return np.maximum(high - low, 1e-300)


def _joined(a: Matrix, b: Matrix) -> Matrix:
    return _pooled(np.stack([a, b], axis=1))


def _pooled(parts: Matrix) -> Matrix:
    """The nine numbers of several sets of rows together, which lie along the second axis."""
    cases, lows, highs, centres, weights, *powers = parts
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    centre = (np.nansum(centres * weights, axis=0) / weights.sum(axis=0)).clip(low, high)
    shift, ratio = np.nan_to_num([centres - centre, highs - lows] / _unit(low, high))
    scales = itertools.accumulate([ratio] * 4, np.multiply)
    sums = _shifted([weights, *map(np.multiply, powers, scales)], shift)
    return np.array([cases.sum(axis=0), low, high, centre, *np.sum(sums, axis=1)])


def _shifted(sums: Sequence[Any], d: Any) -> list[Any]:
    """From the sums of the powers 0 to 4 of x, those of x + d."""
    s0, s1, s2, s3, s4 = sums
    return [
        s0,
        s1 + d * s0,
        s2 + d * (2 * s1 + d * s0),
        s3 + d * (3 * s2 + d * (3 * s1 + d * s0)),
        s4 + d * (4 * s3 + d * (6 * s2 + d * (4 * s1 + d * s0))),
    ]


def _moments(found: Matrix) -> tuple[Matrix, ...]:
    """From the nine numbers, the fields of Moments. What the cases do not determine comes out as 0/0."""
    cases, low, high, centre, *sums = found
    offset = sums[1] / sums[0]  # of the mean from the centre, by rounding
    weight, _, s2, s3, s4 = _shifted(sums, -offset)
    m2, m3, m4 = np.maximum(s2 / weight, 0.0), s3 / weight, s4 / weight
    mean = np.minimum(np.maximum(centre + (high - low) * offset, low), high)
    deviation = (high - low) * np.sqrt(m2 * cases / (cases - 1))
    spread = np.where(m2**2 > 0, m2, np.nan)
    return mean, deviation, m3 / spread**1.5, m4 / spread**2, low, high, cases


def _successive(
    residuals: Readable, weights: Readable | None, places: Callable[[int, int], Where], start: int, stop: int
) -> tuple[float, float]:
    before = max(start - 1, 0)
    values = residuals.read(before, stop)
    if weights is not None:
        values = values * np.sqrt(weights.read(before, stop))
    changes, own = np.diff(values), values[start - before :]
    if not isinstance(numbers := places(before, stop), slice):
        changes = changes[np.diff(numbers) == 1]
    return np.dot(changes, changes), np.dot(own, own)
