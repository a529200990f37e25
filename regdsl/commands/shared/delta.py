"""The delta method: errors and Wald statistics of functions of a fit's parameters, from their gradients."""

import functools
import math
from typing import Any

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.covariance import transformed
from regdsl.engine.indicators import product, thinned
from regdsl.engine.inference import wald_statistic
from regdsl.engine.triangles import triangle_inverse
from regdsl.runtime.fit import Fit

LOST_ERRORS = "A standard error is missing where its variance is lost, to too few clusters or to terms not centred."
_ROUNDING = 1e-13


class Delta:
    """Holds the covariance as A M A', with an M that has no units and, if the fit can give one, is well conditioned."""

    def __init__(self, source: Fit | Matrix) -> None:
        """From a fit, or from a bare covariance."""
        cov = source.cov if isinstance(source, Fit) else source
        factors = source.factored() if isinstance(source, Fit) else None
        self._hold(*factors or (np.eye(len(cov)), cov))
        self.negative = cov.diagonal() < 0
        if factors and not self._makes(cov):
            self._hold(np.eye(len(cov)), cov)  # the fit has had its covariance replaced

    def _hold(self, root: Matrix, middle: Matrix) -> None:
        variances = middle.diagonal()
        used = np.isfinite(variances) & (variances != 0)
        units = np.sqrt(np.abs(variances[used]))
        self.root, self.middle = (
            root.compress(used, axis=1) * units,
            middle[np.ix_(used, used)] / np.outer(units, units),
        )
        self.unknown = root[:, ~np.isfinite(variances)].any(axis=1)  # such as a parameter on its boundary

    def _makes(self, cov: Matrix) -> bool:
        """Whether A M A' is this covariance, as judged by the row sums of their correlations."""
        scale = np.where(cov.diagonal() > 0, cov.diagonal(), np.inf) ** -0.5
        return np.allclose(self.root @ (self.middle @ (scale @ self.root)) * scale, cov @ scale * scale, 1e-6, 1e-6)

    @functools.cached_property
    def spread(self) -> Matrix:
        """A M, for gradients that are nearly all zeros."""
        return product(self.root, self.middle)

    def errors(self, gradients: Matrix) -> Vector:
        """One for each row of gradients."""
        loads = self.loads(thin := thinned(gradients))
        variances = np.vecdot(loads, loads @ self.middle if thin is gradients else thin @ self.spread)
        lost = (variances < _ROUNDING * np.vecdot(loads, loads)) | gradients[:, self.unknown].any(axis=1)
        if self.negative.any():  # a multiple of such a parameter has no error either
            lost |= gradients[:, self.negative].any(axis=1) & (np.count_nonzero(gradients, axis=1) == 1)
        return np.sqrt(np.where(lost, np.nan, variances))

    def covariance(self, gradients: Matrix) -> Matrix:
        """G V G', missing where `errors` is."""
        lost = 0 * self.errors(gradients)
        return transformed(self.loads(gradients), self.middle) + lost + lost[:, None]

    def wald(self, distance: Vector, gradients: Matrix) -> float:
        """d' inv(G V G') d, or NaN if that matrix is singular."""
        loads = self.loads(thinned(gradients))
        if len(loads) > loads.shape[1] or np.isnan(self.errors(gradients)).any():
            return math.nan
        units, triangle = np.linalg.qr(loads.T)
        middle = transformed(units.T, self.middle)
        independent = np.abs(triangle.diagonal()) > _ROUNDING * np.linalg.norm(loads, axis=1)
        if not (independent & (middle.diagonal() > _ROUNDING)).all():
            return math.nan
        return wald_statistic(distance @ triangle_inverse(triangle), middle)

    def loads(self, gradients: Any) -> Matrix:
        """G A: the gradients, which may be a sparse array, in the coordinates of M."""
        loads: Matrix = gradients @ self.root
        # A combination that the fit itself fixed has no variance, but for rounding.
        loads[np.abs(loads) <= 1e-15 * abs(gradients) @ np.abs(self.root)] = 0.0
        return loads
