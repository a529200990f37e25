"""Removes any number of sets of fixed effects from some columns, and fits least squares on what is left.

The largest set is eliminated exactly. The normal equations of the others are then solved by conjugate gradients on
sparse tables of how often the levels meet, so that no iteration reads the rows.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from regdsl import progress
from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.blends import Sparse, fit_any
from regdsl.engine.blocks import ONES, Readable, Rows
from regdsl.engine.compression import compress
from regdsl.engine.effects import Effects, at_once, crosstab, gram, largest_first
from regdsl.engine.indicators import dense
from regdsl.engine.least_squares import LeastSquares, solve
from regdsl.engine.removal import Removal, Sums, level_sums, lines_times
from regdsl.engine.spans import beyond_noise
from regdsl.errors import Error
from regdsl.memory import require_memory

Operator = Callable[[Matrix], Matrix]

# Each of these is a share of a column's spread.
_TOLERANCE = 1e-11
_ONE_WAY_NOISE, _ITERATED_NOISE = 1e-10, 1e-7  # what is left of a column that the effects absorb is less than this

_NEAR = 1e3  # times the squared tolerance
_EASY_STEPS = 40  # enough where the levels are well mixed
_EASY_GAIN = 8  # of each such step, on the squared residual
_MOST_FACTORING = 1e9  # operations: about a second
_RIDGE = 1e-8  # makes the singular normal equations fit to factor


class Linked(NamedTuple):
    """Two sets of effects, and the connected set that each of their levels is in."""

    pair: tuple[int, int]
    labels: tuple[Integers, Integers]
    number: int


class Swept(NamedTuple):
    columns: list[Readable]  # net of the effects, but with their overall means; ONES comes first
    sums: Sums  # of the columns after ONES
    removal: Removal  # likewise
    order: list[int]  # of the sets in `removal`
    noise: Vector  # for each column, the size of what rounding and iteration may have left
    links: list[Linked]
    rank: int  # the levels, less the redundant ones

    def effects(self, weights: Vector) -> list[Vector]:
        """Each set's effects in a combination of the columns after ONES. All but the first set's average 0."""
        found, level = self.removal.of_combination(weights), self.sums.shifts @ weights
        means = [np.average(each, weights=own.totals) for each, own in zip(found, self.removal.sets, strict=True)]
        first, *others = (found[i] - means[i] for i in np.argsort(self.order))
        return [first + level + sum(means), *others]

    def net_cases(self, values: Matrix, codes: Sequence[Integers]) -> Matrix:
        """Values of the first columns after ONES, a line for each case, net of the effects and of the means."""
        taken = self.removal.of_cases([codes[j] for j in self.order]) + self.sums.shifts
        return values - taken[:, : values.shape[1]]


def sweep(rows: Rows, sets: Sequence[Effects], columns: Sequence[Readable], weights: Readable | None) -> Swept:
    """The first column must be ONES, and it stays so."""
    order = largest_first(sets)
    largest, *others = ordered = [sets[j] for j in order]
    levels = sum(each.size for each in sets)
    require_memory(rows.size * 4 * len(sets) + 8 * levels * len(columns), f"absorbing {levels:,} effects")
    jobs = [partial(crosstab, largest, each, weights, merged=False) for each in others]
    sums, *tables = at_once(rows, [partial(level_sums, rows, ordered, columns[1:], weights, centred=True), *jobs])
    removal = Removal.one_way(largest, lines_times(sums.by_level[0], 1 / largest.totals))
    if others:
        meets = tables[0] if len(others) == 1 else scipy.sparse.hstack(tables, format="csr")
        system = _System(meets, largest.totals, gram(others, weights), others[0].size)
        right = np.vstack([dense(table) for table in sums.by_level[1:]]) - dense(meets.T @ removal.own)
        rest = system.solve(right, sums.spreads)
        removal = Removal(ordered, removal.own, lines_times(meets, 1 / largest.totals), rest)
    links = [_connect(table, (order[0], j)) for j, table in zip(order[1:], tables, strict=True)]
    # One level is redundant in each connected set of two effects, and one in each further effect.
    rank = levels - (max(link.number for link in links) + len(sets) - 2 if links else 0)
    for i, j in itertools.combinations(order[1:], 2):  # a prediction needs these links too
        links.append(_connect(crosstab(sets[i], sets[j], weights, merged=False), (i, j)))
    noise = np.append(0.0, sums.spreads * (_ITERATED_NOISE if others else _ONE_WAY_NOISE))
    blend = sums.blend and sums.blend._replace(offsets=sums.means[sums.blend.places])
    return Swept([ONES, *removal.net(columns[1:], blend)], sums, removal, order, noise, links, rank)


def within(rows: Rows, swept: Swept, weights: Readable | None) -> LeastSquares:
    """Least squares of the last column on the others. The first, ONES, stands for the mean of all the effects."""
    return fit_any(rows, swept.columns, weights, partial(_solved, swept.noise[:-1]))


def _solved(noise: Vector, rows: Rows, x: Sequence[Readable], y: Readable, weights: Readable | None) -> LeastSquares:
    compressed = compress(rows, [*x, y], weights)
    kept, dependences = beyond_noise(compressed.take(range(len(x))), noise)
    fit = solve(compressed.take([*kept, len(x)]), rows, [x[j] for j in kept], y, weights)
    return fit._replace(basis=fit.basis._replace(kept=[kept[j] for j in fit.basis.kept], dependences=dependences))


def _connect(table: Sparse, pair: tuple[int, int]) -> Linked:
    """Two columns of the table are linked if they meet the same row."""
    home = table.indices[table.indptr[:-1]]
    number, labels = table.shape[1], np.arange(table.shape[1])
    owners = np.repeat(home, np.diff(table.indptr))
    for stride in (67, 1):  # a few of the links are often enough to connect everything
        if number > 1:
            a, b = labels[owners[::stride]], labels[table.indices[::stride]]
            apart = a != b
            graph = scipy.sparse.coo_array((np.ones(apart.sum()), (a[apart], b[apart])), (number, number))
            number, merged = scipy.sparse.csgraph.connected_components(graph, directed=False)
            labels = merged[labels]
    return Linked(pair, (labels[home], labels), int(number))


class _System(NamedTuple):
    """The normal equations of the other sets once the largest is eliminated: gram - meets' inv(totals) meets."""

    meets: Sparse
    totals: Vector
    gram: Sparse
    second: int  # the levels of the largest of the others, which come first

    def times(self, values: Matrix) -> Matrix:
        means = self.meets @ values
        means /= self.totals[:, None]
        return self.gram @ values - self.meets.T @ means

    def solve(self, right: Matrix, spreads: Vector) -> Matrix:
        sizes = self.gram.diagonal()
        solution, bound = np.zeros_like(right), np.square(_TOLERANCE * spreads)
        scaled: Operator = partial(np.multiply, 1 / sizes[:, None])
        if _descend(self.times, scaled, solution, right, bound, _EASY_STEPS, hurried=True):
            return solution
        times = self.times
        self.meets.sum_duplicates()
        if np.square(np.diff(self.meets.indptr), dtype=float).sum() < 100 * self.meets.nnz:
            # Written out, the equations hold only the links that movers make, so a step costs far less.
            matrix = self.gram - self.meets.T @ (scipy.sparse.diags_array(1 / self.totals) @ self.meets)
            times, scaled = matrix.dot, _preconditioner(matrix, sizes, self.second)
        if _descend(times, scaled, solution, right, bound, 10 * len(sizes) + 1000):
            return solution
        raise Error("the absorbed effects could not be separated", "are the weights very unequal?")


