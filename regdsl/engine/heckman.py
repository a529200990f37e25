"""The covariance of both of Heckman's steps: of the second's orthonormal coefficients, and then of the probit's."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.blocks import Step
from regdsl.engine.compression import Compressed
from regdsl.engine.coordinates import block_diagonal
from regdsl.engine.covariance import sandwich
from regdsl.engine.groups import Grouping
from regdsl.engine.least_squares import LeastSquares


class Correction(NamedTuple):
    """Sums over the selected rows. X is the second step's regressors, made orthonormal, and W the probit's."""

    delta: float  # minus the slope of the inverse Mills ratio
    own: Matrix  # X' diag(delta) X
    cross: Matrix  # X' diag(delta) W
    stray: Vector  # e' diag(delta) W, which is 0 on average

    def through(self, jacobian: Matrix) -> "Correction":
        """In other parameters of the probit, given the derivatives of its coefficients in those."""
        return self._replace(cross=self.cross @ jacobian, stray=self.stray @ jacobian)


def correction(solved: LeastSquares, compressed: Compressed, own: list[int], probit: list[int]) -> Correction:
    """`compressed` is weighted by delta. It holds X and W at these places, and then the residuals."""
    root = compressed.root
    x, w, residuals = root[:, own] @ solved.inverse_root(), root[:, probit], root[:, -1]
    return Correction(compressed.scale**2, x.T @ x, x.T @ w, residuals @ w)


def classical(sums: Correction, sigma: float, rho: float, first_step: Matrix) -> Matrix:
    """Heckman's formula. `first_step` is the probit's covariance."""
    pull = sigma * rho * sums.cross
    between = pull @ first_step
    second = sigma**2 * (np.eye(len(pull)) - rho**2 * sums.own) + between @ pull.T
    return np.block([[second, between], [between.T, first_step]])


def robust(
    everywhere: LeastSquares, sums: Correction, bread: Matrix, first_scores: Step[Matrix], clusters: Sequence[Grouping]
) -> Matrix:
    """The sandwich, on all the probit's rows; the weights are 0 in those that are not selected.

    `bread` turns the probit's scores into their effect on its parameters.
    """
    pull = everywhere.coefficients[-1] * sums.cross - np.outer(everywhere.basis.whiten[-1], sums.stray)
    both = block_diagonal(np.eye(len(pull)), bread)
    both[: len(pull), len(pull) :] = pull @ bread
    return sandwich(everywhere.rows, partial(_scores, everywhere, first_scores), both, clusters)


def _scores(solved: LeastSquares, first_scores: Step[Matrix], start: int, stop: int) -> Matrix:
    assert solved.weights is not None
    x, residuals = solved.block(start, stop)
    own = solved.basis.whiten.T @ (x * (residuals * solved.weights.read(start, stop)))
    return np.vstack([own, first_scores(start, stop)])
