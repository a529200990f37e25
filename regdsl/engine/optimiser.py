"""The one likelihood optimiser: Newton's method, with cheaper steps first where the Hessian is dear.

Every test is free of the parameters' units. A small gradient is not enough for convergence, since it is also small
on a slope that levels off for ever: the Hessian must be negative definite, and must have stopped changing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows, one_blas_thread
from regdsl.engine.groups import Grouping
from regdsl.engine.triangles import triangle_inverse

_SINGULAR = 1e-13  # an eigenvalue of the Hessian, once that has a unit diagonal
_SETTLED = 0.1  # the relative change of the Hessian over a step
_ROUNDING = 1e-13  # of a log likelihood
_NOISE = 1e-6  # the same, at the worst, where its terms cancel
_HANDOVER = 1e-2  # the decrement at which cheap steps give way to Newton's
_FEW = 100  # parameters; with fewer, a Hessian costs little more than a gradient


class Point(NamedTuple):
    """The objective at some parameters; those of blocks add up. Outside its domain, `loglik` is NaN or infinite."""

    loglik: float
    gradient: Vector
    hessian: Matrix | None = None


class Objective(NamedTuple):
    evaluate: Callable[[Vector, bool], Point]  # of the parameters, and whether the Hessian is wanted
    scores: Callable[[Vector, int, int], Matrix]  # of rows start..stop: a line per parameter, weighted; it must pickle
    rows: Rows  # the independent units
    weights: Readable | None = None  # of the units, as they are in the scores
    pilot: Objective | None = None  # the same on a few of the rows, which give a start and a first Hessian
    meat: Callable[[Vector, Grouping | None], Matrix] | None = None  # of a sandwich, where `scores` is a slow way to it


class Settings(NamedTuple):
    most: int = 500  # iterations
    gradient: float | None = None  # converged when the decrement, g' inv(-H) g, is below this
    function: float | None = None  # or when the relative change of the objective is below this
    algorithm: str | None = None  # Newton, BFGS or BHHH; Newton's steps always finish
    label: str = "Maximising"


class Iteration(NamedTuple):
    method: str
    loglik: float
    decrement: float


class Maximum(NamedTuple):
    params: Vector
    loglik: float
    inverse: Matrix | None  # of minus the Hessian; None if that is not positive definite, and then not converged
    converged: bool  # false only if the iterations ran out
    trace: list[Iteration]  # the start, and each point after it


class NoMaximumError(Exception):
    """`direction` has an entry for each parameter: how far it moves along the way in which the trouble lies."""

    def __init__(self, cause: Literal["start", "runs off", "flat", "stuck"], params: Vector, direction: Vector) -> None:
        super().__init__(cause)
        self.cause, self.params, self.direction = cause, params, direction


def maximise(objective: Objective, start: Vector, settings: Settings = Settings()) -> Maximum:  # noqa: B008
    """Raises NoMaximumError, unless it converges or runs out of iterations."""
    with np.errstate(all="ignore"), one_blas_thread(), progress.task(settings.label) as advance:
        start, inverse = _piloted(objective, start, settings)
        algorithm = settings.algorithm or ("BFGS" if inverse is not None and len(start) >= _FEW else "Newton")
        if algorithm == "Newton" and inverse is not None:
            point = objective.evaluate(start, False)._replace(hessian=np.linalg.inv(-inverse))
        else:
            point = objective.evaluate(start, algorithm == "Newton")
        climb = _Climb(objective, start, point, settings, advance)
        if algorithm != "Newton":
            climb.cheaply(algorithm, inverse)
        return climb.by_newton()


def _piloted(objective: Objective, start: Vector, settings: Settings) -> tuple[Vector, Matrix | None]:
    """The pilot's maximum, if it has one, and what it suggests for the inverse of minus the Hessian there."""
    if (pilot := objective.pilot) is not None:
        with suppress(NoMaximumError):
            rough = maximise(pilot, start, Settings(40, gradient=1e-2, label=settings.label))
            if rough.converged and rough.inverse is not None:
                return rough.params, rough.inverse * (pilot.rows.size / objective.rows.size)
    return np.array(start, dtype=float), None


def outer_products(objective: Objective, params: Vector) -> Matrix:
    """The BHHH estimate of minus the Hessian."""
    return objective.rows.reduce(partial(_outer_products, objective.scores, objective.weights, params), len(params))


def inverse_of(information: Matrix) -> Matrix | None:
    """The inverse of a matrix that is positive definite beyond rounding, whatever its units; otherwise None."""
    root = _inverse_root(information)
    return None if root is None else root.T @ root


