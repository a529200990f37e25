"""The tables and plots of PARTIALS and SIMULATE."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.after._averages import Averages, Quantity
from regdsl.commands.after._scenarios import described
from regdsl.commands.shared.tables import estimates_table
from regdsl.engine.inference import critical_value
from regdsl.errors import counted
from regdsl.report.figures import Axis, Band, Line, Mark, Panel, Points, Rule
from regdsl.report.items import Figure, Heading, Item, Note, Paragraph, Table
from regdsl.runtime.fit import Fit


def report(title: str, fit: Fit, groups: Sequence[Averages], rows: int, at_means: bool) -> Iterator[Item]:
    yield Heading(f"{title}: {fit.lhs}")
    split = any(setting.mark == "@" for found in groups for setting in found.settings)
    over = f"the {counted(rows, 'row')} of the fit" + ", or those that have a value marked @" * split
    weighted = ", with their weights" * (fit.estimation.weight is not None)
    yield Paragraph(f"{'At the means of the variables in' if at_means else 'Averaged over'} {over}{weighted}.")
    tables = [table for found in groups for table in _tables(fit, found)]
    yield from (table._replace(footer="") for table in tables[:-1])
    yield tables[-1]
    yield from map(Note, dict.fromkeys(note for found in groups for note in found.notes))


def _tables(fit: Fit, found: Averages) -> Iterator[Table]:
    """One for each quantity if there are scenarios, and otherwise one for each outcome's effects."""
    quantities, effects = found.quantities, found.quantities[0].variable is not None

    def table(title: str, heading: str, labels: list[str], values: Vector, errors: Vector) -> Table:
        if effects:
            return estimates_table(labels, values, errors, fit.df, headings=(heading, "Effect"), title=title)
        reach = critical_value(0.95, fit.df) * errors
        rows = zip(labels, *np.array([values, errors, values - reach, values + reach]).tolist(), strict=True)
        return Table([heading, "Prediction", "Std.Error", "95% low", "95% high"], list(rows), title)

    if found.settings:
        labels = [described(found.settings, scenario) for scenario in found.scenarios]
        for quantity, values, errors in zip(quantities, found.estimates, found.errors, strict=True):
            yield table(_name(quantity), "Scenario", labels, values, errors)
    elif effects:
        for outcome, chosen in _by_outcome(found):
            labels = [quantities[i].label for i in chosen]
            yield table(outcome, "Variable", labels, found.estimates[chosen, 0], found.errors[chosen, 0])
    else:
        labels = [quantity.outcome or fit.lhs for quantity in quantities]
        yield table("", "", labels, found.estimates[:, 0], found.errors[:, 0])


def figure(title: str, fit: Fit, groups: Sequence[Averages]) -> Figure:
    panels = [panel for found in groups for panel in _panels(fit, found)]
    return Figure(panels, f"{title}: {fit.lhs}", min(len(panels), 2))


def _panels(fit: Fit, found: Averages) -> Iterator[Panel]:
    """One for each quantity, along the first variable that takes several values, with a line for each other."""
    reach = critical_value(0.95, fit.df) * found.errors
    effects = found.quantities[0].variable is not None
    vertical, zero = (Axis("Effect"), [Rule()]) if effects else (Axis("Prediction"), [])
    varying = [j for j, setting in enumerate(found.settings) if len(setting.values) > 1]
    if not varying:
        for outcome, chosen in _by_outcome(found) if effects else [("", list(range(len(found.quantities))))]:
            shown = [found.quantities[i] for i in chosen]
            names = [each.label.partition(" vs ")[0] if effects else each.outcome or fit.lhs for each in shown]
            marks = _whiskers(np.arange(float(len(names))), found.estimates[chosen, 0], reach[chosen, 0], "", 0)
            yield Panel([*zero, *marks], Axis(categories=names), vertical, outcome)
        return
    along = min(varying, key=lambda j: found.settings[j].mark != "&")
    others = [j for j in varying if j != along]
    _, variable, values = found.settings[along]
    cases: dict[str, list[int]] = {}
    for s, scenario in enumerate(found.scenarios):
        cases.setdefault(described([found.settings[j] for j in others], [scenario[j] for j in others]), []).append(s)
    discrete = variable.kind == "text" or len(values) == 2
    x = np.arange(float(len(values))) if discrete else np.array(values)
    order = np.argsort(x)
    names = [variable.shown(value) for value in values] if discrete else []
    horizontal = Axis(variable.name, variable.kind == "date" and not discrete, names)
    for quantity, estimates, reaches in zip(found.quantities, found.estimates, reach, strict=True):
        marks = list(zero)
        for group, (label, chosen) in enumerate(cases.items()):
            y, half = estimates[chosen][order], reaches[chosen][order]
            if discrete:
                marks += _whiskers(x + (group - (len(cases) - 1) / 2) * 0.4 / len(cases), y, half, label, group)
            else:
                marks += [Band(x[order], y - half, y + half, "", group), Line(x[order], y, label, group)]
        yield Panel(marks, horizontal, vertical, _name(quantity))


def _by_outcome(found: Averages) -> list[tuple[str, list[int]]]:
    groups = itertools.groupby(range(len(found.quantities)), lambda i: found.quantities[i].outcome)
    return [(outcome, list(group)) for outcome, group in groups]


def _name(quantity: Quantity) -> str:
    if quantity.variable is None:
        return quantity.outcome
    return f"Effect of {quantity.label}" + (f" on {quantity.outcome}" if quantity.outcome else "")


def _whiskers(x: Vector, y: Vector, half: Vector, label: str, group: int) -> list[Mark]:
    ends = np.column_stack([y - half, y + half, np.full(len(y), np.nan)]).ravel()
    return [Line(np.repeat(x, 3), ends, "", group), Points(x, y, label, group)]
