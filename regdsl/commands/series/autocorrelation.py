"""REGRESS with serially correlated errors: Newey and West's covariance, and AR1."""

import math
from collections.abc import Iterator
from functools import partial

from regdsl.columns import Series
from regdsl.commands.panels._restricted import Report, estimated
from regdsl.commands.panels._transformed import OPTIONS, transformed
from regdsl.commands.regression import regress
from regdsl.commands.series._rows import GROUP, panel_clock, require_order, require_series
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import LHS, RHS, ROBUST, require_rows
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.ols_report import caution_notes, kept
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine import first_order as engine
from regdsl.engine.blends import residuals
from regdsl.engine.blocks import Stored
from regdsl.engine.groups import grouping
from regdsl.engine.leverage import robust
from regdsl.engine.moments import durbin_watson
from regdsl.engine.rank import Dependence
from regdsl.engine.serial import Onward
from regdsl.errors import Error
from regdsl.report.items import Facts, Heading, Item, Note
from regdsl.runtime.fit import Fit
from regdsl.runtime.options import FLAG, NUMBER, Option, choice
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session

_MOST_STEPS = 1000


@command(
    "REGRESS",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    REGRESS ; Lhs = tbill ; Rhs = One,infl,unemp ; Pds = 4 $
    """,
    aliases=("OLSQ",),
    options=(
        Option("Pds", NUMBER, "The number of lags, L. Lag j has the weight 1 - j/(L+1).", required=True),
        ROBUST._replace(help="Newey and West's covariance is always robust to heteroscedasticity too."),
        *(option for option in regress.OPTIONS if option not in ols.COVARIANCE_OPTIONS and option.name != "Means"),
    ),
    keeps=ols.KEEPS,
    estimates=True,
)
def newey_west(session: Session, given: Statement) -> None:
    """Least squares with Newey and West's covariance, which allows for autocorrelation and heteroscedasticity.

    There is no small-sample factor. Lags are counted by row number, so a row that is left out is a gap.
    After SETPANEL they count periods, and never cross a group.
    """
    if isinstance(session.scope().value(given["Pds"]), Series):
        hint = "if it is the size of each group, add ; Panel"
        raise given.error("Pds", "Pds is a variable, and Newey and West's covariance needs a number of lags", hint)
    require_order(session, "Newey and West's covariance")
    posed = ols.problem(session, given)
    lags = session.whole(given, "Pds", high=posed.used.rows.size - 1)
    used = posed.used._replace(lags=lags)
    if (panel := session.workspace.panel) is not None:
        note = f"Pds is the number of lags here, within each {panel.group_name}. For the panel model, add ; Panel."
        used = used._replace(clock=panel_clock(panel, used.sample, lags), notes=[*used.notes, note])
    regress.estimate(session, given, posed._replace(used=used))


@command(
    "REGRESS",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    REGRESS ; Lhs = infl ; Rhs = One,tbill,unemp ; AR1 $
    """,
    aliases=("OLSQ",),
    options=(
        LHS,
        RHS,
        Option("AR1", FLAG, "The errors follow a first-order autoregression.", required=True),
        Option("Alg", choice("Prais", "Corc"), "Prais-Winsten, the default, or Cochrane-Orcutt, which drops row one."),
        Option("Maxit", NUMBER, "The most iterations on rho; 1 is the two-step estimator."),
        *OPTIONS,
    ),
    keeps="B VARB KREG NREG LOGL AIC BIC EXITCODE SSQRD S SUMSQDEV DEGFRDM SY YBAR DW RHO",
    estimates=True,
)
def first_order(session: Session, given: Statement) -> None:
    """Regression with first-order autoregressive errors, iterated on rho = 1 - DW/2.

    RHO is the value last used, DW is that of y - Xb, and s is that of the transformed regression.
    Predictions are b'x, with no part of the previous residual. The rows must have no gap. With weights, it is
    the errors times the root of the weight that follow the autoregression.
    """
    posed = ols.problem(session, given)
    require_series(session, posed.used.sample, "AR1")
    finish(session, given, *estimated(session, given, posed, partial(_first_order, session, given)))


def _first_order(session: Session, given: Statement, posed: ols.Problem) -> tuple[Fit, Report]:
    plain, corc = ols.solve(given, posed), given.get("Alg") == "Corc"
    require_rows(plain.rows.size - corc, len(plain.x))
    if plain.error_sum <= 1e-24 * plain.total_sum:
        raise Error("least squares fits exactly, so rho cannot be estimated", "leave out AR1")
    most = session.whole(given, "Maxit", _MOST_STEPS, 1)
    found = engine.first_order(plain, most, corc)
    unconverged = most > 1 and not found.converged
    if unconverged and "Maxit" not in given:
        hint = "if it is near 1, fit the first differences; Maxit = 1 gives the two-step estimator"
        raise Error(f"rho did not converge, and had reached {found.rho:.6f}", hint)
    basis = found.solved.basis
    solved = found.solved._replace(basis=basis._replace(kept=[plain.basis.kept[j] for j in basis.kept]))
    title = f"AR(1) errors, by {'Cochrane-Orcutt' if corc else 'Prais-Winsten'}"
    if corc:  # the transformed rows start at the second
        clusters = [grouping(solved.rows, Onward(each.ids, 1)) for each in posed.used.clusters]
        if any(each.size < 2 for each in clusters):
            raise given.error("Cluster", "without the first row there is only one cluster", "it needs several")
        posed = posed._replace(used=posed.used._replace(clusters=clusters))
    inner = ols.linear_fit(title, posed, *ols.regression(given, posed, solved, robust=robust))
    fit = transformed(
        inner,
        ("ssqrd", "s", "sumsqdev", "degfrdm"),
        rho=found.rho,
        dw=found.durbin_watson,
        ybar=plain.y_mean,
        sy=math.sqrt(plain.y_variation / (plain.rows.size - 1)),
        kreg=inner.free,
        exitcode=float(unconverged),
    )._replace(free=inner.free + 1, loglik=inner.loglik + (0.0 if corc else math.log(1 - found.rho**2) / 2))
    lost = [Dependence(j, [], True) for j in set(plain.basis.kept) - set(solved.basis.kept)]
    return fit, partial(_report, found, [*plain.basis.dependences, *lost])


def _report(found: engine.FirstOrder, dependences: list[Dependence], fit: Fit) -> Iterator[Item]:
    solved = found.solved
    left = durbin_watson(solved.rows, Stored(residuals(solved)), solved.weights, slice, 1)
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield coefficient_table(fit, fit.details.errors_are)
    yield Facts(
        [
            ("Observations", fit.nobs),
            ("Rho", found.rho),
            ("Its standard error", math.sqrt((1 - found.rho**2) / fit.nobs)),
            ("Iterations", found.steps),
            ("Standard error, s", kept(fit, "s")),
            ("Log likelihood", fit.loglik),
            ("Durbin-Watson of y - Xb", found.durbin_watson),
            ("The same, once transformed", left),
        ]
    )
    if kept(fit, "exitcode"):
        yield Note(f"Not converged: Maxit stopped it after {found.steps:,} iterations.")
    if found.rho > 0.98:
        yield Note("Rho is nearly 1, so the errors may have a unit root; consider fitting first differences.")
    yield from map(Note, fit.estimation.notes)
    yield from dependence_notes(fit.details.inner.names, dependences)
    yield from caution_notes(fit)
