"""A fit's regressors made orthonormal under its weights: what leverages, scores and added terms are measured in.

The indicators of a large category are orthogonal already. Only the other columns are changed, by taking out their
means within its levels, so the work does not grow with the number of levels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import ONES, Readable, Rows, gather
from regdsl.engine.compression import compress
from regdsl.engine.indicators import Family, Within
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.triangles import triangle, triangle_inverse


class Orthonormal(NamedTuple):
    columns: Sequence[Readable]  # all but the family's indicators
    centre: Vector
    whiten: Matrix
    weights: Readable | None
    family: Family | None = None
    means: Matrix = np.empty((0, 0))  # of the centred columns in each level
    heights: Vector = np.empty(0)  # of each level's indicator, once that has length 1; 0 for a level that has none

    def block(self, start: int, stop: int, factors: Vector | float = 1.0) -> Any:
        """A line for each regressor, times a factor for each row. With a family it is a sparse array."""
        lines, heights = self._parts(start, stop)
        lines *= factors
        return lines if self.family is None else self.family.beside(lines, heights * factors, start, stop)

    def leverages(self, start: int, stop: int) -> Vector:
        lines, heights = self._parts(start, stop)
        squares = np.einsum("kr,kr->r", lines, lines) + heights**2
        return np.minimum(squares if self.weights is None else squares * self.weights.read(start, stop), 1.0)

    def combinations(self, fit: LeastSquares) -> Matrix:
        """A column for each of these regressors, which makes it from the fit's centred ones."""
        if (family := self.family) is None:
            return self.whiten
        marked = family.places >= 0
        places, found = family.places[marked], np.zeros((len(fit.x), len(fit.x)))
        found[places, places] = self.heights[marked]
        found[np.ix_(family.others, family.others)] = self.whiten
        found[places[:, None], family.others] = -self.means[:, marked].T @ self.whiten
        if fit.basis.constant is not None:  # the indicators here are not centred
            found[fit.basis.constant] += family.offsets(fit.basis.centre) @ found
        return found

    def _parts(self, start: int, stop: int) -> tuple[Matrix, Vector | float]:
        """The dense lines, and each row's entry in its own indicator."""
        lines = gather(self.columns, start, stop, self.centre)
        if self.family is None:
            return np.dot(self.whiten.T, lines), 0.0
        codes = self.family.groups.codes(start, stop)
        lines -= self.means.take(codes, axis=1)
        return np.dot(self.whiten.T, lines), self.heights.take(codes)


def orthonormal(fit: LeastSquares) -> Orthonormal:
    if (family := fit.family) is None:
        return Orthonormal(fit.x, fit.basis.centre, fit.basis.whiten, fit.weights)
    columns, centre = [fit.x[j] for j in family.others], fit.basis.centre[family.others]
    totals, means = _level_means(fit.rows, family, columns, centre, fit.weights)
    marked = family.places >= 0
    means[:, ~marked] = 0.0  # those levels share the constant, if there is one
    within = [Within(column, family.groups, *own) for column, *own in zip(columns, centre, means, strict=True)]
    whiten = triangle_inverse(triangle(compress(fit.rows, within, fit.weights).root))
    return Orthonormal(columns, centre, whiten, fit.weights, family, means, np.where(marked, totals, np.inf) ** -0.5)


def _level_means(
    rows: Rows, family: Family, columns: Sequence[Readable], centre: Vector, weights: Readable | None
) -> tuple[Vector, Matrix]:
    every = family._replace(others=list(range(len(columns) + 1)))
    totals, means = every.means(rows, [ONES, *columns], np.append(0.0, centre), weights)
    return totals, means[1:]
