"""What all likelihood models share: from a Model and the options to a Fit."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.commands.shared import likelihood_options as options
from regdsl.commands.shared.estimation import covariance_phrase
from regdsl.commands.shared.likelihood_model import Model, Solution, fixing, peaks, solve
from regdsl.commands.shared.tables import dependence_notes
from regdsl.engine.covariance import around, robust_covariance, sandwich, transformed
from regdsl.engine.optimiser import inverse_of, outer_products
from regdsl.errors import Error, counted, listed
from regdsl.runtime.fit import Fit
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session

KEEPS = "B VARB KREG NREG LOGL AIC BIC EXITCODE"

_FEW_ITERATIONS = 20  # a Maxit below this counts every step, so none is taken on a pilot
_MOST_SUMS = 2**23  # of scores by cluster, that each block of rows may make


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
    jacobian = chart.jacobian(maximum.params)
    inner, errors_are, robust = _covariance(given, model, solution)
    covariance = _robust(jacobian, inner, solution) if robust else transformed(jacobian, inner)
    for (design, first), found in model.collinear:
        left_out = [each for each in found if not each.exact or first + each.column in chart.omitted]
        notes += [note.text for note in dependence_notes(design.names, left_out)]
    slopes, traced = len(model.names) - model.ancillary, session.whole(given, "Output") > 0
    results = {key: float(solution.params[place]) for key, place in model.kept.items()}
    results |= {"kreg": sum(j < slopes for j in chart.leaders), "exitcode": float(not maximum.converged)}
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
        results=results,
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


@contextmanager
def sample_of(session: Session, sample: Sample) -> Iterator[None]:
    """With another sample for a while."""
    workspace = session.workspace
    before, workspace.sample = workspace.sample, sample
    try:
        yield
    finally:
        workspace.sample = before


def at_boundary(session: Session, given: Statement, model: Model, place: int) -> Vector | None:
    """The estimates with a parameter at its bound of 0. None if there are none, or if the user has it in hand."""
    theirs = restrictions_of(session, given, model)[0]
    restricted = theirs is not None and theirs[:, :-1][:, place].any()
    if restricted or options.settings(session, given).most < _FEW_ITERATIONS:
        return None
    try:
        return solve(model._replace(restrictions=restrictions_of(session, given, fixing(model, place))[0])).params
    except Error:
        return None


def _covariance(given: Statement, model: Model, solution: Solution) -> tuple[Matrix, str, bool]:
    """That of the free parameters, how it was made, and whether it is a sandwich."""
    objective, (params, _, inverse, converged, _) = solution.objective, solution.maximum
    if inverse is None or "BHHH" in given:
        outer = inverse_of(outer_products(objective, params))
        if outer is None and converged:
            raise given.error("BHHH", "the outer product of the scores is singular", "leave out BHHH")
        if outer is None:
            return np.full((len(params), len(params)), math.nan), "not defined at these values", False
        return outer, "from the outer product of the scores (BHHH)", False
    if phrase := covariance_phrase(given, model.used):
        clusters = model.used.clusters
        if objective.meat is None or len(clusters) > 1 or any(g.size * len(params) > _MOST_SUMS for g in clusters):
            robust = sandwich(objective.rows, partial(objective.scores, params), inverse, clusters)
        else:
            robust = around(inverse, partial(objective.meat, params), objective.rows, clusters)
        return robust, phrase if clusters else "robust, from the sandwich", True
    return inverse, "", False


def _robust(jacobian: Matrix, inner: Matrix, solution: Solution) -> Matrix:
    params, _, inverse, _, _ = solution.maximum
    assert inverse is not None
    covariance = robust_covariance(jacobian, inner.copy(), inverse.diagonal())
    if not (covariance.diagonal() < 0).any():
        return covariance
    # A Hessian can overstate all variances, as Poisson's does for an outcome in tiny units; the scores say how far.
    dispersion = np.vdot(inverse, outer_products(solution.objective, params)) / len(params)
    return robust_covariance(jacobian, inner, inverse.diagonal() * dispersion)


def _factors(covariance: Matrix, jacobian: Matrix, inner: Matrix, fit: Fit) -> tuple[Matrix, Matrix] | None:
    """None once a model has rearranged the covariance that they make."""
    return (jacobian, inner) if fit.cov is covariance else None
