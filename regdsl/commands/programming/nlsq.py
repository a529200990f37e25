"""NLSQ."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix
from regdsl.commands.programming._user_functions import FUNCTION_OPTIONS, GROUP, bad_start, written
from regdsl.commands.shared import estimation as shared
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS, finish
from regdsl.commands.shared.likelihood_options import ITERATION_OPTIONS, settings
from regdsl.commands.shared.ols import in_full
from regdsl.commands.shared.ols_report import LONGEST_EQUATION, caution_notes, kept
from regdsl.commands.shared.tables import coefficient_table
from regdsl.engine.covariance import robust_covariance, sandwich
from regdsl.engine.least_squares import normal_loglik
from regdsl.engine.moments import Moments, extent, moments
from regdsl.engine.nonlinear import Curve, Minimum, least_squares_curve
from regdsl.engine.optimiser import NoMaximumError
from regdsl.engine.triangles import triangle_inverse
from regdsl.errors import Error, counted, listed
from regdsl.report.items import Cell, Facts, Heading, Item, Note, Paragraph, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation, Fit
from regdsl.runtime.options import FLAG, NUMBER, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.user_function import Indexed, UserFunction
from regdsl.syntax.nodes import text_of

_MOST_ITERATIONS = 2000  # a curved valley takes many short steps


class _Details(NamedTuple):
    minimum: Minimum
    errors_are: str


@command(
    "NLSQ",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    NLSQ ; Lhs = price ; Fcn = c*size^g ; Labels = c,g ; Start = 100,1 $
    """,
    options=(
        shared.LHS,
        *FUNCTION_OPTIONS,
        Option("Dfc", FLAG, "Divide by n-K, not n, in s-squared and in a robust covariance, and use t, not z."),
        shared.WTS,
        shared.ROBUST,
        shared.CLUSTER,
        *(option for option in ITERATION_OPTIONS if option.name in ("Maxit", "Output")),
        Option("Tlg", NUMBER, "Converge once the squared step, measured in standard errors, is below this."),
        Option("Tlf", NUMBER, "Converge once a step would lower the sum of squares by less than this share."),
        *PREDICTION_OPTIONS,
        *EFFECT_OPTIONS,
        *MODEL_OPTIONS,
    ),
    keeps="B VARB KREG NREG LOGL AIC BIC EXITCODE SUMSQDEV SSQRD S RSQRD DEGFRDM YBAR SY",
    estimates=True,
)
def nlsq(session: Session, given: Statement) -> None:
    """Nonlinear least squares.

    The derivatives J are exact, and VARB is s-squared times the inverse of J'J. A fixed parameter stays in B, with
    no variance. Predictions and partial effects are those of Fcn.
    """
    outcome, user = terms.single(session.scope(), given["Lhs"], "Lhs"), written(session, given)
    free, indexed = user.free, Indexed(user.estimated(renumbered=True))
    used = shared.estimation(session, given, [outcome.series, *indexed.inputs])
    used, n = used._replace(notes=[*used.notes, *user.notes]), used.sample.size
    shared.require_rows(n, len(free))
    function = UserFunction(indexed, len(free), used.sample, None, curved=False)
    curve = Curve(used.rows, function.linearised, function.width, used.sample.reader(outcome.series), used.weights)
    y = moments(used.rows, curve.y, used.weights)
    if y.minimum == y.maximum:
        raise shared.constant_outcome(given, outcome.label)
    limits = settings(session, given)._replace(most=session.whole(given, "Maxit", _MOST_ITERATIONS))
    try:
        found = least_squares_curve(curve, user.start[free], limits, unconverged="Maxit" in given)
    except NoMaximumError as failure:
        if failure.cause == "start":
            raise bad_start(given, function, user.start[free]) from None
        raise _explained(failure, [user.labels[j] for j in free]) from None
    divisor = n - len(free) if "Dfc" in given else n
    params, cov = in_full(len(user.labels), free, found.local.params, _covariance(given, used, curve, found, divisor))
    params[user.fixed] = user.start[user.fixed]
    fit = Fit(
        "Nonlinear least squares",
        outcome.label,
        user.labels,
        params,
        cov,
        shown=len(params),
        omitted=(),
        free=len(free),
        df=min((groups.size - 1 for groups in used.clusters), default=divisor) if "Dfc" in given else None,
        nobs=n,
        loglik=normal_loglik(found.local.error_sum, n) + shared.weights_loglik(used),
        estimation=used,
        outcome=outcome.series,
        indices=user.indices,
        means=(user.formula,),
        results=_results(curve, y, found, divisor),
        details=_Details(found, shared.covariance_phrase(given, used)),
    )
    finish(session, given, fit, partial(_report, given, fit, session.whole(given, "Output") > 0))


