"""Nonlinear least squares: Gauss-Newton steps within a trust region, on a triangle that stands for all the rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.compression import MOST_INFLATION
from regdsl.engine.optimiser import Iteration, NoMaximumError, Settings
from regdsl.engine.triangles import triangle

_EPSILON = float(np.finfo(float).eps)
_SINGULAR = 1e-12  # a singular value of the derivatives, once each has length 1
_NO_GAIN = 1e-17  # the share of the error sum that a step would take off, at which to stop
_CLOSE_ENOUGH = 1e-6  # the squared distance to the minimum, in standard errors, where rounding allows no less
_CRAWL = 30  # steps, after which bolder ones are tried; taken sooner, they can jump to another local minimum
_PATIENCE = 8  # steps in a row that are lost in rounding


class Curve(NamedTuple):
    rows: Rows
    linearised: Callable[[Vector, int, int], Matrix]  # a line for each derivative, and last the fitted values
    width: int
    y: Readable
    weights: Readable | None

    def block(self, params: Vector, start: int, stop: int) -> tuple[Matrix, float]:
        """The derivatives and then the residuals, a line each, and y'y; all are weighted."""
        lines, y = self.linearised(params, start, stop), self.y.read(start, stop)
        np.subtract(y, lines[-1], out=lines[-1])
        if self.weights is not None:
            roots = np.sqrt(self.weights.read(start, stop))
            lines, y = lines * roots, y * roots
        return lines, float(np.dot(y, y))

    def scores(self, params: Vector, whiten: Matrix, start: int, stop: int) -> Matrix:
        """Those of the derivatives times `whiten`: squaring nearly dependent ones would lose digits."""
        lines = self.block(params, start, stop)[0]
        scores: Matrix = np.dot(whiten.T, lines[:-1]) * lines[-1]
        return scores


class Local(NamedTuple):
    """The problem made linear at some parameters: a step d leaves the residuals `target - root @ d`, and the rest."""

    params: Vector
    root: Matrix
    target: Vector
    error_sum: float  # infinite where the function or a derivative has no value
    gain: float  # what a full step would take off the error sum
    noise: float  # the length of the residuals' rounding errors
    lengths: Vector  # of the derivatives
    flat: Matrix  # a row for each direction, in those lengths, that changes no fitted value
    delicate: bool  # whether the derivatives are so nearly dependent as to call for QR

    @property
    def blur(self) -> float:
        """The rounding error of the error sum."""
        return 4 * self.noise * math.sqrt(self.error_sum)


class Minimum(NamedTuple):
    local: Local
    converged: bool  # false if the iterations ran out, or were leading nowhere
    trace: list[Iteration]


def least_squares_curve(curve: Curve, start: Vector, settings: Settings, unconverged: bool = False) -> Minimum:
    """Raises NoMaximumError, also when the iterations run out, unless `unconverged`.

    No one shape of trust region suits all functions, so if one leads nowhere the next starts afresh.
    """
    failures, unfinished = [], []
    with np.errstate(all="ignore"), progress.task("Fitting") as advance:
        first = _local(curve, start)
        if first.error_sum == math.inf:
            raise NoMaximumError("start", start, np.zeros(len(start)))
        reach = math.sqrt(first.error_sum) / first.lengths
        for units in (np.where(start, np.abs(start), reach), np.ones(len(start)), reach):
            try:
                found = _descend(curve, first, np.where(units > 0, units, 1.0), settings, advance)
            except NoMaximumError as failure:
                failures.append(failure)
                continue
            if found.converged or (unconverged and len(found.trace) > settings.most):
                return found
            unfinished.append(found)
            failures.append(NoMaximumError("stuck", found.local.params, (found.local.params - start) * first.lengths))
    if unconverged and unfinished:
        return unfinished[0]
    raise failures[0]


def _descend(curve: Curve, here: Local, units: Vector, settings: Settings, advance: progress.Advance) -> Minimum:
    start, radius, idle = here.params, 1.0, 0
    trace = [Iteration("Start", here.error_sum, _distance(curve, here))]
    while not _arrived(here, trace, settings) and idle < _PATIENCE:
        if len(trace) > settings.most or _is_drifting(here, trace):
            return Minimum(here, False, trace)
        advance(1)
        step, full = _step(here, units, radius)
        moved = here.root @ step
        expected, length = float(moved @ (2 * here.target - moved)), float(np.linalg.norm(step / units))
        trial = _local(curve, here.params + step, here.delicate)
        if expected > here.blur:
            if len(trace) > _CRAWL and here.error_sum - 0.75 * expected < trial.error_sum < math.inf:
                # In a curved valley a long step climbs the wall, and a short one more comes back to the floor.
                mended = _local(curve, trial.params + _step(trial, units, length / 4)[0], here.delicate)
                trial = mended if mended.error_sum < trial.error_sum else trial
            ratio, idle = (here.error_sum - trial.error_sum) / expected, 0
        else:  # the error sum cannot show so small a gain, but the gradient can
            ratio = float(trial.error_sum <= here.error_sum + here.blur and trial.gain < here.gain)
            idle += not (ratio and trial.gain < 0.95 * here.gain)
        radius = length / 4 if ratio < 0.25 else max(radius, 2 * length) if ratio > 0.75 else radius
        if ratio > 1e-4:
            here = trial
            trace.append(Iteration("Gauss-Newton" if full else "Damped", here.error_sum, _distance(curve, here)))
    if idle >= _PATIENCE and trace[-1].decrement > _CLOSE_ENOUGH and here.gain > (1e3 * here.noise) ** 2:
        raise NoMaximumError("stuck", here.params, (here.params - start) / units)
    if len(here.flat):
        raise NoMaximumError("flat", here.params, np.linalg.norm(here.flat, axis=0))
    if (lost := here.lengths * np.maximum(np.abs(here.params), units) < 100 * here.noise).any():
        raise NoMaximumError("runs off", here.params, 1.0 * lost)  # to where it moves the fit less than rounding does
    return Minimum(here, True, trace)


