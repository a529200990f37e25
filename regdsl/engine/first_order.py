"""Regression with first-order autoregressive errors, by Prais and Winsten's or Cochrane and Orcutt's method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.engine.blends import Blend, fit_any, stand_in
from regdsl.engine.blocks import ONES, Readable, Rows, gather
from regdsl.engine.compression import compress
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.serial import Changes, Onward
from regdsl.engine.triangles import triangle, triangle_inverse
from regdsl.errors import Error

_RHO_TOLERANCE = 1e-9


class FirstOrder(NamedTuple):
    solved: LeastSquares  # on the transformed rows
    rho: float  # the last one used
    durbin_watson: float  # of y - Xb
    steps: int
    converged: bool


class _Weighted(NamedTuple):
    column: Readable
    weights: Readable

    def read(self, start: int, stop: int) -> Vector:
        return self.column.read(start, stop) * np.sqrt(self.weights.read(start, stop))


class _QuasiChanges(NamedTuple):
    """(x - rho x[-1]) / (1 - rho), after the first x itself. So scaled, a constant stays what it is."""

    column: Readable
    rho: float

    def read(self, start: int, stop: int) -> Vector:
        values = self.column.read(max(start - 1, 0), stop)
        changes = values[:-1] + (values[1:] - values[:-1]) * (1 / (1 - self.rho))
        return changes if start else np.append(values[:1], changes)


class _QuasiWeights(NamedTuple):
    """They turn _QuasiChanges into Prais and Winsten's transformation."""

    rho: float

    def read(self, start: int, stop: int) -> Vector:
        weights = np.full(stop - start, (1 - self.rho) ** 2)
        weights[: int(start == 0)] = 1 - self.rho**2
        return weights


def first_order(plain: LeastSquares, most: int, drop_first: bool) -> FirstOrder:
    """Iterate on rho = 1 - DW/2 from least squares. Only the final fit reads the rows more than once."""
    rows, columns = plain.rows, [*plain.x, plain.y]
    blend = Blend.among(rows, columns)
    if plain.weights is not None:
        columns = [_Weighted(column, plain.weights) for column in columns]
        if blend:
            roots = scipy.sparse.diags_array(np.sqrt(plain.weights.read(0, rows.size)))
            blend = blend._replace(factors=[roots @ blend.factors[0]])
    rho, dw, steps, converged = _iterated(*_compressed(rows, columns, blend), most, drop_first)

    columns = [each if each is ONES else Onward(_QuasiChanges(each, rho), drop_first) for each in columns]
    if blend:
        marks = blend.factors[0]
        changed = scipy.sparse.vstack([marks[:1], (marks[1:] - rho * marks[:-1]) / (1 - rho)], "csr")
        columns = blend._replace(factors=[changed[int(drop_first) :]]).into(columns)
    solved = fit_any(rows._replace(size=rows.size - drop_first), columns, Onward(_QuasiWeights(rho), drop_first))
    return FirstOrder(solved, rho, dw, steps, converged)


def _compressed(rows: Rows, columns: Sequence[Readable], blend: Blend | None) -> tuple[Matrix, Matrix, Matrix]:
    """The first row; and few rows that stand for the levels in all rows but the last, and for the changes after."""
    count, varying = len(columns), [j for j, column in enumerate(columns) if column is not ONES]
    both = [*columns, *(Changes(columns[j]) for j in varying)]
    if blend:
        marks, places = blend.factors[0], [*blend.places, *(count + np.searchsorted(varying, blend.places)).tolist()]
        paired = scipy.sparse.hstack([marks[:-1], marks[1:] - marks[:-1]], "csr")
        both = Blend(places, [paired], np.zeros(len(places))).into(both)
    root = compress(*stand_in(rows._replace(size=rows.size - 1), both, None)).root
    changes = np.zeros((len(root), count))
    changes[:, varying] = root[:, count:]
    return gather(columns, 0, 1).T, root[:, :count], changes


def _iterated(
    first: Matrix, before: Matrix, changes: Matrix, most: int, drop_first: bool
) -> tuple[float, float, int, bool]:
    """Rho, DW, the steps, and whether they converged. The levels are made orthonormal, so cross products are safe."""
    whiten = triangle_inverse(triangle(np.vstack([first, before + changes])))
    first, before, changes = first @ whiten * (not drop_first), before @ whiten, changes @ whiten
    opening, levels, moves, mixed = first.T @ first, before.T @ before, changes.T @ changes, before.T @ changes
    dw = float(moves[-1, -1])  # the last column is now the residual of least squares
    with progress.task("Iterating") as advance:
        for steps in range(1, most + 1):
            if not abs(rho := 1 - dw / 2) < 1:
                raise Error("rho cannot be estimated: the residuals do not change from row to row", "add One to Rhs")
            products = (1 - rho**2) * opening + moves + (1 - rho) * (mixed + mixed.T) + (1 - rho) ** 2 * levels
            residual = np.append(-np.linalg.solve(products[:-1, :-1], products[:-1, -1]), 1.0)
            dw = float(np.square(changes @ residual).sum() / (residual @ residual))
            if abs(1 - dw / 2 - rho) <= _RHO_TOLERANCE:
                return rho, dw, steps, True
            advance(1)
    return rho, dw, most, False
