"""An estimate is a sum over blocks of rows; this is the one place that forms such sums.

Blocks combine into fixed partitions, and those in order, so a result does not depend on who computed it.
"""

from __future__ import annotations

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from regdsl import progress
from regdsl.arrays import Integers, Matrix, Vector
from regdsl.threads import in_order

T = TypeVar("T")
Step = Callable[[int, int], T]  # computes on rows start..stop; a `partial` of a plain function, so that it pickles
Workers = Callable[[Callable[[Any], T], Sequence[Any]], Iterable[T]]  # like `map`: the results come in order

_BLOCK_CELLS = 2**18  # a block of doubles that stays in the cache
_BLOCKS_PER_PARTITION = 8
_WAKES_BLAS = 10_000  # rows from which even a dot product would start its threads

# glibc hands freed arrays back to the system, to be faulted in again, until it has once seen a larger one freed.
np.empty(30 * 2**20, np.uint8)


class Readable(Protocol):
    """A column as the engine sees it: only the rows in use, none of them missing."""

    def read(self, start: int, stop: int) -> Vector: ...


class Stored(NamedTuple):
    """An array as a Readable."""

    values: Vector

    def read(self, start: int, stop: int) -> Vector:
        return self.values[start:stop]


class Ones:
    """The constant term."""

    def read(self, start: int, stop: int) -> Vector:
        return np.ones(stop - start)

    def __reduce__(self) -> str:
        return "ONES"  # still the same object in another process


ONES = Ones()


def add(a: Any, b: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them. None stays None."""
    if isinstance(a, tuple):
        return getattr(a, "_make", tuple)(map(add, a, b))
    return None if a is None else a + b


class Rows(NamedTuple):
    """The rows 0..size that an estimate runs over."""

    size: int
    starts: Integers | None = None  # the first row of each group, where a block must not split a group
    workers: Workers[Any] | None = None  # runs the partitions, in place of this process's threads

    def reduce(self, step: Step[T], width: int, combine: Callable[[T, T], T] = add) -> T:
        """Combine `step` over all blocks. `width` is the doubles that it works on per row, which sizes the blocks.

        `combine` may write into its first argument.
        """
        if self.size * width <= _BLOCK_CELLS and self.size < _WAKES_BLAS:
            return step(0, self.size)
        cuts = self._cuts(width)
        partitions = [cuts[i : i + _BLOCKS_PER_PARTITION + 1] for i in range(0, len(cuts) - 1, _BLOCKS_PER_PARTITION)]
        work = functools.partial(_reduce_partition, step, combine)
        with one_blas_thread():
            if len(partitions) == 1:
                return work(cuts)
            with progress.task("Computing", len(partitions)) as advance:
                results = (self.workers or in_order)(work, partitions)
                return functools.reduce(combine, (advance(1) or result for result in results))

    def collect(self, step: Step[Vector], width: int) -> Vector:
        """Join what `step` gives for each block, along the last axis."""
        pieces = self.reduce(functools.partial(_in_list, step), width)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=-1)

    def _cuts(self, width: int) -> list[int]:
        # Very wide blocks outgrow the cache anyway, and matrix products need depth to run fast.
        length = max(_BLOCK_CELLS // max(width, 2), 1 if self.starts is not None else min(2048, 2**23 // width + 1))
        cuts = np.arange(0, max(self.size, 1), max(length, 1))
        if self.starts is not None:
            cuts = np.unique(self.starts[np.searchsorted(self.starts, cuts, side="right") - 1])
        return [*cuts.tolist(), self.size]


def gather(columns: Sequence[Readable], start: int, stop: int, shift: Vector | None = None) -> Matrix:
    """A new array with a line for each column, less its shift, and an entry for each row of the block."""
    block = np.empty((len(columns), stop - start))
    for j, column in enumerate(columns):
        if column is ONES:
            block[j] = 1.0 if shift is None else 1.0 - shift[j]
        elif shift is None:
            block[j] = column.read(start, stop)
        else:
            np.subtract(column.read(start, stop), shift[j], out=block[j])
    return block


class _OneBlasThread:
    """BLAS threads would change the order of its sums, and on busy cores they wait for each other at every call.

    The limit is the whole process's, so the first to enter sets it and the last to leave lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
            self._inside += 1

    def __exit__(self, *problem: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


one_blas_thread = functools.cache(_OneBlasThread)


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """The libraries that are loaded. SciPy brings one of its own, so they are looked for again once it has come."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _reduce_partition(step: Step[T], combine: Callable[[T, T], T], cuts: list[int]) -> T:
    with np.errstate(all="ignore"):  # each thread has its own setting
        return functools.reduce(combine, itertools.starmap(step, itertools.pairwise(cuts)))


def _in_list(step: Step[T], start: int, stop: int) -> list[T]:
    return [step(start, stop)]
