"""Sandwich covariances whose scores are products of combinations of some columns, which may hold a blend."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blends import Blend, combined, outside
from regdsl.engine.blocks import ONES, Readable, Rows, Step, gather
from regdsl.engine.covariance import around, sandwich
from regdsl.engine.groups import Grouping
from regdsl.engine.indicators import indicators

_MOST_CANCELLED = 1e6  # beyond this, the scores are formed row by row, so that squaring them loses no digits


class Scores(NamedTuple):
    """Score k is the weight, times the combination x[:, k] of the centred columns, times e[:, owners[k]]."""

    rows: Rows
    columns: Sequence[Readable]
    centre: Vector
    weights: Readable | None
    x: Matrix  # each has a weighted sum of squares of about 1 at the most
    e: Matrix
    owners: Sequence[int]

    def sandwich(self, bread: Matrix, clusters: Sequence[Grouping]) -> Matrix:
        blend = Blend.among(self.rows, self.columns)
        if blend is not None and (found := self._sparsely(blend, bread, clusters)) is not None:
            return found
        lines = combined(self.rows, self.columns, self.centre, np.hstack([self.x, self.e]))
        return sandwich(self.rows, partial(_products, lines, self.weights, self.owners), bread, clusters)

    def _sparsely(self, blend: Blend, bread: Matrix, clusters: Sequence[Grouping]) -> Matrix | None:
        """From the scores of the columns as they stand: 1 and the other columns, and then the blend's."""
        n, others = self.rows.size, outside(blend, len(self.columns))
        w = (self.weights or ONES).read(0, n)
        plain = gather([ONES, *(self.columns[j] for j in others)], 0, n, np.append(0.0, self.centre[others]))
        own = self.x[blend.places]
        rest = np.vstack([(blend.offsets - self.centre[blend.places]) @ own, self.x[others]])
        if (np.square(plain) @ w @ np.square(rest) + blend.sizes(w) @ np.square(own)).max() > _MOST_CANCELLED:
            return None
        errors = combined(self.rows, self.columns, self.centre, self.e)(0, n) * w
        mine = np.equal.outer(range(len(errors)), self.owners)
        loads = np.vstack([part * chosen for part in (rest, own) for chosen in mine])
        return around(bread @ loads.T, partial(_meat, blend, plain, errors), self.rows, clusters)


def _meat(blend: Blend, plain: Matrix, errors: Matrix, groups: Grouping | None) -> Matrix:
    """With several errors, as in a system, the blend is plain indicators and so has just one factor."""
    scalings = [scipy.sparse.diags_array(line) for line in errors]
    if groups is not None:
        scalings = [indicators(groups.codes(0, plain.shape[1]), groups.size).T.tocsr() @ each for each in scalings]
    sums = np.hstack([each @ plain.T for each in scalings])
    first = scipy.sparse.hstack([each @ blend.factors[0] for each in scalings], format="csr")
    across = blend.products(first, sums)
    return np.block([[sums.T @ sums, across.T], [across, blend.squared(first)]])


def _products(lines: Step[Matrix], weights: Readable | None, owners: Sequence[int], start: int, stop: int) -> Matrix:
    x, errors = np.split(lines(start, stop), [len(owners)])
    if weights is not None:
        errors *= weights.read(start, stop)
    x *= errors if len(errors) == 1 else errors[owners]
    return x
