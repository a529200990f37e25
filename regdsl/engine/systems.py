"""SURE and 3SLS: the equations are stacked, weighted by their residuals' covariance, and solved as one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.engine.groups import Grouping
from regdsl.engine.instruments import Equation
from regdsl.engine.spans import Space
from regdsl.engine.triangles import triangle, triangle_inverse

_TOLERANCE = 1e-9  # of a step, in standard errors
_DEPENDENT = 1e-7


class Singular(Exception):  # noqa: N818
    """An equation's residuals are 0, or are a combination of earlier equations' residuals."""

    def __init__(self, equation: int, exact: bool, steps: int) -> None:
        self.equation, self.exact, self.steps = equation, exact, steps


class Solution(NamedTuple):
    along: Vector  # the coefficients in each equation's orthonormal basis
    root: Matrix  # times its transpose, it is their covariance
    lower: Matrix  # times its transpose, it is the SIGMA that weighted them
    steps: int
    converged: bool


class System:
    def __init__(self, space: Space, equations: Sequence[Equation]) -> None:
        self.space, self.equations = space, equations
        self.owners = np.repeat(np.arange(len(equations)), [each.terms.size for each in equations])
        self.fitted = np.hstack([each.fitted for each in equations])
        self.x = space.coordinates(self.fitted)
        self.y = space.coordinates(np.column_stack([each.y for each in equations]))
        self.to_terms = np.zeros((len(self.owners), len(self.owners)))
        for i, each in enumerate(equations):
            self.to_terms[np.ix_(self.owners == i, self.owners == i)] = each.to_terms

    def coefficients(self, along: Vector) -> Vector:
        return np.concatenate([each.coefficients(along[self.owners == i]) for i, each in enumerate(self.equations)])

    def residuals(self, along: Vector) -> Matrix:
        """As combinations, a column for each equation."""
        return np.column_stack([each.residual(along[self.owners == i]) for i, each in enumerate(self.equations)])

    def solve(self, most: int, restricted: tuple[Matrix, Vector] | None = None) -> Solution:
        """Take up to `most` weighted steps after the unweighted one, all under the restrictions R b = q."""
        along, _ = self._step(np.eye(len(self.equations)), restricted)
        rounding = 1e-13 * np.linalg.norm(self.y, axis=0)[self.owners]
        with progress.task("Iterating") as advance:
            for steps in range(1, most + 1):
                before, lower = along, self._sigma_root(along, steps - 1)
                along, root = self._step(lower, restricted)
                if (np.abs(along - before) <= _TOLERANCE * np.linalg.norm(root, axis=1) + rounding).all():
                    return Solution(along, root, lower, steps, True)
                advance(1)
        return Solution(along, root, lower, most, False)

    def loglik(self, found: Solution) -> float:
        log_root = np.log(np.abs(self._sigma_root(found.along, found.steps).diagonal())).sum()
        return float(-self.space.rows.size * (len(self.equations) * (1 + math.log(2 * math.pi)) / 2 + log_root))

    def robust_middle(self, found: Solution, clusters: Sequence[Grouping]) -> Matrix:
        """A sandwich covariance, in the coordinates in which the classical one is the identity."""
        whiten = np.linalg.inv(found.lower)
        weighted = self.residuals(found.along) @ whiten.T @ whiten
        return self.space.sandwich(self.fitted, weighted, self.owners.tolist(), found.root.T, clusters)

    def _sigma_root(self, along: Vector, steps: int) -> Matrix:
        residuals = self.space.coordinates(self.residuals(along))
        upper, sizes = triangle(residuals), np.linalg.norm(residuals, axis=0)
        exact = sizes <= _DEPENDENT * 1e-3 * np.linalg.norm(self.y, axis=0)
        left = np.pad(np.abs(upper.diagonal()), (0, len(sizes) - len(upper)))
        if len(faulty := np.flatnonzero(exact | (left <= _DEPENDENT * sizes))):
            raise Singular(int(faulty[0]), bool(exact[faulty[0]]), steps)
        return upper.T / math.sqrt(self.space.rows.size)

    def _step(self, lower: Matrix, restricted: tuple[Matrix, Vector] | None) -> tuple[Vector, Matrix]:
        whiten, count = np.linalg.inv(lower), len(self.owners)
        stacked = (whiten[:, None, self.owners] * self.x).reshape(-1, count)
        both = triangle(np.column_stack([stacked, (whiten @ self.y.T).ravel()]))
        root = triangle_inverse(both[:count, :count])
        along = root @ both[:count, count]
        if restricted is None:
            return along, root
        # In units of standard errors, the restricted estimate is the nearest point that meets the restrictions.
        matrix, values = restricted
        axes, upper = np.linalg.qr((matrix @ self.to_terms @ root).T, mode="complete")
        move = np.linalg.solve(upper[: len(values)].T, values - matrix @ self.coefficients(along))
        return along + root @ axes[:, : len(values)] @ move, root @ axes[:, len(values) :]
