"""SURE and 3SLS."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.commands.panels._groups import GROUP
from regdsl.commands.panels._instrumenting import INST, Columns, endogenous, idle_notes, require_identified
from regdsl.commands.shared.estimation import (
    CLUSTER,
    ROBUST,
    WTS,
    constant_outcome,
    covariance_phrase,
    estimation,
    require_rows,
    weights_loglik,
)
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS, RESTRICTIONS, finish
from regdsl.commands.shared.ols import in_full, in_places
from regdsl.commands.shared.ols_report import caution_notes
from regdsl.commands.shared.restrictions import restrictions
from regdsl.commands.shared.tables import dependence_notes, estimates_table, matrix_table
from regdsl.engine.covariance import robust_covariance
from regdsl.engine.instruments import equation_of
from regdsl.engine.spans import space_of
from regdsl.engine.systems import Singular, Solution, System
from regdsl.errors import Error, counted, listed
from regdsl.memory import require_memory
from regdsl.report.items import Cell, Facts, Heading, Item, Note, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation, Fit, Index
from regdsl.runtime.formulas import Parameter
from regdsl.runtime.options import NAMES, NUMBER, TERMS, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Term

_MOST_STEPS = 5000
_EQUATIONS = (
    Option("Lhs", TERMS, "The dependent variables, one for each equation.", required=True),
    Option("Eq", TERMS, "The terms of each equation: Eq1, Eq2 and so on.", required=True, numbered=True),
)
_OTHERS = (
    Option("Cls", RESTRICTIONS, "Impose linear restrictions, within or across equations, as in b(2) = b(5)."),
    Option("Maxit", NUMBER, "The most steps of weighting by SIGMA; 1 is the usual one-step estimator."),
    WTS,
    ROBUST,
    CLUSTER,
    Option("Keep", NAMES, "Keep the predictions, in a variable for each equation."),
    Option("Res", NAMES, "Keep the residuals, in a variable for each equation."),
    *(option for option in PREDICTION_OPTIONS if option.name in ("Fill", "List")),
    *EFFECT_OPTIONS,
    *MODEL_OPTIONS,
)


class Equations(NamedTuple):
    """The `details` of a system's Fit."""

    system: System
    found: Solution
    errors_are: str
    notes: Sequence[Note]


