"""The indicators of a large category, once a model has transformed them.

Net of fixed effects, say, they are no longer sparse, but they are a product of a few sparse matrices. Working on those
costs about what one column does, however many levels there are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import ONES, Readable, Rows, Step, Stored, gather
from regdsl.engine.compression import compress
from regdsl.engine.indicators import Family, dense, indicators
from regdsl.engine.least_squares import LeastSquares, least_squares
from regdsl.memory import require_memory

Sparse = Any  # an array of SciPy's
Solver = Callable[[Rows, Sequence[Readable], Readable, Readable | None], LeastSquares]

_DEPENDENT = 1e-11  # what the other indicators leave of one's sum of squares, beside the size of its terms
_LONG_ROW = 50  # entries; squaring a sparse matrix costs the square of this in each row


class Blend(NamedTuple):
    """Some of a model's columns: the product of the factors, plus an offset for each."""

    places: list[int]  # among all the columns
    factors: Sequence[Sparse]  # the first has a line for each row of the data; only a third may be dense
    offsets: Vector

    @staticmethod
    def among(rows: Rows, columns: Sequence[Readable]) -> Blend | None:
        """That of the columns which are blended already, or else of a large category's plain indicators."""
        if members := {j: column for j, column in enumerate(columns) if isinstance(column, Blended)}:
            _, (*factors, last), offsets = next(iter(members.values())).blend
            chosen = [member.line for member in members.values()]
            return Blend(list(members), [*factors, last[:, chosen]], offsets[chosen])
        if (family := Family.among(columns)) is None:
            return None
        require_memory(3 * rows.size * (len(family.others) + 4), "this model, beside so large a category,")
        present = np.flatnonzero(family.places >= 0)
        matrix = indicators(family.groups.codes(0, rows.size), family.groups.size)[:, present]
        return Blend(family.places[present].tolist(), [matrix], np.zeros(len(present)))

    def into(self, columns: Sequence[Readable]) -> list[Readable]:
        """The columns, with its own in their places."""
        own = {place: Blended(self, line) for line, place in enumerate(self.places)}
        return [own.get(place, column) for place, column in enumerate(columns)]

    def inner(self, coefficients: Matrix) -> Matrix:
        """Coefficients of its columns, as those of the first factor's."""
        return reduce(lambda values, factor: factor @ values, reversed(self.factors[1:]), coefficients)

    def products(self, first: Sparse, values: Matrix) -> Matrix:
        """Z' values, where Z is the product of the factors with `first` in place of its own."""
        return reduce(lambda sums, factor: factor.T @ sums, [first, *self.factors[1:]], values)

    def squared(self, first: Sparse) -> Matrix:
        """Z'Z, likewise. The products go in the cheaper order, and turn dense once they are well filled."""
        rest = list(self.factors[1:])
        if rest and first.nnz > _LONG_ROW * first.shape[0]:
            first = first @ rest.pop(0)
        if 10 * first.nnz > math.prod(first.shape):
            first = first.toarray()
        square = first.T @ first
        for factor in rest:
            if isinstance(factor, np.ndarray) and 50 * square.size > len(factor) ** 2:
                square = dense(square)
            square = factor.T @ square @ factor
        return dense(square)

    def sizes(self, weights: Vector) -> Vector:
        """Each column's sum of squares if none of its terms cancelled, which is the scale of its rounding errors."""
        return reduce(lambda sums, factor: (factor * factor).T @ sums, self.factors, weights)


class Blended(NamedTuple):
    """One column of a blend. Reading them one by one is slow, and the functions below avoid it."""

    blend: Blend
    line: int

    def read(self, start: int, stop: int) -> Vector:
        _, factors, offsets = self.blend
        unit = np.eye(1, len(offsets), self.line)[0]
        values: Vector = factors[0][start:stop] @ self.blend.inner(unit) + offsets[self.line]
        return values


def outside(blend: Blend | None, count: int) -> list[int]:
    """The places of the other columns, among so many."""
    return sorted(set(range(count)) - set(blend.places if blend else ()))


def is_blended(columns: Sequence[Readable]) -> bool:
    return any(isinstance(column, Blended) for column in columns)


def fit_any(
    rows: Rows, columns: Sequence[Readable], weights: Readable | None, solver: Solver = least_squares
) -> LeastSquares:
    """Least squares of the last column on the others."""
    few, (*x, y), their_weights = stand_in(rows, columns, weights)
    fit = solver(few, x, y, their_weights)
    return fit._replace(rows=rows, x=[columns[j] for j in fit.basis.kept], y=columns[-1], weights=weights)


