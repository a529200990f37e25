"""Many rows become a few with the same cross products, and all linear algebra works on those."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import ONES, Readable, Rows, gather
from regdsl.engine.indicators import Family, Within
from regdsl.engine.rank import Dependence, independent
from regdsl.engine.triangles import triangle, triangle_inverse
from regdsl.errors import Error

MOST_INFLATION = 1e5  # beyond this variance inflation, cross products lose too many digits and QR takes over
_MOST_INFLATION_IF_FEW = 1e3  # on small data QR costs next to nothing
_CLEARLY_VARIES = 1e-7
_HEAD = 33
_FEW_CELLS = 2**14


class Compressed(NamedTuple):
    """`root.T @ root` is X'WX. Row 0 of `root` holds the means, and the other rows what is left after centring."""

    root: Matrix  # a column for each column of X
    scale: float  # the root of the total weight: the constant's own entry in row 0
    constant: int | None  # where ONES first stands
    inflation: float  # the worst variance inflation factor, or infinity if it called for QR
    whiten: Matrix | None = None  # a by-product in the usual case: the constant first, and no doubt about the rank

    @property
    def means(self) -> Vector:
        return self.root[0] / self.scale

    def ready_basis(self, count: int) -> Basis:
        """That of the first columns, when `whiten` is there."""
        assert self.whiten is not None
        centre = self.root[0, :count] / self.scale
        centre[0] = 0.0
        return Basis(list(range(count)), [], 0, centre, self.whiten[:count, :count], True)

    def take(self, positions: Sequence[int]) -> Compressed:
        constant = positions.index(self.constant) if self.constant in positions else None
        return Compressed(self.root[:, positions], self.scale, constant, self.inflation)


class Basis(NamedTuple):
    """The independent columns, and the change of variables that makes them orthonormal under the weights."""

    kept: list[int]
    dependences: list[Dependence]
    constant: int | None  # the place of ONES among the kept columns
    centre: Vector  # of each kept column; zeros unless there is a constant
    whiten: Matrix  # (X - centre) @ whiten is orthonormal
    spans_constant: bool

    def uncentred(self, coefficients: Matrix) -> Matrix:
        """Coefficients of X - centre, as a vector or in columns, as those of X."""
        if self.constant is None:
            return coefficients
        moved = coefficients.copy()
        moved[self.constant] -= self.centre.dot(coefficients)
        return moved


def compress(rows: Rows, columns: Sequence[Readable], weights: Readable | None = None) -> Compressed:
    lines = [ONES, *[column for column in columns if column is not ONES]]
    if (family := Family.among(lines)) is not None:
        shift, few = _by_level(rows, lines, weights, family)
        products = few.T @ few
    else:
        shift, products = _shifted_products(rows, lines, weights)
    root, inverse, inflation = _cholesky(products)
    if root is None or (inflation > _MOST_INFLATION_IF_FEW and rows.size * len(lines) < _FEW_CELLS):
        inverse, inflation = None, math.inf
        step = partial(_triangle, lines, shift, weights)
        root = triangle(few) if family else rows.reduce(step, len(lines), _stack_triangles)
        root = np.pad(root, ((0, len(lines) - len(root)), (0, 0))) * math.copysign(1.0, root[0, 0])
    scale = root.item(0)
    root[0] += scale * shift
    if inverse is None:
        _check_range(root)
    if len(columns) == len(lines) and columns[0] is ONES:
        spreads, means = root.diagonal().tolist(), root[0].tolist()
        if inverse is None or any(
            spread < _CLEARLY_VARIES * abs(mean) for spread, mean in zip(spreads, means, strict=True)
        ):
            return Compressed(root, scale, 0, inflation)
        inverse[0, 1:] = 0.0  # about the means, and not about the shifts
        return Compressed(root, scale, 0, inflation, inverse)
    varying = iter(range(1, len(lines)))
    places = [0 if column is ONES else next(varying) for column in columns]
    return Compressed(root[:, places], scale, places.index(0) if 0 in places else None, inflation)


