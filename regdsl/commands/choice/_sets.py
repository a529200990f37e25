"""Cuts the sample into choice sets and people, and refuses data that are not laid out as the command says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Mask, Vector
from regdsl.columns import Column, Series, row_numbers
from regdsl.commands.choice._utilities import Part, Utilities
from regdsl.commands.shared.estimation import cluster_terms, estimation, weight_term
from regdsl.commands.shared.likelihood import sample_of
from regdsl.engine.blocks import Stored
from regdsl.engine.choice_sets import Entry, Sets
from regdsl.errors import Error, counted, listed
from regdsl.report.items import Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import Constant, Variable, leaves
from regdsl.runtime.grouping import run_starts
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.unbuilt import not_built

_IGNORED = -888.0  # NLOGIT's code for an attribute that the person did not attend to
_MOST_LISTED = 30
_MISALIGNED = "does the sample cut a set, or does Choices have the wrong number of labels?"


class ChoiceData(NamedTuple):
    lhs: terms.Term
    layout: tuple[Series, ...]  # the rest of Lhs
    sample: Sample  # the rows of the sets that are used
    sets: Sets
    people: Integers  # the first set of each unit, and then the number of sets; without Pds each set is a unit
    used: Estimation  # on the first row of each unit
    whole: Sample  # before any set was left out
    firsts: Integers  # where each unit starts in that

    def with_parts(self, parts: Sequence[Part], coefficients: int) -> Sets:
        """The same sets with other utilities."""
        entries = [Entry(part.coefficient, self.sample.reader(part.series), part.enters) for part in parts]
        return self.sets._replace(entries=entries, coefficients=coefficients)

    def by_set(self) -> ChoiceData:
        """The same with each set as a unit, which keeps its person's weight."""
        used = Estimation(_at(self.sample, self.sets.starts[:-1]), self.used.weight)
        return self._replace(people=np.arange(self.sets.size + 1), used=used)

    def set_weights(self) -> Vector:
        if self.used.weight is None:
            return np.ones(self.sets.size)
        return np.repeat(self.used.sample.values(self.used.weight), np.diff(self.people))

    def on_rows(self, values: Vector, by_unit: bool = False) -> Vector:
        """A value for each set, or each unit, repeated in its rows."""
        return np.repeat(values, np.diff(self.sets.starts[self.people] if by_unit else self.sets.starts))

    def unit_ids(self, total: int) -> Column:
        ids = np.repeat(np.arange(float(len(self.firsts))), np.diff(self.firsts, append=self.whole.size))
        return Column(self.whole.spread(ids, total))


def choice_data(
    session: Session, given: Statement, utilities: Utilities, traits: Sequence[Part], panel: bool, fitting: bool = True
) -> ChoiceData:
    """`traits` must not vary within a person. Unless `fitting`, the choices themselves are not looked at."""
    whole = estimation(session, without(given, "Wts", "Cluster"), []).sample
    scope, labels, by_person = session.scope(), len(utilities.labels), panel and "Pds" in given
    lhs, *layout = (terms.single(scope, [node], "Lhs") for node in terms.spelled_out(scope.workspace, given["Lhs"]))
    starts, numbers = _layout(given, whole, layout, labels)
    sizes = np.diff(starts, append=whole.size)
    firsts = _people(session, given, whole, starts) if by_person else np.arange(len(starts))
    weight = weight_term(session, given)
    ids = cluster_terms(session, given) if fitting and "Cluster" in given and not _by_size(session, given) else []
    personal = [(term.label, term.series) for term in [*ids, weight] if term] + [(t.label, t.series) for t in traits]

    lacking = _lacking(whole, [series for _, series in personal] + [lhs.series] * fitting, utilities, numbers)
    kept, notes = _kept(whole, starts, lacking, weight)
    chosen = np.zeros(int(kept.sum()), dtype=np.intp)
    if fitting:
        chosen = _choices(session, given, whole, lhs, starts, kept, 0 if layout else labels)
    if not layout and sizes[-1] < labels:
        raise _cut_short(given, whole, starts, labels)
    if (longest := int(sizes[kept].max())) < 2:
        raise given.error("Lhs", "every choice set has only one alternative", "there is no choice to explain")

    rows, counts = np.repeat(kept, sizes), np.add.reduceat(kept, firsts, dtype=np.intp)
    sample, bounds = whole.chosen(rows), np.concatenate([[0], np.cumsum(sizes[kept])])
    people = np.concatenate([[0], np.cumsum(counts[counts > 0])])
    for label, series in personal:
        _require_constant(sample, bounds[people], label, series, "person" if by_person else "choice set")
    _refuse_ignored(sample, utilities)
    with sample_of(session, _at(sample, bounds[people[:-1]])):
        used = estimation(session, given if fitting else without(given, "Cluster"), [])
    notes += [note.replace("of rows", "of people" if by_person else "of choice sets") for note in used.notes]
    notes += ["Each choice set used has exactly one choice."] if fitting and "Check Data" in given else []
    sets = Sets(bounds, chosen, None if numbers is None else Stored(numbers[rows]), labels, longest, 0, ())
    rest = tuple(term.series for term in layout)
    data = ChoiceData(lhs, rest, sample, sets, people, used._replace(notes=notes), whole, starts[firsts])
    return data._replace(sets=data.with_parts(utilities.parts, len(utilities.names)))


