"""Linear algebra on columns that have been compressed once, for the estimators that project one list on another.

A variable is a *combination* of the centred columns. Its *coordinates* are a short vector with the same inner
products as its n rows, so only a sandwich covariance reads the rows again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Mask, Matrix, Vector
from regdsl.engine.blends import stand_in
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.compression import Basis, Compressed, compress, orthonormalise
from regdsl.engine.groups import Grouping
from regdsl.engine.rank import Dependence
from regdsl.engine.scores import Scores

_ROUNDING = 1e-12  # the share of a column's size below which `orthonormalise` takes what is left of it for 0


class Span(NamedTuple):
    """An orthonormal basis of some columns."""

    basis: Basis  # its `kept` are places among those columns
    combinations: Matrix
    axes: Matrix  # their coordinates

    @property
    def size(self) -> int:
        return len(self.basis.kept)

    def residuals(self, coordinates: Matrix) -> Matrix:
        return coordinates - self.axes @ (self.axes.T @ coordinates)


class Space(NamedTuple):
    rows: Rows
    columns: Sequence[Readable]  # ONES comes first
    weights: Readable | None
    compressed: Compressed
    noise: Vector | None  # if effects were absorbed, the size of what may be left of each column by error

    def coordinates(self, combinations: Matrix) -> Matrix:
        result = self.compressed.root @ combinations
        result[0] = self.compressed.scale * combinations[0]
        return result

    def combination(self, position: int, centred: bool = False) -> Vector:
        """One of the columns, less its mean if `centred`."""
        result = np.zeros(len(self.columns))
        result[position], result[0] = 1.0, 0.0 if centred else self.compressed.means[position]
        return result

    def span(self, positions: Sequence[int]) -> Span:
        """Of the columns at these positions, less each that is a combination of earlier ones."""
        chosen = self.compressed.take(positions)
        if len(set(positions)) < len(positions):
            chosen = chosen._replace(inflation=np.inf)  # a column that is listed twice was compressed only once
        if self.noise is None:
            basis = orthonormalise(chosen)
        else:
            kept, dependences = beyond_noise(chosen, self.noise[list(positions)])
            basis = orthonormalise(chosen.take(kept))
            basis = basis._replace(kept=[kept[j] for j in basis.kept], dependences=dependences)
        places = [positions[j] for j in basis.kept]
        centred = np.eye(len(self.columns))[:, places]
        centred[0] = self.compressed.means[places] - basis.centre
        combinations = centred @ basis.whiten
        return Span(basis, combinations, self.coordinates(combinations))

    def holds(self, span: Span, positions: Sequence[int]) -> Mask:
        """Whether each of these columns lies in a span, but for rounding."""
        columns = self.compressed.root[:, positions]
        allowed = 1e-9 * np.linalg.norm(columns[1:], axis=0) + _ROUNDING * np.abs(columns[0])
        noise = 0.0 if self.noise is None else self.noise[list(positions)]
        return np.linalg.norm(span.residuals(columns), axis=0) <= allowed + noise

    def sandwich(
        self, x: Matrix, e: Matrix, owners: Sequence[int], bread: Matrix, groups: Sequence[Grouping]
    ) -> Matrix:
        """Score k is the product of the combinations x[:, k] and e[:, owners[k]]."""
        centre = np.append(0.0, self.compressed.means[1:])
        return Scores(self.rows, self.columns, centre, self.weights, x, e, owners).sandwich(bread, groups)


def space_of(rows: Rows, columns: Sequence[Readable], weights: Readable | None, noise: Vector | None = None) -> Space:
    return Space(rows, columns, weights, compress(*stand_in(rows, columns, weights)), noise)


def beyond_noise(compressed: Compressed, noise: Vector) -> tuple[list[int], list[Dependence]]:
    """The independent columns and the dependences, where each is known only to within its noise. ONES comes first."""
    root = compressed.root.copy()
    root[0] = np.maximum(np.abs(root[0]), noise / _ROUNDING)  # a larger mean changes nothing but the threshold
    basis = orthonormalise(compressed._replace(root=root, inflation=np.inf))
    vanished = np.linalg.norm(root[1:], axis=0) <= _ROUNDING * root[0]
    return basis.kept, [each._replace(earlier=[0]) if vanished[each.column] else each for each in basis.dependences]
