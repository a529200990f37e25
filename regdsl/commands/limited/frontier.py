"""FRONTIER."""

import math
from functools import partial

import numpy as np

from regdsl.commands.limited._indexed import GROUP, OPTIONS, Setup, keep_predicted, prepare
from regdsl.commands.limited._layout import Ancillary, Layout
from regdsl.commands.shared.estimation import LHS, RHS
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, at_boundary, estimate
from regdsl.commands.shared.likelihood_model import Model, fixing
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.densities.continuous import exponential_frontier, half_normal_frontier
from regdsl.engine.moments import moments
from regdsl.runtime import terms
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import Parameter, apply, as_series
from regdsl.runtime.options import FLAG, NAME, Option, choice
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Term

_HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
_HALF_NORMAL_THIRD = _HALF_NORMAL_MEAN * (4 / math.pi - 1)  # its third central moment


@command(
    "FRONTIER",
    GROUP,
    """
    IMPORT ; File = farms.csv $
    FRONTIER ; Lhs = Log(output) ; Rhs = One,Log(land),Log(labour) ; Techeff = efficiency $
    """,
    options=(
        LHS,
        RHS,
        Option("Cost", FLAG, "A cost frontier, to which inefficiency adds."),
        Option("Model", choice("Half-normal", "Exponential"), "The law of the inefficiency u; half-normal by default."),
        Option("Eff", NAME, "Keep each row's expected inefficiency, given its residual, in this variable."),
        Option("Techeff", NAME, "Keep the exponential of minus that."),
        *OPTIONS,
    ),
    keeps=KEEPS,
    estimates=True,
)
def frontier(session: Session, given: Statement) -> None:
    """Stochastic frontier: y = b'x + v - u, with normal noise v and an inefficiency u that is never negative.

    The ancillary parameters are lambda = su/sv and sigma = Sqr(su^2 + sv^2); with an exponential u, they are
    theta = 1/su and sv. If the residuals are skewed the wrong way, it says so and gives the normal regression.
    It predicts the mean of Lhs: the frontier b'x, moved by the mean of u.
    """
    outcome, side = terms.single(session.scope(), given["Lhs"], "Lhs"), -1.0 if "Cost" in given else 1.0
    setup, (design,) = prepare(session, given, needed=[outcome.series])
    fit = estimate(session, given, _model(session, given, setup, outcome, design, side))
    first, second = Parameter(1), Parameter(2)
    error = formula("side*(z - y)", side=side, z=Parameter(0), y=outcome.series)
    # Given the error, u is a truncated normal with this spread, and with a mean that is this ratio to it.
    if fit.names[-2] == "theta":
        mean = apply("/", 1.0, first)
        ratio, spread = formula("e/v - t*v", e=error, t=first, v=second), formula("v", v=second)
    else:
        mean = formula("k*s*r/Sqr(1 + r^2)", k=_HALF_NORMAL_MEAN, r=first, s=second)
        ratio, spread = formula("e*r/s", e=error, r=first, s=second), formula("s*r/(1 + r^2)", r=first, s=second)
    fit = fit._replace(outcome=outcome.series, means=(formula("z - side*u", z=Parameter(0), side=side, u=mean),))
    finish(session, given, fit, partial(report, fit))
    inefficiency = formula("s*(t - Lmm(t))", s=spread, t=ratio)
    keep_predicted(session, given, fit, given.get("Eff"), inefficiency)
    keep_predicted(session, given, fit, given.get("Techeff"), formula("Exp(-u)", u=inefficiency))


def _model(session: Session, given: Statement, setup: Setup, outcome: Term, design: Design, side: float) -> Model:
    """The start matches the moments of the residuals of the normal regression, which is also the boundary."""
    exponential, kind = given.get("Model") == "Exponential", "cost" if side < 0 else "production"
    equation, spread = setup.regressed(setup.equation(design), outcome)
    ancillary = [Ancillary("lambda", 1.0, "positive"), Ancillary("sigma", spread, "positive")]
    half = Layout(partial(half_normal_frontier, side), [outcome.series], [equation], ancillary)
    plain = setup.model(f"Half-normal {kind} frontier", outcome.label, half)
    ancillary = [Ancillary("theta", 2 / spread, "positive"), Ancillary("sv", spread, "positive")]
    layout = half._replace(density=partial(exponential_frontier, side), ancillary=ancillary) if exponential else half
    model = setup.model(f"Exponential {kind} frontier", outcome.label, layout) if exponential else plain
    without = partial(setup.baseline, half, **{"lambda": 0.0})
    model = model._replace(baseline=lambda: setup.baseline(layout) or without())
    if (normal := at_boundary(session, given, plain._replace(names=model.names), -2)) is None:
        return model
    slopes, spread = normal[:-2], normal[-1]
    residual = as_series(apply("-", outcome.series, design.times(slopes.tolist())))
    found = moments(setup.whole.rows, setup.used.sample.reader(residual), setup.whole.weights)
    # With a constant the residuals have a mean of 0, and their skew decides.
    if side * (found.mean if abs(found.mean) > 1e-5 * spread else found.skewness) >= 0:
        note = f"The residuals are skewed the wrong way for a {kind} frontier: the inefficiency is at its boundary of 0"
        notes = [f"{note}, so this is the normal regression."]
        return fixing(plain, -2)._replace(starts=[normal], baseline=without, notes=notes)
    third, mean, variance = (2.0, 1.0, 1.0) if exponential else (_HALF_NORMAL_THIRD, _HALF_NORMAL_MEAN, 1 - 2 / math.pi)
    su = spread * min(max(-side * found.skewness / third, 1e-3) ** (1 / 3), math.sqrt(0.9 / variance))
    sv = math.sqrt(spread**2 - variance * su**2)
    rest = [1 / su, sv] if exponential else [su / sv, math.hypot(su, sv)]
    return model._replace(starts=[np.concatenate([slopes + equation.at_level(side * mean * su).start, rest])])
