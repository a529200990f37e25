"""The ids that Absorb names, or that a panel's Str, Pds and Period do."""

import numpy as np

from regdsl.columns import Column
from regdsl.engine.groups import levels_of
from regdsl.errors import Error
from regdsl.runtime import terms
from regdsl.runtime.formulas import Lookup, Variable, as_series, linear
from regdsl.runtime.grouping import groups_of_sizes
from regdsl.runtime.options import EXPRESSION, TERM, TERMS, Option, optional
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Factor, Term

ABSORB = Option("Absorb", TERMS, "Ids, each level of which has a fixed effect; a*b has one for each pair of levels.")
PANEL_OPTIONS = (
    Option("Str", TERM, "The id of each row's group, in place of the one from SETPANEL."),
    Option(
        "Pds", EXPRESSION, "The size of each run of rows that is a group: a number or a variable.", excludes=("Str",)
    ),
    Option("Period", optional(TERM), "Add an effect for each value of this variable; alone, of SETPANEL's Time."),
)


def absorbed_ids(session: Session, given: Statement) -> list[Term]:
    return [_id_term(session, term) for term in terms.resolve(session.scope(), given["Absorb"])]


def panel_ids(session: Session, given: Statement) -> list[Term]:
    """The group, and perhaps the period."""
    return [panel_group(session, given), *_period(session, given)]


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