def _results(curve: Curve, y: Moments, found: Minimum, divisor: int) -> dict[str, float]:
    n, error_sum = curve.rows.size, found.local.error_sum
    variance = y.deviation**2 * (1.0 if curve.weights is None else extent(curve.rows, curve.weights).mean)
    return {
        "sumsqdev": error_sum,
        "ssqrd": error_sum / divisor,
        "s": math.sqrt(error_sum / divisor),
        "rsqrd": 1 - error_sum / (variance * (n - 1)),
        "degfrdm": n - len(found.local.params),
        "ybar": y.mean,
        "sy": math.sqrt(variance),
        "exitcode": float(not found.converged),
    }


def _explained(failure: NoMaximumError, names: Sequence[str]) -> Error:
    sizes = np.abs(failure.direction)
    culprits = [name for name, size in zip(names, sizes, strict=True) if not size < 0.15 * sizes.max()]
    if failure.cause == "flat":
        what = "is not identified" if len(culprits) == 1 else "are not identified separately"
        hint = "drop or Fix a parameter, or try other starting values"
        return Error(f"the derivatives are singular: {listed(culprits)} {what}", hint)
    if failure.cause == "runs off":
        return Error(f"there is no minimum: the estimate of {listed(culprits)} runs off to infinity", "simplify Fcn")
    hint = "try other starting values; Maxit shows the estimates on the way"
    return Error(f"the iterations did not converge, and {listed(culprits)} moved most", hint)


def _covariance(given: Statement, used: Estimation, curve: Curve, found: Minimum, divisor: int) -> Matrix:
    local, n = found.local, used.sample.size
    if len(local.flat):
        return np.full(local.root.shape, np.nan)
    root = triangle_inverse(local.root)
    if not shared.covariance_phrase(given, used):
        return root @ root.T * (local.error_sum / divisor)
    factor = (n - bool(used.clusters)) / divisor if "Dfc" in given else 1.0
    middle = sandwich(used.rows, partial(curve.scores, local.params, root), np.eye(len(root)), used.clusters)
    return robust_covariance(root, middle * factor, local.error_sum / divisor)


def _report(given: Statement, fit: Fit, traced: bool) -> Iterator[Item]:
    found, errors_are = fit.details
    steps = len(found.trace) - 1
    yield Heading(f"{fit.title}: {fit.lhs}")
    if len(given["Fcn"]) == 1 and len(text := text_of(given["Fcn"][0][-1])) <= LONGEST_EQUATION:
        yield Paragraph(f"{fit.lhs} = {text}")
    if traced:
        rows = [(str(count), *iteration) for count, iteration in enumerate(found.trace)]
        yield Table(["Iteration", "Step", "Sum of squares", "Gradient"], rows, "", ("text", "text", "number", "number"))
    if not found.converged:
        yield Note(f"Not converged after {counted(steps, 'iteration')}, so these are not the final estimates.")
    yield coefficient_table(fit, errors_are)
    labels = {"Mean of Lhs": "ybar", "Sum of squared residuals": "sumsqdev", "Standard error, s": "s"}
    labels |= {"R-squared": "rsqrd", "Log likelihood": "logl", "AIC": "aic", "BIC": "bic"}
    facts: list[tuple[str, Cell]] = [(label, kept(fit, key)) for label, key in labels.items()]
    yield Facts([("Observations", fit.nobs), *facts, ("Iterations", steps)])
    yield from map(Note, fit.estimation.notes)
    yield from caution_notes(fit, exact=found.local.error_sum <= (10 * found.local.noise) ** 2)
