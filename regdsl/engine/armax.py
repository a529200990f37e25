"""Conditional least squares for a regression with moving-average errors, and forecasts from an ARIMA model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import scipy

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows, Stored
from regdsl.engine.least_squares import LeastSquares, least_squares, normal_loglik, orthonormal_regressors
from regdsl.engine.optimiser import NoMaximumError, Objective, Point, Settings, maximise
from regdsl.engine.serial import Onward

_OPENING = 10_000  # rows, on which the minima of a series over twice as long are first looked for


class MovingAverage:
    """y = b'x + e + theta'(earlier e), with e = 0 before the first row. The parameters are b and then theta.

    Each error depends on all the earlier rows, so this works on whole columns. The variance is concentrated out.
    """

    def __init__(self, plain: LeastSquares, order: int) -> None:
        """The lines of x are the orthonormal terms of the plain fit, each with a mean square of 1."""
        n = plain.rows.size
        self.x, self.y, self.order = orthonormal_regressors(plain) * math.sqrt(n), plain.y.read(0, n), order
        self.weights = None if plain.weights is None else plain.weights.read(0, n)
        self._scores: tuple[bytes, Matrix] | None = None

    def objective(self, invertible: bool = True) -> Objective:
        """If `invertible`, theta must stay where the errors forget their start."""
        return Objective(partial(self._evaluate, invertible), self._block_scores, Rows(len(self.y)))

    def starts(self) -> list[Vector]:
        """The sum of squares often has several minima. A long series starts from the best of its opening rows'."""
        if not self.order:
            return [self._best_at(np.zeros(0))]
        if len(self.y) <= 2 * _OPENING:
            others = [np.eye(self.order)[0] * first for first in (0.0, -0.7, 0.7)]
            return [self._best_at(theta) for theta in (self._first_guess(), *others)]
        opening = MovingAverage(self._regress(_OPENING, self.x, self.y), self.order)
        starts, minima = opening.starts(), []
        for start in starts:
            with suppress(NoMaximumError):
                minima.append(maximise(opening.objective(), start, Settings(40, gradient=1e-2)).params)
        distinct = {tuple(each[-self.order :].round(1)): each[-self.order :] for each in minima or starts}
        return [min(map(self._best_at, distinct.values()), key=self.variance)]

    def edge(self, starts: Sequence[Vector]) -> tuple[Vector, Matrix]:
        """The least sum of squares if MA roots may lie on the unit circle, and the restrictions that hold them there.

        The region is a box in the reflection coefficients. Each restriction is r and then q, for r'theta = q.
        """
        count = len(self.x)

        def loss(reflections: Vector) -> tuple[float, Vector]:
            theta, steps = _from_reflections(reflections), np.eye(self.order)  # theta is linear in each reflection
            point = self._evaluate(False, self._best_at(theta), False)
            slopes = np.array([_from_reflections(reflections + step) - theta for step in steps])
            return -point.loglik, -slopes @ point.gradient[count:]

        search = partial(scipy.optimize.minimize, loss, jac=True, bounds=[(-1, 1)] * self.order, tol=1e-13)
        best = min((search(_reflections(start[count:])) for start in starts), key=lambda found: found.fun).x
        # Up to the last reflection of 1 or -1, they make the factor that has all the unit roots.
        held = int((np.flatnonzero(np.abs(best) == 1) + 1).max(initial=0))
        factor, powers = np.append(1.0, _from_reflections(best[:held])), np.eye(held, self.order + 1)
        for j in range(held, self.order + 1):  # what is left of z^j after division by that factor
            powers[:, j] = -powers[:, j - held : j] @ factor[:-1] / factor[-1]
        return self._best_at(_from_reflections(best)), np.column_stack([powers[:, 1:], -powers[:, 0]])

    def errors(self, params: Vector) -> Vector:
        return inverse_filter(params[len(self.x) :], self.y - params[: len(self.x)] @ self.x)

    def variance(self, params: Vector) -> float:
        errors = self.errors(params)
        return float(errors @ self._weighted(errors)) / len(errors)

    def _first_guess(self) -> Vector:
        """Hannan and Rissanen's theta, which takes the errors from a long autoregression."""
        n = len(self.y)
        lags = min(self.order + int(math.log(n) ** 2 / 4), n // 4)
        rough = self._regress(n, self.x, self.y, _lagged(self.errors(self._best_at(np.zeros(0))), lags)).read(0, n)
        fit = self._regress(n, self.x, self.y, _lagged(rough, self.order))
        theta: Vector = np.bincount(fit.basis.kept, fit.coefficients, len(self.x) + self.order)[len(self.x) :]
        while smallest_root(theta) < 1.01:
            theta *= 0.95 ** np.arange(1, self.order + 1)
        return theta

    def _best_at(self, theta: Vector) -> Vector:
        if not len(self.x):
            return theta
        fit = self._regress(len(self.y), inverse_filter(theta, self.x), inverse_filter(theta, self.y))
        return np.append(np.bincount(fit.basis.kept, fit.coefficients, len(self.x)), theta)

    def _regress(self, size: int, x: Matrix, y: Vector, more: Sequence[Readable] = ()) -> LeastSquares:
        weights = None if self.weights is None else Stored(self.weights)
        return least_squares(Rows(size), [*map(Stored, x), *more], Stored(y), weights)

    def _weighted(self, values: Matrix) -> Matrix:
        return values if self.weights is None else values * self.weights

    def _evaluate(self, invertible: bool, params: Vector, exact: bool) -> Point:
        count, n, theta = len(self.x), len(self.y), params[len(self.x) :]
        if invertible and smallest_root(theta) < 1:
            return Point(math.nan, np.zeros(len(params)))
        weighted = self._weighted(errors := self.errors(params))
        if not 0 < (variance := float(errors @ weighted) / n) < math.inf:
            return Point(math.nan, np.zeros(len(params)))
        slopes = self._slopes(theta, errors)
        gradient, hessian = slopes @ weighted / variance, None
        if exact:
            # A second derivative is a lagged slope filtered again, and filtering e backwards does that for them all.
            back, bend = inverse_filter(theta, weighted[::-1])[::-1].copy(), np.zeros((len(params), len(params)))
            for lag in range(1, self.order + 1):
                bend[:, count + lag - 1] = slopes[:, :-lag] @ back[lag:]
            squares = self._weighted(slopes) @ slopes.T + bend + bend.T
            hessian = 2 / n * np.outer(gradient, gradient) - squares / variance
        return Point(normal_loglik(variance * n, n), gradient, hessian)

    def _block_scores(self, params: Vector, start: int, stop: int) -> Matrix:
        if (found := self._scores) is None or found[0] != params.tobytes():
            errors = self.errors(params)
            scores = self._slopes(params[len(self.x) :], errors) * (self._weighted(errors) / self.variance(params))
            found = self._scores = params.tobytes(), scores
        return found[1][:, start:stop].copy()

    def _slopes(self, theta: Vector, errors: Vector) -> Matrix:
        """Minus the derivatives of the errors, a line for each parameter."""
        slopes = np.zeros((len(self.x) + self.order, len(errors)))
        slopes[: len(self.x)], filtered = inverse_filter(theta, self.x), inverse_filter(theta, errors)
        for lag in range(1, self.order + 1):
            slopes[len(self.x) + lag - 1, lag:] = filtered[:-lag]
        return slopes


def inverse_filter(coefficients: Vector, values: Matrix) -> Matrix:
    """Along the last axis, the z for which z + coefficients'(earlier z) gives the values."""
    if not len(coefficients) or not values.size:
        return values
    band = np.empty((values.shape[-1], len(coefficients) + 1))
    band[:] = np.append(1.0, coefficients)
    found: Matrix = scipy.linalg.lapack.dtbtrs(band.T, np.atleast_2d(values).T, uplo="L", diag="U")[0]
    return found.T.reshape(values.shape)


def smallest_root(coefficients: Vector) -> float:
    """The least modulus of a root of 1 + c1 z + c2 z^2 + ..."""
    return 1 / largest if (largest := float(np.abs(np.roots([1.0, *coefficients])).max(initial=0.0))) else math.inf


def _lagged(values: Vector, lags: int) -> list[Readable]:
    padded = Stored(np.pad(values, (lags, 0)))
    return [Onward(padded, lags - lag) for lag in range(1, lags + 1)]


def _from_reflections(reflections: Vector) -> Vector:
    """Levinson's recursion. The coefficients are invertible just when each reflection lies between -1 and 1."""
    theta = np.zeros(0)
    for last in reflections:
        theta = np.append(theta + last * theta[::-1], last)
    return theta


def _reflections(theta: Vector) -> Vector:
    found = np.empty(len(theta))
    for j in reversed(range(len(theta))):
        found[j] = last = theta[j]
        theta = (theta[:j] - last * theta[:j][::-1]) / (1 - last**2)
    return found


def forecasts(
    ar: Vector, differences: int, ma: Vector, levels: Vector, errors: Vector, drift: Vector
) -> tuple[Vector, Vector]:
    """The next levels, one for each b'x in `drift`, and their standard errors for an error variance of 1."""
    steps, lagged = len(drift), np.append(1.0, -ar)
    for _ in range(differences):
        lagged = np.convolve(lagged, [1.0, -1.0])
    known = np.zeros(steps + len(lagged) + len(ma))
    known[:steps] = drift
    for weights, past in ((-lagged[1:], levels), (ma, errors)):  # what the last levels and errors still contribute
        for step in range(len(weights)):
            known[step] += weights[step:] @ past[::-1][: len(weights) - step]
    shock = np.concatenate([[1.0], ma, np.zeros(steps)])
    path, responses = inverse_filter(lagged[1:], np.array([known[:steps], shock[:steps]]))
    return path, np.sqrt(np.cumsum(responses**2))