class _Climb:
    def __init__(
        self, objective: Objective, start: Vector, point: Point, settings: Settings, advance: progress.Advance
    ):
        self.objective, self.settings, self.advance = objective, settings, advance
        self.start, self.first = start, abs(point.loglik)
        self.trace: list[Iteration] = []
        if not _usable(point):
            raise NoMaximumError("start", start, np.zeros(len(start)))
        self.move(start, point)

    def move(self, params: Vector, point: Point) -> None:
        self.params, self.point, size = params, point, abs(point.loglik)
        # A gain that does not matter. A function of one's own may be on any scale.
        self.negligible = max(1e-10 * min(1.0, max(self.first, size)), 1e-12 * size)

    def cheaply(self, algorithm: str, inverse: Matrix | None) -> None:
        while len(self.trace) < min(self.settings.most, 200 + 2 * len(self.params)):
            if inverse is None or algorithm == "BHHH":
                inverse = _made_definite(outer_products(self.objective, self.params), self.point)
            before, step = (self.params, self.point), inverse @ self.point.gradient
            decrement = float(step @ self.point.gradient)
            if not decrement > _HANDOVER or not self._search(step, False):
                break
            self.trace.append(Iteration(algorithm, before[1].loglik, decrement))
            moved, turned = self.params - before[0], before[1].gradient - self.point.gradient
            if (bend := moved @ turned) > 0:
                back = inverse @ turned
                inverse = inverse + np.outer(moved, moved * (1 + turned @ back / bend) - back) / bend
                inverse -= np.outer(back, moved) / bend
        self.point = self.objective.evaluate(self.params, True)

    def by_newton(self) -> Maximum:
        earlier: Matrix | None = None  # the root before the last step
        idle = 0  # steps in a row that had nothing to gain
        stride, drift = np.zeros(len(self.params)), None  # the last step; one as long as the last, for less gain
        while True:
            loglik, gradient, hessian = self.point
            assert hessian is not None
            if (root := _inverse_root(-hessian)) is None and not _usable(self.point):
                raise NoMaximumError("stuck", self.params, self.params - self.start)
            step = _made_definite(-hessian, self.point) @ gradient if root is None else root.dot(gradient).dot(root)
            decrement = float(step.dot(gradient))
            self.trace.append(Iteration("Newton", loglik, decrement))
            idle = idle + 1 if decrement <= self.negligible else 0
            if root is not None and earlier is not None and self._converged(root, earlier, idle):
                return Maximum(self.params + step, loglik + decrement / 2, root.T @ root, True, self.trace)
            if len(self.trace) > self.settings.most:
                return Maximum(self.params, loglik, inverse_of(-hessian), False, self.trace)
            if root is not None and earlier is not None and decrement < 1e5 * self.negligible:
                kept_on = 0.8 < (step @ hessian @ stride) / (stride @ hessian @ stride) < 1.25
                drift = step if kept_on and decrement < 0.6 * self.trace[-2].decrement else drift
            earlier, stride = root, step
            if idle and root is None and self._leave_saddle(hessian):
                idle = 0
            elif idle > 4 or not self._search(step, True):
                raise self._failure(drift, idle > 0)

    def _converged(self, root: Matrix, earlier: Matrix, idle: int) -> bool:
        (_, before, previous), (_, loglik, decrement) = self.trace[-2:]
        gradient, function = self.settings.gradient, self.settings.function
        asked = (gradient is not None and decrement <= gradient) or (
            function is not None and abs(loglik - before) <= function * abs(loglik)
        )
        if not (asked or decrement <= 1e3 * self.negligible):
            return False
        # A Hessian that changes in any direction changes its determinant, which is the product of its pivots.
        changes = 2 * np.abs(np.log(root.diagonal() / earlier.diagonal()))
        # The last step is taken unseen, so it must be too short to alter the Hessian.
        unseen = changes.max(initial=0) ** 2 * decrement <= 1e-12 * previous and gradient is None
        return changes.sum() < _SETTLED and (asked or unseen or idle > 1)

    def _search(self, step: Vector, exact: bool) -> bool:
        """Move along a direction of ascent, if any length of it gains."""
        self.advance(1)
        loglik, slope, length = self.point.loglik, float(step.dot(self.point.gradient)), 1.0
        slack = max(_ROUNDING * abs(loglik), self.negligible if slope <= self.negligible else 0.0)
        for _ in range(80):
            trial = self.objective.evaluate(self.params + length * step, exact and length == 1)
            gain = trial.loglik - loglik if _usable(trial) else -math.inf
            if gain >= 1e-4 * length * slope - (slack if length == 1 else 0.0):
                break
            if length == 1 and max(slope, -gain) < _NOISE * abs(loglik) and abs(step @ trial.gradient) < slope / 4:
                break  # the sum is too noisy to show the gain, but the slope has gone
            length *= min(max(length * slope / (2 * (length * slope - gain)), 0.1 if gain > -math.inf else 0.2), 0.5)
            if not length * slope > _ROUNDING * abs(loglik) / 100:
                return False
        else:
            return False
        # Far from the maximum, where the slope has hardly eased, longer steps save many iterations.
        far = slope > 1e10 * self.negligible
        while far and 1 <= length < 1e15 and step.dot(trial.gradient) > slope / 3 / length**2:
            further = self.objective.evaluate(self.params + 2 * length * step, False)
            if not (_usable(further) and further.loglik > trial.loglik + 1e8 * self.negligible):
                break
            trial, length = further, 2 * length
        params = self.params + length * step
        self.move(params, self.objective.evaluate(params, True) if exact and trial.hessian is None else trial)
        return True

    def _leave_saddle(self, hessian: Matrix) -> bool:
        units, roots, vectors = _spectrum(-hessian, self.point)
        if roots[0] < -1e-7:
            for length in (sign * 10.0**-power for power in range(8) for sign in (1, -1)):
                params = self.params + length * vectors[:, 0] / units
                if self._gain(params) > self.negligible:
                    self.move(params, self.objective.evaluate(params, True))
                    return True
        return False

    def _gain(self, params: Vector) -> float:
        return self.objective.evaluate(params, False).loglik - self.point.loglik

    def _failure(self, drift: Vector | None, level: bool) -> NoMaximumError:
        """Tell a slope that levels off, which falls only on the way back, from a ridge that is level both ways."""
        if level and drift is not None:
            return NoMaximumError("runs off", self.params, drift)
        assert self.point.hessian is not None
        units, roots, vectors = _spectrum(-self.point.hessian, self.point)
        travel, weak = (self.params - self.start) * units, vectors[:, roots <= max(1e3 * _SINGULAR, roots[0])]
        slack = 1e4 * self.negligible
        for way in (weak @ (weak.T @ travel) / units, self.params - self.start):
            if self._gain(self.params + way) > -slack and not self._gain(self.params - way) > -slack:
                return NoMaximumError("runs off", self.params, way)
        if level:
            return NoMaximumError("flat", self.params, weak @ np.linspace(1, 2, weak.shape[1]) / units)
        return NoMaximumError("stuck", self.params, self.params - self.start)