def _kept(whole: Sample, starts: Integers, lacking: Mask, weight: terms.Term | None) -> tuple[Mask, list[str]]:
    """The sets that can be used, and notes on the others."""
    complete = ~np.logical_or.reduceat(lacking, starts)
    kept = complete if weight is None else complete & np.logical_or.reduceat(whole.values(weight.series) != 0, starts)
    if not kept.any():
        raise Error("every choice set in the sample lacks a value or has a weight of 0", "DSTAT counts missing values")
    lost = {"missing values": int((~complete).sum()), "a weight of 0": int((complete & ~kept).sum())}
    return kept, [f"Left out {counted(count, 'choice set')} with {why}." for why, count in lost.items() if count]


def without(given: Statement, *options: str) -> Statement:
    other = Statement(given.command, given.span)
    other.update({name: value for name, value in given.items() if name not in options})
    other.spans = given.spans
    return other


def _by_size(session: Session, given: Statement) -> bool:
    """Whether Cluster gives a number, which counts sets or people."""
    return isinstance(terms.resolve(session.scope(), given["Cluster"])[0].series, Constant)


def _at(sample: Sample, positions: Integers) -> Sample:
    return Sample(row_numbers(sample.where)[positions])


def _layout(
    given: Statement, whole: Sample, layout: Sequence[terms.Term], labels: int
) -> tuple[Integers, Vector | None]:
    """The first row of each set and, if the sets vary, the number of each row's alternative."""
    if not layout:
        return np.arange(0, whole.size, labels), None
    if len(layout) > 2:
        raise given.error("Lhs", "Lhs takes the choice, and may add the set's size and the alternative's number")
    starts = run_starts(whole.values(layout[0].series), whole, given["Lhs"][min(1, len(given["Lhs"]) - 1)])
    owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=whole.size))
    numbers = whole.values(layout[1].series) if layout[1:] else np.arange(whole.size) - starts[owner] + 1.0
    if len(wrong := np.flatnonzero((numbers < 1) | (numbers > labels) | (numbers % 1 > 0))):
        message = f"row {whole.row_number(wrong[0])} is alternative {numbers[wrong[0]]:g}, and Choices has {labels}"
        raise given.error("Lhs", message, "an alternative's number is its position in Choices, from 1")
    keys = np.sort(owner * labels + numbers - 1, kind="stable")
    if len(twice := keys[1:][keys[1:] == keys[:-1]]):
        row = whole.row_number(starts[int(twice[0]) // labels])
        message = f"the choice set that starts in row {row} has alternative {int(twice[0]) % labels + 1} twice"
        raise given.error("Lhs", message, "does the sample cut a set?")
    return starts, numbers


def _people(session: Session, given: Statement, whole: Sample, starts: Integers) -> Integers:
    """The first set of each person."""
    heads = _at(whole, starts)
    return run_starts(heads.values(session.scope().series(given["Pds"])), heads, given["Pds"], "choice set")


def _lacking(whole: Sample, needed: Sequence[Series], utilities: Utilities, numbers: Vector | None) -> Mask:
    """The rows that lack a value. An attribute is needed only in the utilities that it enters."""
    lacking = np.zeros(whole.size, dtype=bool) if numbers is None else np.isnan(numbers)
    for series in needed:
        if not series.complete:
            lacking |= ~np.isfinite(whole.values(series))
    for part in utilities.parts:
        if not part.series.complete:
            rows = np.flatnonzero(~np.isfinite(whole.values(part.series)) & ~lacking)
            lacking[rows] = part.enters[rows % len(part.enters) if numbers is None else numbers[rows].astype(int) - 1]
    return lacking


def _choices(
    session: Session, given: Statement, whole: Sample, lhs: terms.Term, starts: Integers, kept: Mask, size: int
) -> Integers:
    """The place of the choice in each set that is kept. `size` is that of every set, or 0 if they vary."""
    y, sizes = whole.values(lhs.series), np.diff(starts, append=whole.size)
    rows, taken = np.repeat(kept, sizes), y == 1
    if len(odd := np.flatnonzero(rows & ~taken & (y != 0))):
        message = f"{lhs.label} is {y[odd[0]]:g} in row {whole.row_number(odd[0])}, and a choice is 0 or 1"
        hint = "mark the chosen alternative's row with 1; shares, frequencies and ranks are not built yet"
        raise given.error("Lhs", message, hint)
    counts = np.add.reduceat(taken, starts, dtype=np.intp)
    bad = np.flatnonzero(kept & (counts != 1))
    if not len(bad):
        return np.flatnonzero(taken & rows) - starts[kept]
    if sizes[bad[0]] < size:
        raise _cut_short(given, whole, starts, size)
    first, last = (whole.row_number(starts[bad[0]] + place) for place in (0, sizes[bad[0]] - 1))
    found = counted(int(counts[bad[0]]), "choice") if counts[bad[0]] else "no choice"
    message = f"the choice set in rows {first}-{last} has {found}"
    hint = "each set needs exactly one: correct the data, or REJECT the whole set"
    if "Check Data" in given and len(bad) > 1:
        firsts = (row_numbers(whole.where)[starts[bad]] + 1).tolist()
        session.show(Table(["First row", "Choices"], list(zip(map(str, firsts), counts[bad].tolist(), strict=True))))
        message += f"; the other faulty sets start in {'rows' if len(bad) > 2 else 'row'} "
        message += listed(firsts[1:], most=_MOST_LISTED)
    elif len(bad) > 1:
        hint = f"each set needs exactly one; add ; Check Data to list all {len(bad):,} that are faulty"
    if len(bad) > max(2, len(starts) // 10) or sizes[-1] < size:
        hint = f"{len(bad):,} sets are faulty: {_MISALIGNED}"
    raise given.error("Lhs", message, hint)


def _cut_short(given: Statement, whole: Sample, starts: Integers, size: int) -> Error:
    rows = counted(whole.size - int(starts[-1]), "row")
    message = f"the last choice set starts in row {whole.row_number(starts[-1])} and has only {rows}, not {size}"
    return given.error("Choices", message, _MISALIGNED)


def _require_constant(sample: Sample, bounds: Integers, label: str, series: Series, unit: str) -> None:
    values = sample.values(series)
    if len(varying := np.flatnonzero(values != np.repeat(values[bounds[:-1]], np.diff(bounds)))):
        message = f"{label} changes within a {unit}, in row {sample.row_number(varying[0])}"
        raise Error(message, f"here it must have one value for each {unit}, repeated in all the rows")


def _refuse_ignored(sample: Sample, utilities: Utilities) -> None:
    for leaf in leaves(*(part.series for part in utilities.parts)):
        if isinstance(leaf, Variable) and (values := sample.values(leaf)).size and np.fmin.reduce(values) == _IGNORED:
            row = sample.row_number(int(np.argmax(values == _IGNORED)))
            instead = f"{leaf.name} has it in row {row}; to give it no weight there, RECODE it to 0 in the whole set"
            raise not_built("NLOGIT's code -888, for an attribute that was ignored,", None, instead)
