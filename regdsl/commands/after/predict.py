"""PREDICT: the last model's predictions for new cases, with their intervals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import Column
from regdsl.commands.after._cases import Cases, Predictions, cases_of, predictions
from regdsl.commands.after._scenarios import values_of
from regdsl.commands.after._variables import OUTCOME, Variables
from regdsl.engine.inference import critical_value
from regdsl.engine.moments import extent
from regdsl.errors import Error, listed
from regdsl.report.items import Cell, Heading, Item, Note, Paragraph, Table
from regdsl.runtime.fit import Fit
from regdsl.runtime.options import FLAG, NUMBER, PATH, QUIETLY, Body, Option, one
from regdsl.runtime.paths import input_path
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Node, name_node

_MOST_CASES = 100_000  # that lists of values may make
_MOST_SHOWN = 50


@command(
    "PREDICT",
    "After any model",
    """
    IMPORT ; File = tickets.csv $
    REGRESS ; Lhs = SalesQty ; Rhs = One,Capacity,AvgPrice,Time ; Quietly $
    PREDICT ; Capacity = 200 ; AvgPrice = 400 ; Time = "evening" $
    PREDICT ; Capacity = 100(50)300 ; Means ; Level = .9 $
    """,
    options=(
        Option("File", PATH, "A data file with a row for each case; values beside it hold for them all.", exact=True),
        Option("Means", FLAG, "Set each variable that has no value to its mean in the rows of the fit.", exact=True),
        Option("Level", NUMBER, "The coverage of the intervals; .95 by default.", exact=True),
        OUTCOME,
        Option("Ahead", NUMBER, "After ARMAX, forecast this many periods.", exact=True),
        QUIETLY._replace(exact=True),
    ),
    body=Body(one("variable = values", "scenarios.setting"), "A variable's values, as in 1,2 or 20(5)60.", 0),
    keeps="PREDICT",
)
def predict(session: Session, given: Statement) -> None:
    """The last model's prediction at given values of its variables.

    Powers, products and categories are rebuilt from the variables. Lists of values give every combination.
    PREDICT has a row for each case: the prediction, its standard error and the interval for the mean, and after least
    squares the interval for one outcome. With several outcomes, it has the probabilities of each in turn.
    A category that the fit never saw is an error, and so is a case that would need an omitted coefficient.
    """
    fit = session.workspace.last_model()
    if "Ahead" in given and fit.forecast is not None:
        _forecast(session, given, fit)
        return
    model = Variables(fit, "PREDICT")
    settings = [(target, nodes) for target, _, *nodes in (setting.parts for setting in given.body)]
    unset = model.known.keys() - {model.get(session.scope(), target).key for target, _ in settings}
    options = Statement(given.command, given.span)
    options.spans = given.spans
    for option, value in given.items():  # the model's own variable wins over an option of the same name
        name = name_node(option, given.spans[option])
        if option in ("Level", "Outcome", "Ahead") and name.key in unset:
            settings.append((name, [value]))
        else:
            options[option] = value
    if "Ahead" in options:
        raise given.error("Ahead", "Ahead forecasts a time series, so it needs an ARMAX model", "give values instead")
    cases, level = _cases(session, options, model, settings), _level(session, options)
    outcomes = model.outcomes(session.scope(), options)
    found = predictions(model, cases, [mean for _, mean in outcomes], level)
    session.workspace.keep("PREDICT", np.vstack(found.tables))
    session.show(partial(_report, model, cases, [label for label, _ in outcomes], found, level))


def _level(session: Session, given: Statement) -> float:
    level = session.number(given, "Level", 0.95)
    if not 0 < level < 1:
        raise given.error("Level", f"Level must lie between 0 and 1, and it is {level:g}", "write .95 for 95%")
    return level


def _cases(session: Session, given: Statement, model: Variables, settings: Sequence[tuple[Node, list[Node]]]) -> Cases:
    scope = session.scope()
    typed: dict[str, list[float]] = {}
    for target, nodes in settings:
        variable = model.get(scope, target)
        values = values_of(scope, variable, nodes)
        if typed.setdefault(variable.key, values) != values:
            raise Error(f"{variable.name} is given twice, differently", "list its values between commas", target.span)
        if "File" in given and len(values) > 1:
            raise Error(f"beside File, {variable.name} takes one value", "put the others in the file", target.span)
    if (count := math.prod(map(len, typed.values()))) > _MOST_CASES:
        raise Error(f"these values make {count:,} cases, and the most is {_MOST_CASES:,}", "take larger steps")
    columns: dict[str, Column] = {}
    if "File" in given:
        from regdsl.formats.reading import read_data

        path = input_path(session, given["File"])
        loaded = read_data(path)
        session.imported.add(path)
        session.notes(loaded.notes)
        columns, count = {name.casefold(): column for name, column in loaded.columns.items()}, loaded.total
    for key, grid in zip(typed, np.meshgrid(*typed.values(), indexing="ij"), strict=True):
        variable = model.known[key]
        columns[key] = Column(np.resize(grid, count), variable.kind, variable.levels)
    return cases_of(model, columns, count, "Means" in given)


def _forecast(session: Session, given: Statement, fit: Fit) -> None:
    assert fit.forecast is not None
    if given.body or {"File", "Means", "Outcome"} & given.keys():
        raise given.error("Ahead", "a forecast takes only Ahead and Level", "it reads the regressors from the data")
    level = _level(session, given)
    path, errors = fit.forecast(session.whole(given, "Ahead", low=1, high=10_000))
    reach = critical_value(level, fit.df) * errors
    kept = np.column_stack([path, errors, path - reach, path + reach])
    session.workspace.keep("PREDICT", kept)
    header = ["Periods ahead", "Forecast", "Std.Error", *_bounds(level)]
    session.show(Heading(f"Forecasts: {fit.lhs}"), Table(header, [[h, *row] for h, row in enumerate(kept.tolist(), 1)]))


def _bounds(level: float) -> list[str]:
    return [f"{100 * level:g}% low", f"{100 * level:g}% high"]


def _report(model: Variables, cases: Cases, labels: Sequence[str], found: Predictions, level: float) -> Iterator[Item]:
    fit, shown = model.fit, min(cases.size, _MOST_SHOWN)
    yield Heading(f"Prediction{'s' * (cases.size > 1)}: {fit.lhs}")
    texts = {
        model.known[key].name: [model.known[key].shown(value) or "missing" for value in column.values[:shown].tolist()]
        for key, column in cases.values.items()
    }
    varying = {name: values for name, values in texts.items() if len(set(values)) > 1}
    same = [f"{name}\xa0=\xa0{values[0]}" for name, values in texts.items() if name not in varying]
    if cases.at_means and model.needed.keys() - cases.values.keys():
        same.append(f"the means of the {'other ' * bool(texts)}variables")
    if same:
        yield Paragraph(f"At {listed(same, most=100)}.")
    if cases.size == 1:
        yield _one_case(fit, labels, found, level)
    else:
        for label, table in zip(labels, found.tables, strict=True):
            yield _many_cases(label, table[:shown], varying, level)
    if shown < cases.size:
        yield Note(f"These are the first {shown} of {cases.size:,} cases; the matrix PREDICT holds them all.")
    if outside := [model.known[key].name for key, column in cases.values.items() if _outside(model, key, column)]:
        yield Note(f"This extrapolates: a value of {listed(outside, 'and of')} lies outside the range that was fitted.")
    yield from map(Note, found.notes)


def _one_case(fit: Fit, labels: Sequence[str], found: Predictions, level: float) -> Table:
    rows: list[list[Cell]] = []
    for label, table in zip(labels, found.tables, strict=True):
        value, error, *bounds = table[0].tolist()
        rows.append([label or "Expected outcome", value, error, *bounds[:2]])
        if bounds[2:]:
            rows.append(["One outcome", value, (bounds[3] - value) / critical_value(level, fit.df), *bounds[2:]])
    return Table(["", "Prediction", "Std.Error", *_bounds(level)], rows)


def _many_cases(title: str, table: Matrix, varying: Mapping[str, Sequence[str]], level: float) -> Table:
    labels = [", ".join(values) for values in zip(*varying.values(), strict=True)]
    heading = ", ".join(varying)
    if not labels or max(map(len, [heading, *labels])) > 24:
        heading, labels = "Case", [str(i + 1) for i in range(len(table))]
    both = table.shape[1] > 4
    bounds = ["Mean low", "Mean high", "One low", "One high"] if both else _bounds(level)
    footer = f"{100 * level:g}% intervals for the mean, and for one outcome." if both else ""
    rows = [[label, *row] for label, row in zip(labels, table.tolist(), strict=True)]
    return Table([heading, "Prediction", "Std.Error", *bounds], rows, title, footer=footer)


def _outside(model: Variables, key: str, column: Column) -> bool:
    if key not in model.needed or column.kind == "text":
        return False
    fitted = extent(model.sample.rows, model.sample.reader(model.needed[key]))
    return bool(((column.values < fitted.minimum) | (column.values > fitted.maximum)).any())
