"""What all likelihood models share: from an objective and the options to a Fit, or to an error that names the cause."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.commands.shared import likelihood_options as options
from regdsl.commands.shared.estimation import covariance_phrase
from regdsl.commands.shared.tables import dependence_notes
from regdsl.engine.coordinates import Bound, Coordinates, Working, coordinates
from regdsl.engine.covariance import around, sandwich, transformed
from regdsl.engine.optimiser import Maximum, NoMaximumError, Objective, Settings, inverse_of, maximise, outer_products
from regdsl.engine.rank import Dependence
from regdsl.errors import Error, counted, listed
from regdsl.runtime.fit import Estimation, Fit, Index
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session

KEEPS = "B VARB KREG NREG LOGL AIC BIC EXITCODE"

_FAR_IN_LOGS = 2.5  # a bounded parameter that has moved this far is heading for its bound
_FEW_ITERATIONS = 20  # a Maxit below this counts every step, so none is taken on a pilot
_ROUGHLY, _SAME_HEIGHT = Settings(80, gradient=1e-3), 1e-2
_MOST_SUMS = 2**23  # of scores by cluster, that each block of rows may make


class Baseline(NamedTuple):
    """The model with constants alone."""

    loglik: float
    free: int | None  # its parameters; None if the model does not nest it, and then there is no LR test


class Model(NamedTuple):
    """A likelihood that is ready to be maximised."""

    title: str
    lhs: str
    names: Sequence[str]  # the ancillary parameters come last
    objective: Objective  # of the working parameters
    starts: Sequence[Vector]  # of the natural ones; with several, the highest maximum wins
    used: Estimation  # its clusters group the objective's units
    indices: Sequence[Index] = ()  # so that Cml can name terms
    ancillary: int = 0
    bounds: Mapping[int, Bound] = {}
    working: Working | None = None  # None if the working parameters are the natural ones
    restrictions: Matrix | None = None  # its own, beside Cml and Rst: rows of r and then q, for r'b = q
    baseline: Callable[[], Baseline | None] | None = None  # called only for the report
    separation: str = ""  # what it means in this model when a coefficient runs off, as a hint
    collinear: Sequence[tuple[Index, Sequence[Dependence]]] = ()
    family: Mapping[str, Any] = {}  # see Fit
    notes: Sequence[str] = ()


class Solution(NamedTuple):
    params: Vector  # natural
    maximum: Maximum  # in the free parameters
    coordinates: Coordinates
    objective: Objective  # of the free parameters


class Likelihood(NamedTuple):
    """The `details` of a Fit by maximum likelihood."""

    model: Model
    solution: Solution
    errors_are: str
    restricted: bool  # by Cml or Rst
    notes: Sequence[str]
    traced: bool
    covariance: Matrix  # of the free parameters
    more: Any = None  # for the model's own use


def estimate(session: Session, given: Statement, model: Model) -> Fit:
    """Act on LIKELIHOOD_OPTIONS. The caller adds `outcome`, `means` and further `results`, and calls `finish`."""
    restrictions, notes = restrictions_of(session, given, model)
    settings = options.settings(session, given)
    if "Start" in given:
        start = options.values(session.scope(), given["Start"])
        options.check_length(given, "Start", len(start), model.names, model.ancillary)
        rest = model.starts[0][len(start) :] if model.starts else np.empty(0)
        model = model._replace(starts=[np.concatenate([start, rest])])
    model = model._replace(restrictions=restrictions)
    if "Start" in given or settings.most < _FEW_ITERATIONS:
        model = model._replace(objective=model.objective._replace(pilot=None), starts=model.starts[:1])
    elif len(model.starts) > 1 and model.objective.pilot:
        reached = peaks(model)
        if reached and len(reached[0]) == len(model.starts):  # they all agree, so one will do for all the rows
            model = model._replace(starts=[reached[0][0].params])
    solution = solve(model, settings, unconverged="Maxit" in given)
    maximum, chart = solution.maximum, solution.coordinates
    inner, errors_are = _covariance(given, model, solution)
    jacobian = chart.jacobian(maximum.params)
    covariance = transformed(jacobian, inner)
    for (design, first), found in model.collinear:
        left_out = [each for each in found if not each.exact or first + each.column in chart.omitted]
        notes += [note.text for note in dependence_notes(design.names, left_out)]
    slopes, traced = len(model.names) - model.ancillary, session.whole(given, "Output") > 0
    return Fit(
        model.title,
        model.lhs,
        model.names,
        solution.params,
        covariance,
        shown=len(model.names) if "Par" in given else slopes,
        omitted=chart.omitted,
        free=len(chart.leaders),
        df=None,
        nobs=model.objective.rows.size,
        loglik=float(maximum.loglik),
        estimation=model.used,
        indices=model.indices,
        results={"kreg": sum(j < slopes for j in chart.leaders), "exitcode": float(not maximum.converged)},
        details=Likelihood(model, solution, errors_are, "Cml" in given or "Rst" in given, notes, traced, inner),
        family=model.family if maximum.converged else {},
        factors=partial(_factors, covariance, jacobian, inner),
    )


def restrictions_of(session: Session, given: Statement, model: Model) -> tuple[Matrix | None, list[str]]:
    """The model's own restrictions with those of Cml and Rst, and notes on them."""
    parts, notes = [] if model.restrictions is None else [model.restrictions], list(model.notes)
    if "Cml" in given:
        from regdsl.commands.shared.restrictions import restrictions

        found = restrictions(session.scope(), given["Cml"], model.names, model.indices)
        parts.append(np.column_stack([found.matrix, found.values]))
        notes += [f"Restricted so that {listed(found.texts)}.", *found.notes]
    if "Rst" in given:
        parts.append(options.fixed_and_tied(session.scope(), given, model.names, model.ancillary))
        notes.append(f"Rst imposes {counted(len(parts[-1]), 'restriction')}.")
    return np.vstack(parts) if parts else None, notes


