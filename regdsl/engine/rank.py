"""Which columns are combinations of earlier ones. The judgement does not depend on their units."""

from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.triangles import triangle, triangle_inverse

_DEPENDENT = 1e-12  # a column's residual, beside the size of the combination that makes it
_NEARLY_DEPENDENT = 1e-5  # beside its own spread
_BATCH = 64  # columns that the earlier ones are taken out of at once


class Dependence(NamedTuple):
    """A column that is, or nearly is, a combination of earlier ones."""

    column: int
    earlier: list[int]
    exact: bool


def independent(root: Matrix, scale: float, constant: int | None) -> tuple[list[int], list[Dependence], bool]:
    """Of compressed columns: those to keep, the dependences found, and whether the kept ones span a constant."""
    count = root.shape[1]
    columns = np.column_stack([root, np.eye(len(root), 1) * scale])  # the last one asks about the constant
    sizes, spreads = np.linalg.norm(columns, axis=0), np.linalg.norm(columns[1:], axis=0)
    columns, inverse = triangle(columns), np.zeros((count + 1, count + 1))
    # The leading columns that are beyond doubt need no step of their own.
    lengths = np.abs(columns.diagonal()[:count])
    k = _leading(lengths > (_NEARLY_DEPENDENT * spreads + _DEPENDENT * sizes)[: len(lengths)])
    found = triangle_inverse(columns[:k, :k])
    k = _leading(_DEPENDENT * (sizes[:k] @ np.abs(found)) < 1)
    units, inverse[:k, :k] = np.eye(count + 1, len(columns)), found[:k, :k]
    kept, dependences = np.arange(count + 1), []
    # The k columns kept so far have orthonormal `units`, and `inverse` makes those from them.
    for first in range(k, count + 1, _BATCH):
        done, (alongs, rests) = k, _split(units[:k], columns[:, first : first + _BATCH])
        for j, rest, earlier in zip(range(first, count + 1), rests.T, (inverse[:, :k] @ alongs).T, strict=False):
            along, left = _split(units[done:k], rest)
            weights = earlier[:k] + inverse[:k, done:k] @ along
            length, shares = float(np.linalg.norm(left)), np.abs(weights) * sizes[kept[:k]]
            exact = length <= _DEPENDENT * (sizes[j] + shares[kept[:k] != constant].sum())
            if j < count and (exact or length < _NEARLY_DEPENDENT * spreads[j]):
                felt = (spreads[kept[:k]] == 0) | (np.abs(weights) * spreads[kept[:k]] > 1e-4 * spreads[j])
                dependences.append(Dependence(j, kept[:k][felt & (shares > 1e-9 * sizes[j])].tolist(), exact))
            if not exact:
                if length < 0.01 * np.linalg.norm(rest):  # its rounding errors are large beside it
                    left = _split(units[:k], left)[1]
                units[k], inverse[:k, k], inverse[k, k], kept[k] = left / length, -weights / length, 1 / length, j
                k += 1
    return [j for j in kept[:k].tolist() if j < count], dependences, count not in kept[:k]


def _split(units: Matrix, columns: Matrix) -> tuple[Matrix, Matrix]:
    """The columns' coordinates along some orthonormal lines, and the rest. Twice is enough for Gram-Schmidt."""
    along = units @ columns
    rest = columns - units.T @ along
    return along, rest - units.T @ (units @ rest)


def _leading(holds: Vector) -> int:
    return int(np.append(holds, False).argmin())
