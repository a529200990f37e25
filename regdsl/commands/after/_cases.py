"""Predictions for new cases, whether typed, read from a file or given as a frame."""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Column
from regdsl.commands.after._scenarios import code_of
from regdsl.commands.after._variables import FIXED_EFFECTS, Variables
from regdsl.commands.shared.delta import LOST_ERRORS, Delta
from regdsl.commands.shared.ols import Regression
from regdsl.engine.blocks import Step
from regdsl.engine.inference import critical_value
from regdsl.errors import Error, counted, listed
from regdsl.runtime.formulas import Apply, Formula, Parameter, Variable, apply, as_series, leaves, values_at
from regdsl.runtime.margins import Margins
from regdsl.runtime.rewriting import positions_in, variables_in
from regdsl.runtime.sample import Sample


class Cases(NamedTuple):
    values: dict[str, Column]  # by the key of a variable of the model, and coded as it is
    size: int
    at_means: bool  # for the variables that have no values


class Predictions(NamedTuple):
    tables: list[Matrix]  # for each mean: the fit, its error, its interval, and perhaps the interval for one outcome
    notes: list[str]


def cases_of(model: Variables, columns: Mapping[str, Column], count: int, at_means: bool | None) -> Cases:
    """Take the model's variables from columns, by key. `at_means` is None where there is no such option."""
    values = {key: _coded(variable, columns[key]) for key, variable in model.known.items() if key in columns}
    if not at_means:
        if lacking := [variable.name for key, variable in model.needed.items() if key not in values]:
            hint = "add a column of that name" if at_means is None else f"write ; {lacking[0]} = ..., or ; Means"
            if not lacking[0].isidentifier():
                hint += "; to compute it from other rows, APPEND the cases and fit with Keep and Fill"
            raise Error(f"there is no value for {listed(lacking)}", hint)
        if not all(isinstance(leaf, Variable | Parameter) for leaf in leaves(*model.formulas)):
            hint = getattr(model.fit.details, "instead", None) or "Keep gives those, and Means averages over them"
            raise Error(f"this model ({model.fit.title}) predicts only the rows that it was fitted on", hint)
    return Cases(values, count, bool(at_means))


def predictions(model: Variables, cases: Cases, means: Sequence[Formula], level: float | None) -> Predictions:
    """With no level, each table has just the fit."""
    fit, rows = model.fit, Sample(slice(0, cases.size))
    # A variable that stands only in omitted terms may be left out; any value that it had will serve.
    unused = [variable for key, variable in model.known.items() if key not in model.needed and key not in cases.values]
    first = fit.estimation.sample
    values = {each.key: float(first.reader(each).read(0, 1)[0]) for each in unused} | cases.values
    model.require_seen(values, rows, cases.at_means)
    margins = Margins(fit, model.placing(values, model.sample if cases.at_means else None))
    complete = rows.complete(column for key, column in cases.values.items() if key in model.needed)
    notes = list(_require_identified(model, margins, complete, cases.values.keys()))
    tables = [_table(margins, mean, rows, level) for mean in means]
    lost = np.flatnonzero(np.isnan(tables[0][:, 0]))
    if len(lost) == cases.size and complete.size:
        raise Error("the model gives no prediction at these values", "a term such as Log(x) has no value there")
    if len(lost):
        notes.append(f"No prediction for {counted(len(lost), 'case')}, where a variable or a term has no value.")
    if level is None:
        return Predictions(tables, notes)
    variance = fit.details.variance if isinstance(fit.details, Regression) else None
    if fit.absorbed:
        errors_of = getattr(fit.details, "prediction_errors", None)
        known = errors_of(fit, margins, rows) if errors_of else None
        errors, variance = known or (np.full(cases.size, np.nan), variance)
        fitted, reach = tables[0][:, 0], critical_value(level, fit.df) * errors
        tables = [np.column_stack([fitted, errors, fitted - reach, fitted + reach])]
        notes += [] if known else [FIXED_EFFECTS]
    elif np.isnan(tables[0][:, 1]).sum() > len(lost):
        notes.append(LOST_ERRORS)
    if variance is not None:
        fitted, errors = tables[0].T[:2]
        reach = critical_value(level, fit.df) * np.sqrt(errors**2 + variance)
        tables = [np.column_stack([tables[0], fitted - reach, fitted + reach])]
        if fit.estimation.weight is not None:
            notes.append("The interval for one outcome is for a row of weight 1, after any rescaling.")
        elif fit.details.errors_are:
            notes.append("The interval for one outcome takes the errors to have the same variance in every row.")
    return Predictions(tables, notes)


