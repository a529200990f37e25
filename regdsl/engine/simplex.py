"""The exact minimiser of a sum of check losses.

An interior-point method comes near it, and a simplex method that takes the best step along each edge ends on it.
The regressors `x` have a line each and should be near orthonormal; with a large category they are a sparse array.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.indicators import dense
from regdsl.errors import Error

_MOST_INTERIOR_STEPS = 40
_SIGNS = np.array([[1.0], [-1.0]])


class Vertex(NamedTuple):
    """A fit through as many rows as it has coefficients."""

    rows: Integers  # -1 stands for a coefficient that no row decides, and that stays 0
    edges: Matrix  # edge j moves the fit by 1 in row `rows[j]`, and not at all in the others

    def through(self, y: Vector) -> Vector:
        """The coefficients that fit these values exactly in its rows."""
        return np.where(self.rows >= 0, y[self.rows], 0.0) @ self.edges


def minimise(x: Any, y: Vector, share: float) -> Vertex:
    """`corner` has the regressors of the vertex's rows, `sides` each residual's sign, and `pull` the summed scores."""
    count, size = x.shape
    rows, corner = _nearest_rows(x, _nearly_least(x, y, share))
    edges = np.linalg.inv(corner).T.copy()
    residuals = y - Vertex(rows, edges).through(y) @ x
    sides = np.where(residuals < 0, -1.0, 1.0)
    sides[rows[rows >= 0]] = 0.0
    pull, lengths, fresh = x @ _scores(sides, share), np.linalg.norm(edges, axis=1), True
    undecided = np.flatnonzero(rows < 0).tolist()
    for _ in range(200 * count + 10_000):
        gains, noise = edges @ pull, 1e-10 + 1e-15 * size * lengths
        # How fast the loss falls along each edge, whichever way is better; leaving a row has its own cost.
        falls = np.where(rows < 0, np.abs(gains), np.maximum(gains - (1 - share), -gains - share))
        if undecided:
            j = undecided.pop()
        elif falls[j := int(np.argmax((falls - noise) / lengths))] <= noise[j]:
            if fresh:  # free of the rounding errors that the updates gather
                return Vertex(rows, edges)
            edges, pull, fresh = np.linalg.inv(corner).T.copy(), x @ _scores(sides, share), True
            continue
        first = 1.0 if gains[j] > (0.0 if rows[j] < 0 else 0.5 - share) else -1.0
        for way in (first, -first) if falls[j] <= noise[j] else (first,):
            moves = (way * edges[j]) @ x
            needed = max(falls[j] - noise[j] / 2, noise[j])
            if len(met := _rows_met(moves * sides, residuals, needed, int(4 * needed / lengths[j]))):
                break
        else:
            continue
        entering, leaving = met[-1], rows[j]
        residuals -= residuals[entering] / moves[entering] * moves
        changed = met if leaving < 0 else np.append(met, leaving)
        before = _scores(sides[changed], share)
        sides[met] *= -1.0
        if leaving >= 0:
            sides[leaving] = -way
        sides[entering], rows[j], fresh = 0.0, entering, False
        columns = dense(x[:, changed])
        pull += columns @ (_scores(sides[changed], share) - before)
        corner[j] = columns[:, len(met) - 1]
        _pivot(edges, lengths, j, corner[j])
    raise Error("the quantile regression did not settle", "the terms may be nearly dependent: centre or drop some")


def _nearly_least(x: Any, y: Vector, share: float) -> Vector:
    """The residuals, in some unit, after Mehrotra's predictor and corrector steps on the dual problem.

    There each row has a score between share - 1 and share, and the scores are orthogonal to the regressors. `room` is
    each score's distance from its two bounds, and `price` the negative and the positive part of each residual.
    """
    count, size = x.shape
    share += 0.1 * min(share, 1 - share) / size  # so that the median of an even number of rows is one of them
    typical = np.partition(np.abs(y), size // 2)[size // 2] or np.abs(y).max() or 1.0
    residuals = (y / typical).clip(-100 * size, 100 * size)  # how far out a row lies makes no difference
    residuals -= (x @ residuals.clip(-3, 3)) * (count / ((x * x).sum() or 1.0)) @ x  # least squares, less outliers
    room, price = np.repeat([[1 - share], [share]], size, axis=1), np.maximum(-_SIGNS * residuals, 0.0) + 0.1
    for _ in range(_MOST_INTERIOR_STEPS):
        if (gap := np.vdot(room, price)) < 0.1 / count:
            break
        ratio = price / room
        weights = 1 / (ratio[0] + ratio[1])
        solved, push, aim = _solver(x, weights), residuals, price
        for correcting in (False, True):
            moves = solved(x @ (weights * push)) @ x
            less_room = _SIGNS * (weights * (moves - push))
            less_price = aim - ratio * less_room
            primal, dual = _stride(less_room / room), _stride(less_price / price)
            new_room, new_price = room - primal * less_room, price - dual * less_price
            if not correcting:
                target = (np.vdot(new_room, new_price) / gap) ** 3 * gap / (2 * size)  # for each room times its price
                centring = (target - less_room * less_price) / room
                push, aim = residuals + (centring[0] - centring[1]), price - centring
        room, price, residuals = new_room, new_price, residuals - dual * moves
    return residuals


def _stride(losses: Matrix) -> float:
    """The share of a step that keeps some numbers positive, if the whole of it takes these shares off them."""
    return 0.99 / max(float(losses.max()), 0.99)


def _solver(x: Any, weights: Vector) -> Callable[[Vector], Vector]:
    """Of the weighted normal equations. A slight ridge settles a coefficient that no row decides."""
    half = x * np.sqrt(weights)
    products = half @ half.T
    ridge = 1e-13 * products.diagonal() + 1e-20
    if isinstance(products, np.ndarray):
        return np.linalg.inv(products + np.diag(ridge)).dot
    return scipy.sparse.linalg.splu((products + scipy.sparse.diags_array(ridge)).tocsc()).solve


def _nearest_rows(x: Any, residuals: Vector) -> tuple[Integers, Matrix]:
    """Independent rows near the fit, and their regressors. Where they run out, a coefficient stands in as row -1."""
    count, size = x.shape
    near = np.abs(residuals).argpartition(min(count, size) - 1)[:count]
    candidates = np.vstack([dense(x[:, near]).T, np.eye(count)])
    # Elimination takes the largest pivot, so it turns to a coefficient only when no row is left with one.
    scales = np.append(np.linalg.norm(candidates[: len(near)], axis=1) + 1e-200, np.full(count, 1e5))
    chosen = scipy.linalg.lu(candidates / scales[:, None], p_indices=True, check_finite=False)[0].argsort()[:count]
    return np.append(near, np.full(count, -1))[chosen], candidates[chosen]


def _pivot(edges: Matrix, lengths: Vector, j: int, entering: Vector) -> None:
    """Edge j now moves the entering row, and the others leave it alone. With a large category most do so already."""
    along = edges @ entering
    edge, touched = edges[j] / along[j], np.flatnonzero(np.abs(along) > 1e-15 * lengths)
    edges[touched] -= along[touched, None] * edge
    edges[j] = edge
    lengths[touched] = np.linalg.norm(edges[touched], axis=1)


def _scores(sides: Vector, share: float) -> Vector:
    return sides * (0.5 + sides * (share - 0.5))


def _rows_met(speeds: Vector, residuals: Vector, fall: float, guess: int) -> Integers:
    """The rows that the fit passes, in order, until the loss stops falling: each takes its speed off the fall."""
    ahead = np.flatnonzero(speeds > 0)
    times, count = np.abs(residuals[ahead]) / speeds[ahead], guess + 32
    while True:
        met = times.argpartition(count)[:count] if count < len(ahead) else np.arange(len(ahead))
        met = ahead[met[times[met].argsort()]]
        if (last := int(speeds[met].cumsum().searchsorted(fall))) < len(met):
            return met[: last + 1]
        if len(met) == len(ahead):
            return met[:0]
        count *= 4
