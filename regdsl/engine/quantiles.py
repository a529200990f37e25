"""Quantile regression: exact on any number of rows, though only those near the fit are ever held together.

This is Portnoy and Koenker's preprocessing. A pilot fit on some of the rows shows which lie well above or well below
the solution. Each of those two sets acts as a single row, their sum, so long as none of its rows changes side,
and that is checked afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from regdsl import progress
from regdsl.arrays import Mask, Matrix, Vector
from regdsl.engine.blocks import ONES, Readable
from regdsl.engine.covariance import around, scaled_meat, transformed
from regdsl.engine.groups import Grouping
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.orthonormal import Orthonormal, orthonormal
from regdsl.engine.simplex import minimise
from regdsl.memory import require_memory

_JITTER = 1e-13  # of each outcome's size: it breaks ties, which would stall the simplex, and is taken out at the end
_HEAD = 1001


class Problem(NamedTuple):
    """Its coefficients b belong to the orthonormal regressors z, in the fit of y less `fit.y_centre`."""

    fit: LeastSquares  # for its rows and columns
    z: Orthonormal  # scaled to a mean square of 1
    combinations: Matrix  # which make z from the fit's centred columns
    weights: Readable
    share: float
    y_size: float  # a typical distance from the centre

    @property
    def root(self) -> Matrix:
        """From b to the coefficients of the kept columns."""
        return self.fit.basis.uncentred(self.combinations)

    def residuals(self, b: Vector) -> Readable:
        return self.fit._replace(centred=self.combinations @ b)

    def weights_in(self, start: int, stop: int) -> Vector:
        """Their mean is 1."""
        return self.weights.read(start, stop) * (self.fit.rows.size / self.fit.total_weight)

    def coefficients(self, b: Vector) -> Vector:
        """Those of the kept columns. What is only rounding is 0, as tied data often make it."""
        found, noise = self.root @ b, 1e-14 * np.abs(self.root).sum(axis=1) * np.abs(b).max()
        if self.fit.basis.constant is not None:
            found[self.fit.basis.constant] += self.fit.y_centre
        return np.where(np.abs(found) > noise, found, 0.0)


class _Held(NamedTuple):
    """Some rows as the simplex takes them, each times its weight."""

    z: Any  # sparse with a large category
    y: Matrix  # a line each of the residuals with their jitter, that jitter, and the most that it could be

    @staticmethod
    def joined(parts: Sequence[_Held]) -> _Held:
        z, y = zip(*parts, strict=True)
        return _Held(np.hstack(z) if isinstance(z[0], np.ndarray) else scipy.sparse.hstack(z, "csc"), np.hstack(y))

    def chosen(self, mask: Mask) -> _Held:
        return self if mask.all() else _Held(self.z[:, mask], self.y[:, mask])

    def distances(self) -> Vector:
        """A row that few others resemble has an uncertain fit, so its distance is in units of its own size."""
        return np.abs(self.y[0]) / np.sqrt((self.z * self.z).sum(axis=0))  # missing in a row of no weight

    def crossed_by(self, step: Vector) -> Mask:
        return np.sign(self.y[0]) * (self.y[0] - step @ self.z) < -self.y[2]

    def near(self, reach: float, trials: list[Vector]) -> Mask:
        return np.any([self.distances() <= reach, *map(self.crossed_by, trials)], axis=0)


def problem(solved: LeastSquares, share: float) -> Problem:
    """The same columns and weights. The least-squares estimates are no start, since one outlier can ruin them."""
    head = np.sort(solved.y.read(0, min(solved.rows.size, _HEAD)))
    centre = 0.0 if solved.basis.constant is None else float(head[int(share * len(head))])
    distances = np.sort(np.abs(head[head != centre] - centre))
    size = float(distances[len(distances) // 2]) if len(distances) else abs(centre) or 1.0
    z, scale = orthonormal(solved), math.sqrt(solved.total_weight)
    z = z._replace(whiten=z.whiten * scale, heights=z.heights * scale)
    return Problem(solved._replace(y_centre=centre), z, z.combinations(solved), solved.weights or ONES, share, size)


def solve(posed: Problem, start: Vector | None = None) -> tuple[Vector, bool]:
    """The minimiser, and whether the rows decide all of it. A `start` should be a fit to much the same rows."""
    rows, count, width = posed.fit.rows, len(posed.fit.x), 2 * posed.fit.width + 4
    n, b = rows.size, np.zeros(count) if start is None else start
    # The rows in the pilot, and about as many near the fit.
    wanted = max((count * n) ** (2 / 3), 20 * count / min(posed.share, 1 - posed.share), 1000)
    if 2 * wanted < n:
        pilot = _Held.joined(rows.reduce(partial(_pilot_rows, posed, b, wanted / n), width))
        if start is None:
            b = minimise(pilot.z, pilot.y[0], posed.share).through(pilot.y[0])
            pilot.y[0] -= b @ pilot.z
        distances = np.sort(pilot.distances())
    trials: list[Vector] = []  # steps that moved some rows across the fit, which are held apart from then on
    with progress.task("Finding the quantile") as advance:
        while True:
            reach = math.inf
            if 2 * wanted < n:
                reach = distances[min(int(len(distances) * wanted / n) + count, len(distances) - 1)]
            require_memory(2 * width * (n if reach == math.inf else wanted), "this quantile regression")
            near, sums = rows.reduce(partial(_split, posed, b, reach, trials), width)
            z, (residuals, jitter, _) = _Held.joined([*near, sums.chosen(sums.y[0] != 0)])
            vertex = minimise(z, residuals, posed.share)
            step = vertex.through(residuals)
            check = partial(_count_crossed, posed, b, reach, trials, step)
            if reach == math.inf or not (crossed := rows.reduce(check, width)):
                return b + vertex.through(residuals - jitter), bool((vertex.rows >= 0).all())
            wanted, trials = (wanted, [*trials, step]) if crossed < wanted / 4 and len(trials) < 4 else (2 * wanted, [])
            advance(1)


def _uniform(start: int, stop: int) -> Vector:
    """A number from 0 to 1 for each row, which follows no pattern and does not depend on the blocks."""
    numbers = np.arange(start + 1, stop + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    numbers ^= numbers >> np.uint64(31)
    numbers *= np.uint64(0xBF58476D1CE4E5B9)
    return (numbers >> np.uint64(11)).astype(np.int64) * 2.0**-53


def _block(posed: Problem, b: Vector, start: int, stop: int) -> _Held:
    weights = posed.weights_in(start, stop)
    z, y = posed.z.block(start, stop, weights), (posed.fit.y.read(start, stop) - posed.fit.y_centre) * weights
    most = _JITTER * (np.abs(y) + posed.y_size * weights)
    jitter = most * (_uniform(start, stop) - 0.5)
    return _Held(z, np.array([y - z.T.dot(b) + jitter, jitter, most]))


def _pilot_rows(posed: Problem, b: Vector, fraction: float, start: int, stop: int) -> list[_Held]:
    n = posed.fit.rows.size
    drawn = (_uniform(start + n, stop + n) < fraction) & (posed.weights_in(start, stop) > 0)
    return [_block(posed, b, start, stop).chosen(drawn)]


def _split(posed: Problem, b: Vector, reach: float, trials: list[Vector], *rows: int) -> tuple[list[_Held], _Held]:
    """The rows near the fit, and the sums of those far below it and of those far above."""
    held = _block(posed, b, *rows)
    near = held.near(reach, trials)
    sets = 1.0 * np.array([~near & (held.y[0] < 0), ~near & (held.y[0] > 0)])
    return [held.chosen(near)], _Held(held.z.dot(sets.T), held.y.dot(sets.T))


def _count_crossed(posed: Problem, b: Vector, reach: float, trials: list[Vector], step: Vector, *rows: int) -> int:
    held = _block(posed, b, *rows)
    return int(np.count_nonzero(~held.chosen(held.crossed_by(step)).near(reach, trials)))


def residuals_of(posed: Problem, b: Vector) -> Vector:
    require_memory(4 * posed.fit.rows.size, "the residuals of this quantile regression")
    return posed.fit.rows.collect(posed.residuals(b).read, posed.fit.width)


def check_loss(residuals: Vector, share: float, weights: Vector | None) -> float:
    losses = np.maximum(share * residuals, (share - 1) * residuals)
    return float(losses.sum() if weights is None else losses @ weights)


def kernel_covariance(posed: Problem, b: Vector, residuals: Vector, clusters: Sequence[Grouping]) -> Matrix:
    """Powell's sandwich, with a normal kernel and Hall and Sheather's bandwidth."""
    n, share, inverse = len(residuals), posed.share, scipy.special.ndtri
    at = inverse(share)
    gap = (inverse(0.975) ** 2 * 1.5 * math.exp(-at * at) / (2 * math.pi) / (2 * at * at + 1) / n) ** (1 / 3)
    while gap >= min(share, 1 - share):
        gap /= 2
    first, third = np.interp([(n - 1) / 4, 3 * (n - 1) / 4], np.arange(n), np.sort(residuals))
    deviation, rounding = float(residuals.std(ddof=1)), 10 * _JITTER * posed.y_size
    if deviation <= rounding:
        return np.zeros((len(b), len(b)))
    spread = min(deviation, (third - first) / 1.34) if third - first > rounding else deviation
    width = (inverse(share + gap) - inverse(share - gap)) * spread
    meat, errors = partial(scaled_meat, posed.fit, posed.z), posed.residuals(b)
    bread = np.linalg.inv(meat(partial(_root_density, posed, errors, width))(None))
    if clusters:
        return around(bread, meat(partial(_scores, posed, errors)), posed.fit.rows, clusters)
    squares = n * np.eye(len(b)) if posed.weights is ONES else meat(posed.weights_in)(None)
    return share * (1 - share) * transformed(bread, squares)


def _root_density(posed: Problem, errors: Readable, width: float, start: int, stop: int) -> Vector:
    density = np.exp(-0.5 * np.minimum((errors.read(start, stop) / width) ** 2, 1000))
    return np.sqrt(density * posed.weights_in(start, stop) / (width * math.sqrt(2 * math.pi)))


def _scores(posed: Problem, errors: Readable, start: int, stop: int) -> Vector:
    """A row that the fit passes through counts as below it."""
    rounding = 2 * _JITTER * (np.abs(posed.fit.y.read(start, stop) - posed.fit.y_centre) + posed.y_size)
    return (posed.share - (errors.read(start, stop) < rounding)) * posed.weights_in(start, stop)