def _preconditioner(matrix: Sparse, sizes: Vector, second: int) -> Operator:
    """Where the levels form a long thin chain, steps crawl, but that is just where factoring is cheap."""
    diagonal = matrix.diagonal()
    live = diagonal > 1e-12 * sizes  # any other level is a sum of the largest set's levels
    scales = np.divide(1.0, diagonal, out=np.zeros(len(sizes)), where=live)[:, None]
    if not len(chosen := np.flatnonzero(live[:second])):
        return partial(np.multiply, scales)
    chosen = chosen[scipy.sparse.csgraph.reverse_cuthill_mckee(matrix[chosen][:, chosen], symmetric_mode=True)]
    band = (matrix[chosen][:, chosen] + scipy.sparse.diags_array(_RIDGE * sizes[chosen])).tocsc()
    widths = np.arange(len(chosen)) - np.minimum.reduceat(band.indices, band.indptr[:-1])
    if np.square(widths, dtype=float).sum() > _MOST_FACTORING:
        return partial(np.multiply, scales)
    factors = scipy.sparse.linalg.splu(band, "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})

    def solved(values: Matrix) -> Matrix:
        result = values * scales
        result[chosen] = factors.solve(values[chosen])
        return result

    return solved


def _descend(
    times: Operator, scaled: Operator, solution: Matrix, left: Matrix, bound: Vector, steps: int, hurried: bool = False
) -> bool:
    """Conjugate gradients on all columns at once, in place: `left` is the right side less `times(solution)`.

    It says whether it converged. If `hurried`, it gives up as soon as a step gains little.
    """
    direction = scaled(left)
    size = np.einsum("lk,lk->k", left, direction)
    with progress.task("Absorbing effects") as advance:
        for _ in range(steps):
            if not (active := size > bound).any():
                return True
            image = times(direction)
            curvature = np.einsum("lk,lk->k", direction, image)
            length = np.divide(size, curvature, out=np.zeros(len(size)), where=active & (curvature > 0))
            solution += direction * length
            left -= image * length
            downhill = scaled(left)
            before, size = size, np.einsum("lk,lk->k", left, downhill)
            if hurried and (size > np.maximum(before / _EASY_GAIN, bound)).any():
                return False
            # So near the end, a step that gains nothing has met rounding error, and more of them would diverge.
            bound = np.where((size >= before) & (before < _NEAR * bound), np.inf, bound)
            direction *= np.divide(size, before, out=np.zeros(len(size)), where=active)
            direction += downhill
            advance(1)
    return not (size > bound).any()
