"""Functions whose value in a row depends on the row's place in the sample, or on the other rows of its group."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Column, Series
from regdsl.engine.ordering import average_ranks, dense_ranks, stable_order
from regdsl.errors import Error
from regdsl.runtime.formulas import Formula, RowNumber, Variable, apply
from regdsl.runtime.functions import statistics
from regdsl.runtime.functions.declare import any_series, function, number, numbers, unread
from regdsl.runtime.grouping import groups_of_sizes
from regdsl.runtime.sample import Sample
from regdsl.syntax.nodes import Binary, Call, Name, Node, text_of

if TYPE_CHECKING:
    from regdsl.runtime.expressions import Scope

GROUP = "Per row"


def computed(scope: Scope, call: Call, sample: Sample, values: Vector) -> Series:
    """Values for the rows of a sample, as a variable named by the call that made them."""
    return Variable(text_of(call), Column(sample.spread(values, scope.workspace.total)))


@function("Dev(x)", GROUP, numbers)
def centred(scope: Scope, call: Call, x: Series) -> Formula:
    """x less its mean."""
    return apply("-", x, statistics.mean(scope, call, x))


@function("Std(x)", GROUP, numbers)
def standardised(scope: Scope, call: Call, x: Series) -> Formula:
    """x less its mean, over its standard deviation."""
    return apply("/", centred(scope, call, x), statistics.deviation(scope, call, x))


@function("Rnk(x)", GROUP, any_series)
def rank(scope: Scope, call: Call, x: Series) -> Series:
    """The rank, from 1; ties share their average."""
    sample = statistics.usable(scope, call, x)
    return computed(scope, call, sample, average_ranks(sample.values(x)))


@function("Trn(a,d)", GROUP, number, number)
def trend(scope: Scope, call: Call, first: float, step: float) -> Series:
    """a, a+d, ... from the sample's first row. Trn(T,0) is 1 for T rows, then 2, ...; Trn(-T,0) repeats 1..T."""
    sample = scope.workspace.sample
    places = np.arange(float(sample.size))
    if step:
        return computed(scope, call, sample, first + step * places)
    if first % 1 or not first:
        raise Error(f"with a step of 0, Trn needs a whole number of rows, not {first:g}", None, call.span)
    return computed(scope, call, sample, (places // first if first > 0 else places % -first) + 1)


@function("Dmy(p,i)", GROUP, unread, unread)
def seasonal(scope: Scope, call: Call, period: Node, first: Node) -> Series:
    """1 in every p-th row from row i, and 0 elsewhere."""
    marks = np.zeros(scope.workspace.total)
    marks[scope.whole(first, 1, what="the first row") - 1 :: scope.whole(period, 1, what="the period")] = 1
    return Variable(text_of(call), Column(marks))


@function("Ind(i,j)", GROUP, number, number)
def spell(scope: Scope, call: Call, first: float, last: float) -> Formula:
    """1 in rows i to j, and 0 elsewhere."""
    row = Variable("_OBSNO", RowNumber())
    return apply("*", apply(">=", row, first), apply("<=", row, last))


@function("Ndx(id,k)", GROUP, any_series, unread)
def index(scope: Scope, call: Call, ids: Series, which: Node) -> Series:
    """Ndx(id,0) numbers the groups in the order of their ids, and Ndx(id,1) the rows within each."""
    sample = scope.workspace.sample.complete([ids])
    codes = dense_ranks(sample.values(ids))
    if not scope.whole(which, 0, 1, "the second argument of Ndx"):
        return computed(scope, call, sample, codes + 1.0)
    order, sizes = stable_order([codes]), np.bincount(codes)
    places = np.empty(sample.size)
    places[order] = np.arange(sample.size) - np.repeat(np.cumsum(sizes) - sizes, sizes) + 1
    return computed(scope, call, sample, places)


def _group_ids(scope: Scope, call: Call) -> Series:
    match call.arguments:
        case [_, Binary("=", Name(key="str"), ids)]:
            return scope.series(ids)
        case [_, Binary("=", Name(key="pds"), sizes)]:
            return groups_of_sizes(scope, sizes)
        case [_] if scope.workspace.panel:
            return scope.workspace.panel.group
    name = call.callee.name
    raise Error(f"{name} needs to know the groups", f"write {name}(x, Str=id) or {name}(x, Pds=size)", call.span)


def _declare_by_group(word: str, help: str, finish: Callable[[Vector, Vector], Vector]) -> None:
    @function(f"Group {word}(x, Str=id)", "By group", help=f"{help} Pds=size may stand for Str=id.")
    def by_group(scope: Scope, call: Call) -> Series:
        ids = _group_ids(scope, call)
        sample = scope.workspace.sample.complete([ids])
        x = sample.values(scope.series(call.arguments[0]) if word == "Size" else numbers(scope, call.arguments[0]))
        codes, known = dense_ranks(sample.values(ids)), np.isfinite(x)
        counts = np.bincount(codes)
        if not known.all():
            counts -= np.bincount(codes[~known], minlength=len(counts))
        sums = np.bincount(codes, x if known.all() else np.where(known, x, 0.0))
        own = finish(np.where(counts > 0, sums, np.nan), counts.astype(float)).take(codes)
        return computed(scope, call, sample, x - own if word == "Devs" else own)


_declare_by_group("Mean", "The mean of x in the row's group.", np.divide)
_declare_by_group("Sums", "The sum of x in the row's group.", lambda sums, counts: sums)
_declare_by_group("Devs", "x less the mean of its group.", np.divide)
_declare_by_group("Size", "The rows of the group that have a value of x.", lambda sums, counts: counts)
