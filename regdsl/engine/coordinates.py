"""The optimiser moves freely; the model's parameters may be tied, bounded, or in awkward units.

The *natural* parameters are those that are reported. An objective takes *working* ones, a linear map of them that is
better conditioned. The optimiser sees *free* ones: what restrictions leave, with logs and the like in place of bounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.compression import Compressed, orthonormalise
from regdsl.engine.covariance import transformed
from regdsl.engine.groups import Grouping
from regdsl.engine.optimiser import Objective, Point
from regdsl.engine.restrictions import reduction
from regdsl.errors import Error

Bound: TypeAlias = Literal["positive", "correlation"]


class Working(NamedTuple):
    """How the working parameters stand to the natural ones, of which there are more if terms were omitted."""

    to_natural: Matrix
    from_natural: Matrix
    units: Vector  # of each working parameter: how much a change of 1 matters, such as its term's spread
    spreads: Vector  # the same of each natural one, but 0 for a constant term

    @staticmethod
    def plain(units: Vector) -> Working:
        return Working(np.eye(len(units)), np.eye(len(units)), units, units)

    @staticmethod
    def joined(parts: Sequence[Working]) -> Working:
        if len(parts) == 1:
            return parts[0]
        forth, back, units, spreads = zip(*parts, strict=True)
        return Working(block_diagonal(*forth), block_diagonal(*back), np.concatenate(units), np.concatenate(spreads))


class Affine(NamedTuple):
    offset: Vector
    matrix: Matrix

    def at(self, values: Vector) -> Vector:
        return self.offset + self.matrix.dot(values)


class Coordinates(NamedTuple):
    natural: Affine  # of the free parameters, once those are bent into their bounds
    working: Affine | None  # None if they are the working ones
    units: Vector
    bounds: Mapping[int, Bound]  # by free parameter
    leaders: list[int]  # the natural parameter that each free one stands for
    omitted: list[int]

    def bent(self, free: Vector) -> tuple[Vector, Vector, Vector]:
        """The values within their bounds, with their first and second derivatives."""
        values, slopes, curves = free.copy(), np.ones(len(free)), np.zeros(len(free))
        for j, bound in self.bounds.items():
            if bound == "positive":
                values[j] = slopes[j] = curves[j] = np.exp(free[j])
            else:
                values[j], slopes[j] = np.tanh(free[j]), np.cosh(free[j]) ** -2
                curves[j] = -2 * values[j] * slopes[j]
        return values, slopes, curves

    def to_working(self, free: Vector) -> Vector:
        values = self.bent(free)[0]
        return values if self.working is None else self.working.at(values)

    def to_natural(self, free: Vector) -> Vector:
        return self.natural.at(self.bent(free)[0])

    def jacobian(self, free: Vector) -> Matrix:
        """The derivatives of the natural parameters in the free ones."""
        return self.natural.matrix * self.bent(free)[1]

    def nearest(self, working: Vector) -> Vector:
        """The free parameters that come closest to these working ones; NaN for one that is out of bounds."""
        free = working.copy()
        if self.working is not None:  # its columns are orthonormal in these units
            free = (self.working.matrix.T * self.units**2) @ (working - self.working.offset)
        for j, bound in self.bounds.items():
            inside = free[j] > 0 if bound == "positive" else abs(free[j]) < 1
            free[j] = (math.log if bound == "positive" else math.atanh)(free[j]) if inside else math.nan
        return free

    def freed(self, objective: Objective) -> Objective:
        """The objective as a function of the free parameters."""
        if self.working is None and not self.bounds:
            return objective
        return objective._replace(
            evaluate=partial(self._evaluate, objective.evaluate),
            scores=partial(self._scores, objective.scores),
            pilot=objective.pilot and self.freed(objective.pilot),
            meat=objective.meat and partial(self._meat, objective.meat),
        )

    def _evaluate(self, evaluate: Callable[[Vector, bool], Point], free: Vector, exact: bool) -> Point:
        loglik, gradient, hessian = evaluate(self.to_working(free), exact)
        _, slopes, curves = self.bent(free)
        if self.working is not None:
            matrix = self.working.matrix
            gradient, hessian = gradient @ matrix, None if hessian is None else transformed(matrix.T, hessian)
        if hessian is not None:
            hessian = hessian * slopes * slopes[:, None] + np.diag(curves * gradient)
        return Point(loglik, gradient * slopes, hessian)

    def _scores(self, scores: Callable[[Vector, int, int], Matrix], free: Vector, start: int, stop: int) -> Matrix:
        block = scores(self.to_working(free), start, stop)
        return (block if self.working is None else self.working.matrix.T @ block) * self.bent(free)[1][:, None]

    def _meat(self, meat: Callable[[Vector, Grouping | None], Matrix], free: Vector, groups: Grouping | None) -> Matrix:
        jacobian = (np.eye(len(free)) if self.working is None else self.working.matrix) * self.bent(free)[1]
        return transformed(jacobian.T, meat(self.to_working(free), groups))


def block_diagonal(*parts: Matrix) -> Matrix:
    """SciPy has one, but importing it takes longer than most fits."""
    whole, row, column = np.zeros((sum(map(len, parts)), sum(part.shape[1] for part in parts))), 0, 0
    for part in parts:
        whole[row : row + part.shape[0], column : column + part.shape[1]] = part
        row, column = row + part.shape[0], column + part.shape[1]
    return whole


def coordinates(working: Working, bounds: Mapping[int, Bound], restrictions: Matrix | None = None) -> Coordinates:
    """Each row of `restrictions` is r and then q, for r'b = q. A bound lapses where its parameter is restricted."""
    count = len(working.to_natural)
    if restrictions is None:
        leaders, candidates = np.flatnonzero(working.to_natural.any(axis=1)).tolist(), list(range(count))
        natural, inner = Affine(np.zeros(count), working.to_natural), None
    else:
        offset, matrix, candidates, _, impossible = reduction(restrictions[:, :-1], restrictions[:, -1])
        if impossible is not None:
            raise Error("the restrictions contradict one another", "no parameters can meet them all")
        moves = working.from_natural @ matrix
        # Restrictions may make up for terms that are dependent, so what to omit is decided afresh.
        kept, whiten = _orthonormal(moves * working.units[:, None])
        leaders = [candidates[j] for j in kept]
        natural = Affine(offset, matrix[:, kept] @ whiten)
        inner = Affine(working.from_natural @ offset, moves[:, kept] @ whiten)
        bounds = {j: bound for j, bound in bounds.items() if not restrictions[:, j].any()}
    omitted = sorted(set(candidates) - set(leaders))
    return Coordinates(natural, inner, working.units, {leaders.index(j): bounds[j] for j in bounds}, leaders, omitted)


def _orthonormal(columns: Matrix) -> tuple[list[int], Matrix]:
    """The independent columns, and the triangle that makes them orthonormal."""
    used = columns != 0
    # One that shares its only row with no other, as those of a large category do, need only be scaled.
    alone = (used.sum(axis=0) == 1) & used[used.sum(axis=1) == 1].any(axis=0)
    rest, whiten = np.flatnonzero(~alone), np.diag(1 / np.where(alone, np.abs(columns.sum(axis=0)), np.inf))
    root = np.vstack([np.zeros(len(rest)), columns[used[:, rest].any(axis=1)][:, rest]])
    basis = orthonormalise(Compressed(root, 1.0, None, math.inf))
    whiten[np.ix_(rest[basis.kept], rest[basis.kept])] = basis.whiten * np.sign(basis.whiten.diagonal())
    kept = np.flatnonzero(whiten.diagonal())
    return kept.tolist(), whiten[np.ix_(kept, kept)]