def _coded(variable: Variable, column: Column) -> Column:
    """A column with its text coded as the model's variable has it."""
    if variable.kind == "text":
        present, places = np.unique(column.values, return_inverse=True)
        codes = [code_of(variable, text) if (text := column.shown(value)) else np.nan for value in present.tolist()]
        return Column(np.array(codes)[places], "text", variable.levels)
    if column.kind != variable.kind and not np.isnan(column.values).all():
        kinds = {"number": "numbers", "date": "dates", "text": "text"}
        message = f"{variable.name} holds {kinds[variable.kind]} in the model, and {kinds[column.kind]} in these cases"
        raise Error(message, "give it values of the same kind")
    return column


def _require_identified(model: Variables, margins: Margins, rows: Sample, given: Set[str]) -> Iterator[str]:
    """Refuse a case that needs the coefficient of an omitted term, and give a note where that cannot be told."""
    for name, keys, index, weights, _, unmet in model.relations:
        if not keys <= given | model.needed.keys() or (weights is None and not keys & given):
            continue  # its variables follow the others, as they do in the data
        if unmet is None:
            yield f"{name} was omitted, so a prediction holds only if it still follows the other terms as it did."
            continue
        defined = rows.complete(as_series(margins.place(column)) for column in index.design.columns)
        if (broken := defined.keeping(apply("_missing", margins.place(unmet)))).size:
            case = f"case {broken.row_number(0)}" if rows.size > 1 else "this case"
            others = "the fixed effects" if weights is None else "other terms"
            hint = f"in the rows used it was a combination of {others}, and here it is not"
            raise Error(f"{case} would need the coefficient of {name}, which was omitted", hint)


def _table(margins: Margins, mean: Formula, rows: Sample, level: float | None) -> Matrix:
    fit = margins.fit
    if level is None:
        values = rows.values(as_series(margins.place(fit.predicted(mean))))
        return np.where(np.isfinite(values), values, np.nan)[:, None]
    mean, delta, multiple = margins.place(mean), Delta(fit), critical_value(level, fit.df)

    def with_errors(formula: Formula) -> Matrix:
        return rows.rows.collect(partial(_estimates, margins.by_row(formula, rows), delta), 2 * len(fit.params) + 8)

    fitted, errors = with_errors(mean)
    bounds = fitted + np.outer([-multiple, multiple], errors)
    bends = isinstance(mean, Apply) and bool(positions_in(mean))
    if len(fit.means) > 1 and not isinstance(mean, Parameter):
        # A probability's interval is found on the scale of its log odds, so it stays within 0 and 1.
        odds = np.exp(np.outer([-multiple, multiple], errors / (fitted * (1 - fitted))))
        bounds = np.where(errors == 0, fitted, 1 / (1 + (1 - fitted) / (fitted * odds)))
    elif len(fit.indices) == 1 and bends and variables_in(*fit.indices[0].design.columns):
        # The mean rises or falls with its one index, whose interval is nearer to normal and maps into the mean's range.
        index, spread = with_errors(Parameter(0))
        ends = [values_at([mean], rows.where, [index + side * spread])[0] for side in (-multiple, multiple)]
        bounds = np.sort(ends, axis=0)
    return np.column_stack([fitted, errors, *bounds])


def _estimates(by_row: Step[tuple[Vector, Matrix]], delta: Delta, start: int, stop: int) -> Matrix:
    values, gradients = by_row(start, stop)
    values = np.where(np.isfinite(values), values, np.nan)
    return np.array([values, delta.errors(gradients) + 0 * values])