def orthonormalise(compressed: Compressed) -> Basis:
    """Omit each column that is a combination of earlier ones, and find an orthonormal basis of the rest."""
    root, scale, constant = compressed[:3]
    if compressed.whiten is not None:
        return compressed.ready_basis(root.shape[1])
    varying = np.count_nonzero(np.linalg.norm(root[1:], axis=0) > _CLEARLY_VARIES * np.abs(root[0]))
    if compressed.inflation < math.inf and constant is not None and varying == root.shape[1] - 1:
        kept, dependences, spans_constant = list(range(root.shape[1])), list[Dependence](), True
    else:
        kept, dependences, spans_constant = independent(root, scale, constant)
    place = kept.index(constant) if constant in kept else None
    centred, centre = root[:, kept], np.zeros(len(kept))
    if place is not None:
        centre = centred[0] / scale
        centre[place], centred[0], centred[0, place] = 0.0, 0.0, scale
    whiten = triangle_inverse(triangle(centred)) if kept else np.empty((0, 0))
    return Basis(kept, dependences, place, centre, whiten, spans_constant)


def _shifted_products(rows: Rows, lines: Sequence[Readable], weights: Readable | None) -> tuple[Vector, Matrix]:
    """A value of each column's own centres it well enough, and leaves one that never varies exactly zero."""
    if weights is None and rows.size * len(lines) < _FEW_CELLS:  # reading twice would be most of the work
        block = gather(lines, 0, rows.size)
        shift = block[:, 0].copy()
        shift[0] = 0.0
        block -= shift[:, None]
        return shift, block.dot(block.T)
    shift = _typical(rows, lines)
    return shift, rows.reduce(partial(_cross_products, lines, shift, weights), len(lines))


def _typical(rows: Rows, lines: Sequence[Readable]) -> Vector:
    head = np.sort(gather(lines, 0, min(rows.size, _HEAD)))
    shift = head[:, head.shape[1] // 2]
    shift[0] = 0.0
    return shift


def _by_level(rows: Rows, lines: Sequence[Readable], weights: Readable | None, family: Family) -> tuple[Vector, Matrix]:
    """Shifts, and few rows with the same cross products: one for each level, and the variation within levels."""
    shift, others = np.zeros(len(lines)), family.others
    shift[others] = _typical(rows, [lines[j] for j in others])
    totals, means = family.means(rows, lines, shift, weights)
    between = np.zeros((len(totals), len(lines)))
    between[:, others] = means.T
    between[family.places >= 0, family.places[family.places >= 0]] = 1.0
    deviations = [Within(lines[j], family.groups, shift[j], own) for j, own in zip(others[1:], means[1:], strict=True)]
    within = np.zeros((len(others), len(lines)))
    within[:, others[1:]] = compress(rows, deviations, weights).root
    return shift, np.vstack([between * np.sqrt(totals)[:, None], within])


def _weighted(lines: Sequence[Readable], shift: Vector, weights: Readable | None, start: int, stop: int) -> Matrix:
    block = gather(lines, start, stop, shift)
    if weights is not None:
        block *= np.sqrt(weights.read(start, stop))
    return block


def _cross_products(lines: Sequence[Readable], shift: Vector, weights: Readable | None, *rows: int) -> Matrix:
    block = _weighted(lines, shift, weights, *rows)
    return np.dot(block, block.T)


def _triangle(lines: Sequence[Readable], shift: Vector, weights: Readable | None, *rows: int) -> Matrix:
    return triangle(_weighted(lines, shift, weights, *rows).T)


def _stack_triangles(a: Matrix, b: Matrix) -> Matrix:
    return triangle(np.vstack([a, b]))


def _cholesky(products: Matrix) -> tuple[Matrix | None, Matrix | None, float]:
    """The upper root, its inverse and the worst variance inflation, unless QR is called for."""
    try:
        upper = np.linalg.cholesky(products).T
        inverse = triangle_inverse(upper)
    except np.linalg.LinAlgError:
        return None, None, math.inf
    squares = products.diagonal().tolist()
    factors = list(map(operator.mul, squares, np.vecdot(inverse, inverse).tolist()))
    if math.isfinite(sum(factors)) and max(factors) < MOST_INFLATION and 1e-200 < min(squares) <= max(squares) < 1e200:
        return upper, inverse, max(factors)
    return None, None, math.inf


def _check_range(root: Matrix) -> None:
    sizes = np.abs(root).max(axis=0)
    if not ((sizes == 0) | ((sizes > 1e-140) & (sizes < 1e140))).all():
        raise Error("a variable is too large or too small to be squared", "rescale it to lie between 1e-140 and 1e140")
