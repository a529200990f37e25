"""Formulas: expressions with their names resolved, which give one value per row and compute only when read.

CREATE stores one, a model reads its terms through them a block at a time, and predictions substitute into them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from regdsl.arrays import Integers, Vector, Where
from regdsl.columns import Kind, Series, codes_of, positions, row_count, row_numbers
from regdsl.runtime.operations import OPERATIONS

Formula: TypeAlias = Series | float

_STABLE_LOGS = {"phi": "_logphi", "lgp": "_loglgp"}


class Day(float):
    """A single number that stands for a date."""


class Constant(Series):
    def __init__(self, value: float, kind: Kind = "number", levels: tuple[str, ...] = ()) -> None:
        self.value, self.kind, self.levels, self.complete = value, kind, levels, value == value

    def at(self, rows: Where) -> Vector:
        return np.full(row_count(rows), self.value)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "ONE" if self is ONE else (Constant, (self.value, self.kind, self.levels))  # ONE is known by identity


ONE = Constant(1.0)


class Variable(Series):
    """A series under the name that the user knows it by. Substitution and derivatives do not look inside it."""

    def __init__(self, name: str, source: Series) -> None:
        self.name, self.key, self.source = name, name.casefold(), source
        self.kind, self.levels = source.kind, source.levels
        self.complete, self.on_disk, self.lagged = source.complete, source.on_disk, source.lagged

    def at(self, rows: Where) -> Vector:
        return self.source.at(rows)


class Parameter(Series):
    """The place of a number or a linear index that is supplied later: see `values_at` and `substitute`."""

    def __init__(self, position: int) -> None:
        self.position = position


class RowNumber(Series):
    complete = True

    def at(self, rows: Where) -> Vector:
        return row_numbers(rows) + 1.0


class Lag(Series):
    """A variable `shift` rows on; in a panel, `links` gives each row's partner instead, or -1."""

    lagged = True

    def __init__(self, variable: Variable, shift: int, total: int, links: Integers | None) -> None:
        self.variable, self.shift, self.total, self.links = variable, shift, total, links
        self.kind, self.levels, self.on_disk = variable.kind, variable.levels, variable.on_disk

    def partners(self, rows: Where) -> Integers:
        if self.links is not None:
            return self.links[rows]
        moved = row_numbers(rows) + self.shift
        return np.where((moved >= 0) & (moved < self.total), moved, -1)

    def at(self, rows: Where) -> Vector:
        if self.links is None and isinstance(rows, slice):
            start, stop = rows.start + self.shift, rows.stop + self.shift
            if start >= 0 and stop <= self.total:
                return self.variable.at(slice(start, stop))
        partners = self.partners(rows)
        values = np.full(len(partners), np.nan)
        values[partners >= 0] = self.variable.at(partners[partners >= 0])
        return values


class Recoded(Series):
    """Text as positions among other levels. A text that is not one of them gets the code `absent`."""

    kind = "text"

    def __init__(self, source: Series, levels: tuple[str, ...], absent: float = np.nan) -> None:
        self.source, self.levels, self.absent, self.on_disk = source, levels, absent, source.on_disk
        self.codes, self.lagged = positions(source.levels, levels, absent), source.lagged

    def at(self, rows: Where) -> Vector:
        return self.codes[codes_of(self.source.at(rows))]


class Lookup(Series):
    """What a table with sorted keys holds for each row's key, such as a group's effect; missing for any other key."""

    def __init__(self, source: Series, keys: Vector, values: Vector) -> None:
        self.source, self.keys, self.values, self.on_disk = source, keys, values, source.on_disk

    def at(self, rows: Where) -> Vector:
        wanted = self.source.at(rows)
        found = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == wanted, self.values[found], np.nan)


class Apply(Series):
    """An operation on formulas, at least one of which varies by row."""

    def __init__(self, name: str, arguments: Sequence[Formula], kind: Kind = "number", levels: tuple[str, ...] = ()):
        self.name, self.arguments, self.kind, self.levels = name, arguments, kind, levels
        for argument in arguments:
            if not isinstance(argument, float) and (argument.on_disk or argument.lagged):
                self.on_disk, self.lagged = self.on_disk or argument.on_disk, self.lagged or argument.lagged

    def at(self, rows: Where) -> Vector:
        compute = OPERATIONS[self.name].compute
        if len(self.arguments) == 2:  # spelled out, since it is most of the work in a loop
            a, b = self.arguments
            return compute(a if isinstance(a, float) else a.at(rows), b if isinstance(b, float) else b.at(rows))
        return compute(*[part if isinstance(part, float) else part.at(rows) for part in self.arguments])


