"""The multinomial logit. It is no density, which would need an array for each pair of outcomes."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.optimiser import Objective, Point
from regdsl.engine.regressors import Block, Regressors, dense_lines, index_of, products, scaled


class Multinomial(NamedTuple):
    """There is a block of coefficients for each level but the first."""

    levels: Vector
    y: Readable
    regressors: Regressors
    rows: Rows
    weights: Readable | None

    def objective(self) -> Objective:
        return Objective(self.evaluate, self.scores, self.rows, self.weights)

    def evaluate(self, params: Vector, exact: bool) -> Point:
        others = len(self.levels) - 1
        lines = dense_lines(self.regressors, len(params) // others)
        width = others * lines + 2 * len(self.levels) if lines * others == len(params) else lines // 8 + 1
        return self.rows.reduce(partial(self._sums, params, exact), width)

    def scores(self, params: Vector, start: int, stop: int) -> Matrix:
        x, weights, _, _, residuals = self._terms(params, start, stop)
        return _each_times_each(residuals, scaled(x, weights))

    def _terms(self, params: Vector, start: int, stop: int) -> tuple[Block, Vector, Vector, Matrix, Matrix]:
        """The regressors, weights and log likelihoods, and the probabilities and residuals of all but the base."""
        x, chosen = self.regressors.block(start, stop), self.levels[:, None] == self.y.read(start, stop)
        weights = np.ones(stop - start) if self.weights is None else self.weights.read(start, stop)
        utilities = np.zeros(chosen.shape)
        utilities[1:] = index_of(x, params.reshape(len(self.levels) - 1, -1))
        utilities -= utilities.max(axis=0)
        odds = np.exp(utilities)
        total = odds.sum(axis=0)
        shares = odds[1:] / total
        return x, weights, (utilities * chosen).sum(axis=0) - np.log(total), shares, chosen[1:] - shares

    def _sums(self, params: Vector, exact: bool, start: int, stop: int) -> Point:
        x, weights, loglik, shares, residuals = self._terms(params, start, stop)
        gradient = products(residuals, x, weights).ravel()
        return Point(float(loglik @ weights), gradient, _hessian(x, weights, shares, len(params)) if exact else None)


def _hessian(x: Block, weights: Vector, shares: Matrix, size: int) -> Matrix:
    count = size // len(shares)
    places = [slice(first, first + count) for first in range(0, size, count)]
    if isinstance(x, np.ndarray):  # one product serves for all the pairs of different outcomes
        lines = _each_times_each(shares * np.sqrt(weights), x)
        hessian = np.dot(lines, lines.T)
    else:
        hessian = np.empty((size, size))
        for j, k in itertools.combinations(range(len(shares)), 2):
            part = products(x, x, weights * shares[j] * shares[k])
            hessian[places[j], places[k]] = hessian[places[k], places[j]] = part
    for own, share in zip(places, shares, strict=True):
        hessian[own, own] = products(x, x, weights * share * (share - 1))
    return hessian


def _each_times_each(factors: Matrix, x: Matrix) -> Matrix:
    return (factors[:, None] * x).reshape(-1, x.shape[1])
