"""Choice data as the likelihoods read them: a row for each alternative, in runs that are the choice sets."""

import functools
import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from regdsl.arrays import Integers, Mask, Matrix, Vector
from regdsl.engine.blocks import ONES, Readable, Rows, add
from regdsl.engine.compression import Compressed, orthonormalise
from regdsl.engine.optimiser import Objective, Point
from regdsl.engine.rank import Dependence
from regdsl.engine.triangles import triangle

_LONG_SET = 30
_PILOT_SETS, _PILOT_STRETCHES = 6000, 8
_CLEARLY_INDEPENDENT = 1e-8  # the least eigenvalue of the scaled cross products, beyond any doubt from rounding


class Entry(NamedTuple):
    """A column that one coefficient multiplies in some of the utilities. Elsewhere its values may be missing."""

    coefficient: int
    values: Readable
    enters: Mask  # for each alternative


class Slots(NamedTuple):
    """The rows of a block laid out with a line for each place in a set, and a column for each set."""

    rows: Integers  # counted from the block's first row
    offered: Mask  # false where a short set has no such place


class Sets(NamedTuple):
    starts: Integers  # the first row of each set, and then the number of rows
    chosen: Integers  # the place of the choice within each set
    alternatives: Readable | None  # each row's position among the labels, from 1; None if every set has them all
    labels: int
    longest: int  # the most alternatives in a set
    coefficients: int
    entries: Sequence[Entry]

    @property
    def size(self) -> int:
        return len(self.chosen)

    @property
    def width(self) -> int:
        """The doubles that work on one set takes."""
        return 2 * self.longest * (self.coefficients + 2)

    @property
    def rows(self) -> Rows:
        """The sets. Those with very many alternatives are deep enough to make small blocks."""
        return Rows(self.size, np.arange(self.size) if self.longest > _LONG_SET else None)

    def codes(self, start: int, stop: int) -> Integers:
        """The alternative in each row of these sets, from 0."""
        if self.alternatives is None:
            return np.tile(np.arange(self.labels), stop - start)
        return self.alternatives.read(int(self.starts[start]), int(self.starts[stop])).astype(np.intp) - 1

    def attributes(self, start: int, stop: int) -> Matrix:
        """What each coefficient multiplies, in each row of these sets."""
        first, last, codes = int(self.starts[start]), int(self.starts[stop]), self.codes(start, stop)
        block = np.zeros((self.coefficients, last - first))
        for coefficient, values, enters in self.entries:
            if values is ONES:
                block[coefficient] += enters.take(codes)
            elif enters.all():
                block[coefficient] += values.read(first, last)
            else:
                block[coefficient] += np.where(enters.take(codes), values.read(first, last), 0.0)
        return block

    def slots(self, start: int, stop: int) -> Slots:
        starts = self.starts[start : stop + 1] - self.starts[start]
        rows = starts[:-1] + np.arange(self.longest)[:, None]
        offered = rows < starts[1:]
        return Slots(np.where(offered, rows, starts[:-1]), offered)

    def differences(self, start: int, stop: int) -> tuple[Matrix, Mask | None]:
        """The attributes of each alternative passed over, less those of the choice: coefficients by places by sets.

        A place that a set lacks holds zeros, and the mask, if one is needed, is false there.
        """
        starts, chosen = self.starts[start : stop + 1] - self.starts[start], self.chosen[start:stop]
        places = np.arange(self.longest - 1)[:, None]
        others, choices, offered = starts[:-1] + places + (places >= chosen), starts[:-1] + chosen, None
        if starts[-1] < self.longest * (stop - start):
            offered = others < starts[1:]
            others = np.where(offered, others, choices)
        block = self.attributes(start, stop)
        differences = block.take(others, axis=1)
        differences -= block.take(choices, axis=1)[:, None]
        return differences, offered


class Terms(NamedTuple):
    """A block's part in a likelihood, with the weights applied."""

    loglik: float
    scores: Matrix  # a line for each parameter, and a column for each set or person
    hessian: Matrix | None


class Prediction(NamedTuple):
    """For each set of a block, by the places that `Sets.slots` gives."""

    utilities: Matrix  # sets by places
    probabilities: Matrix
    slopes: Matrix | None  # [set, a, j] is the derivative of probability j in an attribute of alternative a


