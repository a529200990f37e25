"""Least squares under Cls. It fits a smaller model, whose estimates are then spread over all the terms listed."""

import math
from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Series
from regdsl.commands.after.hypotheses import tested
from regdsl.commands.shared import ols
from regdsl.commands.shared.ols import Problem
from regdsl.commands.shared.ols_report import fitted, report
from regdsl.commands.shared.omitted import relations
from regdsl.commands.shared.restrictions import Restrictions, restrictions
from regdsl.engine.covariance import transformed
from regdsl.engine.indicators import product
from regdsl.engine.least_squares import least_squares
from regdsl.engine.rank import Dependence
from regdsl.engine.restrictions import reduction
from regdsl.report.items import Later
from regdsl.runtime.fit import Fit, Index
from regdsl.runtime.formulas import apply, as_series, linear
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Factor, Term


def restricted(session: Session, given: Statement, posed: Problem) -> tuple[Fit, Later]:
    free_fit = fitted("", given, posed, ols.solve(given, posed))
    whole, design = free_fit.details.solved, posed.design
    # A restriction may name an omitted term, and so decide it, as when a category's indicators must sum to 0.
    rules = restrictions(session.scope(), given["Cls"], design.names, free_fit.indices)
    places = sorted({*whole.basis.kept, *np.flatnonzero(rules.matrix.any(axis=0)).tolist()})
    test = tested(session, free_fit, _testable(free_fit, rules), "Test of the restrictions", needed=False)
    inner, offset, directions = substituted(posed, rules, places)
    solved = least_squares(posed.used.rows, inner.x, inner.y, posed.used.weights)
    small = fitted("Restricted least squares", given, inner, solved)
    # The restrictions may leave some of the named terms undecided still.
    free = [places[j] for j in rules.reduction(places).free]
    dependences = [each for each in whole.basis.dependences if each.column not in places or not each.exact]
    dependences += [
        Dependence(free[j], [free[k] for k in earlier], True) for j, earlier, exact in solved.basis.dependences if exact
    ]
    omitted = sorted(each.column for each in dependences if each.exact)
    # The sums of squares split as usual only if the restrictions allow the model with a constant alone.
    nested = not offset.any() and solved.basis.spans_constant == whole.basis.spans_constant
    unexplained, spans = solved.error_sum / whole.total_sum, whole.basis.spans_constant
    results = {"rsqrd": 1 - unexplained, "arsqrd": 1 - unexplained * (small.nobs - spans) / small.details.df}
    results |= {} if nested else {"fstat": math.nan}
    basis = solved.basis._replace(dependences=dependences, spans_constant=spans)
    fit = spread(small, design, offset, directions, omitted)
    fit = fit._replace(
        outcome=posed.outcome.series,
        results={**fit.results, **free_fit.passed_on(["sy", "ybar"]), **results},
        details=small.details._replace(solved=solved._replace(basis=basis)),
    )
    return fit, lambda: [*report(fit, nested), *test()]


def substituted(posed: Problem, rules: Restrictions, kept: Sequence[int]) -> tuple[Problem, Vector, Matrix]:
    """With b = offset + directions @ a, the regression of y - X offset on X directions, and those two."""
    design, change = posed.design, rules.reduction(kept)
    offset, directions = np.zeros(len(design.names)), np.zeros((len(design.names), len(change.free)))
    offset[kept], directions[kept] = change.offset, change.directions
    names = [design.names[kept[j]] for j in change.free]
    columns = [_combination(design.columns, weights) for weights in directions.T]
    rest = as_series(apply("-", posed.outcome.series, _combination(design.columns, offset)))
    inner = Problem(Term(posed.outcome.label, (Factor("", rest),)), Design([], names, columns, []), posed.used)
    return inner, offset, directions


def _testable(free_fit: Fit, rules: Restrictions) -> Restrictions:
    """The combinations of the restrictions that the data can contradict. The others only choose among equal fits."""
    named = {free_fit.names[j] for j in free_fit.omitted if rules.matrix[:, j].any()}
    found = [each for each in relations(free_fit) if each.name in named and each.weights is not None] if named else []
    if not found:
        return rules
    ties = np.array([each.weights for each in found])
    moved = ties @ rules.matrix.T
    moved[np.abs(moved) <= 1e-9 * (np.abs(ties) @ np.abs(rules.matrix.T))] = 0.0
    return rules.combined(reduction(moved, np.zeros(len(ties))).directions.T, free_fit.names)


def _combination(columns: Sequence[Series], weights: Vector) -> Series:
    used = np.flatnonzero(weights).tolist()
    if len(used) == 1 and weights[used[0]] == 1:
        return columns[used[0]]  # so that the constant stays the constant
    return as_series(linear([columns[j] for j in used], weights[used].tolist()))


def spread(small: Fit, design: Design, offset: Vector, directions: Matrix, omitted: Sequence[int]) -> Fit:
    """The fit whose coefficients, on this design, are offset + directions @ those of the small one."""

    def factors(_: Fit) -> tuple[Matrix, Matrix] | None:
        found = small.factored()
        return found and (product(directions, found[0]), found[1])

    return small._replace(
        names=design.names,
        params=offset + directions @ small.params,
        cov=transformed(directions, small.cov),
        shown=len(design.names),
        omitted=omitted,
        indices=(Index(design),),
        results=small.passed_on(small.results),
        factors=factors,
    )