@command(
    "SURE",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    CREATE ; dc = 400*Log(cons/cons[-1]) ; di = 400*Log(invest/invest[-1]) $
    SURE ; Lhs = dc,di ; Eq1 = One,dc[-1],infl ; Eq2 = One,dc[-1],tbill[-1] $
    """,
    options=(*_EQUATIONS, *_OTHERS),
    keeps="B VARB KREG NREG LOGL AIC BIC EXITCODE SIGMA",
    estimates=True,
)
def sure(session: Session, given: Statement) -> None:
    """Seemingly unrelated regressions, iterated to the maximum likelihood estimates.

    B is stacked by equation, and a row that is missing in one equation leaves them all. SIGMA, the residuals'
    covariance, divides by n and is the one that weighted the last step. LOGL is the system's.
    """
    _estimate(session, given, "Seemingly unrelated regressions", _MOST_STEPS)


@command(
    "3SLS",
    GROUP,
    """
    IMPORT ; File = us_macro.csv $
    CREATE ; dc = 400*Log(cons/cons[-1]) ; di = 400*Log(invest/invest[-1]) ; dy = 400*Log(gdp/gdp[-1]) $
    3SLS ; Lhs = dc,di ; Eq1 = One,dy,infl ; Eq2 = One,dy,di[-1] ; Inst = One,infl,dc[-1],di[-1],tbill[-1] $
    """,
    options=(*_EQUATIONS, INST, *_OTHERS),
    keeps="B VARB KREG NREG EXITCODE SIGMA",
    estimates=True,
)
def three_stage(session: Session, given: Statement) -> None:
    """Three-stage least squares: 2SLS on each equation, and then one step weighted by the residuals' covariance.

    All equations share the instruments. B is stacked by equation. SIGMA divides by n, and is the one that weighted
    the last step. A Maxit above 1 iterates.
    """
    _estimate(session, given, "Three-stage least squares", 1)


def _estimate(session: Session, given: Statement, title: str, steps: int) -> None:
    scope = session.scope()
    outcomes, lists = _equations(session, given)
    inst = terms.resolve(scope, given["Inst"]) if "Inst" in given else []
    used = estimation(session, given, [s for each in (outcomes, inst, *lists) for s in terms.inputs(each)])
    designs = [terms.design(each, used.sample) for each in lists]
    system, notes = _system(given, used, outcomes, designs, terms.design(inst, used.sample))
    firsts = np.cumsum([0, *(len(design.names) for design in designs)]).tolist()
    indices = [Index(design, first) for design, first in zip(designs, firsts, strict=False)]
    names = [f"{y.label}_{name}" for y, design in zip(outcomes, designs, strict=True) for name in design.names]
    kept = [first + j for first, each in zip(firsts, system.equations, strict=False) for j in each.terms.basis.kept]
    omitted = sorted(set(range(len(names))) - set(kept))
    imposed = restrictions(scope, given["Cls"], names, indices, omitted) if "Cls" in given else None
    most = session.whole(given, "Maxit", steps, 1)
    try:
        found = system.solve(most, None if imposed is None else (imposed.matrix[:, kept], imposed.values))
        loglik = math.nan if inst else system.loglik(found) + weights_loglik(used) * len(outcomes)
    except Singular as fault:
        raise _singular(fault, outcomes, used.rows.size) from None
    unconverged = most > 1 and not found.converged
    if unconverged and "Maxit" not in given:
        raise Error(f"the estimates did not converge in {most:,} steps", "Maxit = 1 gives the one-step estimator")
    errors_are = covariance_phrase(given, used)
    root = system.to_terms @ found.root
    middle = system.robust_middle(found, used.clusters) if errors_are else np.eye(root.shape[1])
    values = system.coefficients(found.along)
    if imposed is not None:  # rebuilt from the free parameters, so that a fixed one has a variance of exactly 0
        change = imposed.reduction(kept)
        values, root = change.params(values[change.free]), change.directions @ root[change.free]
        notes += map(Note, [f"Restricted so that {listed(imposed.texts)}.", *imposed.notes])
    params, covariance = in_full(len(names), kept, values, robust_covariance(root, middle, 1.0))
    if unconverged:
        notes.append(Note(f"These estimates have not converged: Maxit stopped them after {most:,} steps."))
    fit = Fit(
        title,
        ", ".join(term.label for term in outcomes),
        names,
        params,
        covariance,
        shown=len(names),
        omitted=omitted,
        free=found.root.shape[1],
        df=None,
        nobs=used.rows.size,
        loglik=loglik,
        estimation=used,
        indices=indices,
        means=[Parameter(j) for j in range(len(outcomes))],
        labels=[term.label for term in outcomes],
        regressands=[term.series for term in outcomes],
        results={"sigma": found.lower @ found.lower.T, "exitcode": float(unconverged)},
        details=Equations(system, found, errors_are, notes),
        factors=lambda fit: (in_places(fit, root), middle),
    )
    finish(session, given, fit, lambda: _report(fit))


def _equations(session: Session, given: Statement) -> tuple[list[Term], list[list[Term]]]:
    scope = session.scope()
    outcomes = [terms.single(scope, [node], "Lhs") for node in terms.spelled_out(session.workspace, given["Lhs"])]
    for number in sorted(given["Eq"].keys() ^ range(1, len(outcomes) + 1)):
        fault = f"Eq{number} has no variable in Lhs" if number in given["Eq"] else f"Eq{number} is missing"
        raise given.error("Lhs", f"{fault}: Lhs lists {counted(len(outcomes), 'variable')}", "each needs an equation")
    for option in {"Keep", "Res"} & given.keys():
        if len({name.key for name in given[option]}) != len(outcomes) or len(given[option]) != len(outcomes):
            raise given.error(option, f"{option} needs {counted(len(outcomes), 'name')}, one for each equation")
    return outcomes, [terms.resolve(scope, nodes) for _, nodes in sorted(given["Eq"].items())]


def _system(
    given: Statement, used: Estimation, outcomes: Sequence[Term], designs: Sequence[Design], inst: Design
) -> tuple[System, list[Note]]:
    columns = Columns()
    z, xs = columns.add_design(inst), [columns.add_design(design) for design in designs]
    ys = [columns.add(term.label, term.series) for term in outcomes]
    require_memory(4 * len(ys) * len(columns.series) * sum(map(len, xs)), "a system of this size")
    space = space_of(used.rows, used.read(columns.series), used.weights)
    instruments = space.span(z) if z else None
    equations, notes = [], [] if instruments is None else idle_notes(instruments, inst.names)
    for number, (outcome, y, x, design) in enumerate(zip(outcomes, ys, xs, designs, strict=True), 1):
        span = space.span(x)
        require_rows(used.rows.size, span.size if span.size < used.rows.size else len(x))
        if not space.compressed.root[1:, y].any():
            raise constant_outcome(given, outcome.label)
        if not span.size:
            raise Error(f"every term of Eq{number} is 0 in the rows used, so there is nothing to estimate")
        if instruments is not None:
            unknown = [design.names[j] for j in endogenous(space, x, span, instruments)]
            require_identified(given, f"equation {number}", unknown, span, instruments, inst.names)
        equations.append(equation_of(space, y, span, instruments))
        omissions = dependence_notes(design.names, span.basis.dependences)
        notes += [Note(f"In Eq{number}, {note.text}") for note in omissions]
    return System(space, equations), notes


def _singular(fault: Singular, outcomes: Sequence[Term], n: int) -> Error:
    label = outcomes[fault.equation].label
    if fault.steps > 1:
        hint = "there may be too few rows to iterate on this system; Maxit = 1 gives the one-step estimator"
        return Error("SIGMA becomes singular as the steps go on", hint)
    if fault.exact:
        return Error(f"the equation for {label} fits exactly, so SIGMA is singular", "leave an identity out")
    hint = "if the outcomes add up, as shares do, leave one out" if n > 2 * len(outcomes) else "it needs more rows"
    return Error(f"the residuals of {label} are a combination of earlier equations', so SIGMA is singular", hint)


def _report(fit: Fit) -> Iterator[Item]:
    system, found, errors_are, notes = fit.details
    labels, residuals = fit.labels, system.space.coordinates(system.residuals(found.along))
    yield Heading(fit.title)
    for j, (label, index) in enumerate(zip(labels, fit.indices, strict=True)):
        at, last = index.places, j == len(labels) - 1
        table = estimates_table(
            index.design.names,
            fit.params[at],
            fit.errors[at],
            None,
            [place - at.start for place in fit.omitted],
            title=f"Equation {j + 1}: {label}, b({at.start + 1}) to b({at.stop})",
            footer=f"Standard errors are {errors_are}." * bool(errors_are),
        )
        yield table if last else table._replace(footer="")
    errors = np.square(residuals).sum(axis=0)
    centred = [each.terms.basis.spans_constant for each in system.equations]
    totals = np.square(system.y[1:]).sum(axis=0) + np.where(centred, 0.0, np.square(system.y[0]))
    rows = zip(labels, np.sqrt(errors / fit.nobs).tolist(), (1 - errors / totals).tolist(), strict=True)
    footer = "R-squared is uncentred in an equation with no constant." * (not all(centred))
    yield Table(["Equation", "Standard error, s", "R-squared"], list(rows), footer=footer)
    yield matrix_table("SIGMA, the covariance of the residuals", found.lower @ found.lower.T, labels, labels)
    pairs: list[tuple[str, Cell]] = [("Observations", fit.nobs), ("Steps", found.steps)]
    yield Facts(pairs if math.isnan(fit.loglik) else [*pairs, ("Log likelihood", fit.loglik)])
    yield from notes
    yield from caution_notes(fit)
    yield from map(Note, fit.estimation.notes)
