"""Ranks and orders of whole columns. A missing value comes last."""

from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Integers, Vector


def stable_order(keys: Sequence[Vector]) -> Integers:
    """The rows by the first key, then by the next, and so on; ties keep their order."""
    order = _sorted(keys[-1])[0]
    for key in reversed(keys[:-1]):
        order = order.take(_sorted(key.take(order))[0])
    return order


def dense_ranks(values: Vector) -> Integers:
    """Each value's place among the distinct values, from 0."""
    if len(values) and values.max() - (low := values.min()) < 4 * len(values):
        places = np.subtract(values, low, out=np.empty(len(values), np.intp), casting="unsafe")
        if (places + low == values).all():  # for ids that count up, marking a table beats a sort
            seen = np.bincount(places) > 0
            return places if seen.all() else (np.cumsum(seen) - 1).take(places)
    order, starts = _runs(values)
    return _spread(np.arange(len(starts)), order, starts)


def average_ranks(values: Vector) -> Vector:
    """From 1, with ties averaged."""
    order, starts = _runs(values)
    return _spread((starts + np.append(starts[1:], len(order)) + 1) / 2, order, starts)


def _sorted(values: Vector) -> tuple[Integers, Vector]:
    """NumPy sorts integers four times as fast as it finds an order, so each row's number rides in the low bits.

    A number of at least 0 sorts as its bits do. A stable sort, which is quick on what is nearly in order, mends the
    few whose difference lay in those bits.
    """
    packed = np.subtract(values, np.fmin.reduce(values) if len(values) else 0, dtype=float).view(np.int64)
    low_bits = 2 ** len(values).bit_length() - 1
    packed &= 2**63 - 1 - low_bits
    packed |= np.arange(len(values))
    packed.sort()
    packed &= low_bits
    ordered = values.take(packed)
    if (ordered[1:] >= ordered[:-1]).all():
        return packed, ordered
    mended = np.argsort(ordered, kind="stable")
    return packed.take(mended), ordered.take(mended)


def _runs(values: Vector) -> tuple[Integers, Integers]:
    """The order, and where in it each distinct value starts."""
    order, ordered = _sorted(values)
    new = np.ones(len(order), dtype=bool)
    new[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    return order, np.flatnonzero(new)


def _spread(of_runs: Vector, order: Integers, starts: Integers) -> Vector:
    values = np.empty(len(order), of_runs.dtype)
    values[order] = of_runs if len(starts) == len(order) else of_runs.repeat(np.diff(starts, append=len(order)))
    return values
