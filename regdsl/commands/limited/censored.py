"""TOBIT, TRUNCATE and GROUPED: a normal regression whose outcome is only partly seen."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from regdsl.columns import Series
from regdsl.commands.limited._indexed import GROUP, OPTIONS, prepare, require, separation
from regdsl.commands.limited._layout import Layout, scale
from regdsl.commands.shared.estimation import LHS, RHS
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, estimate, sample_of
from regdsl.commands.shared.likelihood_model import Model
from regdsl.commands.shared.likelihood_options import values
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.densities import continuous
from regdsl.engine.densities.laws import FAR
from regdsl.engine.tally import tally
from regdsl.errors import counted
from regdsl.report.items import Cell
from regdsl.runtime import terms
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import Constant, Formula, Lookup, Parameter, apply, as_series
from regdsl.runtime.options import EXPRESSION, EXPRESSIONS, FLAG, VALUES, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term

_OPTIONS = (
    LHS,
    RHS,
    Option("Limit", EXPRESSION, "The limit, a number or a variable; 0 by default."),
    Option("Upper", FLAG, "The limit is an upper one."),
    Option("Limits", EXPRESSIONS, "A lower limit and an upper one.", excludes=("Limit", "Upper")),
    *OPTIONS,
)
_KEEPS = f"{KEEPS} S"
_Z, _SIGMA = Parameter(0), Parameter(1)


@command(
    "TOBIT",
    GROUP,
    """
    IMPORT ; File = voters.csv $
    TOBIT ; Lhs = news ; Rhs = One,age,educ ; Limits = 0,7 ; Partial Effects $
    """,
    options=_OPTIONS,
    keeps=_KEEPS,
    estimates=True,
)
def tobit(session: Session, given: Statement) -> None:
    """Censored regression: a value at or beyond a limit says only that the true one lies beyond it.

    The ancillary parameter is sigma, also kept in S. It predicts the mean of the censored outcome.
    """
    outcome, low, high = terms.single(session.scope(), given["Lhs"], "Lhs"), *_limits(session, given)
    data = _with_limits(outcome, low, high)
    setup, (design,) = prepare(session, given, needed=data)
    if low is not None and high is not None and not isinstance(crossed := apply(">=", low, high), float):
        require(given, setup.used, crossed, "the lower limit is not below the upper one", option="Limits")
    side = as_series(formula("(y <= a) + 2*(y >= c)", y=data[0], a=data[1], c=data[2]))
    found = tally(setup.whole.rows, setup.used.sample.reader(side))
    assert found is not None
    inside, below, above = np.bincount(found.levels.astype(int), found.weights, 3).astype(int).tolist()
    if not inside:
        raise given.error("Lhs", f"{outcome.label} is censored in every row used", "check the limits, or see PROBIT")
    equation, spread = setup.regressed(setup.equation(design), outcome)
    layout = Layout(continuous.tobit, data, [equation], [scale(spread)])
    hint = separation(f"in some rows {outcome.label} is always censored")
    model = setup.model("Tobit", outcome.label, layout, hint, limits=(low, high))
    facts = [("Censored below", below)] * (low is not None) + [("Censored above", above)] * (high is not None)
    _finish(session, given, model, outcome, _censored_mean(low, high), facts)


@command(
    "TRUNCATE",
    GROUP,
    """
    IMPORT ; File = voters.csv $
    TRUNCATE ; Lhs = age ; Rhs = One,educ,income ; Limit = 18 $
    """,
    options=_OPTIONS,
    keeps=_KEEPS,
    estimates=True,
)
def truncate(session: Session, given: Statement) -> None:
    """Truncated regression: rows whose outcome lies at or beyond a limit are never seen.

    Any such rows are left out and counted. The ancillary parameter is sigma, also kept in S. It predicts the mean of
    the truncated outcome.
    """
    outcome, low, high = terms.single(session.scope(), given["Lhs"], "Lhs"), *_limits(session, given)
    data = _with_limits(outcome, low, high)
    whole = session.workspace.sample
    inside = whole.keeping(formula("_choose(y > a & y < c, 1, 0, 1)", y=data[0], a=data[1], c=data[2]))
    if whole.size and not inside.size:
        raise given.error("Lhs", f"{outcome.label} lies outside the limits in every row", "check Limit and Upper")
    with sample_of(session, inside):  # so that the weights are rescaled over these rows
        setup, (design,) = prepare(session, given, needed=data)
    equation, spread = setup.regressed(setup.equation(design), outcome)
    layout = Layout(continuous.truncated, data, [equation], [scale(spread)])
    hint = f"{outcome.label} falls away from the limit more slowly than any normal tail; try its logarithm"
    model = setup.model("Truncated regression", outcome.label, layout, hint, limits=(low, high))
    if lost := whole.size - inside.size:
        model = model._replace(notes=[f"Left out {counted(lost, 'row')} at or beyond the limits."])
    _finish(session, given, model, outcome, apply("+", _Z, _mean_error(low, high)))


@command(
    "GROUPED",
    GROUP,
    """
    IMPORT ; File = voters.csv $
    CREATE ; band = 1 + (age > 30) + (age > 45) + (age > 60) $
    GROUPED ; Lhs = band ; Rhs = One,educ,income ; Limits = 30,45,60 $
    """,
    options=(LHS, RHS, Option("Limits", VALUES, "The limits between the intervals, rising.", required=True), *OPTIONS),
    keeps=_KEEPS,
    estimates=True,
)
def grouped(session: Session, given: Statement) -> None:
    """Interval regression: Lhs is 1 below the first limit, 2 from there to the next, and so on.

    The ancillary parameter is sigma, also kept in S. It predicts b'x, the mean of the variable that was grouped, on
    the scale of the limits. Res is the mean of the error, given the row's interval.
    """
    outcome, limits = terms.single(session.scope(), given["Lhs"], "Lhs"), values(session.scope(), given["Limits"])
    if len(limits) < 2 or (np.diff(limits) <= 0).any():
        raise given.error("Limits", "Limits must be two or more numbers, in increasing order")
    setup, (design,) = prepare(session, given, needed=[outcome.series])
    y, last, counts = outcome.series, len(limits) + 1.0, setup.tally(outcome)
    if counts is None or not np.isin(counts.levels, np.arange(1, last + 1)).all():
        hint = f"{counted(len(limits), 'limit')} make the intervals 1 to {last:g}"
        fault = formula("y < 1 | y > last | y # Int(y)", y=y, last=last)
        require(given, setup.used, fault, f"{outcome.label} is not the number of an interval", hint)
    # The start is a regression on the middles of the intervals.
    edges = np.array([2 * limits[0] - limits[1], *limits, 2 * limits[-1] - limits[-2]])
    codes = np.arange(1, last + 1)
    middle = Term(outcome.label, (terms.Factor("", Lookup(y, codes, (edges[:-1] + edges[1:]) / 2)),))
    equation, spread = setup.regressed(setup.equation(design), middle)
    layout = Layout(partial(continuous.grouped, limits), [y], [equation], [scale(spread)])
    hint = separation(f"some rows all have the first or last {outcome.label}")
    model = setup.model("Interval regression", outcome.label, layout, hint, limits=tuple(limits.tolist()))
    low, high = Lookup(y, codes, np.append(-FAR, limits)), Lookup(y, codes, np.append(limits, FAR))
    _finish(session, given, model, outcome, _Z, residual=_mean_error(low, high))


def _limits(session: Session, given: Statement) -> tuple[Formula | None, Formula | None]:
    """The lower and the upper one."""
    option, scope = "Limits" if "Limits" in given else "Limit", session.scope()
    if "Limits" in given and len(given["Limits"]) != 2:
        raise given.error("Limits", "Limits takes a lower limit and an upper one", "for one alone, write Limit")
    nodes = [given["Limit"]] if "Limit" in given else given.get("Limits", ())
    found = [scope.formula(node) for node in nodes] or [0.0]
    found = [limit.value if isinstance(limit, Constant) else limit for limit in found]
    if any(limit != limit for limit in found):
        raise given.error(option, "a limit is missing")
    if len(found) == 1:
        return (None, found[0]) if "Upper" in given else (found[0], None)
    if isinstance(crossed := apply(">=", *found), float) and crossed:
        raise given.error(option, "the lower limit is not below the upper one")
    return found[0], found[1]


def _with_limits(outcome: Term, low: Formula | None, high: Formula | None) -> list[Series]:
    return [outcome.series, as_series(-FAR if low is None else low), as_series(FAR if high is None else high)]


def _censored_mean(low: Formula | None, high: Formula | None) -> Formula:
    def excess(a: Formula, b: Formula) -> Formula:
        """The mean of the positive part of a - b plus the error."""
        return formula("s*(N01(t) + t*Phi(t))", s=_SIGMA, t=formula("(a - c)/s", a=a, c=b, s=_SIGMA))

    if low is None:
        assert high is not None
        return apply("-", high, excess(high, _Z))
    above = apply("+", low, excess(_Z, low))
    return above if high is None else apply("-", above, excess(_Z, high))


def _mean_error(low: Formula | None, high: Formula | None) -> Formula:
    """The mean of the error, given that the outcome lies between the limits."""
    a, c = (limit if limit is None else formula("(c - z)/s", c=limit, z=_Z, s=_SIGMA) for limit in (low, high))
    if a is None or c is None:
        return apply("*", _SIGMA, apply("lmm", c or 0.0) if a is None else apply("lmp", a))
    # The interval is mirrored into the upper half, where the ratios of tails keep their digits.
    near, far = formula("Max(a,-c)", a=a, c=c), formula("Max(c,-a)", a=a, c=c)
    ratio = formula("Lmp(p)*_expm1((p^2 - q^2)/2)/_expm1(Log(Phi(-q)) - Log(Phi(-p)))", p=near, q=far)
    return formula("s*(2*(a >= -c) - 1)*r", s=_SIGMA, a=a, c=c, r=ratio)


def _finish(
    session: Session,
    given: Statement,
    model: Model,
    outcome: Term,
    mean: Formula,
    facts: Sequence[tuple[str, Cell]] = (),
    residual: Formula | None = None,
) -> None:
    fit = estimate(session, given, model)._replace(outcome=outcome.series, means=(mean,), residual=residual)
    finish(session, given, fit, partial(report, fit, facts))
