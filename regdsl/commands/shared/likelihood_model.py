"""A likelihood that is ready to be maximised, and its highest maximum, or an error that names why it has none."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.engine.coordinates import Bound, Coordinates, Working, coordinates
from regdsl.engine.optimiser import Maximum, NoMaximumError, Objective, Settings, maximise
from regdsl.engine.rank import Dependence
from regdsl.errors import Error, listed
from regdsl.runtime.fit import Estimation, Index

_FAR_IN_LOGS = 2.5  # a bounded parameter that has moved this far is heading for its bound
_ROUGHLY, _SAME_HEIGHT = Settings(80, gradient=1e-3), 1e-2
_OTHER_STARTS_GET = 20  # iterations: one that needs more is most likely running off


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
    kept: Mapping[str, int] = {}  # the results that are single parameters, with their places


class Solution(NamedTuple):
    params: Vector  # natural
    maximum: Maximum  # in the free parameters
    coordinates: Coordinates
    objective: Objective  # of the free parameters


def solve(model: Model, settings: Settings = Settings(), unconverged: bool = False) -> Solution:  # noqa: B008
    """The highest maximum from the model's starts, under its own restrictions. It reads no option.

    A failure is an Error, and so is running out of iterations, unless `unconverged`.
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
            maximum = maximise(objective, free, settings if leading else settings._replace(most=_OTHER_STARTS_GET))
            if not (maximum.converged or unconverged):
                raise NoMaximumError("stuck", maximum.params, maximum.params - free)
            if leading or (maximum.converged and maximum.loglik - 1e-9 * abs(maximum.loglik) > height):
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


def _explained(model: Model, chart: Coordinates, failure: NoMaximumError, start: Vector) -> Error:
    """The failure in the user's terms: which parameters are to blame, and what to try."""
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
