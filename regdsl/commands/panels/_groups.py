"""From Absorb, or a panel's Str, Pds and Period, to a problem whose rows have levels in some sets of effects."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Column, Series
from regdsl.commands.series._rows import drawn
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import cluster_terms
from regdsl.commands.shared.ols import Problem
from regdsl.engine.absorption import Swept
from regdsl.engine.effects import Effects, as_grouping, at_once, effects_of, nested, repeated_pair, singletons
from regdsl.engine.groups import levels_of
from regdsl.errors import Error, counted, listed
from regdsl.memory import require_memory
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import ONE, Formula, Lookup, Parameter, Variable, apply, as_series, combined, linear
from regdsl.runtime.grouping import groups_of_sizes
from regdsl.runtime.options import EXPRESSION, TERM, TERMS, Option, optional
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Factor, Term

GROUP = "Panels, instruments and systems"
ABSORB = Option("Absorb", TERMS, "Ids, each level of which has a fixed effect; a*b has one for each pair of levels.")
PANEL_OPTIONS = (
    Option("Str", TERM, "The id of each row's group, in place of the one from SETPANEL."),
    Option(
        "Pds", EXPRESSION, "The size of each run of rows that is a group: a number or a variable.", excludes=("Str",)
    ),
    Option("Period", optional(TERM), "Add an effect for each value of this variable; alone, of SETPANEL's Time."),
)


class Grouped(NamedTuple):
    """A problem whose rows have levels in some sets of effects."""

    posed: Problem
    ids: Sequence[Term]
    sets: Sequence[Effects]

    @property
    def phrase(self) -> str:
        pairs = zip(self.ids, self.sets, strict=True)
        return listed(f"{term.label} ({counted(each.size, 'level')})" for term, each in pairs)

    def posing(self, posed: Problem) -> "Grouped":
        return self._replace(posed=posed)

    def with_one_first(self) -> "Grouped":
        return self.posing(self.posed._replace(design=one_first(self.posed.design.terms, self.posed.used)))

    def counted_in_k(self, swept: Swept) -> int:
        """The effects beyond One that a covariance's factor counts: those nested in the clusters are one in all."""
        return min(swept.rank - 1, sum(each.size - 1 for each in self.across_clusters()))

    def across_clusters(self) -> list[Effects]:
        """The sets that are not nested in the clusters."""
        return [each for each in self.sets if not any(nested(each, groups) for groups in self.posed.used.clusters)]

    def prediction(self, swept: Swept, effects: Sequence[Vector]) -> Formula:
        """The index plus each row's effects. Levels that the data never link have no sum that is determined."""
        parts: list[Formula] = [Parameter(0), *map(self._by_level, range(len(effects)), effects)]
        for link in swept.links:
            if link.number > 1:
                a, b = (self._by_level(j, labels * 1.0) for j, labels in zip(link.pair, link.labels, strict=True))
                parts.append(apply("/", 0.0, apply("=", a, b)))  # 0 where they are linked, and else missing
        return combined("+", parts)

    def _by_level(self, which: int, values: Vector) -> Series:
        return Lookup(self.ids[which].series, self.sets[which].levels, values)


def absorbing_problem(session: Session, given: Statement, also: Sequence[Series] = ()) -> Grouped:
    """The problem that Absorb poses, without the rows that their own effects would fit exactly."""
    ids = [_id_term(session, term) for term in terms.resolve(session.scope(), given["Absorb"])]
    whole = _grouped_problem(session, given, ids, also)
    if (alone := singletons(whole.sets)) is None:
        return whole
    if alone.all():
        hint = "Absorb takes ids, whose levels have several rows each"
        raise given.error("Absorb", "every row is a singleton, which an effect of its own fits exactly", hint)
    used = whole.posed.used
    marker = Column(used.sample.spread(np.where(alone, np.nan, 0.0), session.workspace.total))
    rest = _grouped_problem(session, given, ids, [*also, marker])
    note = f"Dropped {counted(int(alone.sum()), 'singleton')}: each is a row that is alone in a level of an effect."
    return rest.posing(rest.posed._replace(used=rest.posed.used._replace(notes=[*used.notes, note])))


def panel_problem(session: Session, given: Statement, also: Sequence[Series] = ()) -> Grouped:
    """The problem that PANEL_OPTIONS pose."""
    grouped = _grouped_problem(session, given, [panel_group(session, given), *_period(session, given)], also)
    for term, effects in zip(grouped.ids, grouped.sets, strict=True):
        if effects.size < 2:
            raise Error(f"{term.label} has only one value in the rows used", "a panel needs several; try plain REGRESS")
    if len(grouped.sets) == 2 and not drawn(session) and len(again := repeated_pair(*grouped.sets)):
        sample, (first, second) = grouped.posed.used.sample, again[:2].tolist()
        group, time = (
            f"{t.label} = {t.series.shown(t.series.at(sample.places(first, first + 1))[0])}" for t in grouped.ids
        )
        message = f"{time} is repeated for {group}, in rows {sample.row_number(first)} and {sample.row_number(second)}"
        raise given.error("Period", message, "a group has one row in each period; Absorb has no such rule")
    return grouped