def apply(name: str, *arguments: Formula) -> Formula:
    """An operation, by its name in lower case. On numbers alone it is done at once."""
    for argument in arguments:
        if not isinstance(argument, float):
            break
    else:
        return float(OPERATIONS[name].compute(*arguments))
    first = arguments[0]
    if name == "log" and isinstance(first, Apply) and first.name in _STABLE_LOGS:
        return Apply(_STABLE_LOGS[first.name], first.arguments)
    if name == "^" and arguments[1] == 1.0 and isinstance(first, Series) and first.kind == "number":
        return first
    return Apply(name, arguments)


def combined(name: str, parts: Sequence[Formula]) -> Formula:
    """One or more parts joined by an operator, in a tree that stays shallow."""
    if len(parts) == 1:
        return parts[0]
    half = (len(parts) + 1) // 2
    return apply(name, combined(name, parts[:half]), combined(name, parts[half:]))


def linear(columns: Sequence[Formula], coefficients: Sequence[Formula]) -> Formula:
    products = [b if x is ONE else apply("*", b, x) for x, b in zip(columns, coefficients, strict=True)]
    return combined("+", products) if products else 0.0


def of_kind(series: Series, value: float) -> float:
    """One value of a series, which is still a date if the series holds dates."""
    return Day(value) if series.kind == "date" else value


def as_series(formula: Formula) -> Series:
    if isinstance(formula, Series):
        return formula
    return Constant(float(formula), "date" if isinstance(formula, Day) else "number")


def on_shared_levels(parts: Sequence[Series]) -> list[Series]:
    """Text series recoded so that equal codes mean equal texts."""
    levels = tuple(sorted({level for part in parts for level in part.levels}))
    return [part if part.levels == levels else Recoded(part, levels) for part in parts]


def leaves(*formulas: Formula) -> Iterator[Series]:
    """The series that formulas are made from, each once, from left to right."""
    seen: set[int] = set()
    waiting = list(reversed(formulas))
    while waiting:
        part = waiting.pop()
        if isinstance(part, Series) and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, Apply):
                waiting += reversed(part.arguments)
            elif isinstance(part, Recoded | Lookup):
                waiting.append(part.source)
            elif not isinstance(part, Constant):
                yield part


def substitute(formula: Formula, replace: Callable[[Series], Formula | None]) -> Formula:
    """The formula with each leaf for which `replace` gives something replaced. Text must keep its levels."""
    done: dict[int, Formula] = {}

    def visit(part: Formula) -> Formula:
        if isinstance(part, float):
            return part
        if id(part) not in done:
            if isinstance(part, Apply):
                arguments = [visit(argument) for argument in part.arguments]
                same = all(new is old for new, old in zip(arguments, part.arguments, strict=True))
                done[id(part)] = part if same else apply(part.name, *arguments)
            elif isinstance(part, Recoded):
                done[id(part)] = Recoded(as_series(visit(part.source)), part.levels, part.absent)
            elif isinstance(part, Lookup):
                done[id(part)] = Lookup(as_series(visit(part.source)), part.keys, part.values)
            else:
                done[id(part)] = part if (new := replace(part)) is None else new
        return done[id(part)]

    return visit(formula)


def values_at(formulas: Sequence[Formula], rows: Where, parameters: Sequence[Any] = ()) -> list[Any]:
    """Several formulas on the same rows, with shared parts computed once. A result that no row affects is a number.

    `parameters[i]`, a number or a value for each of the rows, stands in for `Parameter(i)`.
    """
    done: dict[int, Any] = {}
    return [_value_at(formula, rows, parameters, done) for formula in formulas]


def _value_at(part: Formula, rows: Where, parameters: Sequence[Any], done: dict[int, Any]) -> Any:
    if isinstance(part, float):
        return part
    if isinstance(part, Parameter):
        return parameters[part.position]
    if id(part) not in done:
        if isinstance(part, Apply):
            values = [_value_at(argument, rows, parameters, done) for argument in part.arguments]
            done[id(part)] = OPERATIONS[part.name].compute(*values)
        else:
            done[id(part)] = part.value if isinstance(part, Constant) else part.at(rows)
    return done[id(part)]
