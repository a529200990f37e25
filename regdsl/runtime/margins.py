"""Predictions and effects of any model, with their gradients in its parameters.

Each is a formula in linear indices, so one chain rule serves them all. An effect adds indices of its own, which hold
only the columns that its variable moves; all the effects therefore share one pass over the model's columns.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector, Where
from regdsl.columns import Series, row_count
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import Apply, Formula, Parameter, Variable, apply, values_at
from regdsl.runtime.rewriting import positions_in, sharing, variables_in, with_parameters, with_values
from regdsl.runtime.sample import Sample


class Linear(NamedTuple):
    """An index: the sum of these columns, each times the parameter at its place."""

    places: list[int]
    columns: list[Formula]


class Part(NamedTuple):
    """A formula to average, times an index whose columns are numbers. A quantity is a sum of such parts."""

    formula: Formula
    times: Linear | None = None


class Margins:
    """Builds quantities from a fit's means, and then evaluates them together."""

    def __init__(self, fit: Fit, place: Callable[[Formula], Formula]) -> None:
        """`place` gives a formula in the variables its values in the scenario."""
        self.fit, self.place = fit, place
        self.own = [Linear(list(range(first, first + len(d.columns))), list(d.columns)) for d, first in fit.indices]
        self._holders: dict[str, dict[int, dict[int, Formula]]] = {}  # by variable, index and place: its columns
        for j, index in enumerate(self.own):
            for k, x in zip(*index, strict=True):
                for key in _keys(x):
                    self._holders.setdefault(key, {}).setdefault(j, {})[k] = x
        self.indices = [Linear(places, [place(x) for x in columns]) for places, columns in self.own]
        self._moves: dict[tuple[str, object], dict[int, Any]] = {}
        self._outer = functools.cache(lambda mean, j: place(derivative(mean, Parameter(j))))

    def level(self, mean: Formula) -> list[Part]:
        return [Part(self.place(mean))]

    def slope(self, mean: Formula, variable: Variable) -> list[Part]:
        parts = [Part(self.place(derivative(mean, variable)))]
        for j, move in self._moved(variable, "slope", lambda x: derivative(x, variable)).items():
            parts.append(self._times(self._outer(mean, j), move))
        return parts

    def difference(self, mean: Formula, variable: Variable, level: float, base: float) -> list[Part]:
        outers = {j: derivative(mean, Parameter(j)) for j in self._holders.get(variable.key, ())}
        if not all(isinstance(outer, float) for outer in outers.values()) or variable.key in _keys(mean):
            return [Part(apply("-", self._at(mean, variable, level), self._at(mean, variable, base)))]
        # In a linear mean, the other columns cancel.
        sides = [(1.0, self._set(variable, level)), (-1.0, self._set(variable, base))]
        return [self._times(apply("*", sign, outers[j]), moves[j]) for sign, moves in sides for j in moves]

    def averages(
        self, quantities: Sequence[list[Part]], sample: Sample, weight: Series | None
    ) -> tuple[Vector, Matrix]:
        """Each quantity's weighted mean over the rows, and its gradient, in a row of the matrix."""
        params, parts = self.fit.params, [(i, part) for i, quantity in enumerate(quantities) for part in quantity]
        formulas = sharing([part.formula for _, part in parts])[0]
        lines = {formula: line for line, formula in enumerate(dict.fromkeys(formulas))}
        plan = self._plan(list(lines))
        total, sums, *products = sample.rows.reduce(partial(_sums, plan, sample, weight), plan.width)
        slopes = np.zeros((len(lines), len(params)))
        for (index, users), product in zip(plan.indices.values(), products, strict=True):
            slopes[np.ix_(users, index.places)] += product
        values, gradients = np.zeros(len(quantities)), np.zeros((len(quantities), len(params)))
        for (i, (_, times)), formula in zip(parts, formulas, strict=True):
            line, rate = lines[formula], 1.0
            if times is not None:
                rate = float(params[times.places] @ np.array(times.columns))
                gradients[i, times.places] += sums[line] * np.array(times.columns)
            values[i] += rate * sums[line]
            gradients[i] += rate * slopes[line]
        return values / total, gradients / total

    def by_row(self, formula: Formula) -> Callable[[Where], tuple[Vector, Matrix]]:
        """A function of some rows, which gives a value and a gradient for each."""
        return partial(_each, self._plan([formula]))

    def _times(self, outer: Formula, move: Parameter) -> Part:
        """Most variables move an index by the same amount in every row, and then they all share one average."""
        inner = self.indices[move.position]
        return Part(outer, inner) if all(isinstance(x, float) for x in inner.columns) else Part(apply("*", outer, move))

    def _set(self, variable: Variable, value: float) -> dict[int, Any]:
        values = {variable.key: value}
        return self._moved(variable, value, lambda x: 0.0 if _is_off(x, variable, value) else with_values(x, values))

    def _at(self, mean: Formula, variable: Variable, value: float) -> Formula:
        wanted = self._set(variable, value)
        moved = {j: apply("+", rest, wanted[j]) for j, rest in self._without(variable).items()}
        mean = self.place(with_values(mean, {variable.key: value}))
        return with_parameters(mean, moved)

    def _without(self, variable: Variable) -> dict[int, Formula]:
        """Each index that holds the variable, less those columns: by subtracting them, unless they are most of it."""
        if (variable.key, "without") not in self._moves:
            rests = self._moves[variable.key, "without"] = {}
            for j, held in self._holders.get(variable.key, {}).items():
                placed = dict(zip(*self.indices[j], strict=True))
                if 2 * len(held) > len(placed):
                    rests[j] = self._added({k: x for k, x in placed.items() if k not in held})
                else:
                    rests[j] = apply("-", Parameter(j), self._added({k: placed[k] for k in held}))
        return self._moves[variable.key, "without"]

    def _moved(self, variable: Variable, name: object, change: Callable[[Formula], Formula]) -> dict[int, Any]:
        """For each index that holds the variable, a new one of just those columns, changed; made once per name."""
        if (variable.key, name) not in self._moves:
            self._moves[variable.key, name] = {
                j: self._added({k: self.place(new) for k, x in held.items() if (new := change(x)) != 0.0})
                for j, held in self._holders.get(variable.key, {}).items()
            }
        return self._moves[variable.key, name]

    def _added(self, columns: dict[int, Formula]) -> Parameter:
        self.indices.append(Linear(list(columns), list(columns.values())))
        return Parameter(len(self.indices) - 1)

    def _plan(self, formulas: Sequence[Formula]) -> _Plan:
        slopes: dict[int, dict[int, Formula]] = {}
        for i, formula in enumerate(formulas):
            for j in positions_in(formula):
                slopes.setdefault(j, {})[i] = derivative(formula, Parameter(j))
        parts, size = sharing([*formulas, *(slope for each in slopes.values() for slope in each.values())])
        indices = {j: (self.indices[j], list(users)) for j, users in slopes.items()}
        width = size + sum(len(index.places) + 1 for index, _ in indices.values())
        return _Plan(self.fit.params, indices, parts, len(formulas), width // 4 + 4)  # few are in use at a time


def _keys(formula: Formula) -> set[str]:
    return {variable.key for variable in variables_in(formula)}


def _is_off(x: Formula, variable: Variable, value: float) -> bool:
    """Whether a column holds the indicator of another level, as nearly all of a category's do."""
    if not isinstance(x, Apply) or x.name not in ("*", "="):
        return False
    left, right = x.arguments
    if x.name == "*":
        return _is_off(left, variable, value) or _is_off(right, variable, value)
    return isinstance(left, Variable) and left.key == variable.key and isinstance(right, float) and right != value


class _Plan(NamedTuple):
    params: Vector
    indices: dict[int, tuple[Linear, list[int]]]  # those in use, each with the formulas that use it
    parts: list[Formula]  # the formulas, and then their slopes, index by index
    formulas: int
    width: int

    def block(self, rows: Where) -> tuple[Matrix, list[tuple[Matrix, Matrix]]]:
        """The formulas' values; and for each index, its users' slopes in it, and its columns."""
        size = row_count(rows)
        columns = {j: _lines(values_at(index.columns, rows), size) for j, (index, _) in self.indices.items()}
        at: Any = {j: np.dot(self.params[index.places], columns[j]) for j, (index, _) in self.indices.items()}
        ends = np.cumsum([self.formulas, *(len(users) for _, users in self.indices.values())])
        values, *slopes = np.split(_lines(values_at(self.parts, rows, at), size), ends[:-1])
        return values, list(zip(slopes, columns.values(), strict=True))


def _lines(values: Sequence[Any], size: int) -> Matrix:
    lines = np.empty((len(values), size))
    for line, value in zip(lines, values, strict=True):
        line[:] = value
    return lines


def _sums(plan: _Plan, sample: Sample, weight: Series | None, start: int, stop: int) -> tuple[Any, ...]:
    """Of the weights, of the formulas, and for each index of its slopes times its columns."""
    rows = sample.places(start, stop)
    values, pieces = plan.block(rows)
    weights = np.ones(stop - start) if weight is None else weight.at(rows)
    products = (np.dot(slopes if weight is None else slopes * weights, columns.T) for slopes, columns in pieces)
    return float(weights.sum()), np.dot(values, weights), *products


def _each(plan: _Plan, rows: Where) -> tuple[Vector, Matrix]:
    values, pieces = plan.block(rows)
    gradients = np.zeros((len(plan.params), values.shape[1]))
    for (index, _), (slopes, columns) in zip(plan.indices.values(), pieces, strict=True):
        gradients[index.places] += slopes * columns
    return values[0], gradients.T
