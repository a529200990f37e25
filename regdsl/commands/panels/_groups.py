"""From ids to a problem whose rows have levels in some sets of effects."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Column, Series
from regdsl.commands.panels._ids import absorbed_ids, panel_ids
from regdsl.commands.series._rows import drawn
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import cluster_terms
from regdsl.commands.shared.ols import Problem
from regdsl.engine.absorption import Swept
from regdsl.engine.effects import Effects, as_grouping, at_once, effects_of, nested, repeated_pair, singletons
from regdsl.errors import Error, counted, listed
from regdsl.memory import require_memory
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import ONE, Formula, Lookup, Parameter, apply, combined
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Term

GROUP = "Panels, instruments and systems"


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
    ids = absorbed_ids(session, given)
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
    grouped = _grouped_problem(session, given, panel_ids(session, given), also)
    for term, effects in zip(grouped.ids, grouped.sets, strict=True):
        if effects.size < 2:
            raise Error(f"{term.label} has only one value in the rows used", "a panel needs several; try plain REGRESS")
    if len(grouped.sets) == 2 and not drawn(session) and len(again := repeated_pair(*grouped.sets)):
        sample, (first, second) = grouped.posed.used.sample, again[:2].tolist()
        row = sample.places(first, first + 1)
        group, time = (f"{term.label} = {term.series.shown(term.series.at(row)[0])}" for term in grouped.ids)
        message = f"{time} is repeated for {group}, in rows {sample.row_number(first)} and {sample.row_number(second)}"
        raise given.error("Period", message, "a group has one row in each period; Absorb has no such rule")
    return grouped


def one_first(listing: Sequence[Term], used: Estimation) -> Design:
    """Terms beside fixed effects, which span a constant whether One is listed or not."""
    slopes = [term for term in listing if term.series is not ONE]
    return terms.design([*Design.constant("One").terms, *slopes], used.sample)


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