def panel_group(session: Session, given: Statement) -> Term:
    if "Str" in given:
        return _id(session, given, "Str")
    if "Pds" in given:
        ids = groups_of_sizes(session.scope(), given["Pds"])
        _require_whole_runs(session, given, ids)
        return Term("group", (Factor("group", ids),))
    if (declared := session.workspace.panel) is None:
        raise Error("this model needs to know the groups", "add ; Str = id or ; Pds = size, or first use SETPANEL")
    return _declared(session, declared.group_name, declared.group)


def one_first(listing: Sequence[Term], used: Estimation) -> Design:
    """Terms beside fixed effects, which span a constant whether One is listed or not."""
    return terms.design(
        [*Design.constant("One").terms, *(term for term in listing if term.series is not ONE)], used.sample
    )


def _grouped_problem(session: Session, given: Statement, ids: Sequence[Term], also: Sequence[Series] = ()) -> Grouped:
    posed = ols.problem(session, given, [*(term.series for term in ids), *also])
    used = posed.used
    require_memory(used.rows.size * (4 + 2 * len(ids)), "a panel model, which holds the group of every row,")
    jobs = [partial(effects_of, used.rows, used.sample.reader(term.series), used.weights) for term in ids]
    sets = at_once(used.rows, jobs)
    if used.clusters:  # the usual cluster is one of the ids, whose codes are now at hand
        coded = {term.series: as_grouping(each) for term, each in zip(ids, sets, strict=True)}
        pairs = zip(cluster_terms(session, given), used.clusters, strict=True)
        used = used._replace(clusters=[coded.get(term.series, groups) for term, groups in pairs])
    return Grouped(posed._replace(used=used), ids, sets)


def _require_whole_runs(session: Session, given: Statement, ids: Column) -> None:
    """If the rows left out of the sample happen to fill whole runs, Pds fits the count and still mixes the groups.

    That is taken to be so where the size divides the data too, and the runs cross its blocks in no regular way.
    """
    workspace, hint = session.workspace, "name each row's group with Str = id"
    if workspace.undrawn is not None:
        raise given.error("Pds", "Pds takes runs of rows, and these were drawn at random", hint)
    if isinstance(rows := workspace.sample.where, slice) or not len(rows):
        return
    sizes = np.bincount(ids.at(rows).astype(np.intp))[1:]
    if sizes.min() < (size := int(sizes.max())) or workspace.total % size:
        return
    runs = rows.reshape(-1, size)
    crossing = np.flatnonzero(runs[:, 0] // size != runs[:, -1] // size)
    if len(crossing) and np.ptp(runs - runs[:, :1], axis=0).any():
        first, last = runs[crossing[0], [0, -1]] + 1
        message = f"the sample has cut some groups, so a run of {size:,} would join rows {first} and {last}"
        raise given.error("Pds", message, hint)


def _period(session: Session, given: Statement) -> list[Term]:
    if given.get("Period") is not True:
        return [_id(session, given, "Period")] if "Period" in given else []
    declared = session.workspace.panel
    if declared is None or declared.time is None or declared.time_name is None:
        raise given.error("Period", "Period needs a variable", "write Period = t, or give SETPANEL a Time")
    return [_declared(session, declared.time_name, declared.time)]


def _id(session: Session, given: Statement, option: str) -> Term:
    return _id_term(session, terms.single(session.scope(), given[option], option, text=True))


def _declared(session: Session, name: str, column: Column) -> Term:
    """The user's own variable, unless it has changed since SETPANEL took its copy."""
    now = session.workspace.find(name.casefold())
    variable = now if isinstance(now, Variable) and now.source is column else Variable(name, column)
    return Term(name, (Factor(name, variable),))


def _id_term(session: Session, term: Term) -> Term:
    """An id with a value for each combination of a product's factors: their arithmetic product would merge some."""
    if len(term.factors) == 1:
        return term
    sample = session.workspace.sample.complete(terms.inputs([term]))
    levels = [levels_of(sample.rows, sample.reader(factor.series)) for factor in term.factors] if sample.size else []
    strides = np.cumprod([1.0, *map(len, levels)])
    if strides[-1] > 2**53:
        raise Error(f"{term.label} has too many combinations of levels", "is each of its variables an id?")
    codes = [
        Lookup(f.series, found, np.arange(len(found) * 1.0)) for f, found in zip(term.factors, levels, strict=False)
    ]
    series = as_series(linear(codes, strides[:-1].tolist())) if levels else term.series
    return Term(term.label, (Factor(term.label, series),))
