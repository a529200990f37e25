"""Cls for the estimators that transform their data: each is run again on the coefficients that are left free."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.shared.finish import RESTRICTIONS
from regdsl.commands.shared.ols import Problem
from regdsl.commands.shared.ols_report import kept
from regdsl.report.items import Item, Later
from regdsl.runtime import terms
from regdsl.runtime.fit import Fit
from regdsl.runtime.options import Option
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Factor, Term

Report = Callable[[Fit], Iterable[Item]]
Estimator = Callable[[Problem], tuple[Fit, Report]]

CLS = Option("Cls", RESTRICTIONS, "Impose linear restrictions, such as b(1)+b(2)=1, and test them.")


def estimated(session: Session, given: Statement, posed: Problem, estimator: Estimator) -> tuple[Fit, Later]:
    """The estimator's fit and its report, under Cls if that is given."""
    free, report = estimator(posed)
    if "Cls" not in given:
        return free, partial(report, free)
    from regdsl.commands.after.hypotheses import tested
    from regdsl.commands.regression._constrained import spread, substituted
    from regdsl.commands.shared.restrictions import restrictions

    design = free.indices[0].design
    rules = restrictions(session.scope(), given["Cls"], free.names, free.indices, free.omitted)
    test = tested(session, free, rules, "Test of the restrictions", needed=False)
    places = [j for j in range(len(free.names)) if j not in free.omitted]
    inner, offset, directions = substituted(posed._replace(design=design), rules, places)
    if not inner.design.columns:
        raise given.error("Cls", "these restrictions leave nothing to estimate", "Test: tests them")
    names = [_spelled(weights, design.names) for weights in directions.T]
    listing = [Term(name, (Factor(name, x),)) for name, x in zip(names, inner.design.columns, strict=True)]
    small, report = estimator(inner._replace(design=terms.design(listing, posed.used.sample)))
    results = small.passed_on(small.results)
    # What describes Lhs must not be that of Lhs less the fixed part of the index.
    results |= {key: kept(free, key) for key in ("sy", "ybar") if key in results}
    for key, error in (("rsqrd", "sumsqdev"), ("rsqrdw", "sumsqdev"), ("arsqrd", "ssqrd")):
        if key in results:
            results[key] = 1 - (1 - kept(free, key)) * kept(small, error) / (kept(free, error) or math.nan)
    if "fstat" in results and offset.any():
        results["fstat"] = math.nan
    fit = spread(small, design, offset, directions, free.omitted)
    fit = fit._replace(title=f"{small.title}, restricted", outcome=free.outcome, results=results)
    if (level_errors := small.level_errors) is not None:
        fit = fit._replace(level_errors=lambda gradients: level_errors(gradients @ directions))
    return fit, lambda: [*report(fit), *test()]


def _spelled(weights: Vector, names: Sequence[str]) -> str:
    """A combination of terms, such as (x - 2*z)."""
    parts = [f"{weights[j]:+g}*{names[j]}" for j in np.flatnonzero(weights).tolist()]
    text = " ".join(f"{part[0]} {part[1:].removeprefix('1*')}" for part in parts).removeprefix("+ ")
    return f"({text})" if len(parts) > 1 else text
