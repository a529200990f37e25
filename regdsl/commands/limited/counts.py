"""POISSON and NEGBIN."""

import math
from functools import partial

import numpy as np

from regdsl.columns import Series
from regdsl.commands.limited._indexed import GROUP, OPTIONS, Setup, prepare, require, separation
from regdsl.commands.limited._layout import Ancillary, Layout
from regdsl.commands.shared.estimation import LHS, RHS
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, at_boundary, estimate
from regdsl.commands.shared.likelihood_model import Model, fixing
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.densities.counts import Counts
from regdsl.runtime import terms
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import Formula, Parameter, apply, as_series
from regdsl.runtime.options import FLAG, NUMBER, TERM, TERMS, Option, choice
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term

_HIGHEST_LIMIT = 30
_TAIL = 40  # counts, which hold all but 1e-8 of a tail that has a probability below 1e-6
_OPTIONS = (
    LHS,
    RHS,
    Option("Exposure", TERM, "The mean is multiplied by this, such as the time at risk."),
    Option("Truncation", FLAG, "Only counts above Limit can be seen.", excludes=("ZIP", "Hurdle")),
    Option("Limit", NUMBER, "The point of truncation, 0 by default."),
    Option("ZIP", FLAG, "Zero inflation: a logit in Rh2 for a state in which the count is always 0."),
    Option("Hurdle", FLAG, "A logit in Rh2 for a count above 0, and a truncated count beyond.", excludes=("ZIP",)),
    Option("Rh2", TERMS, "The terms of that logit, whose coefficients follow the slopes in B."),
    *OPTIONS,
)
_MODEL = Option("Model", choice("Poisson", "Negbin"), "Negbin makes it NEGBIN.")
_EXAMPLE = "IMPORT ; File = visits.csv $\n{} ; Lhs = visits ; Rhs = One,coinsure,limited,diseases $"
_ZEROS = {"ZIP": "Zero-inflated", "Hurdle": "Hurdle"}
_NO_ZEROS = "in some rows the count is always 0, or there are no more zeros than expected; try fewer terms or no logit"


def _check(given: Statement) -> None:
    zeros = next((name for name in ("ZIP", "Hurdle") if name in given), None)
    if zeros and "Rh2" not in given:
        raise given.error(zeros, f"{zeros} needs Rh2, the terms of its logit", "add ; Rh2 = One, or a longer list")
    if "Rh2" in given and not zeros:
        raise given.error("Rh2", "Rh2 needs ZIP or Hurdle")
    if "Limit" in given and "Truncation" not in given:
        raise given.error("Limit", "Limit needs Truncation", "censored counts are not built yet")


@command(
    "POISSON", GROUP, _EXAMPLE.format("POISSON"), options=(*_OPTIONS, _MODEL), keeps=KEEPS, estimates=True, check=_check
)
def poisson(session: Session, given: Statement) -> None:
    """Counts with mean exp(b'x).

    It predicts the mean of the count as it is observed: times the exposure, and with any truncation or extra zeros.
    Lhs need not be whole numbers, and then Robust gives the right standard errors.
    """
    _fit(session, given, given.get("Model") == "Negbin")


@command("NEGBIN", GROUP, _EXAMPLE.format("NEGBIN"), options=_OPTIONS, keeps=KEEPS, estimates=True, check=_check)
def negbin(session: Session, given: Statement) -> None:
    """Negative binomial counts, with mean m = exp(b'x) and variance m(1 + alpha m).

    The ancillary parameter is alpha. If the counts are not overdispersed, it says so and gives the Poisson fit.
    It predicts the mean of the count as it is observed: times the exposure, and with any truncation or extra zeros.
    """
    _fit(session, given, True)


def _fit(session: Session, given: Statement, dispersed: bool) -> None:
    outcome = terms.single(session.scope(), given["Lhs"], "Lhs")
    exposure = terms.single(session.scope(), given["Exposure"], "Exposure") if "Exposure" in given else None
    setup, designs = prepare(session, given, ("Rhs", "Rh2"), [term.series for term in (outcome, exposure) if term])
    limit = session.whole(given, "Limit", 0, 0, _HIGHEST_LIMIT) if "Truncation" in given else None
    kind = Counts(bool(exposure), dispersed, "ZIP" if "ZIP" in given else "Hurdle" if "Hurdle" in given else "", limit)
    level, data = _checked_mean(given, setup, outcome, kind), [outcome.series]
    if exposure:
        if (found := setup.extent(exposure.series)).minimum <= 0:
            fault, hint = apply("<=", exposure.series, 0.0), "REJECT rows with no exposure"
            require(given, setup.used, fault, f"{exposure.label} is not above 0", hint, "Exposure")
        level, data = level / found.mean, [*data, as_series(apply("log", exposure.series))]
    equations = [setup.equation(designs[0]).at_level(math.log(level))]
    if kind.zeros:
        equations.append(setup.equation(designs[1], "zero:" if kind.zeros == "ZIP" else "hurdle:", "Rh2"))
    layout = Layout(kind.density, data, equations, [Ancillary("alpha", 0.5, "positive")] if dispersed else [])
    form = "Truncated" if limit is not None else _ZEROS.get(kind.zeros, "")
    title = f"{form} {'negative binomial' if dispersed else 'Poisson'}".strip()
    hint = _NO_ZEROS if kind.zeros else separation(f"in some rows {outcome.label} is always the lowest count")
    time = exposure and exposure.series
    model = setup.model(title[0].upper() + title[1:], outcome.label, layout, hint, exposure=time, limit=limit)
    if dispersed:
        model = _dispersion(session, given, setup, layout, model)
    fit = estimate(session, given, model)
    alpha = Parameter(len(equations)) if dispersed and fit.params[-1] else None
    fit = fit._replace(outcome=outcome.series, means=(_mean(kind, time, alpha),))
    finish(session, given, fit, partial(report, fit))


