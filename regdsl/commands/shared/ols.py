"""What the forms of least squares share: from options to a solved problem, and from that to a Fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Series
from regdsl.commands.shared.estimation import (
    CLUSTER,
    ROBUST,
    constant_outcome,
    covariance_phrase,
    estimation,
    require_rows,
    weights_loglik,
)
from regdsl.engine.blocks import Readable
from regdsl.engine.compression import compress
from regdsl.engine.covariance import robust_covariance, robust_middle, transformed
from regdsl.engine.inference import wald_statistic
from regdsl.engine.least_squares import LeastSquares, least_squares, normal_loglik
from regdsl.engine.moments import durbin_watson
from regdsl.engine.triangles import triangle_inverse
from regdsl.errors import counted
from regdsl.memory import require_memory
from regdsl.runtime import terms
from regdsl.runtime.fit import LINEAR_MEAN, Estimation, Fit, Index, Result
from regdsl.runtime.options import FLAG, Option
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Term

_WHITE = ("Hc0", "Hc1", "Hc2", "Hc3")
_WHITE_HELP = ("no factor", "the factor n/(n-K), like Robust", "each square over 1-h", "each square over (1-h)^2")
COVARIANCE_OPTIONS = (
    ROBUST,
    CLUSTER,
    *(
        Option(name, FLAG, f"White's covariance with {what}.", excludes=("Cluster", *_WHITE[:i]))
        for i, (name, what) in enumerate(zip(_WHITE, _WHITE_HELP, strict=True))
    ),
)
KEEPS = "B VARB KREG NREG LOGL AIC BIC EXITCODE SSQRD S SUMSQDEV RSQRD ARSQRD FSTAT DEGFRDM SY YBAR DW RHO"


class Problem(NamedTuple):
    """A model's Lhs and Rhs on the rows that it uses."""

    outcome: Term
    design: Design
    used: Estimation

    @property
    def x(self) -> list[Readable]:
        return self.used.read(self.design.columns)

    @property
    def y(self) -> Readable:
        return self.used.sample.reader(self.outcome.series)


class Regression(NamedTuple):
    """The `details` of a least-squares Fit. Its statistics are computed only when they are read."""

    solved: LeastSquares
    df: int  # n - K
    errors_are: str  # how the covariance differs from the classical one, if it does
    middle: Matrix | None = None  # a robust covariance in the orthonormal basis, where it keeps its digits

    @property
    def variance(self) -> float:
        return self.solved.error_sum / self.df

    @property
    def slopes(self) -> int:
        """How many restrictions F tests."""
        return len(self.solved.x) - self.solved.basis.spans_constant


def problem(session: Session, given: Statement, also: Sequence[Series] = ()) -> Problem:
    """`also` is whatever else a row must have."""
    scope = session.scope()
    outcome, regressors = terms.single(scope, given["Lhs"], "Lhs"), terms.resolve(scope, given["Rhs"])
    used = estimation(session, given, [outcome.series, *terms.inputs(regressors), *also])
    return Problem(outcome, terms.design(regressors, used.sample), used)


def solve(given: Statement, posed: Problem) -> LeastSquares:
    used, count = posed.used, len(posed.design.columns)
    require_memory(8 * count**2, "a model with so many terms")
    solved = least_squares(used.rows, posed.x, posed.y, used.weights)
    # With as many independent terms as rows, the rest may have been omitted only for want of rows.
    require_rows(used.rows.size, len(solved.x) if len(solved.x) < used.rows.size else count)
    if not solved.y_variation:
        raise constant_outcome(given, posed.outcome.label)
    if not solved.x:
        raise given.error("Rhs", "every term is 0 in the rows used, so there is nothing to estimate")
    return solved


def regression(
    given: Statement,
    posed: Problem,
    solved: LeastSquares,
    absorbed: int = 0,
    robust: Callable[..., Matrix] = robust_middle,
) -> tuple[Regression, Matrix]:
    """The covariance that the options ask for, over the kept columns. `absorbed` parameters count in K."""
    n, used = solved.rows.size, posed.used
    df = n - len(solved.x) - absorbed
    white = "Hc1" if "Robust" in given else None
    for name in _WHITE:
        white = name if name in given else white
    if used.lags is not None:
        from regdsl.engine.serial import newey_west

        middle = newey_west(solved, used.lags, used.clock or used.sample.places)
        errors_are = f"Newey-West (HAC), with {counted(used.lags, 'lag')}"
    elif used.clusters:
        middle = robust(solved, clusters=used.clusters) * ((n - 1) / df)
        errors_are = covariance_phrase(given, used)
    elif white is not None:
        middle = robust(solved, max(int(white[-1]) - 1, 0)) * (n / df if white == "Hc1" else 1)
        errors_are = f"robust to heteroscedasticity ({white})"
    else:
        return Regression(solved, df, ""), solved.inverse() * (solved.error_sum / df)
    details = Regression(solved, df, errors_are, middle)
    return details, robust_covariance(solved.inverse_root(), middle, 0.0 if solved.exact else details.variance)


