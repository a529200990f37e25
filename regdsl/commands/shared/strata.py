"""The groups that a variable makes of the rows, for tables and plots."""

from collections.abc import Iterable, Iterator

import numpy as np

from regdsl.engine.groups import Grouping, grouping
from regdsl.engine.summaries import cross_counts
from regdsl.errors import Error, counted
from regdsl.report.items import Cell, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import apply
from regdsl.runtime.options import TERM, Option
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term

STR = Option("Str", TERM, "The variable whose values make the groups.")
_MOST_GROUPS = 1000
_FEW_GROUPS = 10  # for which a pass each is quicker than sorting the rows
_MOST_LISTED = 50  # of a text variable in DSTAT, which may hold a name for each row


def stratifier(session: Session, given: Statement) -> Term | None:
    return terms.single(session.scope(), given["Str"], "Str", text=True) if "Str" in given else None


def groups_of(term: Term, used: Estimation, most: int = _MOST_GROUPS) -> Grouping:
    groups = grouping(used.rows, used.sample.reader(term.series))
    if groups.size > most:
        message = f"{term.label} makes {groups.size:,} groups, and this command takes at most {most:,}"
        raise Error(message, "RECODE it into fewer, or choose some with If[ ]")
    return groups


def strata(term: Term, used: Estimation, most: int = _MOST_GROUPS) -> Iterator[tuple[str, Estimation]]:
    """Each group's name and rows, in sorted order. No row may lack the variable."""
    levels = groups_of(term, used, most).levels.tolist()
    parts: Iterable[tuple[float, Sample]] = used.sample.parts(term.series)
    if len(levels) <= _FEW_GROUPS:
        parts = ((level, used.sample.keeping(apply("=", term.series, level))) for level in levels)
    for level, sample in parts:
        yield term.series.shown(level), used._replace(sample=sample)


def frequencies(term: Term, used: Estimation, title: str = "", whole: bool = False) -> Table:
    """Counts and percentages. Unless `whole`, a long table keeps only the commonest values."""
    own = used._replace(sample=used.sample.complete([term.series]))
    levels = counts = np.empty(0)
    if own.sample.size:
        groups = grouping(own.rows, own.sample.reader(term.series))
        levels, counts = groups.levels, cross_counts(own.rows, groups, weights=own.weights).ravel()
    total, notes = float(counts.sum()), []
    if len(levels) > _MOST_LISTED and not whole:
        notes.append(f"The {_MOST_LISTED // 5} commonest of {len(levels):,} values; CROSSTAB lists them all.")
        commonest = np.argsort(-counts, kind="stable")[: _MOST_LISTED // 5]
        levels, counts = levels[commonest], counts[commonest]
    if missing := used.sample.size - own.sample.size:
        notes.append(f"Missing in {counted(missing, 'row')}.")
    columns = [[*map(term.series.shown, levels.tolist())], counts, 100 * counts / total, 100 * counts.cumsum() / total]
    rows: list[tuple[Cell, ...]] = [*zip(*columns, strict=True), ("Total", total, 100.0 if total else None, None)]
    header, breaks = [term.label, "Count", "Percent", "Cumulative"], [len(levels)] if len(levels) else []
    return Table(header, rows, title, ("text", "number", "statistic", "statistic"), " ".join(notes), breaks)
