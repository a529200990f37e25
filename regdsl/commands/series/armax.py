"""ARMAX: a regression on its own lags, with moving-average errors."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.columns import Column, Series
from regdsl.commands.series._rows import GROUP, require_series, rows_after
from regdsl.commands.shared import likelihood, likelihood_options
from regdsl.commands.shared.estimation import (
    CLUSTER,
    LHS,
    RHS,
    ROBUST,
    WTS,
    constant_outcome,
    estimation,
    require_rows,
    weights_loglik,
)
from regdsl.commands.shared.finish import MODEL_OPTIONS, PREDICTION_OPTIONS, finish
from regdsl.commands.shared.likelihood_model import Model
from regdsl.commands.shared.likelihood_report import report
from regdsl.commands.shared.ols import Problem
from regdsl.commands.shared.tables import dependence_notes
from regdsl.engine.armax import MovingAverage, forecasts, smallest_root
from regdsl.engine.blocks import Readable
from regdsl.engine.coordinates import Working
from regdsl.engine.least_squares import LeastSquares, least_squares
from regdsl.engine.serial import Changes, Onward
from regdsl.errors import Error, counted
from regdsl.memory import require_memory
from regdsl.report.items import Item, Note
from regdsl.runtime import terms
from regdsl.runtime.fit import Fit, Index
from regdsl.runtime.formulas import Lag, Variable, leaves
from regdsl.runtime.options import EXPRESSIONS, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session

_MOST_LAGS, _MOST_DIFFERENCES = 400, 3


class Forecaster(NamedTuple):
    posed: Problem
    params: Vector
    orders: tuple[int, int, int]
    levels: Vector  # of Lhs
    errors: Vector
    s: float
    following: Callable[[], Integers]  # the rows of data after the last one used

    def ahead(self, steps: int, gaps: bool = False) -> tuple[Vector, Vector]:
        """It is the user who must foresee the terms. With `gaps`, a forecast that lacks one is missing."""
        design, drift, rows = self.posed.design, np.zeros(steps), self.following()[:steps]
        b, ar, ma = np.split(self.params, np.cumsum([len(design.columns), self.orders[0]]))
        for j in np.flatnonzero(b).tolist():
            values = self._future(name := design.names[j], design.columns[j], rows, steps)
            if not gaps and len(lacking := np.flatnonzero(np.isnan(values))):
                hint = "give the terms values in the rows after the sample, with Lhs missing there, and fit again"
                raise Error(f"the forecast for period {lacking[0] + 1} after the sample has no value of {name}", hint)
            drift += b[j] * values
        path, spread = forecasts(ar, self.orders[1], ma, self.levels, self.errors, drift)
        return path, spread * self.s

    def predictions(self, total: int, fill: bool) -> Column:
        """One step ahead within the sample; with `fill`, the forecasts follow."""
        values = self.posed.used.sample.spread(self.levels[-len(self.errors) :] - self.errors, total)
        if fill:
            path = self.ahead(len(rows := self.following()), gaps=True)[0]
            values[rows] = np.where(np.isfinite(path), path, np.nan)
        return Column(values)

    def _future(self, name: str, column: Series, rows: Integers, steps: int) -> Vector:
        lhs = {leaf.key for leaf in leaves(self.posed.outcome.series) if isinstance(leaf, Variable)}
        if not (sources := list(leaves(column))):
            return column.at(slice(0, steps))
        if any(isinstance(s, Variable) and isinstance(s.source, Lag) and s.source.variable.key in lhs for s in sources):
            raise Error(f"{name} is a lag of Lhs, which a forecast cannot know", "put such lags in Model = p,d,q")
        return np.append(column.at(rows), np.full(steps - len(rows), np.nan))


def _check(given: Statement) -> None:
    if len(given["Model"]) != 3:
        hint = "they count the lags of Lhs, its differences, and the lagged errors"
        raise given.error("Model", "Model takes three numbers, p,d,q", hint)


@command(
    "ARMAX",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    ARMAX ; Lhs = unemp ; Rhs = One ; Model = 2,0,1 $
    PREDICT ; Ahead = 4 $
    """,
    aliases=("ARIMA",),
    options=(
        LHS,
        RHS._replace(required=False, help="The other terms, which are not differenced; One gives a constant."),
        Option("Model", EXPRESSIONS._replace(shape="p,d,q"), "Lags of Lhs, differences, lagged errors.", required=True),
        WTS,
        likelihood_options.BHHH,
        ROBUST,
        CLUSTER,
        *likelihood_options.RESTRICTION_OPTIONS,
        likelihood_options.START,
        *likelihood_options.ITERATION_OPTIONS,
        *PREDICTION_OPTIONS,
        *MODEL_OPTIONS,
    ),
    keeps=f"{likelihood.KEEPS} SSQRD S SUMSQDEV",
    estimates=True,
    check=_check,
)
def armax(session: Session, given: Statement) -> None:
    """An ARIMA model with other terms, by conditional least squares.

    The d-th difference w of Lhs is b'x + AR1 w[-1] + ... + e + MA1 e[-1] + ..., and B is in that order.
    The first p+d rows are only conditioned on, and earlier errors are 0. s squared divides by n.
    Keep and Res are one step ahead, for the level. PREDICT ; Ahead = h forecasts the level from the end of the sample,
    and Fill puts those forecasts in the rows that follow.
    """
    scope = session.scope()
    limits = (_MOST_LAGS, _MOST_DIFFERENCES, _MOST_LAGS)
    p, d, q = (scope.whole(node, 0, most, what) for node, most, what in zip(given["Model"], limits, "pdq", strict=True))
    outcome, listing = terms.single(scope, given["Lhs"], "Lhs"), terms.resolve(scope, given.get("Rhs", ()))
    total, needed = session.workspace.total, [outcome.series, *terms.inputs(listing)]
    whole = estimation(session, given, needed)
    require_series(session, whole.sample, "ARMAX")
    if (n := whole.rows.size - p - d) <= 0:
        raise given.error("Model", f"the lags and differences use up all {counted(whole.rows.size, 'row')}")
    # The weights, clusters and levels are those of the rows after the first p+d.
    later = Column(whole.sample.spread(np.append(np.full(p + d, np.nan), np.zeros(n)), total))
    used = estimation(session, given, [later])._replace(notes=whole.notes)
    posed = Problem(outcome, terms.design(listing, used.sample), used)
    names = [*posed.design.names, *(f"AR{j + 1}" for j in range(p)), *(f"MA{j + 1}" for j in range(q))]
    plain = _without_errors(given, posed, whole.sample.reader(outcome.series), (p, d), len(names))

    require_memory(3 * n * (len(names) + 2), "ARMAX on this many rows and lags")
    model, working = MovingAverage(plain, q), _working(plain, len(names), q)
    starts, indices = [working.to_natural @ start for start in model.starts()], [Index(posed.design)]
    posing = Model(
        f"ARMAX({p},{d},{q})", outcome.label, names, model.objective(), starts, used, indices, working=working
    )
    fit = _estimate(session, given, posing, model)
    if _remembers(fit, q):
        fit = fit._replace(cov=np.full_like(fit.cov, np.nan))

    found = working.from_natural @ fit.params
    errors, variance = model.errors(found), model.variance(found)
    following = partial(rows_after, session.workspace.panel, used.sample.row_number(n - 1) - 1, total)
    levels, s = whole.sample.values(outcome.series), math.sqrt(variance)
    forecaster = Forecaster(posed, fit.params, (p, d, q), levels, errors, s, following)
    fit = fit._replace(
        loglik=fit.loglik + weights_loglik(used),
        outcome=outcome.series,
        means=(forecaster.predictions(total, "Fill" in given),),
        results={**fit.results, "ssqrd": variance, "s": s, "sumsqdev": variance * n},
        forecast=forecaster.ahead,
        family={"model": "ARMAX", "differences": d},
    )
    finish(session, given, fit, lambda: report(fit, [("Standard error, s", s)], _notes(fit, plain, p, d, q)))


