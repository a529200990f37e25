"""Sums of columns within the levels of some effects, and columns that are net of a value for each level.

A large category's indicators stay sparse throughout, and come out as a blend.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.blends import Blend, Sparse, outside
from regdsl.engine.blocks import ONES, Readable, Rows
from regdsl.engine.effects import Effects, at_once
from regdsl.engine.indicators import dense, indicators


class Sums(NamedTuple):
    """Of some columns, under the weights."""

    means: Vector
    shifts: Vector  # what `by_level` is taken about: the mean, or else 0
    spreads: Vector  # the root of the sum of squares about the mean
    by_level: list[Matrix | Sparse]  # for each set of effects, levels by columns
    blend: Blend | None  # if there is one, the tables are sparse


class Removal(NamedTuple):
    """A value to take from each column for each level. That of the first set is own - shares @ rest."""

    sets: Sequence[Effects]
    own: Matrix | Sparse  # levels by columns
    shares: Matrix | Sparse  # its levels by those of the other sets
    rest: Matrix  # the levels of the other sets, in turn, by columns

    @staticmethod
    def one_way(effects: Effects, own: Matrix | Sparse) -> Removal:
        return Removal([effects], own, np.empty((effects.size, 0)), np.empty((0, own.shape[1])))

    def of_combination(self, weights: Vector) -> list[Vector]:
        return self._by_set(self.own @ weights, self.rest @ weights)

    def of_cases(self, codes: Sequence[Integers]) -> Matrix:
        """Cases by columns: all that is taken from a case which has these levels."""
        first, *others = codes
        own, *tables = self._by_set(dense(self.own[first]), self.rest, first)
        return own + sum(table[each] for table, each in zip(tables, others, strict=True))

    def net(self, columns: Sequence[Readable], blend: Blend | None, scales: Vector | None = None) -> list[Readable]:
        """The columns less these values; then, perhaps, times a scale for each level of the first set."""
        plain, net = outside(blend, len(columns)), list(columns)
        codes = [each.codes for each in self.sets]
        tables = self._by_set(dense(self.own[:, plain]), self.rest[:, plain])
        for j, *values in zip(plain, *(table.T.copy() for table in tables), strict=True):
            net[j] = _Net(columns[j], codes, values)
            net[j] = net[j] if scales is None else Scaled(net[j], codes[0], scales)
        return self._blended(blend, scales).into(net) if blend else net

    def _by_set(self, own: Matrix, rest: Matrix, levels: Integers | None = None) -> list[Matrix]:
        """A table of values for each set. `own` is of all the first set's levels, or else of these."""
        if not len(rest):
            return [own]
        through = (self.shares if levels is None else self.shares[levels]) @ rest
        return [own - through, *np.split(rest, np.cumsum([each.size for each in self.sets[1:-1]], dtype=int))]

    def _blended(self, blend: Blend, scales: Vector | None) -> Blend:
        """The first factor holds the indicators of the category and of every set; the others subtract the effects."""
        sparse, count = scipy.sparse, len(blend.places)
        first = sparse.hstack([*blend.factors, *(indicators(each.codes, each.size) for each in self.sets)], "csr")
        if scales is not None:
            first = sparse.diags_array(scales[self.sets[0].codes]) @ first
        same, own = sparse.eye_array(count), self.own[:, blend.places]
        if not len(self.rest):
            return blend._replace(factors=[first, sparse.vstack([same, -own], "csr")])
        second = [[same, None], [-own, self.shares], [None, -sparse.eye_array(len(self.rest))]]
        third = np.vstack([np.eye(count), self.rest[:, blend.places]])
        return blend._replace(factors=[first, sparse.block_array(second, format="csr"), third])


class Scaled(NamedTuple):
    """A column times a value for each row's level."""

    column: Readable
    codes: Integers
    factors: Vector

    def read(self, start: int, stop: int) -> Vector:
        return self.column.read(start, stop) * self.factors.take(self.codes[start:stop])


class _Net(NamedTuple):
    column: Readable
    codes: Sequence[Integers]
    values: Sequence[Vector]

    def read(self, start: int, stop: int) -> Vector:
        taken = self.values[0].take(self.codes[0][start:stop])
        for codes, values in zip(self.codes[1:], self.values[1:], strict=True):
            taken += values.take(codes[start:stop])
        return np.subtract(self.column.read(start, stop), taken, out=taken)


def level_sums(
    rows: Rows, sets: Sequence[Effects], columns: Sequence[Readable], weights: Readable | None, centred: bool = False
) -> Sums:
    """There is a job for each column, since blocks of rows would each need a table of all the levels."""
    blend, whole = Blend.among(rows, columns), None if weights is None else weights.read(0, rows.size)
    plain = outside(blend, len(columns))
    jobs = [partial(_column_sums, sets, columns[j], whole, centred) for j in plain]
    means, spreads = np.empty((2, len(columns)))
    means[plain], spreads[plain], *lines = zip(*at_once(rows, jobs), strict=True)
    tables, shifts = [np.array(each).T for each in lines], means * centred
    if blend is None:
        return Sums(means, shifts, spreads, tables, None)
    weighted = scipy.sparse.diags_array((weights or ONES).read(0, rows.size)) @ blend.factors[0]
    totals, order = weighted.sum(axis=0), np.argsort([*plain, *blend.places])
    means[blend.places], shifts[blend.places], spreads[blend.places] = totals / sets[0].totals.sum(), 0, np.sqrt(totals)
    tables = [
        scipy.sparse.hstack([scipy.sparse.csr_array(table), indicators(each.codes, each.size).T @ weighted], "csr")
        for table, each in zip(tables, sets, strict=True)
    ]
    return Sums(means, shifts, spreads, [table[:, order] for table in tables], blend)


def lines_times(table: Matrix | Sparse, factors: Vector) -> Matrix | Sparse:
    """Each line of a table times its own factor."""
    return table * factors[:, None] if isinstance(table, np.ndarray) else scipy.sparse.diags_array(factors) @ table


def _column_sums(sets: Sequence[Effects], column: Readable, weights: Vector | None, centred: bool) -> tuple[Any, ...]:
    values = column.read(0, len(sets[0].codes))
    with np.errstate(all="ignore"):  # each thread has its own setting
        mean = values.mean() if weights is None else values @ weights / weights.sum()
        deviations = values - mean
        weighted = deviations if weights is None else deviations * weights
        sums = [np.bincount(each.codes, weighted) + (0.0 if centred else mean * each.totals) for each in sets]
        return mean, np.sqrt(deviations @ weighted), *sums
