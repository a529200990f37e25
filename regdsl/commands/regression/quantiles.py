"""QREG, and REGRESS by least absolute deviations."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.commands.regression.regress import GROUP
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import CLUSTER, LHS, RHS, ROBUST, WTS, covariance_phrase
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS, finish
from regdsl.commands.shared.ols_report import equation_paragraph, kept
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine import quantiles
from regdsl.engine.blocks import Stored
from regdsl.engine.covariance import transformed
from regdsl.errors import Error, counted
from regdsl.report.items import Cell, Facts, Heading, Item, Note
from regdsl.runtime.fit import LINEAR_MEAN, Estimation, Fit, Index
from regdsl.runtime.options import EXPRESSIONS, NUMBER, Option, choice
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session

_OPTIONS = (
    LHS,
    RHS,
    WTS,
    ROBUST._replace(help="The kernel sandwich, which is also the default."),
    CLUSTER,
    Option("Nbt", NUMBER, "Bootstrap the standard errors, from this many draws of the rows, or of the clusters."),
    *PREDICTION_OPTIONS,
    *EFFECT_OPTIONS,
    *MODEL_OPTIONS,
)
_KEEPS = "B VARB KREG NREG EXITCODE SUMABS"


class Quantile(NamedTuple):
    """The `details` of such a Fit."""

    posed: quantiles.Problem
    errors_are: str
    middle: Matrix  # the covariance in the orthonormal basis
    notes: list[str]


@command(
    "QREG",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    QREG ; Lhs = SalesQty ; Rhs = One,Capacity,AvgPrice ; Quantile = .25 $
    """,
    options=(
        Option("Quantile", EXPRESSIONS, "The quantile, .5 by default, or a list to fit in turn.", aliases=("Qnt",)),
        *_OPTIONS,
    ),
    keeps=_KEEPS,
    estimates=True,
)
def quantile_regression(session: Session, given: Statement) -> None:
    """Quantile regression: the exact minimiser of the sum of check losses, which is kept in SUMABS.

    If several lines do equally well, it gives one of them. Its predictions and effects are of the quantile.
    Standard errors come from Powell's kernel sandwich, which allows for heteroscedasticity, or from the bootstrap.
    """
    shares = [session.scope().number(node) for node in given.get("Quantile", ())] or [0.5]
    for share in shares:
        if not 0 < share < 1:
            raise given.error("Quantile", f"a quantile lies between 0 and 1, not at {share:g}", "write .25 for 25%")
    posed = ols.problem(session, given)
    for share in shares:
        fit = _fitted(session, given, posed, share, f"Regression for quantile {share:g}")
        finish(session, given, fit, partial(_report, fit))