def _estimate(session: Session, given: Statement, posing: Model, model: MovingAverage) -> Fit:
    """A minimum with an invertible MA part; or else the one just beyond, or else the best on the boundary."""
    try:
        return likelihood.estimate(session, given, posing)
    except Error:
        if not model.order:
            raise
    posing = posing._replace(objective=model.objective(invertible=False))
    if given.keys() & {"Cml", "Rst", "Start"}:
        return likelihood.estimate(session, given, posing)
    assert posing.working is not None
    params, roots = model.edge(model.starts())
    posing = posing._replace(starts=[posing.working.to_natural @ params])
    with suppress(Error):
        return likelihood.estimate(session, given, posing)
    held = np.pad(roots, ((0, 0), (len(posing.names) - model.order, 0)))
    note = f"The estimates are on a boundary, with {counted(len(held), 'root')} of the MA part on the unit circle."
    fit = likelihood.estimate(session, given, posing._replace(restrictions=held, notes=[note]))
    count = fit.free + len(held)  # the roots were estimated too, and AIC must not reward holding them
    return fit._replace(free=count, results={**fit.results, "kreg": count})


def _remembers(fit: Fit, q: int) -> bool:
    """Whether the errors never forget that they were started at 0. The Hessian then overstates the precision."""
    return smallest_root(fit.params[len(fit.params) - q :]) < 1 + 1e-6