def _checked_mean(given: Statement, setup: Setup, outcome: Term, kind: Counts) -> float:
    counts, y, label = setup.tally(outcome), outcome.series, outcome.label
    lowest = (found := setup.extent(y)).minimum
    if lowest < 0:
        require(given, setup.used, apply("<", y, 0.0), f"{label} is negative", "a count is 0 or more")
    if kind.limit is not None and lowest <= kind.limit:
        hint = f"a truncated sample has no such rows: add ; If[{label} > {kind.limit}]"
        require(given, setup.used, apply("<=", y, float(kind.limit)), f"{label} is not above {kind.limit}", hint)
    if kind.zeros and lowest > 0:
        raise given.error("Lhs", f"{label} is never 0, so {kind.zeros} has nothing to explain", "see Truncation")
    if (kind.zeros or kind.limit is not None) and (counts is None or (counts.levels % 1).any()):
        require(given, setup.used, formula("y # Int(y)", y=y), f"{label} is not a whole number")
    return found.mean


def _dispersion(session: Session, given: Statement, setup: Setup, layout: Layout, model: Model) -> Model:
    """The model with alpha at 0 if the likelihood falls from there, and otherwise with a start from that fit."""
    undispersed = partial(setup.baseline, layout, alpha=0.0)
    model = model._replace(baseline=lambda: setup.baseline(layout) or undispersed())
    if (simpler := at_boundary(session, given, model, -1)) is None:
        return model
    assert model.working is not None
    if model.objective.evaluate(model.working.from_natural @ simpler, False).gradient[-1] > 0:
        return model._replace(starts=[np.append(simpler[:-1], model.starts[0][-1])])
    note = "The counts are not overdispersed: alpha is at its boundary of 0, so this is the Poisson fit."
    return fixing(model, -1)._replace(starts=[simpler], baseline=undispersed, notes=[note])


def _mean(kind: Counts, exposure: Series | None, alpha: Formula | None) -> Formula:
    mean = formula("t*Exp(z)" if exposure else "Exp(z)", z=Parameter(0), t=exposure or 1.0)
    if kind.zeros == "ZIP":
        return formula("m*Lgp(-w)", m=mean, w=Parameter(1))
    if kind.zeros == "Hurdle":
        return formula("Lgp(w)*m", w=Parameter(1), m=_mean_above(0, mean, alpha))
    return mean if kind.limit is None else _mean_above(kind.limit, mean, alpha)


def _mean_above(limit: int, mean: Formula, alpha: Formula | None) -> Formula:
    """The mean of a count, given that it is above the limit."""
    log_none = formula("-m" if alpha is None else "-_log1p(a*m)/a", m=mean, a=alpha or 0.0)
    above, mass = formula("-_expm1(none)", none=log_none), apply("exp", log_none)
    if not limit:
        return apply("/", mean, above)
    damping = formula("1 + a*m", a=alpha, m=mean) if alpha else 1.0

    def rise(count: int) -> Formula:
        """The probability of a count, over that of the count below."""
        return formula("m/d*((1 + a*(k-1))/k)", m=mean, d=damping, a=alpha or 0.0, k=float(count))

    for count in range(1, limit + 1):
        mass = apply("*", mass, rise(count))
        above = apply("-", above, mass)
    # Where that difference has lost its digits, the tail itself is summed: both are over its first probability.
    tail: Formula = 1.0
    for count in range(limit + _TAIL, limit + 1, -1):
        tail = formula("1 + r*t", r=rise(count), t=tail)
    ratio = formula("_choose(p > 1e-6, f*r/p, 1/t, 1/t)", p=above, f=mass, r=rise(limit + 1), t=tail)
    return formula("m + k*d*r", m=mean, k=limit + 1.0, d=damping, r=ratio)
