"""Bootstrap draws. Each runs on a gathered copy of the workspace, with random numbers of its own."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Vector, Where
from regdsl.columns import Column, Series, row_numbers
from regdsl.errors import Error, Span, counted, listed
from regdsl.memory import require_column
from regdsl.runtime.calls import entered
from regdsl.runtime.checker import check
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import Variable
from regdsl.runtime.runner import run_block
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Entry, Workspace
from regdsl.syntax.nodes import Node, text_of

_JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # between the random streams of two draws: NumPy's own


class Units(NamedTuple):
    """What is drawn: single rows, or groups of rows that keep their order."""

    rows: Integers  # of the data, unit by unit
    starts: Integers | None = None  # where each unit begins among them; None if each is one row
    ids: Sequence[str] = ()  # the variables that name groups within the units, and so need new values
    holds_panel: bool = False  # whether each group of the declared panel lies within one unit
    are_all: bool = False  # the rows are all those of the data, in order

    @property
    def size(self) -> int:
        return len(self.rows if self.starts is None else self.starts)

    def draw(self, random: np.random.Generator) -> tuple[Integers, Integers]:
        """The rows of a new sample, and which of the drawn units each belongs to."""
        chosen, owners = random.integers(self.size, size=self.size), np.arange(self.size)
        if self.starts is None:
            return chosen if self.are_all else self.rows[chosen], owners
        sizes = np.diff(self.starts, append=len(self.rows))[chosen]
        owners = np.repeat(owners, sizes)
        return self.rows[np.arange(len(owners)) + (self.starts[chosen] + sizes - np.cumsum(sizes))[owners]], owners


def units_of(workspace: Workspace, group: Series | None, ids: Sequence[Series]) -> Units:
    """The current sample's rows, or their groups. `ids` are other series that may name groups."""
    sample = workspace.sample if group is None else workspace.sample.complete([group])
    require_column(sample.size)
    rows = row_numbers(sample.where)
    if group is None:
        return Units(rows, are_all=sample.covers(workspace.total))
    order = np.argsort(values := sample.values(group), kind="stable")
    rows, values = rows[order], values[order]
    panel = workspace.panel
    named = [workspace.find(name) for name in ("_stratum", panel.group_name.casefold() if panel else "")]
    keys = {each.key for each in [group, *ids, *named] if isinstance(each, Variable)}
    nested = [each.key for each in workspace.variables() if each.key in keys and _within(each.at(rows), values)]
    holds_panel = panel is not None and _within(panel.group.at(rows), values)
    return Units(rows, np.flatnonzero(np.diff(values, prepend=np.nan) != 0), nested, holds_panel)


def _within(inner: Vector, outer: Vector) -> bool:
    order = np.argsort(inner, kind="stable")
    return not ((np.diff(inner[order]) == 0) & (np.diff(outer[order]) != 0)).any()


class Plan(NamedTuple):
    """All that a draw needs. It pickles, so any process can run any draw."""

    workspace: Workspace  # as it was before the procedure first ran, less its procedures
    procedures: dict[str, Span]
    call: Node | None
    statistic: Sequence[Node]
    size: int  # of the statistic
    omitted: frozenset[str]  # the terms that the model omitted in the full sample
    units: Units
    seed: int
    directory: Path
    imported: set[Path]
    depth: int


def statistic_of(session: Session, nodes: Sequence[Node]) -> list[Vector]:
    return [session.scope().matrix(node).ravel() for node in nodes]


def omitted_terms(fit: Fit | None) -> frozenset[str]:
    return frozenset(fit.names[place] for place in fit.omitted) if fit else frozenset()


def run_draws(plan: Plan, numbers: range) -> Iterator[Vector | Error]:
    """The statistic in each of these draws, or why it has none."""
    session = Session(plan.directory)
    session.silent, session.imported, session.depth = True, plan.imported, plan.depth
    procedures = {
        key: check(span.text, span.file or "", span.line).statements[0] for key, span in plan.procedures.items()
    }
    bits = np.random.PCG64DXSM(plan.seed)
    origin, random = bits.state, np.random.Generator(bits)
    for number in numbers:
        bits.state = origin
        bits.advance(number * _JUMP)  # as `jumped` does, but with no new generator to seed
        session.workspace = _drawn(plan.workspace, plan.units, random)
        session.workspace.procedures = dict(procedures)
        try:
            yield _draw(session, plan)
        except Error as failure:
            yield Error(failure.message, failure.hint, failure.span)  # with no frames to hold the data


def _draw(session: Session, plan: Plan) -> Vector:
    before = session.workspace.model
    with entered(session, plan.call) as body:
        run_block(session, body)
    values, fit = np.concatenate(statistic_of(session, plan.statistic)), session.workspace.model
    name = ",".join(map(text_of, plan.statistic))
    if fit is not before and (lost := omitted_terms(fit) - plan.omitted):  # its 0 in B is no estimate
        raise Error(f"the model omitted {listed(sorted(lost))}")
    if len(values) != plan.size:
        raise Error(f"{name} has {counted(len(values), 'element')}, and {plan.size:,} in the full sample")
    if not np.isfinite(values).all():
        raise Error(f"{name} is missing")
    return values


class _Gathered(Series):
    """A variable in the drawn rows. It is copied only if the procedure reads it."""

    def __init__(self, source: Series, rows: Integers) -> None:
        self.source, self.rows = source, rows
        self.kind, self.levels, self.complete = source.kind, source.levels, source.complete

    @functools.cached_property
    def values(self) -> Vector:
        return self.source.at(self.rows)

    def at(self, rows: Where) -> Vector:
        return self.values[rows]


def _drawn(source: Workspace, units: Units, random: np.random.Generator) -> Workspace:
    rows, owners = units.draw(random)
    workspace = Workspace()
    workspace.strings, workspace.kept, workspace.lasting = dict(source.strings), dict(source.kept), set(source.lasting)
    workspace.model, workspace.held, workspace.random = source.model, source.held, random
    workspace.total, workspace.sample = len(rows), Sample(slice(0, len(rows)))
    workspace.resampled = not units.holds_panel
    for key, entry in source.names.items():
        if isinstance(old := entry.value, Variable):
            new = _new_ids(old.at(rows), owners) if key in units.ids else _Gathered(old, rows)
            workspace.names[key] = Entry(entry.name, Variable(entry.name, new), entry.from_file)
        else:
            workspace.names[key] = entry
    if (panel := source.panel) is not None:
        group = panel.group.at(rows)
        workspace.panel = panel._replace(
            group=_new_ids(group, owners) if units.holds_panel else panel.group.like(group),
            time=None if panel.time is None else panel.time.like(panel.time.at(rows)),
        )
    return workspace


def _new_ids(old: Vector, owners: Integers) -> Column:
    """Groups numbered from 1, so that one which is drawn twice becomes two."""
    if ((np.diff(old) == 0) | (np.diff(owners) != 0)).all():  # each unit is one group
        return Column(owners + 1.0 + 0 * old)
    pairs = np.unique(owners + 1j * np.nan_to_num(old), return_inverse=True)[1]
    return Column(pairs + 1.0 + 0 * old)
