"""The averages of predictions and effects under each scenario: the work behind PARTIALS and SIMULATE."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix, Vector
from regdsl.commands.after._scenarios import Setting, described
from regdsl.commands.after._variables import FIXED_EFFECTS, Variables
from regdsl.commands.shared.delta import LOST_ERRORS, Delta
from regdsl.errors import Error, counted
from regdsl.runtime.formulas import Formula, Variable, apply
from regdsl.runtime.margins import Margins, Part
from regdsl.runtime.sample import Sample

_ONE_ROW = Sample(slice(0, 1))


class Quantity(NamedTuple):
    """Something to average: one outcome's prediction, or the effect of a variable on it."""

    outcome: str
    label: str
    variable: Variable | None
    parts: Callable[[Margins], list[Part]] | None  # None if it is known not to exist


class Averages(NamedTuple):
    quantities: Sequence[Quantity]
    settings: Sequence[Setting]
    scenarios: list[tuple[float, ...]]  # a value for each setting; the first varies slowest
    estimates: Matrix  # by quantity and scenario
    errors: Matrix
    notes: list[str]

    @property
    def kept(self) -> Matrix:
        return np.column_stack([self.estimates.ravel(), self.errors.ravel()])


def averages(model: Variables, quantities: Sequence[Quantity], settings: Sequence[Setting], at_means: bool) -> Averages:
    fit = model.fit
    errors_of, if_lost = _errors(model, quantities[0].variable is None, settings)
    scenarios = list(itertools.product(*(each.values for each in settings)))
    estimates, errors = np.full((2, len(quantities), len(scenarios)), np.nan)
    chosen = [i for i, quantity in enumerate(quantities) if quantity.parts]
    notes: list[str] = []
    with progress.task("Averaging", len(scenarios)) as advance:
        for s, scenario in enumerate(scenarios if chosen else ()):
            sample, values = _rows_and_values(model, settings, scenario)
            model.require_seen(values, _ONE_ROW if at_means else sample, at_means)
            margins = Margins(fit, model.placing(values, sample if at_means else None))
            parts = [quantity.parts(margins) for quantity in quantities if quantity.parts]
            rows, weight = (_ONE_ROW, None) if at_means else (sample, fit.estimation.weight)
            found, gradients = margins.averages(parts, rows, weight)
            if not np.isfinite(found).any() and values:
                hint = "a term such as Log(x) has no value there, or an id has no fixed effect"
                raise Error(f"the model gives no value at {described(settings, scenario)}", hint)
            estimates[chosen, s], errors[chosen, s] = found, errors_of(gradients)
            for i, gradient in zip(chosen, gradients, strict=True):
                if not (np.isfinite(estimates[i, s]) and np.isfinite(gradient).all()):
                    notes.append(f"There is no result for {quantities[i].label}: in some row it is not finite.")
                    estimates[i, s] = errors[i, s] = np.nan
                elif not _identified(model, quantities[i], set(values), gradient, notes):
                    estimates[i, s] = errors[i, s] = np.nan
                elif np.isnan(errors[i, s]):
                    notes.append(if_lost)
            advance(1)
    if lacking := fit.estimation.sample.size - model.sample.size:
        notes.append(f"Left out {counted(lacking, 'row')} of the fit, for want of a variable.")
    return Averages(quantities, settings, scenarios, estimates, errors, list(dict.fromkeys(notes)))


def _errors(model: Variables, predicts: bool, settings: Sequence[Setting]) -> tuple[Callable[[Matrix], Vector], str]:
    """What turns gradients into standard errors, and the note for one that is missing."""
    if not (predicts and model.fit.absorbed):
        return Delta(model.fit).errors, LOST_ERRORS
    # Of the fixed effects, only their mean over all the rows has a known variance.
    if model.fit.level_errors and not any(mark == "@" or each.key in model.ids for mark, each, _ in settings):
        return model.fit.level_errors, FIXED_EFFECTS
    return lambda gradients: np.full(len(gradients), np.nan), FIXED_EFFECTS


def _rows_and_values(
    model: Variables, settings: Sequence[Setting], scenario: Sequence[float]
) -> tuple[Sample, dict[str, Formula]]:
    sample = model.sample
    values: dict[str, Formula] = {}
    for (mark, variable, _), value in zip(settings, scenario, strict=True):
        if mark != "@":
            values[variable.key] = value
        elif not (sample := sample.keeping(apply("=", variable, value))).size:
            hint = f"@ takes the rows that have a value; | {variable.name} = ... gives it to every row"
            raise Error(f"no row that the fit used has {described(settings, scenario).replace('@', '')}", hint)
    return sample, values


def _identified(model: Variables, quantity: Quantity, moved: set[str], gradient: Vector, notes: list[str]) -> bool:
    """Adds a note if the quantity leans on an omitted term."""
    moved = moved | ({quantity.variable.key} if quantity.variable else set())
    for relation in model.relations:
        if not (relation.keys & moved if relation.weights is None else relation.broken_by(gradient)):
            continue
        # A variable that stands only in omitted terms may be taken to follow the others, as it does in the data.
        if relation.keys & moved or relation.keys <= model.needed.keys():
            notes.append(f"A result is missing where it needs the coefficient of {relation.name}, which was omitted.")
            return False
        notes.append(f"{relation.name} was omitted, so the results for the terms that it combines include its effect.")
    return True
