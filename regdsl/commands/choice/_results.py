"""What any choice model gives beyond its estimates: probabilities, effects, tables."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Column
from regdsl.commands.choice._fit import ChoiceLikelihood, Posed, wants_criteria
from regdsl.commands.choice._ratios import ratios_of, show_ratios
from regdsl.commands.choice._sets import ChoiceData, choice_data, without
from regdsl.commands.choice._utilities import Part, alternatives
from regdsl.commands.data.names import listing
from regdsl.commands.shared.export import exporting
from regdsl.commands.shared.finish import finish, predicted_rows
from regdsl.commands.shared.likelihood import sample_of
from regdsl.commands.shared.likelihood_report import report
from regdsl.commands.shared.tables import estimates_table, matrix_table
from regdsl.engine import choice_predictions
from regdsl.engine.choice_logit import MixedLogit, mixed_logit
from regdsl.errors import Error, listed
from regdsl.report.items import Cell, Facts, Item, Note, Table, Verbatim
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import ONE, Variable, apply, as_series, leaves
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Name, Phrase

_KEPT = ("Prob", "Utility", "Actualy", "Fittedy", "Res")
_STEP = 1e-30  # of a standard error; its square is lost to rounding


def conclude(
    session: Session, given: Statement, fit: Fit, posed: Posed, own: Sequence[Item], idle: Sequence[str] = ()
) -> None:
    """Show the fit with its `own` items, and act on the options that all choice models share."""
    ratios = [pair for node in given.get("WTP", ()) for pair in ratios_of(posed, fit, node)]
    effects = [_effects(session, given, fit, posed, asked) for asked in given.get("Effects", ())]
    results = {**fit.results, **({"effects": np.vstack([values for values, _ in effects])} if effects else {})}
    fit = fit._replace(results=results, details=ChoiceLikelihood(*fit.details._replace(more=(posed, given))))
    people = len(posed.data.people) - 1
    facts = [("People", people)] if isinstance(posed.model, MixedLogit) and "Pds" in given else []
    more = [*([_criteria(fit, people)] if wants_criteria(given) else []), *own]
    with exporting(session, given):
        shared = without(given, "Export", "Res", "List", "Fill")  # here those act on the rows of the sets
        finish(session, shared, fit, partial(report, fit, facts, more, "Choice sets"))
        if unused := [option for option in idle if option in given]:
            verb = "makes" if len(unused) == 1 else "make"
            session.show(Note(f"{listed(unused)} {verb} no difference to this model."))
        if "Show" in given:
            session.show(_shown_utilities(posed))
        if "Describe" in given:
            session.show(_described(posed))
        if given.keys() & {*_KEPT, "Crosstab", "List", "Fill"}:
            _predictions(session, given, fit, posed)
        session.show(*(item for _, items in effects for item in items))
        if ratios:
            show_ratios(session, fit, posed, ratios)


def moved_to(posed: Posed, data: ChoiceData, parts: Sequence[Part]) -> Posed:
    """The same model on other data, or with other attributes."""
    model, sets = posed.model, data.with_parts([*parts, *posed.components], posed.model.sets.coefficients)
    if isinstance(model, MixedLogit):
        mixture = model.mixture._replace(traits=data.used.read([part.series for part in posed.traits]))
        return posed._replace(data=data, model=mixed_logit(sets, data.people, mixture))
    return posed._replace(data=data, model=model._replace(sets=sets))  # type: ignore[attr-defined]


def attribute(session: Session, posed: Posed, name: Name) -> tuple[Variable, list[str]]:
    """A variable of the utilities, with a note if it also describes the person."""
    variable = session.workspace.variable(name)
    used, personal = (
        {leaf.key: leaf.name for leaf in leaves(*(part.series for part in parts)) if isinstance(leaf, Variable)}
        for parts in (posed.utilities.parts, posed.traits)
    )
    if variable.key not in used:
        hint = f"the attributes are {listed(used.values())}" if used else None
        raise Error(f"{variable.name} is in no utility", hint, name.span)
    if variable.kind == "text":
        hint = "use 0/1 variables in its place"
        raise Error(f"{variable.name} is text, so it cannot change by degrees", hint, name.span)
    held = f"{variable.name} changes in the utilities only, and not where it describes the person."
    return variable, [held] if variable.key in personal else []


def keep_rows(session: Session, name: Name, data: ChoiceData, values: Vector) -> None:
    session.keep_variable(name, Column(data.sample.spread(values, session.workspace.total)), data.sample)


def _predictions(session: Session, given: Statement, fit: Fit, posed: Posed) -> None:
    if "Crosstab" in given:
        session.show(*_crosstabs(posed, choice_predictions.by_row(posed.model, fit.params)[1]))
    if "Fill" in given:
        with sample_of(session, predicted_rows(session, given, fit)):
            panel, plain = isinstance(posed.model, MixedLogit), without(given, "Wts")
            data = choice_data(session, plain, posed.utilities, posed.traits, panel, fitting=False)
        posed = moved_to(posed, data, posed.utilities.parts)
    data = posed.data
    utility, probability = choice_predictions.by_row(posed.model, fit.params)
    y, starts = data.sample.values(data.lhs.series), data.sets.starts[:-1]
    numbers = data.sets.codes(0, data.sets.size) + 1.0
    actual = np.where(np.add.reduceat(y, starts) == 1, np.add.reduceat(y * numbers, starts), np.nan)
    fitted = numbers[_likeliest(data, probability)]
    values = (probability, utility, data.on_rows(actual), data.on_rows(fitted), y - probability)
    if "List" in given:
        columns = (Column(data.sample.spread(part, session.workspace.total)) for part in (numbers, y, probability))
        session.show(listing(data.sample, list(zip(("Alternative", fit.lhs, "Probability"), columns, strict=True))))
    for option, kept in zip(_KEPT, values, strict=True):
        if option in given:
            keep_rows(session, given[option], data, kept)


def _likeliest(data: ChoiceData, probability: Vector) -> Vector:
    """The row of the most probable alternative in each set; the first, among equals."""
    starts = data.sets.starts[:-1]
    best = probability == data.on_rows(np.maximum.reduceat(probability, starts))
    return np.minimum.reduceat(np.where(best, np.arange(len(best)), len(best) - 1), starts)


def _crosstabs(posed: Posed, probability: Vector) -> Iterator[Item]:
    data, labels = posed.data, posed.utilities.labels
    codes, count = data.sets.codes(0, data.sets.size), len(labels)
    actual = codes[data.sets.starts[:-1] + data.sets.chosen]
    summed = np.bincount(data.on_rows(actual) * count + codes, probability, count**2)
    hits = np.bincount(actual * count + codes[_likeliest(data, probability)], minlength=count**2)
    for what, cells in (("sums of probabilities", summed), ("the most probable alternative", hits)):
        table = cells.reshape(count, count)
        table = np.column_stack([table, table.sum(axis=1)])
        names = [*labels, "Total"]
        yield matrix_table(f"Choices made (rows) against {what}", np.vstack([table, table.sum(axis=0)]), names, names)


def _described(posed: Posed) -> Table:
    data, labels = posed.data, posed.utilities.labels
    codes = data.sets.codes(0, data.sets.size)
    taken = data.sets.starts[:-1] + data.sets.chosen
    offered, chosen = (np.bincount(each, minlength=len(labels)) for each in (codes, codes[taken]))
    rows: list[list[Cell]] = [["Sets that offer it", *offered.tolist()], ["Times chosen", *chosen.tolist()]]
    series = {part.label: part.series for part in posed.utilities.parts if part.series is not ONE}
    for label, values in ((label, data.sample.values(each)) for label, each in series.items()):
        enters = np.any([part.enters for part in posed.utilities.parts if part.label == label], axis=0)
        for name, among, counts in ((label, slice(None), offered), (f"{label}, if chosen", taken, chosen)):
            means = (np.bincount(codes[among], values[among], len(labels)) / counts).tolist()
            rows.append([name, *(mean if used else None for mean, used in zip(means, enters, strict=True))])
    return Table(["", *labels], rows, "Means of the attributes, by alternative")


def _shown_utilities(posed: Posed) -> Verbatim:
    names, lines = [*posed.utilities.names, *(part.label for part in posed.components)], []
    for j, label in enumerate(posed.utilities.labels):
        parts = [part for part in (*posed.utilities.parts, *posed.components) if part.enters[j]]
        written = [names[part.coefficient] + ("" if part.series is ONE else f"*{part.label}") for part in parts]
        lines += textwrap.wrap(f"U({label}) = {' + '.join(written) or 0}", 78, subsequent_indent="    ")
    return Verbatim("\n".join(["", "Utilities", *lines]))


def _criteria(fit: Fit, n: int) -> Facts:
    k, deviance = fit.free, -2 * fit.loglik
    return Facts(
        [
            ("AIC / n", (deviance + 2 * k) / n),
            ("BIC / n", (deviance + k * math.log(n)) / n),
            ("AIC, corrected", deviance + 2 * k * n / (n - k - 1) if n > k + 1 else math.nan),
            ("Consistent AIC", deviance + k * (math.log(n) + 1)),
            ("Hannan-Quinn", deviance + 2 * k * math.log(math.log(n)) if n > 1 else math.nan),
        ]
    )


def _effects(session: Session, given: Statement, fit: Fit, posed: Posed, asked: Phrase) -> tuple[Matrix, list[Item]]:
    name, *words = asked.parts
    variable, notes = attribute(session, posed, name)
    labels, elastic = posed.utilities.labels, asked.kind == "elasticity"
    places, slopes = alternatives(labels, words), []
    for part in posed.utilities.parts:
        if (slope := derivative(part.series, variable)) != 0.0:
            slopes.append(part._replace(series=as_series(apply("*", slope, variable) if elastic else slope)))
    if not slopes:
        raise Error(f"{variable.name} enters only through indicators", "change it in a Scenario instead", name.span)
    moved = posed.data.with_parts(slopes, posed.model.sets.coefficients)

    def averaged(params: Vector) -> Matrix:
        return choice_predictions.mean_effects(posed.model, params, moved, elastic, posed.data.set_weights())[places]

    values, changing = averaged(fit.params), [labels[j] for j in places]
    title = f"Average {'elasticities' if elastic else 'derivatives'} of the probabilities in {variable.name}"
    if "Full" in given:
        names, errors = [f"{label} on {other}" for label in changing for other in labels], _errors(averaged, fit)
        table = estimates_table(names, values.ravel(), errors, None, headings=("Change in", "Effect"), title=title)
    else:
        table = matrix_table(title, values, changing, labels)._replace(header=["Changed in", *labels])
    return values, [table, *map(Note, notes)]


def _errors(function: Callable[[Vector], Matrix], fit: Fit) -> Vector:
    """By the delta method. An imaginary step gives the derivative to rounding, since nothing is subtracted."""
    free, slopes = np.flatnonzero(fit.errors != 0), []
    units = fit.errors[free]
    for step in np.eye(len(fit.params))[free] * units[:, None] * _STEP:
        slopes.append(function(fit.params + 1j * step).imag.ravel() / _STEP)
    if not slopes:
        return np.zeros(function(fit.params).size)
    correlations = fit.cov[np.ix_(free, free)] / units / units[:, None]
    return np.sqrt(np.maximum((correlations @ slopes * slopes).sum(axis=0), 0.0))