def solve(model: Model, settings: Settings = Settings(), unconverged: bool = False) -> Solution:  # noqa: B008
    """The highest maximum from the model's starts, under its own restrictions. It reads no option.

    A failure is an Error, and so is running out of iterations, unless `unconverged`. Starts after the first get only
    a few iterations, since one that needs more is most likely running off.
    """
    working = model.working or Working.plain(np.ones(len(model.names)))
    chart = coordinates(working, model.bounds, model.restrictions)
    objective = chart.freed(model.objective)
    best, trouble, height = None, None, -math.inf
    for start in model.starts:
        free = chart.nearest(working.from_natural @ start)
        for j, bound in chart.bounds.items():
            if math.isnan(free[j]):
                rule = "above 0" if bound == "positive" else "between -1 and 1"
                raise Error(f"the starting value of {model.names[chart.leaders[j]]} must be {rule}")
        leading = start is model.starts[0]
        try:
            maximum = maximise(objective, free, settings if leading else settings._replace(most=_FEW_ITERATIONS))
            if not (maximum.converged or unconverged):
                raise NoMaximumError("stuck", maximum.params, maximum.params - free)
            if leading or (maximum.converged and maximum.loglik > height + _SAME_HEIGHT):
                best, height = maximum, maximum.loglik
        except NoMaximumError as failure:
            if leading:  # only a maximum that is higher than where it failed can stand in for it
                trouble = _explained(model, chart, failure, free)
                height = np.fmax(height, objective.evaluate(failure.params, False).loglik)
    if best is None:
        assert trouble is not None
        raise trouble
    return Solution(chart.to_natural(best.params), best, chart, objective)


def peaks(model: Model) -> list[list[Solution]]:
    """For each maximum, highest first, the rough solutions that reach it. They are the pilot's, if there is one."""
    model, found = model._replace(objective=model.objective.pilot or model.objective), []
    with progress.task("Trying starting values", len(model.starts)) as advance:
        for start in model.starts:
            with suppress(Error):
                found.append(solve(model._replace(starts=[start]), _ROUGHLY))
            advance(1)
    groups: list[list[Solution]] = []
    for solution in sorted(found, key=lambda solution: -solution.maximum.loglik):
        if not groups or solution.maximum.loglik < groups[-1][-1].maximum.loglik - _SAME_HEIGHT:
            groups.append([])
        groups[-1].append(solution)
    return groups


def either_side(model: Model) -> Model:
    """With two more starts, in which the last parameter, a correlation, is near each end. It often has two maxima."""
    first = model.starts[0]
    return model._replace(starts=[first, *(np.append(first[:-1], rho) for rho in (-0.85, 0.85))])


def fixing(model: Model, place: int) -> Model:
    """The model with one parameter at 0."""
    return model._replace(restrictions=np.eye(1, len(model.names) + 1, place % len(model.names)))


