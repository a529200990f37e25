"""A user's function of parameters, with its exact derivatives, over blocks of rows.

Each sum that is linear in the parameters becomes one index, however it was written. The function is differentiated
in its few indices, and matrix products do the rest, so twenty regressors cost no more formulas than one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Series
from regdsl.engine.blocks import Readable, gather
from regdsl.engine.optimiser import Point
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import ONE, Apply, Formula, Parameter, apply, as_series, values_at
from regdsl.runtime.rewriting import sharing
from regdsl.runtime.sample import Sample


class _Term(NamedTuple):
    position: int
    sign: float
    column: Formula


class _Sum(NamedTuple):
    """Parameters times data, and what is left over."""

    terms: tuple[_Term, ...]
    offset: Formula = 0.0


class Indexed:
    """A formula in indices, where Parameter(m) is index m. `inputs` are its largest parts that hold no parameter."""

    def __init__(self, whole: Formula) -> None:
        self.indices: dict[tuple[_Term, ...], Parameter] = {}
        self._sums: dict[int, _Sum | None] = {}
        self._done: dict[int, Formula] = {}
        self._inputs: dict[Series, None] = {}
        self.formula = self._rewritten(whole)
        self.inputs = list(self._inputs)

    def _as_sum(self, part: Formula) -> _Sum | None:
        """None if the part is not linear in the parameters, or is better left as a function of an index."""
        if isinstance(part, Parameter):
            return _Sum((_Term(part.position, 1.0, ONE),))
        if not isinstance(part, Apply):
            return _Sum((), part)
        if id(part) not in self._sums:
            sides = [self._as_sum(argument) for argument in part.arguments]
            self._sums[id(part)] = None if None in sides else _joined(part, sides)  # type: ignore[arg-type]
        return self._sums[id(part)]

    def _rewritten(self, part: Formula) -> Formula:
        if isinstance(part, float):
            return part
        if id(part) not in self._done:
            found = self._as_sum(part)
            if found is not None and not found.terms:
                self._inputs[part] = None
                self._done[id(part)] = part
            elif found is not None and (len(found.terms) > 1 or isinstance(part, Parameter)):
                self._done[id(part)] = self._index(found)
            else:
                assert isinstance(part, Apply)
                arguments = [self._rewritten(argument) for argument in part.arguments]
                stable = _logarithm(arguments[0]) if part.name == "log" else None
                self._done[id(part)] = apply(part.name, *arguments) if stable is None else stable
        return self._done[id(part)]

    def _index(self, found: _Sum) -> Formula:
        sign = found.terms[0].sign  # so that m and y - m are the same index
        terms = tuple(term._replace(sign=term.sign * sign) for term in found.terms)
        parts = [found.offset, *(term.column for term in terms if term.column is not ONE)]
        self._inputs.update({part: None for part in parts if isinstance(part, Series)})
        index = self.indices.setdefault(terms, Parameter(len(self.indices)))
        return index if found.offset == 0.0 and sign > 0 else apply("+" if sign > 0 else "-", found.offset, index)


def _joined(part: Apply, sides: Sequence[_Sum]) -> _Sum | None:
    if not any(side.terms for side in sides):
        return _Sum((), part)
    if part.name in ("+", "-", "_negate"):
        a, b = (_Sum(()), *sides)[-2:]
        operator = "+" if part.name == "+" else "-"
        later = b.terms if operator == "+" else tuple(term._replace(sign=-term.sign) for term in b.terms)
        if b.offset == 0.0 or (a.offset == 0.0 and operator == "+"):
            return _Sum(a.terms + later, a.offset if b.offset == 0.0 else b.offset)
        return _Sum(a.terms + later, apply(operator, a.offset, b.offset))
    if part.name in ("*", "/"):
        a, b = sides if sides[0].terms or part.name == "/" else sides[::-1]
        if len(a.terms) == 1 and a.offset == 0.0 and not b.terms:
            term = a.terms[0]
            plain = term.column is ONE and part.name == "*"
            return _Sum((term._replace(column=b.offset if plain else apply(part.name, term.column, b.offset)),))
    return None


def _logarithm(part: Formula) -> Formula | None:
    """The logarithm of a density or a probability, in a form that neither underflows nor cancels in the tails."""
    match part:
        case Apply(name="phi" | "lgp"):
            return apply("log", part)
        case Apply(name="exp", arguments=[z]):
            return z
        case Apply(name="n01", arguments=[z]):
            return formula("-(z^2 + Log(2*Pi))/2", z=z)
        case Apply(name="-", arguments=[1.0, Apply(name="phi" | "lgp" as name, arguments=[z])]):
            return apply("log", apply(name, apply("_negate", z)))
        case Apply(
            name="+", arguments=[1.0, Apply(name="exp", arguments=[z])] | [Apply(name="exp", arguments=[z]), 1.0]
        ):
            return formula("-Log(Lgp(-z))", z=z)
        case Apply(name="*" | "/", arguments=factors):  # one factor is positive, so the other decides the sign
            logs = [_logarithm(factor) for factor in factors]
            if logs != [None, None]:
                both = [apply("log", factor) if log is None else log for factor, log in zip(factors, logs, strict=True)]
                return apply("+" if part.name == "*" else "-", *both)
    return None


class UserFunction:
    """The function on a sample. With `curved` it has second derivatives too."""

    def __init__(self, indexed: Indexed, count: int, sample: Sample, weights: Readable | None, curved: bool) -> None:
        self.sample, self.weights = sample, weights
        terms = [term for index in indexed.indices for term in index]
        self.loadings = np.zeros((len(terms), count))  # from the parameters to the coefficient of each term
        self.loadings[np.arange(len(terms)), [term.position for term in terms]] = [term.sign for term in terms]
        ends = np.cumsum([len(index) for index in indexed.indices]).tolist()
        self.places = [slice(end - len(index), end) for index, end in zip(indexed.indices, ends, strict=True)]
        self.columns = [  # none for an index that is just a parameter
            [sample.reader(as_series(term.column)) for term in index] if len(index) > 1 else []
            for index in indexed.indices
        ]
        indices = list(indexed.indices.values())
        slopes = [derivative(indexed.formula, index) for index in indices]
        curves = {
            (m, k): curve
            for m, slope in enumerate(slopes if curved else ())
            for k in range(m + 1)
            if (curve := derivative(slope, indices[k])) != 0.0
        }
        self.pairs = list(curves)
        self.formulas, parts = sharing([indexed.formula, *slopes, *curves.values()])
        self.width = len(terms) + parts  # the doubles that a row needs

    def linearised(self, params: Vector, start: int, stop: int) -> Matrix:
        """Each row's derivatives, a line for each parameter, and last its value. None of them is weighted."""
        designs, (value, *slopes) = self._block(params, start, stop, curved=False)
        lines = np.empty((len(self.loadings) + 1, stop - start))
        for place, design, slope in zip(self.places, designs, slopes, strict=True):
            np.multiply(design, slope, out=lines[place])
        lines[-1] = value
        if np.array_equal(self.loadings, np.eye(len(params))):  # each term has its own parameter, as is usual
            return lines
        return np.vstack([np.dot(self.loadings.T, lines[:-1]), lines[-1]])

    def scores(self, params: Vector, start: int, stop: int) -> Matrix:
        lines = self.linearised(params, start, stop)[:-1]
        return lines if self.weights is None else lines * self.weights.read(start, stop)

    def point(self, params: Vector, curved: bool, start: int, stop: int) -> Point:
        """The weighted sum over a block, with its gradient and perhaps its Hessian."""
        designs, values = self._block(params, start, stop, curved)
        weights = None if self.weights is None else self.weights.read(start, stop)
        lines: Iterator[Vector] = (
            np.broadcast_to(line if weights is None else line * weights, stop - start) for line in values
        )
        total = float(next(lines).sum())
        gradient = np.concatenate([_sums(design, next(lines)[None])[:, 0] for design in designs]) @ self.loadings
        if not curved:
            return Point(total, gradient)
        hessian = np.zeros((len(self.loadings), len(self.loadings)))
        for (m, k), curve in zip(self.pairs, lines, strict=True):
            block = _sums(designs[m], designs[k] * curve[None])
            hessian[self.places[m], self.places[k]], hessian[self.places[k], self.places[m]] = block, block.T
        return Point(total, gradient, self.loadings.T @ hessian @ self.loadings)

    def _block(self, params: Vector, start: int, stop: int, curved: bool) -> tuple[list[Any], list[Any]]:
        """Each index's columns, or 1.0, and the values of the formulas."""
        coefficients = self.loadings @ params
        designs = [gather(columns, start, stop) if columns else 1.0 for columns in self.columns]
        indices = [
            float(coefficients[place.start]) if isinstance(design, float) else np.dot(coefficients[place], design)
            for place, design in zip(self.places, designs, strict=True)
        ]
        formulas = self.formulas if curved else self.formulas[: 1 + len(designs)]
        return designs, values_at(formulas, self.sample.places(start, stop), indices)


def _sums(design: Matrix | float, lines: Matrix) -> Matrix:
    """The sum over rows of each of an index's columns times each line."""
    sums: Matrix = lines.sum(axis=1)[None] if isinstance(design, float) else np.dot(design, lines.T)
    return sums
