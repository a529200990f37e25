"""Two-stage least squares and LIML, with their tests, on compressed columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine.groups import Grouping
from regdsl.engine.spans import Space, Span
from regdsl.engine.statistic import Test
from regdsl.engine.triangles import triangle, triangle_inverse

_UNCORRELATED = 1e-8


class Equation(NamedTuple):
    """y on some terms, in the orthonormal basis of those terms: its coefficients there are called `along`."""

    terms: Span
    y: Vector  # as a combination, centred if the terms have a constant
    y_centre: float
    fitted: Matrix  # the basis projected on the instruments, as combinations

    @property
    def to_terms(self) -> Matrix:
        return self.terms.basis.uncentred(self.terms.basis.whiten)

    def coefficients(self, along: Vector) -> Vector:
        values = self.to_terms @ along
        if self.terms.basis.constant is not None:
            values[self.terms.basis.constant] += self.y_centre
        return values

    def residual(self, along: Vector) -> Vector:
        return self.y - self.terms.combinations @ along


class Instrumented(NamedTuple):
    space: Space
    equation: Equation
    along: Vector
    root: Matrix  # times its transpose, it is inv(X'(I - kM)X) in the orthonormal basis
    kappa: float

    @property
    def residuals(self) -> Vector:
        return self.space.coordinates(self.equation.residual(self.along))

    def inverse_root(self) -> Matrix:
        """Times its transpose and s squared, it is the classical covariance."""
        return self.equation.to_terms @ self.root

    def robust_middle(self, clusters: Sequence[Grouping]) -> Matrix:
        """What stands between those two in a sandwich."""
        residual = self.equation.residual(self.along)[:, None]
        return self.space.sandwich(self.equation.fitted, residual, [0] * len(self.along), self.root.T, clusters)


class FirstStage(NamedTuple):
    """The endogenous terms and y, net of the exogenous terms and then of all the instruments."""

    instruments: Span
    outside: int  # how many instruments the exogenous terms do not span
    partial: Matrix  # coordinates, with y last
    left: Matrix
    df: int

    def strength(self) -> list[tuple[float, Test]]:
        """For each endogenous term, its partial R-squared and the F test of the outside instruments."""
        gained, left = (np.square(part[:, :-1]).sum(axis=0) for part in (self.partial - self.left, self.left))
        statistics = gained / self.outside / (left / self.df)
        return [
            (float(r2), Test(float(f), self.outside, self.df))
            for r2, f in zip(gained / (gained + left), statistics, strict=True)
        ]

    def cragg_donald(self) -> float:
        """The least first-stage F of any combination of the endogenous terms."""
        return (self._least_ratio(self.partial[:, :-1]) - 1) * self.df / self.outside

    def kappa(self) -> float:
        """LIML's k. It makes no difference if no term is endogenous."""
        return self._least_ratio(self.partial) if self.outside >= self.partial.shape[1] > 1 else 1.0

    def _least_ratio(self, columns: Matrix) -> float:
        """Of a combination's sum of squares to what the instruments leave of it."""
        return float(np.linalg.norm(self.instruments.residuals(np.linalg.qr(columns)[0]), 2) ** -2)


def equation_of(space: Space, y: int, terms: Span, instruments: Span | None) -> Equation:
    centred = terms.basis.constant is not None
    fitted = terms.combinations if instruments is None else instruments.combinations @ (instruments.axes.T @ terms.axes)
    return Equation(terms, space.combination(y, centred), float(space.compressed.means[y]) * centred, fitted)


def identified(terms: Span, instruments: Span) -> bool:
    """Whether every combination of the terms is correlated with the instruments."""
    correlations = np.linalg.svd(instruments.axes.T @ terms.axes, compute_uv=False)
    return len(correlations) == terms.size and bool(correlations[-1] > _UNCORRELATED)


def first_stage(space: Space, inside: Span, instruments: Span, columns: Sequence[int], absorbed: int) -> FirstStage:
    """`inside` spans the exogenous terms, and `columns` are the endogenous ones and then y."""
    centred = inside.basis.constant is not None
    values = space.coordinates(np.column_stack([space.combination(j, centred) for j in columns]))
    partial, df = inside.residuals(values), space.rows.size - instruments.size - absorbed
    return FirstStage(instruments, instruments.size - inside.size, partial, instruments.residuals(partial), df)


def k_class(space: Space, equation: Equation, kappa: float = 1.0) -> Instrumented:
    """Least squares of y on the fitted terms is 2SLS; LIML's k takes away a little more of what they leave out."""
    fitted, y, count = space.coordinates(equation.fitted), space.coordinates(equation.y), equation.terms.size
    both = triangle(np.column_stack([fitted, y]))
    root, target = triangle_inverse(both[:count, :count]), both[:count, count]
    if kappa != 1:
        left = (equation.terms.axes - fitted) @ root
        shrink = np.linalg.inv(np.linalg.cholesky(np.eye(count) - (kappa - 1) * left.T @ left))
        root, target = root @ shrink.T, shrink @ (target - (kappa - 1) * (y @ left))
    return Instrumented(space, equation, root @ target, root, kappa)


def sargan(fit: Instrumented, instruments: Span, absorbed: int) -> Test:
    """n R-squared from the residuals on the instruments. Each absorbed effect takes one from n."""
    residuals, extra = fit.residuals, instruments.size - len(fit.along)
    share = np.square(residuals @ instruments.axes).sum() / (residuals @ residuals)
    return Test(float((fit.space.rows.size - absorbed) * share) if extra else math.nan, extra)


def wu_hausman(fit: Instrumented, stage: FirstStage, absorbed: int) -> Test:
    """The F test of the first-stage residuals, when they are added to least squares."""
    terms, errors = fit.equation.terms, stage.left[:, :-1]
    y = terms.residuals(fit.space.coordinates(fit.equation.y))
    axes, sizes, _ = np.linalg.svd(terms.residuals(errors / np.linalg.norm(errors, axis=0)), full_matrices=False)
    axes = axes[:, sizes > _UNCORRELATED]  # an identity among the terms and instruments leaves fewer to test
    count = axes.shape[1]
    df, gained = fit.space.rows.size - terms.size - count - absorbed, y @ axes
    if not count or df < 1:
        return Test(math.nan, count, df)
    return Test(float((gained @ gained) / count / (np.square(y - axes @ gained).sum() / df)), count, df)