@command(
    "REGRESS",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    REGRESS ; Lhs = SalesQty ; Rhs = One,Capacity,AvgPrice ; Alg = LAD ; Nbt = 200 $
    """,
    aliases=("OLSQ",),
    options=(Option("Alg", choice("LAD"), "Least absolute deviations.", required=True), *_OPTIONS),
    keeps=_KEEPS,
    estimates=True,
)
def least_absolute_deviations(session: Session, given: Statement) -> None:
    """Median regression, by least absolute deviations: QREG at the quantile .5.

    SUMABS is the sum of check losses, which is half the sum of the absolute residuals.
    """
    fit = _fitted(session, given, ols.problem(session, given), 0.5, "Least absolute deviations")
    finish(session, given, fit, partial(_report, fit))


def _fitted(session: Session, given: Statement, listed: ols.Problem, share: float, title: str) -> Fit:
    solved = ols.solve(given, listed)  # least squares checks the problem, and finds the independent columns
    used, count, draws = listed.used, len(listed.design.columns), session.whole(given, "Nbt", 0, 2, 1e6)
    posed = quantiles.problem(solved, share)
    basis = solved.basis
    b = quantiles.solve(posed)[0]
    residuals, notes = quantiles.residuals_of(posed, b), []
    if draws:
        middle, failed = _bootstrap(session, given, used, posed, b, draws)
        errors_are = f"from {draws - failed:,} bootstrap draws of the {'clusters' if used.clusters else 'rows'}"
        notes += [f"Left out {counted(failed, 'draw')} in which some term did not vary."] * bool(failed)
    else:
        middle = quantiles.kernel_covariance(posed, b, residuals, used.clusters)
        errors_are = covariance_phrase(given, used) if used.clusters else "from a kernel sandwich"
    params, covariance = ols.in_full(count, basis.kept, posed.coefficients(b), transformed(posed.root, middle))
    weights = None if used.weight is None else used.sample.values(used.weight)
    return Fit(
        title,
        listed.outcome.label,
        listed.design.names,
        params,
        covariance,
        shown=count,
        omitted=sorted(set(range(count)) - set(basis.kept)),
        free=len(b),
        df=None,
        nobs=used.rows.size,
        loglik=math.nan,
        estimation=used,
        outcome=listed.outcome.series,
        indices=(Index(listed.design),),
        means=LINEAR_MEAN,
        results={"sumabs": quantiles.check_loss(residuals, share, weights)},
        details=Quantile(posed, errors_are, middle, [*notes, *_cautions(posed, residuals)]),
        factors=lambda fit: (ols.in_places(fit, posed.root), middle),
    )


def _cautions(posed: quantiles.Problem, residuals: Vector) -> Iterator[str]:
    n, count, on = len(residuals), len(posed.fit.x), np.count_nonzero(np.abs(residuals) <= 1e-11 * posed.y_size)
    if on > count + max(5, n // 20):
        yield f"The fit passes through {on:,} rows. With so many ties, the standard errors are only a rough guide."
    if n * min(posed.share, 1 - posed.share) < count:
        yield "Too few rows lie beyond this quantile for the standard errors to be trusted."


def _bootstrap(
    session: Session, given: Statement, used: Estimation, posed: quantiles.Problem, b: Vector, draws: int
) -> tuple[Matrix, int]:
    """The covariance of the draws, and how many failed. A row that is drawn twice has twice its weight."""
    if len(used.clusters) > 1:
        raise given.error("Nbt", "the bootstrap cannot draw clusters in two directions", "leave out Nbt")
    n, random, found = used.rows.size, session.workspace.random, []
    units = used.clusters[0].size if used.clusters else n
    codes = used.clusters[0].codes(0, n) if used.clusters else slice(None)
    weights = posed.weights.read(0, n)
    with progress.task("Bootstrap", draws) as advance:
        for _ in range(draws):
            counts = np.bincount(random.integers(units, size=units), minlength=units)[codes]
            estimate, decided = quantiles.solve(posed._replace(weights=Stored(counts * weights)), b)
            found += [estimate] * decided
            advance(1)
    if len(found) < max(2, draws / 2):
        raise Error("in most bootstrap draws some term does not vary", "drop the rare categories, or leave out Nbt")
    return np.atleast_2d(np.cov(found, rowvar=False)), draws - len(found)


def _report(fit: Fit) -> Iterator[Item]:
    details: Quantile = fit.details
    posed, used, loss = details.posed, fit.estimation, kept(fit, "sumabs")
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield from equation_paragraph(fit)
    yield coefficient_table(fit, details.errors_are)
    facts: list[tuple[str, Cell]] = [("Observations", fit.nobs), ("Sum of check losses", loss)]
    if posed.fit.basis.spans_constant and fit.outcome is not None:
        y, weights = used.sample.values(fit.outcome), None if used.weight is None else used.sample.values(used.weight)
        alone = float(np.quantile(y, posed.share, method="inverted_cdf", weights=weights))
        share = max(1 - loss / quantiles.check_loss(y - alone, posed.share, weights), 0.0)
        facts += [("That quantile of Lhs", alone), ("Pseudo R-squared", share if fit.free > 1 else 0.0)]
    yield Facts(facts)
    yield from map(Note, [*used.notes, *details.notes])
    yield from dependence_notes(fit.names, posed.fit.basis.dependences)
