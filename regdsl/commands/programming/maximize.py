"""MAXIMIZE and MINIMIZE."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.programming._user_functions import FUNCTION_OPTIONS, GROUP, bad_start, written
from regdsl.commands.shared.estimation import WTS, estimation, require_rows
from regdsl.commands.shared.finish import MODEL_OPTIONS, finish
from regdsl.commands.shared.likelihood import KEEPS, Likelihood, estimate
from regdsl.commands.shared.likelihood_model import Model
from regdsl.commands.shared.likelihood_options import COVARIANCE_OPTIONS, ITERATION_OPTIONS, RESTRICTION_OPTIONS
from regdsl.commands.shared.likelihood_report import opening, report
from regdsl.commands.shared.ols_report import kept
from regdsl.engine.optimiser import Objective, Point
from regdsl.errors import Error
from regdsl.report.items import Cell, Facts, Item, Note
from regdsl.runtime.fit import Estimation, Fit
from regdsl.runtime.formulas import apply
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.user_function import Indexed, UserFunction

_OPTIONS = (*FUNCTION_OPTIONS, WTS, *COVARIANCE_OPTIONS, *RESTRICTION_OPTIONS, *ITERATION_OPTIONS, *MODEL_OPTIONS)


@command(
    "MAXIMIZE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    NAMELIST ; x = One,size $
    MAXIMIZE ; Labels = 2_c,sd ; Start = 0,100,50
             ; Fcn = e = price - c1'x | Log(N01(e/sd)) - Log(sd) $
    """,
    aliases=("MAXIMISE",),
    options=_OPTIONS,
    keeps=KEEPS,
    estimates=True,
)
def maximize(session: Session, given: Statement) -> None:
    """Maximise a log likelihood, or any other function, of your own.

    Fcn is one row's term, and is summed over the sample; if it names no variable it is evaluated once. Its
    derivatives are exact. LOGL is the maximum, and VARB treats the function as a log likelihood.
    """
    fit, has_rows = _optimum(session, given, "Maximum of a function", 1.0)
    finish(session, given, fit, partial(report, fit) if has_rows else partial(_report, fit, "Maximum", has_rows))


@command(
    "MINIMIZE",
    GROUP,
    "MINIMIZE ; Labels = p,q ; Start = -1,1 ; Fcn = 100*(q - p^2)^2 + (1 - p)^2 $",
    aliases=("MINIMISE",),
    options=_OPTIONS,
    keeps="B VARB KREG NREG LOGL EXITCODE",
    estimates=True,
)
def minimize(session: Session, given: Statement) -> None:
    """Minimise a function of your own.

    Fcn is as in MAXIMIZE. LOGL is the minimum, and VARB treats the function as minus a log likelihood; for any
    other sum over the sample, use Robust.
    """
    try:
        fit, has_rows = _optimum(session, given, "Minimum of a function", -1.0)
    except Error as error:
        error.message = error.message.replace("no maximum", "no minimum")
        raise
    details: Likelihood = fit.details
    maximum = details.solution.maximum
    maximum = maximum._replace(trace=[step._replace(loglik=-step.loglik) for step in maximum.trace])
    fit = fit._replace(
        loglik=math.nan,
        results={**fit.results, "logl": 0.0 - fit.loglik},
        details=details._replace(solution=details.solution._replace(maximum=maximum)),
    )
    finish(session, given, fit, partial(_report, fit, "Minimum", has_rows))


def _optimum(session: Session, given: Statement, title: str, sign: float) -> tuple[Fit, bool]:
    """The fit that maximises `sign` times Fcn, and whether that is a sum over rows."""
    user = written(session, given)
    count, formula = len(user.labels), user.estimated(renumbered=False)
    indexed = Indexed(formula if sign > 0 else apply("_negate", formula))
    if has_rows := bool(indexed.inputs):
        used = estimation(session, given, indexed.inputs)
        require_rows(used.sample.size, len(user.free))
    else:
        used = Estimation(Sample(slice(0, 1)))
        for option in ("Wts", "Robust", "Cluster", "BHHH", "If", "For"):
            if option in given:
                raise given.error(option, f"{option} needs a function of the data, and Fcn names no variable")
    used = used._replace(notes=[*used.notes, *user.notes])
    function = UserFunction(indexed, count, used.sample, used.weights, curved=True)
    objective = Objective(partial(_evaluate, function), function.scores, used.rows, used.weights)
    fixing = np.column_stack([np.eye(count), user.start])[user.fixed] if user.fixed else None
    try:
        fit = estimate(
            session, given, Model(title, "", user.labels, objective, [], used, user.indices, restrictions=fixing)
        )
    except Error as error:
        if "at the starting values" in error.message:
            raise bad_start(given, function, user.start, has_rows) from None
        raise
    return fit, has_rows


def _evaluate(function: UserFunction, params: Vector, curved: bool) -> Point:
    return function.sample.rows.reduce(partial(function.point, params, curved), function.width)


def _report(fit: Fit, what: str, has_rows: bool) -> Iterator[Item]:
    details: Likelihood = fit.details
    yield from opening(fit)
    facts: list[tuple[str, Cell]] = [("Observations", fit.nobs)] if has_rows else []
    steps = len(details.solution.maximum.trace) - 1
    yield Facts([*facts, (what, kept(fit, "logl")), ("Iterations", steps)])
    yield from map(Note, [*fit.estimation.notes, *details.notes])
    if not (details.errors_are.startswith(("robust", "clustered"))):
        yield Note(f"The standard errors hold only if Fcn is {'minus ' * (what == 'Minimum')}a log likelihood.")