def at_boundary(session: Session, given: Statement, model: Model, place: int) -> Vector | None:
    """The estimates with a parameter at its bound of 0. None if there are none, or if the user has it in hand."""
    theirs = restrictions_of(session, given, model)[0]
    if options.settings(session, given).most < _FEW_ITERATIONS or (
        theirs is not None and theirs[:, :-1][:, place].any()
    ):
        return None
    try:
        return solve(model._replace(restrictions=restrictions_of(session, given, fixing(model, place))[0])).params
    except Error:
        return None


def _covariance(given: Statement, model: Model, solution: Solution) -> tuple[Matrix, str]:
    """That of the free parameters, and how it was made."""
    objective, (params, _, inverse, converged, _) = solution.objective, solution.maximum
    if inverse is None or "BHHH" in given:
        outer = inverse_of(outer_products(objective, params))
        if outer is None and converged:
            raise given.error("BHHH", "the outer product of the scores is singular", "leave out BHHH")
        if outer is None:
            return np.full((len(params), len(params)), math.nan), "not defined at these values"
        return outer, "from the outer product of the scores (BHHH)"
    if phrase := covariance_phrase(given, model.used):
        clusters = model.used.clusters
        if objective.meat is None or len(clusters) > 1 or any(g.size * len(params) > _MOST_SUMS for g in clusters):
            robust = sandwich(objective.rows, partial(objective.scores, params), inverse, clusters)
        else:
            robust = around(inverse, partial(objective.meat, params), objective.rows, clusters)
        return robust, phrase if clusters else "robust, from the sandwich"
    return inverse, ""


def _factors(covariance: Matrix, jacobian: Matrix, inner: Matrix, fit: Fit) -> tuple[Matrix, Matrix] | None:
    """None once a model has rearranged the covariance that they make."""
    return (jacobian, inner) if fit.cov is covariance else None


def _explained(model: Model, chart: Coordinates, failure: NoMaximumError, start: Vector) -> Error:
    if failure.cause == "start":
        return Error("the log likelihood cannot be computed at the starting values", "give others, with Start")
    places = _culprits(model, chart, failure.direction, start)
    names, one = listed(model.names[place] for place in places), len(places) == 1
    travel = failure.params - start
    for j, bound in chart.bounds.items():
        blamed, far = chart.leaders[j] in places, abs(travel[j]) > _FAR_IN_LOGS
        if {"runs off": blamed, "flat": blamed and far, "stuck": far}[failure.cause]:
            end = (("0", "infinity") if bound == "positive" else ("-1", "1"))[int(travel[j] > 0)]
            what = "the iterations did not converge" if failure.cause == "stuck" else "there is no maximum"
            hint = "these data do not support the model; try other terms, or a simpler model"
            return Error(f"{what}: {model.names[chart.leaders[j]]} runs to {end}", hint)
    if failure.cause == "flat":
        what = "is not identified" if one else "are not identified separately"
        return Error(f"the Hessian is singular: {names} {what}", "the data cannot tell; drop or fix a parameter")
    if failure.cause == "stuck":
        hint = "try other starting values, with Start; Maxit shows the estimates on the way"
        return Error(f"the iterations did not converge, and {names} moved most", hint)
    what = f"the estimate for {names} runs" if one else f"the estimates for {names} run"
    return Error(f"there is no maximum: {what} off to infinity", model.separation or None)


def _culprits(model: Model, chart: Coordinates, direction: Vector, start: Vector) -> list[int]:
    """The natural parameters that move most along a direction, for their units."""
    moved = chart.natural.matrix @ direction
    if model.working is None:
        hessian = model.objective.evaluate(chart.to_working(start), True).hessian
        assert hessian is not None
        units = np.sqrt(np.abs(hessian.diagonal()))
        sizes = np.abs(moved) * np.where(units > 0, units, 1.0)
    else:
        to_natural, from_natural, units, spreads = model.working
        sizes, estimated = np.abs(moved) * spreads, to_natural.any(axis=1)
        # A constant follows whatever else moves, so it is blamed only if it moves nearly alone.
        sizes[estimated] += np.abs(from_natural @ moved) * units * (spreads[estimated] == 0) / 100
    for j in chart.bounds:
        sizes[chart.leaders[j]] = abs(direction[j])
    return [place for place in np.argsort(-sizes, kind="stable").tolist() if not sizes[place] < 0.15 * sizes.max()]