def linear_fit(
    title: str, posed: Problem, details: Regression, covariance: Matrix, family: Mapping[str, Any] | None = None
) -> Fit:
    solved, design, used = details.solved, posed.design, posed.used
    n, count, kept = solved.rows.size, len(design.columns), solved.basis.kept
    params, covariance = in_full(count, kept, solved.coefficients, covariance)
    return Fit(
        title,
        posed.outcome.label,
        design.names,
        params,
        covariance,
        shown=count,
        omitted=() if len(kept) == count else sorted(set(range(count)) - set(kept)),
        free=n - details.df,
        df=min(groups.size for groups in used.clusters) - 1 if used.clusters else details.df,
        nobs=n,
        loglik=normal_loglik(solved.error_sum, n) + weights_loglik(used),
        estimation=used,
        outcome=posed.outcome.series,
        indices=(Index(design),),
        means=LINEAR_MEAN,
        results=RESULTS,
        details=details,
        family=family or {},
        factors=_factors,
    )


def in_full(count: int, kept: Sequence[int], values: Vector, covariance: Matrix) -> tuple[Vector, Matrix]:
    """Estimates of the kept parameters, with zeros in the places of the others."""
    if len(kept) == count:
        return values, covariance
    params, full = np.zeros(count), np.zeros((count, count))
    params[kept], full[np.ix_(kept, kept)] = values, covariance
    return params, full


def in_places(fit: Fit, lines: Matrix) -> Matrix:
    """A line for each kept parameter, with lines of zeros in the places of the omitted ones."""
    full = np.zeros((len(fit.params), lines.shape[1]))
    full[np.delete(np.arange(len(full)), list(fit.omitted))] = lines
    return full


def _f_statistic(fit: Fit) -> float:
    """The test that the fit is a constant, or 0 if the terms span none; in Wald's form under a robust covariance."""
    details: Regression = fit.details
    solved, slopes = details.solved, details.slopes
    if not slopes or not solved.error_sum:
        return math.nan
    if details.middle is None:
        return max(solved.total_sum - solved.error_sum, 0.0) / slopes / details.variance
    basis = solved.basis
    coordinates, covariance = triangle_inverse(basis.whiten), details.middle
    values, pivot = coordinates @ solved.centred, basis.constant
    if pivot is None and basis.spans_constant:  # all coefficients in proportion to those that make the constant
        ones = coordinates @ (basis.whiten @ (compress(solved.rows, solved.x, solved.weights).means @ basis.whiten))
        pivot, contrasts = int(np.abs(ones / np.sqrt(covariance.diagonal())).argmax()), np.eye(len(ones))
        contrasts[:, pivot] -= ones / ones[pivot]
        values, covariance = contrasts @ values, transformed(contrasts, covariance)
    tested = [j for j in range(len(values)) if j != pivot]
    return wald_statistic(values[tested], covariance[np.ix_(tested, tested)]) / slopes


def _factors(fit: Fit) -> tuple[Matrix, Matrix]:
    details: Regression = fit.details
    root = details.solved.inverse_root()
    return in_places(fit, root), np.eye(len(root)) * details.variance if details.middle is None else details.middle


def _adjusted(fit: Fit) -> float:
    details: Regression = fit.details
    return 1 - (1 - details.solved.r_squared) * (details.df + details.slopes) / details.df


def _durbin_watson(fit: Fit) -> float:
    solved = fit.details.solved
    if not solved.error_sum:
        return math.nan
    return durbin_watson(solved.rows, solved, solved.weights, fit.estimation.sample.places, solved.width)


RESULTS: dict[str, Result] = {
    "ssqrd": lambda fit: fit.details.variance,
    "s": lambda fit: math.sqrt(fit.details.variance),
    "sumsqdev": lambda fit: fit.details.solved.error_sum,
    "rsqrd": lambda fit: fit.details.solved.r_squared,
    "arsqrd": _adjusted,
    "fstat": _f_statistic,
    "degfrdm": lambda fit: fit.details.df,
    "sy": lambda fit: math.sqrt(fit.details.solved.y_variation / (fit.nobs - 1)),
    "ybar": lambda fit: fit.details.solved.y_mean,
    "dw": _durbin_watson,
    "rho": lambda fit: 1 - _durbin_watson(fit) / 2,
}