def _usable(point: Point) -> bool:
    loglik, gradient, hessian = point
    return math.isfinite(loglik + sum(gradient.tolist()) + (0.0 if hessian is None else hessian.sum()))


def _inverse_root(information: Matrix) -> Matrix | None:
    """R, where R'R is the inverse. Neither step pivots, so the units do not matter."""
    try:
        upper = triangle_inverse(np.linalg.cholesky(information).T)
    except np.linalg.LinAlgError:
        return None
    inflation = np.vecdot(upper, upper).dot(information.diagonal() + 1e-277)  # a smaller entry is losing its digits
    return upper.T if inflation * _SINGULAR < 1 else None


def _spectrum(information: Matrix, point: Point) -> tuple[Vector, Vector, Matrix]:
    """Units for the parameters, and the eigenvalues and eigenvectors in those units."""
    units, slopes = np.sqrt(np.abs(information.diagonal())), np.abs(point.gradient) / math.sqrt(abs(point.loglik) or 1)
    units = np.where(units > 1e-15 * slopes + 1e-145, units, np.where(slopes > 1e-145, slopes, 1.0))
    roots, vectors = np.linalg.eigh(np.nan_to_num(information / units / units[:, None]))
    return units, roots, vectors


def _made_definite(information: Matrix, point: Point) -> Matrix:
    """An inverse that gives a step uphill, whichever way the surface bends."""
    units, roots, vectors = _spectrum(information, point)
    vectors = vectors / units[:, None]
    inverse: Matrix = (vectors / np.maximum(np.abs(roots), 1e-10)) @ vectors.T
    return inverse


def _outer_products(
    scores: Callable[[Vector, int, int], Matrix], weights: Readable | None, params: Vector, start: int, stop: int
) -> Matrix:
    block = scores(params, start, stop)
    if weights is not None:
        block = block / np.sqrt(weights.read(start, stop))
    return np.dot(block, block.T)