def stand_in(
    rows: Rows, columns: Sequence[Readable], weights: Readable | None
) -> tuple[Rows, Sequence[Readable], Readable | None]:
    """Few rows with the same weighted cross products, if some columns are blended; otherwise the data themselves."""
    if not is_blended(columns):
        return rows, columns, weights
    w = (weights or ONES).read(0, rows.size)
    means, root = _means_and_root(rows, columns, w)
    # Each line of the root is added to the means and taken from them, which leaves the means as they are.
    lines = means[:, None] + np.hstack([root.T, -root.T]) * math.sqrt(len(root) / w.sum())
    few = [ONES if column is ONES else Stored(line) for column, line in zip(columns, lines, strict=True)]
    return Rows(2 * len(root)), few, Stored(np.full(2 * len(root), w.sum() / (2 * len(root))))


def combined(rows: Rows, columns: Sequence[Readable], centre: Vector, combinations: Matrix) -> Step[Matrix]:
    """Reads combinations of the centred columns, a line for each."""
    if (blend := Blend.among(rows, columns)) is None:
        return partial(_combined, columns, centre, combinations.T.copy())
    require_memory(blend.factors[0].shape[1] * combinations.shape[1], "this model, beside so large a category,")
    others, own = outside(blend, len(columns)), combinations[blend.places]
    rest = partial(_combined, [columns[j] for j in others], centre[others], combinations[others].T.copy())
    return partial(_with_blend, rest, blend.factors[0], blend.inner(own), (blend.offsets - centre[blend.places]) @ own)


def residuals(fit: LeastSquares) -> Vector:
    weights = np.append(-fit.centred, 1.0)[:, None]
    step = combined(fit.rows, [*fit.x, fit.y], np.append(fit.basis.centre, fit.y_centre), weights)
    return np.ravel(fit.rows.collect(step, len(fit.x) + 1))


def orthonormal(fit: LeastSquares) -> Step[Matrix]:
    """Reads the fit's orthonormal regressors."""
    return combined(fit.rows, fit.x, fit.basis.centre, fit.basis.whiten)


def _means_and_root(rows: Rows, columns: Sequence[Readable], w: Vector) -> tuple[Vector, Matrix]:
    """The root is of the cross products about the means.

    The blend's part comes from its own cross products. The other columns are regressed on it and their residuals
    compressed, so that they lose no digits however nearly they depend on one another.
    """
    blend = Blend.among(rows, columns)
    assert blend is not None
    first, others, total = blend.factors[0], outside(blend, len(columns)), w.sum()
    x = gather([columns[j] for j in others], 0, rows.size)
    means, centres = np.empty(len(columns)), blend.products(first, w) / total
    means[others], means[blend.places] = x @ w / total, centres + blend.offsets
    x -= means[others, None]

    # Cholesky with pivots stops at the rank, so an indicator that the others span leaves exactly nothing.
    units = np.sqrt(blend.sizes(w)).clip(1e-150)
    products = blend.squared(scipy.sparse.diags_array(np.sqrt(w)) @ first) - total * np.outer(centres, centres)
    upper, order, rank, _ = scipy.linalg.lapack.dpstrf(products / np.outer(units, units), _DEPENDENT)
    rank, order = int((upper.diagonal()[:rank] ** 2 > _DEPENDENT).sum()), order - 1
    upper = np.triu(upper[:rank]) * units[order]

    solved = partial(scipy.linalg.solve_triangular, upper[:, :rank])
    along = solved(blend.products(first, (x * w).T)[order[:rank]], trans="T")
    slopes = np.zeros((len(units), len(x)))
    slopes[order[:rank]] = solved(along)
    x -= (first @ blend.inner(slopes)).T
    root = np.zeros((rank + len(x), len(columns)))
    root[:rank, np.take(blend.places, order)], root[:rank, others] = upper, along
    root[rank:, others] = compress(rows, [ONES, *map(Stored, x)], Stored(w)).root[1:, 1:]
    return means, root


def _combined(columns: Sequence[Readable], centre: Vector, lines: Matrix, start: int, stop: int) -> Matrix:
    return np.dot(lines, gather(columns, start, stop, centre))


def _with_blend(rest: Step[Matrix], first: Sparse, inner: Matrix, offsets: Vector, start: int, stop: int) -> Matrix:
    lines: Matrix = rest(start, stop) + (first[start:stop] @ inner + offsets).T
    return lines
