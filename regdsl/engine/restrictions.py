"""Linear restrictions R b = q: which of them say something new, and the parameters that they leave free."""

from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector

_CANCELLED = 1e-12  # of the sizes that went into a difference, so that units do not matter


class Reduction(NamedTuple):
    """Every b that meets the restrictions is offset + directions @ a, where a is b[free]."""

    offset: Vector
    directions: Matrix  # a column for each free parameter; the row of a fixed parameter is exactly 0
    free: list[int]
    independent: list[int]  # the restrictions that do not follow from earlier ones
    impossible: int | None  # the first restriction that contradicts earlier ones

    def params(self, values: Vector) -> Vector:
        return self.offset + self.directions @ values


def reduction(matrix: Matrix, values: Vector) -> Reduction:
    """Solve each restriction in turn for one parameter, by Gauss-Jordan elimination."""
    count = matrix.shape[1]
    rows = np.column_stack([matrix, values])
    pivots: dict[int, int] = {}
    impossible = None
    for i, row in enumerate(rows):
        sizes = np.abs(row[:-1])
        if not sizes.any():
            impossible = i if impossible is None and row[-1] else impossible
            continue
        pivots[i] = pivot = count - 1 - int(sizes[::-1].argmax())  # among equals the last, so the first stays free
        row /= row[pivot]
        for other in np.flatnonzero(rows[:, pivot]):
            if other != i:
                taken = rows[other, pivot] * row
                left = rows[other] - taken
                rows[other] = np.where(np.abs(left) > _CANCELLED * np.abs(taken), left, 0.0)
    independent, bound = list(pivots), list(pivots.values())
    free = sorted(set(range(count)) - set(bound))
    offset, directions = np.zeros(count), np.eye(count)[:, free]
    offset[bound], directions[bound] = rows[independent, -1] + 0.0, 0.0 - rows[independent][:, free]
    return Reduction(offset, directions, free, independent, impossible)
