"""The indicators of a category with many levels, of which each row has just one. Work on them need not grow with
their number."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows, gather
from regdsl.engine.groups import Grouping, group_sums

MANY = 40  # indicators; with fewer, dense blocks are as fast
_LARGE = 500**2  # entries of a matrix, from which a sparse product repays loading scipy.sparse


class Indicator(NamedTuple):
    groups: Grouping
    code: int

    def read(self, start: int, stop: int) -> Vector:
        return 1.0 * (self.groups.ids.read(start, stop) == self.groups.levels[self.code])


class Family(NamedTuple):
    """Where one category's indicators stand among some columns."""

    groups: Grouping
    places: Vector  # of each level's indicator, or -1 if it has none
    others: list[int]

    @staticmethod
    def among(columns: Sequence[Readable]) -> Family | None:
        if len(columns) < MANY or (first := next((x for x in columns if isinstance(x, Indicator)), None)) is None:
            return None
        places, others = np.full(first.groups.size, -1), []
        for j, column in enumerate(columns):
            if isinstance(column, Indicator) and column.groups is first.groups and places[column.code] < 0:
                places[column.code] = j
            else:
                others.append(j)
        return Family(first.groups, places, others)

    def offsets(self, centre: Vector) -> Vector:
        """The part of a centring that `block` leaves undone."""
        offsets = centre.copy()
        offsets[self.others] = 0.0
        return offsets

    def block(self, columns: Sequence[Readable], centre: Vector, start: int, stop: int) -> Any:
        """A sparse array with a line for each column. The indicators are not centred, so that they stay sparse."""
        others = gather([columns[j] for j in self.others], start, stop, centre[self.others])
        return self.beside(others, 1.0, start, stop)

    def beside(self, others: Matrix, heights: Vector | float, start: int, stop: int) -> Any:
        """A sparse array of these lines, in the places of the other columns, and of the indicators times `heights`."""
        import scipy.sparse

        values = np.empty((stop - start, len(self.others) + 1))
        lines = np.empty(values.shape, dtype=np.int32)
        lines[:, :-1], lines[:, -1] = self.others, self.places[self.groups.codes(start, stop)]
        values[:, :-1], values[:, -1] = others.T, (lines[:, -1] >= 0) * heights
        ends = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        count = len(self.others) + np.count_nonzero(self.places >= 0)
        return scipy.sparse.csc_array((values.ravel(), lines.ravel().clip(0), ends), (count, stop - start))

    def means(
        self, rows: Rows, lines: Sequence[Readable], shift: Vector, weights: Readable | None
    ) -> tuple[Vector, Matrix]:
        """Each level's weight, and its means of the other columns less their shifts. The first must be the constant."""
        step = partial(_weighted, [lines[j] for j in self.others], shift[self.others], weights)
        sums = group_sums(rows, step, len(self.others), self.groups)
        return sums[0], sums / np.where(sums[0] > 0, sums[0], 1.0)


class Lines(NamedTuple):
    """Columns for matrix products: a block has a line for each, and is sparse if they hold a family."""

    columns: Sequence[Readable]
    family: Family | None

    @staticmethod
    def of(columns: Sequence[Readable]) -> Lines:
        return Lines(columns, Family.among(columns))

    @property
    def width(self) -> int:
        return len(self.columns) if self.family is None else 2 * len(self.family.others) + 2

    def block(self, start: int, stop: int) -> Any:
        if self.family is None:
            return gather(self.columns, start, stop)
        return self.family.block(self.columns, np.zeros(len(self.columns)), start, stop)


def line_products(left: Any, right: Any) -> Any:
    """Each line of one block times each line of another, summed over the rows. It is sparse if both are."""
    plain = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return np.dot(left, right.T) if plain else left @ right.T  # unlike @, dot lets other threads run


def indicators(codes: Vector, size: int) -> Any:
    """Rows by levels, as a sparse array."""
    import scipy.sparse

    return scipy.sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), size))


def dense(matrix: Any) -> Matrix:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def thinned(matrix: Matrix) -> Any:
    """A sparse array in place of a large matrix that is nearly all zeros, as a category's are."""
    if matrix.size < _LARGE or 50 * np.count_nonzero(present := matrix != 0) > matrix.size:
        return matrix
    import scipy.sparse

    places = np.divmod(np.flatnonzero(present), matrix.shape[1])
    return scipy.sparse.csr_array((matrix[places], places), matrix.shape)


def product(left: Matrix, right: Matrix) -> Matrix:
    """left @ right, and faster if one is nearly all zeros."""
    thin = thinned(left)
    return np.asarray(left @ thinned(right) if thin is left else thin @ right)


class Within(NamedTuple):
    """A column less the mean of its row's level."""

    column: Readable
    groups: Grouping
    shift: float
    means: Vector

    def read(self, start: int, stop: int) -> Vector:
        return (self.column.read(start, stop) - self.shift) - self.means[self.groups.codes(start, stop)]


def _weighted(lines: Sequence[Readable], shift: Vector, weights: Readable | None, start: int, stop: int) -> Matrix:
    block = gather(lines, start, stop, shift)
    return block if weights is None else block * weights.read(start, stop)
