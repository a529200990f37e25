"""DSTAT."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from regdsl.columns import Series
from regdsl.commands.shared.estimation import WTS, estimation
from regdsl.commands.shared.strata import STR, frequencies, groups_of, strata, stratifier
from regdsl.commands.shared.tables import matrix_table
from regdsl.engine.compression import compress
from regdsl.engine.groups import Grouping
from regdsl.engine.moments import Moments, group_moments
from regdsl.engine.summaries import cross_counts, quantiles
from regdsl.errors import counted
from regdsl.memory import require_memory
from regdsl.report.items import Cell, Item, Note, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import ONE
from regdsl.runtime.options import FLAG, NUMBER, SAMPLE_OPTIONS, TERMS, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term
from regdsl.syntax.values import parse

GROUP = "Description and plots"
_PERCENTS = (10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90)
_QUARTILES = {25: "25%, lower quartile", 50: "50%, median", 75: "75%, upper quartile"}


class _Line(NamedTuple):
    label: str
    series: Series
    moments: Moments
    size: int  # of its sample, with the rows where it is missing


@command(
    "DSTAT",
    GROUP,
    """
    IMPORT ; File = tickets.csv $
    DSTAT $
    DSTAT ; Rhs = SalesQty,Capacity ; Str = Time ; All ; Quantiles ; Output = 2 $
    """,
    aliases=("DSTATS",),
    options=(
        Option("Rhs", TERMS, "The variables or terms; without it, all. Text, or #g, gets a frequency table."),
        WTS,
        STR._replace(help="Describe each group of this variable, and then all of them together."),
        Option("All", FLAG, "Add the skewness and kurtosis (0 and 3 for a normal distribution)."),
        Option("Quantiles", FLAG, "Add the quartiles, median and deciles."),
        Option("Output", NUMBER, "1 adds the covariances, 2 the correlations and 3 both, on the complete rows."),
        *SAMPLE_OPTIONS,
    ),
    keeps="LASTDSTA",
)
def describe(session: Session, given: Statement) -> None:
    """Descriptive statistics, each variable on its own rows.

    LASTDSTA has a row for each numeric variable: mean, standard deviation, skewness, kurtosis, minimum, maximum, cases.
    With Str, it describes the groups together.
    """
    chosen = terms.resolve(session.scope(), given.get("Rhs") or parse("*", "terms"))
    by = stratifier(session, given)
    used, output = estimation(session, given, [by.series] if by else []), session.whole(given, "Output", high=3)
    numeric, categories = _columns(chosen, used), [term for term in chosen if _is_category(term)]
    for option in ("All", "Quantiles", "Output"):
        if option in given and not numeric:
            raise given.error(option, f"{option} needs a numeric variable", "text gets only a frequency table")
    groups = groups_of(by, used) if by else None
    found = group_moments(used.rows, [used.sample.reader(term.series) for term in numeric], used.weights, groups)
    session.workspace.keep("LASTDSTA", np.array([own[-1] for own in found], float).reshape(-1, 7), lasting=True)
    if session.quiet:
        return
    if by and groups:
        levels, sizes = [*map(by.series.shown, groups.levels.tolist()), "All"], _sizes(groups, used, found)
        for term, own in zip(numeric, found, strict=True):
            lines = list(map(_Line, levels, repeat(term.series), own, sizes))
            tables = _moment_tables(lines, by.label, "All" in given)
            session.show(*(table._replace(title=term.label, breaks=[groups.size]) for table in tables))
    elif numeric:
        lines = [_Line(t.label, t.series, whole, used.sample.size) for t, [whole] in zip(numeric, found, strict=True)]
        session.show(*_moment_tables(lines, "Variable", "All" in given))
    parts = strata(by, used) if by and ("Quantiles" in given or output or categories) else ()
    for suffix, part in [*((f", for {by.label} = {level}", part) for level, part in parts if by), ("", used)]:
        if "Quantiles" in given:
            session.show(_quantile_table(numeric, part, f"Quantiles{suffix}"))
        if output:
            session.show(*_association(numeric, part, output, suffix))
        session.show(*(frequencies(term, part, f"Frequencies{suffix}" if by else "") for term in categories))
    session.notes(used.notes)


def _is_category(term: Term) -> bool:
    return term.category and len(term.factors) == 1


def _columns(chosen: Sequence[Term], used: Estimation) -> list[Term]:
    """The numeric terms. A product with a category stands for its columns, as it would in a model with a constant."""
    numeric = []
    for term in chosen:
        if not term.category:
            numeric.append(term)
        elif not _is_category(term):
            design = terms.design([term], used.sample.complete(terms.inputs([term])), constant=True)
            numeric += [Term(n, (terms.Factor(n, s),)) for n, s in zip(design.names, design.columns, strict=True)]
    return numeric


def _sizes(groups: Grouping, used: Estimation, found: Sequence[Sequence[Moments]]) -> list[int]:
    """The rows in each group, and then in all. A variable with no missing value has already counted them."""
    for own in found:
        if own[-1].cases == used.sample.size:
            return [each.cases for each in own]
    return [*map(int, cross_counts(used.rows, groups).ravel()), used.sample.size]


def _moment_tables(lines: Sequence[_Line], heading: str, shapes: bool) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for label, series, each, size in lines:
        places = [each.mean, each.minimum, each.maximum]
        mean, least, most = [series.shown(day) or "missing" for day in places] if series.kind == "date" else places
        rows.append([label, mean, each.deviation, least, most, each.cases, size - each.cases])
    yield Table([heading, "Mean", "Std.Dev.", "Minimum", "Maximum", "Cases", "Missing"], rows)
    if shapes:
        rows = [[line.label, line.moments.skewness, line.moments.kurtosis] for line in lines]
        yield Table([heading, "Skewness", "Kurtosis"], rows)


def _quantile_table(numeric: Sequence[Term], used: Estimation, title: str) -> Table:
    columns: list[Sequence[Cell]] = [[_QUARTILES.get(percent, f"{percent}%") for percent in _PERCENTS]]
    for term in numeric:
        sample = used.sample.complete([term.series])
        found = [np.nan] * len(_PERCENTS)
        if sample.size:
            weights = None if used.weight is None else sample.values(used.weight)
            found = quantiles(sample.values(term.series), np.array(_PERCENTS) / 100, weights).tolist()
        columns.append([term.series.shown(value) for value in found] if term.series.kind == "date" else found)
    return Table(["", *(term.label for term in numeric)], list(zip(*columns, strict=True)), title)


def _association(numeric: Sequence[Term], used: Estimation, output: int, suffix: str) -> Iterator[Item]:
    """On the rows that have every variable, so that the matrix is one that data could give."""
    numeric = [term for term in numeric if term.series is not ONE] or numeric  # a namelist often holds One
    names, series = [term.label for term in numeric], [term.series for term in numeric]
    whole = used._replace(sample=used.sample.complete(series))
    if (size := whole.sample.size) < 2:
        yield Note(f"There are no covariances or correlations{suffix}: {counted(size, 'row')} had every variable.")
        return
    require_memory(12 * len(names) ** 2, f"the covariances of {len(names):,} variables")
    root, scale, *_ = compress(whole.rows, whole.read(series), whole.weights)
    covariance = root[1:].T @ root[1:] / scale**2 * (size / (size - 1))
    deviations = np.sqrt(covariance.diagonal())
    if output & 1:
        yield matrix_table(f"Covariances{suffix}", covariance, names, names)
    if output & 2:
        table = matrix_table(f"Correlations{suffix}", covariance / np.outer(deviations, deviations), names, names)
        yield table._replace(styles=["text", *["correlation"] * len(names)])  # type: ignore[list-item]
    if size < used.sample.size:
        yield Note(f"This uses the {size:,} of {used.sample.size:,} rows that have every variable.")