def _without_errors(given: Statement, posed: Problem, y: Readable, orders: tuple[int, int], count: int) -> LeastSquares:
    """Least squares of the differenced Lhs on the terms and its own lags."""
    p, d = orders
    if not count:
        raise given.error("Model", "there is nothing to estimate", "add Rhs = One for a drift, or a lag to Model")
    require_rows(posed.used.rows.size, count)
    for _ in range(d):
        y = Changes(y)
    x = [*posed.x, *(Onward(y, p - lag) for lag in range(1, p + 1))]
    plain = least_squares(posed.used.rows, x, Onward(y, p), posed.used.weights)
    if plain.y_variation <= 1e-26 * plain.y_mean**2 * plain.rows.size:
        raise constant_outcome(given, f"{'the difference of ' * bool(d)}{posed.outcome.label}")
    if plain.error_sum <= 1e-24 * plain.total_sum:
        raise given.error("Lhs", f"{posed.outcome.label} follows the model exactly", "there are no errors to model")
    return plain


def _working(plain: LeastSquares, count: int, q: int) -> Working:
    """The optimiser moves the coefficients of orthonormal terms, each with a mean square of 1."""
    n, k = plain.rows.size, len(plain.x)
    square: Matrix = np.eye(k + q)
    square[:k, :k] = plain.inverse_root() * math.sqrt(n)
    places = [*plain.basis.kept, *range(count - q, count)]
    to_natural, from_natural = np.zeros((count, k + q)), np.zeros((k + q, count))
    to_natural[places], from_natural[:, places] = square, np.linalg.inv(square)
    units = np.append(np.full(k, math.sqrt(n / plain.error_sum)), np.ones(q))
    varying = units * (np.arange(k + q) != plain.basis.constant)
    return Working(to_natural, from_natural, units, np.linalg.norm(varying[:, None] * from_natural, axis=0))


def _notes(fit: Fit, plain: LeastSquares, p: int, d: int, q: int) -> Iterator[Item]:
    count = len(fit.params) - p - q
    if p + d:
        rows = "row" if p + d == 1 else f"{p + d} rows"
        yield Note(f"The first {rows} served only to start the lags and differences.")
    if smallest_root(-fit.params[count : count + p]) <= 1:
        yield Note("The AR part is not stationary, so the usual tests do not hold; consider one more difference.")
    if smallest_root(fit.params[count + p :]) <= 1.001:
        state = "not invertible, so there are no standard errors" if _remembers(fit, q) else "barely invertible"
        yield Note(f"The MA part is {state}. Try one difference fewer, or lower orders.")
    yield from dependence_notes(fit.names, plain.basis.dependences)
