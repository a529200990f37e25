"""Predictions and effects of any model, with their gradients in its parameters.

Each is a formula in linear indices, so one chain rule serves them all. An effect adds indices of its own, which hold
only the columns that its variable moves; all the effects therefore share one pass over the model's columns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Series
from regdsl.engine.blocks import Step
from regdsl.engine.indicators import Lines, line_products
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.fit import Estimation, Fit
from regdsl.runtime.formulas import Apply, Formula, Parameter, Variable, apply, as_series, values_at
from regdsl.runtime.rewriting import positions_in, sharing, variables_in, with_parameters, with_values
from regdsl.runtime.sample import Sample
from regdsl.runtime.terms import indicated

Linear = dict[int, Formula]  # an index: the sum of some columns, each times the parameter at its place


class Part(NamedTuple):
    """A formula to average, times an index whose columns are numbers. A quantity is a sum of such parts."""

    formula: Formula
    times: Linear | None = None


class Margins:
    """Builds quantities from a fit's means, and then evaluates them together."""

    def __init__(self, fit: Fit, place: Callable[[Formula], Formula]) -> None:
        """`place` gives a formula in the variables its values in the scenario."""
        self.fit, self.place = fit, place
        self._indices: list[Linear] = []  # Parameter(j) stands for the one at j; the fit's own come first
        # By variable and index: the columns that hold it, under the one level at which they are not 0, or None.
        self._holders: dict[str, dict[int, dict[float | None, Linear]]] = {}
        for j, (design, first) in enumerate(fit.indices):
            self._added(dict(enumerate(design.columns, first)))
            for k, x in enumerate(design.columns, first):
                for key in _keys(x):
                    self._holders.setdefault(key, {}).setdefault(j, {}).setdefault(_level_of(x, key), {})[k] = x
        self._outer = functools.cache(lambda mean, j: place(derivative(mean, Parameter(j))))
        self._set, self._without = functools.cache(self._set_to), functools.cache(self._rest_of)

    def level(self, mean: Formula) -> list[Part]:
        return [Part(self.place(mean))]

    def slope(self, mean: Formula, variable: Variable) -> list[Part]:
        parts = [Part(self.place(derivative(mean, variable)))]
        for j, held in self._holders.get(variable.key, {}).items():
            move = self._added({k: derivative(x, variable) for each in held.values() for k, x in each.items()})
            parts.append(self._times(self._outer(mean, j), move))
        return parts

    def difference(self, mean: Formula, variable: Variable, level: float, base: float) -> list[Part]:
        key = variable.key
        outers = {j: derivative(mean, Parameter(j)) for j in self._holders.get(key, ())}
        if not all(isinstance(outer, float) for outer in outers.values()) or key in _keys(mean):
            return [Part(apply("-", self._at(mean, key, level), self._at(mean, key, base)))]
        # In a linear mean, the other columns cancel.
        sides = [(1.0, self._set(key, level)), (-1.0, self._set(key, base))]
        return [self._times(apply("*", sign, outers[j]), moves[j]) for sign, moves in sides for j in moves]

    def averages(
        self, quantities: Sequence[list[Part]], sample: Sample, weight: Series | None
    ) -> tuple[Vector, Matrix]:
        """Each quantity's weighted mean over the rows, and its gradient, in a row of the matrix."""
        params, parts = self.fit.params, [(i, part) for i, quantity in enumerate(quantities) for part in quantity]
        formulas = sharing([part.formula for _, part in parts])[0]
        lines = {formula: line for line, formula in enumerate(dict.fromkeys(formulas))}
        plan = self._plan(list(lines), sample, lambda columns: Lines.of(Estimation(sample).read(columns)))
        total, sums, *products = sample.rows.reduce(partial(_sums, plan, weight), plan.width)
        slopes = np.zeros((len(lines), len(params)))
        for index, product in zip(plan.indices.values(), products, strict=True):
            slopes[np.ix_(index.users, index.places)] += product
        values, gradients = np.zeros(len(quantities)), np.zeros((len(quantities), len(params)))
        for (i, (_, times)), formula in zip(parts, formulas, strict=True):
            line, rate = lines[formula], 1.0
            if times is not None:
                places, sizes = list(times), np.array(list(times.values()))
                rate = float(params[places] @ sizes)
                gradients[i, places] += sums[line] * sizes
            values[i] += rate * sums[line]
            gradients[i] += rate * slopes[line]
        return values / total, gradients / total

    def by_row(self, formula: Formula, cases: Sample) -> Step[tuple[Vector, Matrix]]:
        """For each case of a block, a value and a gradient. A case may lack a value."""
        plan = self._plan([formula], cases, lambda columns: Lines([cases.reader(x) for x in columns], None))
        return partial(_each, plan)

    def _added(self, columns: Mapping[int, Formula]) -> Parameter:
        """A new index of these columns, as they are in the scenario."""
        self._indices.append({k: placed for k, x in columns.items() if (placed := self.place(x)) != 0.0})
        return Parameter(len(self._indices) - 1)

    def _times(self, outer: Formula, move: Parameter) -> Part:
        """Most variables move an index by the same amount in every row, and then they all share one average."""
        inner = self._indices[move.position]
        alike = all(isinstance(x, float) for x in inner.values())
        return Part(outer, inner) if alike else Part(apply("*", outer, move))

    def _at(self, mean: Formula, key: str, value: float) -> Formula:
        wanted = self._set(key, value)
        moved = {j: apply("+", rest, wanted[j]) for j, rest in self._without(key).items()}
        return with_parameters(self.place(with_values(mean, {key: value})), moved)

    def _set_to(self, key: str, value: float) -> dict[int, Parameter]:
        """For each index that holds a variable, a new one of just those columns, with the variable at a value."""
        found = {}
        for j, held in self._holders.get(key, {}).items():
            columns = held.get(None, {}) | held.get(value, {})
            found[j] = self._added({k: with_values(x, {key: value}) for k, x in columns.items()})
        return found

    def _rest_of(self, key: str) -> dict[int, Formula]:
        """Each index that holds a variable, less those columns: by subtracting them, unless they are most of it."""
        rests: dict[int, Formula] = {}
        for j, held in self._holders.get(key, {}).items():
            own, (design, first) = {k: x for each in held.values() for k, x in each.items()}, self.fit.indices[j]
            others = {k: x for k, x in enumerate(design.columns, first) if k not in own}
            rests[j] = self._added(others) if len(own) > len(others) else apply("-", Parameter(j), self._added(own))
        return rests

    def _plan(self, formulas: Sequence[Formula], sample: Sample, read: Callable[[list[Series]], Lines]) -> _Plan:
        slopes: dict[int, dict[int, Formula]] = {}
        for i, formula in enumerate(formulas):
            for j in positions_in(formula):
                slopes.setdefault(j, {})[i] = derivative(formula, Parameter(j))
        parts, size = sharing([*formulas, *(slope for each in slopes.values() for slope in each.values())])
        indices = {
            j: _Index(list(self._indices[j]), read([as_series(x) for x in self._indices[j].values()]), list(users))
            for j, users in slopes.items()
        }
        width = size + sum(index.lines.width + 1 for index in indices.values())
        return _Plan(self.fit.params, sample, indices, parts, len(formulas), width // 4 + 4)  # few are in use at a time


def _keys(formula: Formula) -> set[str]:
    return {variable.key for variable in variables_in(formula)}


def _level_of(x: Formula, key: str) -> float | None:
    """The level of a variable whose indicator is a factor of this column."""
    if isinstance(x, Apply) and x.name == "*":
        return next((level for factor in x.arguments if (level := _level_of(factor, key)) is not None), None)
    found = indicated(x) if isinstance(x, Series) else None
    return found[1] if found and isinstance(found[0], Variable) and found[0].key == key else None


class _Index(NamedTuple):
    places: list[int]
    lines: Lines
    users: list[int]  # the formulas that use it


class _Plan(NamedTuple):
    params: Vector
    sample: Sample
    indices: dict[int, _Index]  # those in use
    parts: list[Formula]  # the formulas, and then their slopes, index by index
    formulas: int
    width: int

    def block(self, start: int, stop: int) -> tuple[Matrix, list[tuple[Matrix, Any]]]:
        """The formulas' values; and for each index, its users' slopes in it, and its columns."""
        columns = {j: index.lines.block(start, stop) for j, index in self.indices.items()}
        at: Any = {j: columns[j].T.dot(self.params[index.places]) for j, index in self.indices.items()}
        lines = np.empty((len(self.parts), stop - start))
        for line, value in zip(lines, values_at(self.parts, self.sample.places(start, stop), at), strict=True):
            line[:] = value
        ends = np.cumsum([self.formulas, *(len(index.users) for index in self.indices.values())])
        values, *slopes = np.split(lines, ends[:-1])
        return values, list(zip(slopes, columns.values(), strict=True))


def _sums(plan: _Plan, weight: Series | None, start: int, stop: int) -> tuple[Any, ...]:
    """Of the weights, of the formulas, and for each index of its slopes times its columns."""
    values, pieces = plan.block(start, stop)
    weights = np.ones(stop - start) if weight is None else weight.at(plan.sample.places(start, stop))
    products = (line_products(slopes if weight is None else slopes * weights, columns) for slopes, columns in pieces)
    return float(weights.sum()), np.dot(values, weights), *products


def _each(plan: _Plan, start: int, stop: int) -> tuple[Vector, Matrix]:
    values, pieces = plan.block(start, stop)
    gradients = np.zeros((len(plan.params), stop - start))
    for index, (slopes, columns) in zip(plan.indices.values(), pieces, strict=True):
        gradients[index.places] += slopes * columns
    return values[0], gradients.T
