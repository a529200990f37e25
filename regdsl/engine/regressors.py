"""What an index's coefficients multiply, a block of rows at a time, and the sums that likelihoods make of it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.blocks import Readable, gather
from regdsl.engine.groups import Grouping
from regdsl.engine.jets import Numbers

_MANY_LINES = 24  # from which one sparse product beats a count for each
_DEEP = 10_000  # cells of a block, below which the calls cost more than the arithmetic


class Coded(NamedTuple):
    """A block of indicators, as the one line that is 1 in each row; `size` stands for none."""

    codes: Integers
    size: int


class Stacked(NamedTuple):
    """A block of some ordinary lines, and then some indicators."""

    dense: Matrix
    coded: Coded


Block: TypeAlias = "Matrix | Coded | Stacked | None"  # a line for each coefficient; None is one line of ones


class Regressors(Protocol):
    def block(self, start: int, stop: int) -> Block: ...


class Centred(NamedTuple):
    """Columns less their centres, and made orthonormal too if they are badly conditioned."""

    columns: Sequence[Readable]
    centre: Vector
    whiten: Matrix | None

    def block(self, start: int, stop: int) -> Matrix:
        block = gather(self.columns, start, stop, self.centre)
        return block if self.whiten is None else np.dot(self.whiten.T, block)


class Held(NamedTuple):
    """Regressors that are few enough to be read only once."""

    lines: Matrix

    def block(self, start: int, stop: int) -> Matrix:
        return self.lines[:, start:stop]


class Equals(NamedTuple):
    """A line for each of a few values of a column."""

    column: Readable
    levels: Vector

    def block(self, start: int, stop: int) -> Matrix:
        return np.equal(self.levels[:, None], self.column.read(start, stop)).astype(float)


class WithIndicators(NamedTuple):
    """Some columns, and then a line for each of the chosen levels of a large category."""

    dense: Centred | Held
    groups: Grouping
    chosen: Integers

    def block(self, start: int, stop: int) -> Stacked:
        lines = np.full(self.groups.size, len(self.chosen))
        lines[self.chosen] = np.arange(len(self.chosen))
        coded = Coded(lines.take(self.groups.codes(start, stop)), len(self.chosen))
        return Stacked(self.dense.block(start, stop), coded)


def dense_lines(regressors: Regressors | None, count: int) -> int:
    """How many of these `count` regressors a block holds in full."""
    return count - len(regressors.chosen) if isinstance(regressors, WithIndicators) else count


def index_of(block: Block, coefficients: Matrix) -> Numbers:
    """The lines times their coefficients, which may be a vector or a row for each of several indices."""
    if isinstance(block, Stacked):
        dense, coded = np.split(coefficients, [len(block.dense)], axis=-1)
        return index_of(block.dense, dense) + index_of(block.coded, coded)
    if isinstance(block, Coded):
        return np.insert(coefficients, block.size, 0.0, axis=-1).take(block.codes, axis=-1)
    return coefficients[0] if block is None else coefficients.dot(block)


def scaled(block: Block, factor: Numbers) -> Numbers:
    """Each line times a factor, in full."""
    if isinstance(block, Stacked):
        return np.vstack([scaled(part, factor) for part in block])
    if isinstance(block, Coded):
        block = np.arange(block.size)[:, None] == block.codes
    return factor if block is None else block * factor


def summed(block: Block, factor: Vector) -> Numbers:
    """The sum over the rows of each line times a factor."""
    if isinstance(block, Stacked):
        return np.concatenate([summed(part, factor) for part in block])
    if isinstance(block, Coded):
        return np.bincount(block.codes, factor, block.size + 1)[:-1]
    return factor.sum(keepdims=True) if block is None else block.dot(factor)


def products(left: Block, right: Block, factor: Vector) -> Matrix:
    """The sum over the rows of each line of one block, times each line of the other, times a factor."""
    if left is None:
        return summed(right, factor)[None]
    if right is None:
        return summed(left, factor)[:, None]
    if isinstance(left, Stacked):
        return np.vstack([products(part, right, factor) for part in left])
    if isinstance(right, Stacked):
        return np.hstack([products(left, part, factor) for part in right])
    if isinstance(left, Coded) and isinstance(right, Coded):
        pairs = Coded(left.codes * (right.size + 1) + right.codes, (left.size + 1) * (right.size + 1))
        return summed(pairs, factor).reshape(left.size + 1, -1)[:-1, :-1]
    if isinstance(left, Coded):
        return products(right, left, factor).T
    if isinstance(right, Coded) and len(left) >= _MANY_LINES:
        members = scipy.sparse.csc_array(
            (factor, right.codes, np.arange(len(factor) + 1)), (right.size + 1, len(factor))
        )
        return (members @ left.T)[:-1].T
    if isinstance(right, Coded):
        return np.array([summed(right, line * factor) for line in left]).reshape(len(left), right.size)
    if left is right and left.size > _DEEP and factor.max() <= 0:  # a symmetric product is half the work
        half = left * np.sqrt(-factor)
        return -half.dot(half.T)
    return (left * factor).dot(right.T)