class ChoiceModel(Protocol):
    """Its units are the sets or the people, and `start` and `stop` count those."""

    @property
    def sets(self) -> Sets: ...

    @property
    def rows(self) -> Rows: ...

    @property
    def width(self) -> int: ...

    def covered(self, start: int, stop: int) -> tuple[int, int]:
        """The sets that these units hold."""

    def terms(self, theta: Vector, weights: Vector, exact: bool, start: int, stop: int) -> Terms:
        """The Hessian is left out unless `exact`."""

    def predict(self, theta: Vector, moved: Sets | None, allowed: Mask, start: int, stop: int) -> Prediction:
        """`moved` holds the derivatives of the attributes, and `allowed` marks the alternatives on offer.

        It must work for a complex `theta` too.
        """


def dependences(sets: Sets, restrictions: Matrix) -> list[Dependence]:
    """The coefficients that neither the choices nor the restrictions can tell from earlier ones."""
    products = sets.rows.reduce(partial(_cross_products, sets), sets.width)
    sizes = np.sqrt(products.diagonal())
    if sizes.all() and np.linalg.eigvalsh(products / np.outer(sizes, sizes))[0] > _CLEARLY_INDEPENDENT:
        return []
    root = sets.rows.reduce(partial(_triangle, sets), sets.width, _stacked)
    lengths = np.linalg.norm(restrictions / np.where(sizes > 0, sizes, 1.0), axis=1, keepdims=True)
    root = np.vstack([np.zeros(sets.coefficients), root, restrictions / np.where(lengths > 0, lengths, 1.0)])
    return orthonormalise(Compressed(root, 1.0, None, np.inf)).dependences


def scales(sets: Sets) -> Vector:
    """The typical difference within a set in what each coefficient multiplies; 1 if there is none."""
    squares = sets.rows.reduce(partial(_cross_products, sets), sets.width).diagonal()
    return np.sqrt(np.where(squares > 0, squares / (sets.starts[-1] - sets.size), 1.0))


def objective(model: ChoiceModel, weights: Readable | None, saving: int = 5) -> Objective:
    """Its pilot is the same on short stretches from all through the units, if that is `saving` times less work."""
    scores, size, pilot = partial(_scores, model, weights), model.rows.size, None
    stretch = max(1, _PILOT_SETS * size // (_PILOT_STRETCHES * model.sets.size))
    if size > saving * stretch * _PILOT_STRETCHES and stretch * model.width < 2**22:
        firsts = np.linspace(0, size - stretch, _PILOT_STRETCHES).astype(int).tolist()
        pilot = Objective(partial(_on_stretches, model, weights, firsts, stretch), scores, Rows(stretch * len(firsts)))
    return Objective(partial(_evaluate, model, weights), scores, model.rows, weights, pilot=pilot)


def _evaluate(model: ChoiceModel, weights: Readable | None, theta: Vector, exact: bool) -> Point:
    return model.rows.reduce(partial(_point, model, weights, theta, exact), model.width)


def _on_stretches(
    model: ChoiceModel, weights: Readable | None, firsts: Sequence[int], length: int, theta: Vector, exact: bool
) -> Point:
    return functools.reduce(add, (_point(model, weights, theta, exact, first, first + length) for first in firsts))


def _point(model: ChoiceModel, weights: Readable | None, theta: Vector, exact: bool, start: int, stop: int) -> Point:
    loglik, scores, hessian = model.terms(theta, _of_units(weights, start, stop), exact, start, stop)
    return Point(loglik, scores.sum(axis=1), hessian)


def _scores(model: ChoiceModel, weights: Readable | None, theta: Vector, start: int, stop: int) -> Matrix:
    """The caller sizes its blocks by the parameters alone, so they are cut again here."""
    length = max(1, 2**18 // model.width)
    cuts = itertools.pairwise([*range(start, stop, length), stop])
    return np.hstack([model.terms(theta, _of_units(weights, *cut), False, *cut).scores for cut in cuts])


def _of_units(weights: Readable | None, start: int, stop: int) -> Vector:
    return (weights or ONES).read(start, stop)


def _flat(sets: Sets, start: int, stop: int) -> Matrix:
    return sets.differences(start, stop)[0].reshape(sets.coefficients, -1)


def _cross_products(sets: Sets, start: int, stop: int) -> Matrix:
    block = _flat(sets, start, stop)
    return np.dot(block, block.T)


def _triangle(sets: Sets, start: int, stop: int) -> Matrix:
    return triangle(_flat(sets, start, stop).T)


def _stacked(a: Matrix, b: Matrix) -> Matrix:
    return triangle(np.vstack([a, b]))