def _is_drifting(here: Local, trace: list[Iteration]) -> bool:
    """At this pace, the gain that the derivatives promise would take a thousand times as long."""
    if len(trace) < 2 * _CRAWL or here.gain < 1e6 * here.blur:
        return False
    return trace[-_CRAWL].loglik - here.error_sum < here.gain / 1000


def _distance(curve: Curve, here: Local) -> float:
    return here.gain * curve.rows.size / here.error_sum if here.error_sum else 0.0


def _arrived(here: Local, trace: list[Iteration], settings: Settings) -> bool:
    enough = max((settings.function or _NO_GAIN) * here.error_sum, (here.noise / 4) ** 2)
    return here.gain <= enough or trace[-1].decrement <= (settings.gradient or 0.0)


def _step(here: Local, units: Vector, radius: float) -> tuple[Vector, bool]:
    """The best step that is no longer than the radius, in these units, and whether that is the full step."""
    if not len(here.flat):
        step = np.linalg.solve(here.root, here.target)
        if np.linalg.norm(step / units) <= radius:
            return step, True
    left, sizes, right = np.linalg.svd(here.root * units)
    sizes[len(sizes) - len(here.flat) :] = 0.0
    pull, damping = sizes * (here.target @ left), 1e-300
    for _ in range(50):  # Newton's method on the reciprocal of the length rises to the answer from below
        parts = pull / (sizes**2 + damping)
        if not 1.01 * radius < (length := np.linalg.norm(parts)):
            break
        rise = (length / radius - 1) / ((parts / length) ** 2 / (sizes**2 + damping)).sum()
        damping += rise if math.isfinite(rise) else np.abs(pull).max() / radius
    return units * (parts @ right), False


def _local(curve: Curve, params: Vector, by_qr: bool = False) -> Local:
    """From the cross products while that loses few digits, and otherwise by QR."""
    count, reduced = len(params), partial(curve.rows.reduce, width=curve.width)
    if by_qr:
        found, y_squares = reduced(partial(_triangle, curve, params), combine=_stacked)
    else:
        products, y_squares = reduced(partial(_products, curve, params))
        try:
            found = np.linalg.cholesky(products).T if np.isfinite(products).all() else products
        except np.linalg.LinAlgError:
            return _local(curve, params, by_qr=True)
    error_sum = float(found[:, -1] @ found[:, -1])
    root, target = found[:count, :count], found[:count, -1]
    lengths = np.linalg.norm(root, axis=0)
    if not math.isfinite(error_sum + lengths.sum()):
        return Local(params, root, target, math.inf, math.inf, 0.0, lengths, np.empty((0, count)), False)
    noise = _EPSILON * (math.sqrt(y_squares) + math.sqrt(error_sum) + float(lengths @ np.abs(params)))
    lengths = np.where(lengths > 1e-150, lengths, 1.0)
    left, sizes, right = np.linalg.svd(root / lengths)
    if (delicate := sizes[-1] ** 2 < 1 / MOST_INFLATION) and not by_qr:
        return _local(curve, params, by_qr=True)
    along, flat = (target @ left)[sizes > _SINGULAR], right[sizes <= _SINGULAR]
    return Local(params, root, target, error_sum, float(along @ along), noise, lengths, flat, delicate)


def _products(curve: Curve, params: Vector, start: int, stop: int) -> tuple[Matrix, float]:
    lines, y_squares = curve.block(params, start, stop)
    return np.dot(lines, lines.T), y_squares


def _triangle(curve: Curve, params: Vector, start: int, stop: int) -> tuple[Matrix, float]:
    lines, y_squares = curve.block(params, start, stop)
    return triangle(lines.T), y_squares


def _stacked(a: tuple[Matrix, float], b: tuple[Matrix, float]) -> tuple[Matrix, float]:
    return triangle(np.vstack([a[0], b[0]])), a[1] + b[1]
