"""Leverages where there are fixed effects or a blend, for Hc2, Hc3 and the errors of predictions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.blends import Sparse, is_blended, orthonormal
from regdsl.engine.blocks import ONES, Readable, Rows, Step, Stored
from regdsl.engine.covariance import robust_middle
from regdsl.engine.effects import Effects, crosstab, gram, largest_first
from regdsl.engine.groups import Grouping
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.scores import Scores
from regdsl.errors import Error

MOST_LEVELS = 2000  # of all the sets but the largest, which need a dense square matrix


def has_variances(sets: Sequence[Effects]) -> bool:
    return sum(sorted(each.size for each in sets)[:-1]) <= MOST_LEVELS


def effect_variances(sets: Sequence[Effects], weights: Readable | None, codes: Sequence[Integers]) -> Vector:
    """d' inv(D'WD) d, where D holds all the indicators, and d is a case's: `codes` has its level in each set."""
    first, *others = largest_first(sets)
    largest, rest = sets[first], [sets[j] for j in others]
    own = 1 / largest.totals[codes[first]]
    if not others:
        return own
    meets = scipy.sparse.hstack([crosstab(largest, each, weights) for each in rest], format="csr")
    shares, products = scipy.sparse.diags_array(1 / largest.totals) @ meets, gram(rest, weights)
    units = np.sqrt(products.diagonal())
    roots, vectors = np.linalg.eigh((products - meets.T @ shares).toarray() / np.outer(units, units))
    root = vectors[:, roots > 1e-10] / np.sqrt(roots[roots > 1e-10]) / units[:, None]
    firsts = np.cumsum([0, *(each.size for each in rest[:-1])])
    places = [codes[j] + offset for j, offset in zip(others, firsts, strict=True)]
    return own + Rows(len(own)).collect(partial(_of_others, root, shares, codes[first], places), len(root))


def robust(
    fit: LeastSquares, leverage_power: int = 0, clusters: Sequence[Grouping] = (), sets: Sequence[Effects] = ()
) -> Matrix:
    """As `robust_middle`, for a fit to transformed columns. A row's leverage counts its effects in `sets`."""
    if leverage_power and (sets or is_blended(fit.x)):
        return robust(fit._replace(weights=Stored(_leverage_weights(fit, sets, leverage_power))))
    if not is_blended(fit.x):
        return robust_middle(fit, leverage_power, clusters)
    count, centre = len(fit.x), np.append(fit.basis.centre, fit.y_centre)
    x, e = np.pad(fit.basis.whiten, ((0, 1), (0, 0))), np.append(-fit.centred, 1.0)[:, None]
    return Scores(fit.rows, [*fit.x, fit.y], centre, fit.weights, x, e, [0] * count).sandwich(np.eye(count), clusters)


def _leverage_weights(fit: LeastSquares, sets: Sequence[Effects], power: int) -> Vector:
    """Weights under which White's covariance has each squared residual over (1-h)^power."""
    weights = (fit.weights or ONES).read(0, fit.rows.size)
    room = 1 - weights * fit.rows.collect(partial(_squared_lengths, orthonormal(fit)), 2 * len(fit.x))
    if sets:  # they take the constant's part. A row that they fit exactly says nothing about the slopes.
        of_effects = weights * effect_variances(sets, fit.weights, [each.codes for each in sets])
        room = np.where(of_effects < 1 - 1e-9, room + weights / fit.total_weight - of_effects, np.inf)
    if room.min() < 1e-9:
        raise Error("Hc2 and Hc3 are not defined here, because one row alone decides a slope", "use Robust")
    return weights / room ** (power / 2)


def _squared_lengths(lines: Step[Matrix], start: int, stop: int) -> Vector:
    block = lines(start, stop)
    return np.einsum("kr,kr->r", block, block)


def _of_others(root: Matrix, shares: Sparse, groups: Integers, places: Sequence[Integers], *rows: int) -> Vector:
    """The other sets' indicators, less their means in the case's group of the largest set, whitened and squared."""
    at = slice(*rows)
    present, positions = np.unique(groups[at], return_inverse=True)
    whitened = sum(root[each[at]] for each in places) - (shares[present] @ root)[positions]
    return np.einsum("rk,rk->r", whitened, whitened)
