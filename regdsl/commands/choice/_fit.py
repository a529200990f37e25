"""What all choice models share: from a model of the choice sets to a Fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.commands.choice._sets import ChoiceData, without
from regdsl.commands.choice._utilities import Part, Utilities, marked
from regdsl.commands.shared import likelihood
from regdsl.commands.shared.likelihood import Likelihood
from regdsl.commands.shared.likelihood_model import Baseline, Model, Solution, solve
from regdsl.commands.shared.tables import dependence_notes
from regdsl.engine.blocks import ONES
from regdsl.engine.choice_logit import ConditionalLogit, MixedLogit
from regdsl.engine.choice_sets import ChoiceModel, dependences, objective
from regdsl.engine.compression import compress, orthonormalise
from regdsl.engine.nested_logit import NestedLogit
from regdsl.engine.rank import Dependence
from regdsl.errors import Error, counted, listed
from regdsl.memory import require_memory
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import ONE
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Name

_SEPARATION = "some choices are predicted perfectly, as when nobody chose an alternative that has a constant"


class Posed(NamedTuple):
    """A choice model on its data. Its parameters begin with the coefficients of the utilities."""

    title: str
    utilities: Utilities
    data: ChoiceData
    model: ChoiceModel
    names: Sequence[str]
    restrictions: Sequence[Vector] = ()  # its own: each is r and then q, for r'b = q
    classes: int = 1  # how many blocks of coefficients there are
    components: Sequence[Part] = ()  # error components, which are coefficients beyond those of the utilities
    traits: Sequence[Part] = ()  # of the person, which shift means or explain classes
    trait_places: Sequence[Mapping[int, int]] = ()  # of each index in them: parameters by trait, the constant as 0
    lognormal: Sequence[int] = ()
    notes: Sequence[str] = ()


class ChoiceLikelihood(Likelihood):
    """Its `more` is the Posed model, and the command that fitted it."""

    instead = "after a choice model, use its options Prob, Effects: and Simulation"


def fixing(count: int, place: int, value: float = 0.0, follows: int | None = None, times: float = 1.0) -> Vector:
    """The restriction that a parameter is a value, or that it is some multiple of another."""
    row = np.zeros(count + 1)
    row[place], row[count] = 1.0, value
    if follows is not None:
        row[follows] = -times
    return row


def estimate(session: Session, given: Statement, posed: Posed, starting: Callable[[Model], Model]) -> Fit:
    """`starting` gives the model its starting values, and sees all its restrictions."""
    data = posed.data
    if wants_criteria(given):
        given = without(given, "Output")
    require_memory(8.0 * (posed.model.width + len(posed.names) ** 2), "this model", "use a smaller Pts, or fewer terms")
    model = _model(posed)
    theirs = likelihood.restrictions_of(session, given, model._replace(restrictions=None))[0]  # of Cml and Rst
    theirs = np.empty((0, len(posed.names) + 1)) if theirs is None else theirs
    model, omitted = _identified(posed, model, theirs)
    held = 0 if model.restrictions is None else len(model.restrictions)
    if (units := posed.model.rows.size) <= (free := len(posed.names) - held - len(theirs)):
        have = counted(units, "choice set") if units == data.sets.size else f"the choices of {units:,} people"
        raise Error(f"the model has {counted(free, 'parameter')} and only {have}", "it needs more than that")
    if "Start" not in given:
        started = starting(model._replace(restrictions=_stacked(model.restrictions, *theirs)))
        model = started._replace(restrictions=model.restrictions)
    fit = likelihood.estimate(session, given, model._replace(baseline=partial(_baseline, posed)))
    notes = [*fit.details.notes, *posed.notes, *dict.fromkeys(_omission(posed, each) for each in omitted)]
    return fit._replace(
        omitted=[each.column for each in omitted],
        nobs=data.sets.size,
        estimation=data.used._replace(sample=data.sample),
        outcome=data.lhs.series,
        units=data.unit_ids(session.workspace.total),
        results={**fit.results, "bic": math.log(model.objective.rows.size) * fit.free - 2 * fit.loglik},
        details=fit.details._replace(notes=notes),
        family=_family(posed) if fit.details.solution.maximum.converged else {},
    )


def _family(posed: Posed) -> dict[str, Any]:
    """What COMPARE needs to see that one fit is a case of another. Mixing puts the simpler one on a boundary."""
    model, (labels, names, parts, *_) = posed.model, posed.utilities
    if isinstance(model, MixedLogit):
        return {}
    family: dict[str, Any] = {"model": "choice", "labels": len(labels), "layout": posed.data.layout}
    for k, name in enumerate(names):
        family[f"term {name}"] = tuple((p.enters.tobytes(), p.series) for p in parts if p.coefficient == k)
    if isinstance(model, NestedLogit):
        family["tree"] = model.branch_of.tobytes(), model.scaled
    return family


def wants_criteria(given: Statement) -> bool:
    return isinstance(given.get("Output"), Name) and given["Output"].key == "ic"


def conditional(utilities: Utilities, data: ChoiceData) -> Posed:
    return Posed("Conditional logit", utilities, data, ConditionalLogit(data.sets), utilities.names)


def written_starts(utilities: Utilities, otherwise: Vector) -> Vector:
    return np.array([utilities.starts.get(name, value) for name, value in zip(utilities.names, otherwise, strict=True)])


def plain_logit(posed: Posed) -> Vector:
    """The coefficients of the conditional logit with the same utilities, which the other models start from."""
    logs = [posed.names[k] for k in posed.lognormal]  # a value fixed for one of these is not a coefficient
    fixed = {name: value for name, value in posed.utilities.fixed.items() if name not in logs}
    return _solved(posed.utilities._replace(fixed=fixed), posed.data).params


def _solved(utilities: Utilities, data: ChoiceData) -> Solution:
    plain = conditional(utilities, data.by_set()._replace(sets=data.with_parts(utilities.parts, len(utilities.names))))
    return solve(_identified(plain, _model(plain), np.empty((0, len(plain.names) + 1)))[0])


def _model(posed: Posed) -> Model:
    utilities, count, used = posed.utilities, len(posed.names), posed.data.used
    fixed = [
        fixing(count, block * len(utilities.names) + utilities.names.index(name), value)
        for name, value in utilities.fixed.items()
        for block in range(posed.classes)
    ]
    return Model(
        posed.title,
        posed.data.lhs.label,
        posed.names,
        objective(posed.model, used.weights),
        [np.zeros(count)],
        used,
        restrictions=_stacked(None, *fixed, *posed.restrictions),
        separation=_SEPARATION,
    )


def _stacked(first: Matrix | None, *rows: Vector) -> Matrix | None:
    every = [*([] if first is None else first), *rows]
    return np.array(every) if every else None


def _identified(posed: Posed, model: Model, theirs: Matrix) -> tuple[Model, list[Dependence]]:
    """The model with each coefficient that nothing decides held at 0."""
    k, count, omitted = len(posed.utilities.names), len(posed.names), []
    rows = (theirs if model.restrictions is None else np.vstack([model.restrictions, theirs]))[:, :-1]
    for first in range(0, posed.classes * k, k):
        own = rows[:, first : first + k]
        within = np.count_nonzero(own, axis=1) == np.count_nonzero(rows, axis=1)  # the restrictions on this class alone
        found = dependences(posed.data.sets, own[within])
        omitted += [Dependence(first + j, [first + i for i in earlier], True) for j, earlier, exact in found if exact]
    lines = [ONES, *posed.data.used.read([part.series for part in posed.traits])]
    for index in filter(None, posed.trait_places if posed.traits else ()):
        places, basis = list(index.values()), orthonormalise(compress(posed.data.used.rows, [lines[j] for j in index]))
        found = [Dependence(places[j], [places[i] for i in earlier], exact) for j, earlier, exact in basis.dependences]
        omitted += [each for each in found if each.exact and not theirs[:, places].any()]
    if len(omitted) == count:
        raise Error("no term differs between the alternatives of a choice set", "a trait of the chooser belongs in Rh2")
    zeros = [fixing(count, each.column) for each in omitted]
    return model._replace(restrictions=_stacked(model.restrictions, *zeros)), omitted


def _omission(posed: Posed, dependence: Dependence) -> str:
    name = posed.names[dependence.column]
    if dependence.column >= posed.classes * len(posed.utilities.names):
        return next(dependence_notes(posed.names, [dependence])).text
    if dependence.earlier:
        others = listed(posed.names[j] for j in dependence.earlier)
        return f"{name} is omitted: only differences in utility matter, and in those it is a combination of {others}."
    k = dependence.column % len(posed.utilities.names)
    generic = all(p.enters.all() and p.series is not ONE for p in posed.utilities.parts if p.coefficient == k)
    advice = " A trait of the chooser belongs in Rh2, or in some utilities only." if generic else ""
    return f"{name} is omitted: it adds the same to every utility of a set.{advice}"


def _baseline(posed: Posed) -> Baseline | None:
    """Constants alone if the model has a full set of them, and otherwise equal shares."""
    data, labels = posed.data, posed.utilities.labels
    weights, constants = data.set_weights(), np.zeros((len(posed.utilities.names) + 1, len(labels)))
    constants[-1] = 1.0
    for part in posed.utilities.parts:
        constants[part.coefficient] += part.enters
    varying = [p.coefficient for p in posed.utilities.parts if p.series is not ONE]
    constants[[*varying, *(posed.utilities.names.index(name) for name in posed.utilities.fixed)]] = 0.0
    nested = not any(posed.utilities.fixed.values()) and not posed.lognormal
    if np.linalg.matrix_rank(constants) < len(labels):
        return Baseline(-float(weights @ np.log(np.diff(data.sets.starts))), 0 if nested else None)
    if data.sets.alternatives is None:
        totals = np.bincount(data.sets.chosen, weights)
        loglik = float(totals[totals > 0] @ np.log(totals[totals > 0] / totals.sum()))
        return Baseline(loglik, len(labels) - 1 if nested else None)
    parts = [Part(j, ONE, marked(labels, [j]), "One") for j in range(len(labels) - 1)]
    try:
        maximum = _solved(Utilities(labels, labels[:-1], parts), data).maximum
    except Error:  # only the model's own restrictions kept a constant finite
        return None
    return Baseline(maximum.loglik, len(maximum.params) if nested else None)
