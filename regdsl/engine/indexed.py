"""The likelihood of a model that is a density in linear indices, summed over blocks of rows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.groups import Grouping
from regdsl.engine.jets import Jet, Numbers
from regdsl.engine.optimiser import Objective, Point
from regdsl.engine.regressors import (
    Block,
    Coded,
    Regressors,
    WithIndicators,
    dense_lines,
    index_of,
    products,
    scaled,
    summed,
)

# Each row's log likelihood: density(*data, *indices), where the data are arrays and the indices are jets.
# It must pickle. An ancillary parameter is an index that has one value for all the rows.
Density: TypeAlias = Callable[..., Jet]
_Blocks: TypeAlias = list[tuple[slice, Block]]  # for each index

_TEMPORARIES = 4  # about how many arrays a density has in use for each index


class LinearIndex(NamedTuple):
    """Some coefficients, which other indices may share, and what they multiply."""

    places: slice
    regressors: Regressors | None = None  # None for a lone parameter


class IndexModel(NamedTuple):
    density: Density
    data: Sequence[Readable]
    indices: Sequence[LinearIndex]
    rows: Rows
    weights: Readable | None = None

    def objective(self) -> Objective:
        lines = sum(dense_lines(x, places.stop - places.start) + _TEMPORARIES for places, x in self.indices)
        if any(isinstance(x, WithIndicators) for _, x in self.indices):
            width = lines // 8 + 1  # each block makes a large Hessian, so there should be few
            return Objective(
                partial(self._evaluate, width), self.scores, self.rows, self.weights, meat=partial(self._meat, width)
            )
        return Objective(partial(self._evaluate, lines // 2), self.scores, self.rows, self.weights)

    def scores(self, params: Vector, start: int, stop: int) -> Matrix:
        loglik, blocks = self._terms(params, start, stop)
        scores = np.zeros((len(params), stop - start))
        for i, slope in loglik.slopes.items():
            places, block = blocks[i]
            scores[places] += scaled(block, slope)
        return scores

    def _evaluate(self, width: int, params: Vector, exact: bool) -> Point:
        return self.rows.reduce(partial(self._sums, params, exact), width)

    def _meat(self, width: int, params: Vector, groups: Grouping | None) -> Matrix:
        sums = self.rows.reduce(partial(self._score_sums, params, groups), width)
        return sums if groups is None else sums @ sums.T

    def _terms(self, params: Vector, start: int, stop: int) -> tuple[Jet, _Blocks]:
        """The rows' weighted log likelihoods, and the regressors of each index."""
        blocks = [(places, None if x is None else x.block(start, stop)) for places, x in self.indices]
        indices = [Jet.index(i, index_of(block, params[places])) for i, (places, block) in enumerate(blocks)]
        loglik = self.density(*[column.read(start, stop) for column in self.data], *indices)
        return (loglik if self.weights is None else loglik * self.weights.read(start, stop)), blocks

    def _sums(self, params: Vector, exact: bool, start: int, stop: int) -> Point:
        loglik, blocks = self._terms(params, start, stop)
        count, gradient = stop - start, np.zeros(len(params))
        for i, slope in loglik.slopes.items():
            places, block = blocks[i]
            gradient[places] += summed(block, _by_row(slope, count))
        hessian = _chained(loglik.curves, blocks, len(params), count) if exact else None
        return Point(float(loglik.value.sum()), gradient, hessian)

    def _score_sums(self, params: Vector, groups: Grouping | None, start: int, stop: int) -> Matrix:
        """The scores' outer products, or their sums within each group."""
        loglik, blocks = self._terms(params, start, stop)
        slopes, count = loglik.slopes, stop - start
        if groups is None:
            pairs = {(i, j): slopes[i] * slopes[j] for i in slopes for j in slopes if i >= j}
            return _chained(pairs, blocks, len(params), count)
        sums, members = np.zeros((len(params), groups.size)), Coded(groups.codes(start, stop), groups.size)
        for i, slope in slopes.items():
            places, block = blocks[i]
            sums[places] += products(block, members, _by_row(slope, count))
        return sums


def _chained(curves: Mapping[tuple[int, int], Numbers], blocks: _Blocks, size: int, count: int) -> Matrix:
    """From each row's second derivatives in the indices to their sum in the coefficients."""
    hessian = np.zeros((size, size))
    for (i, j), curve in curves.items():
        (these, left), (those, right) = blocks[i], blocks[j]
        part = products(left, right, _by_row(curve, count))
        hessian[these, those] += part
        if i != j:
            hessian[those, these] += part.T
    return hessian


def _by_row(numbers: Numbers, count: int) -> Vector:
    return numbers if isinstance(numbers, np.ndarray) and numbers.ndim else np.full(count, numbers)
