"""Ranks and orders of whole columns. A missing value comes last."""

from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Integers, Vector


def dense_ranks(values: Vector) -> Integers:
    """Each value's place among the distinct values, from 0."""
    values = np.fmin(values, np.inf)  # a NaN would keep NumPy from its quickest sort
    if len(values) and (span := values.max() - (low := values.min())) < 4 * len(values):
        places = (values - low).astype(np.intp)
        if (places + low == values).all():  # for ids that count up, marking a table beats a sort
            seen = np.zeros(int(span) + 1, dtype=bool)
            seen[places] = True
            return (np.cumsum(seen) - 1)[places]
    return np.unique(values, return_inverse=True)[1]


def average_ranks(values: Vector) -> Vector:
    """From 1, with ties averaged."""
    counts = np.bincount(ranks := dense_ranks(values))
    return (np.cumsum(counts) - (counts - 1) / 2)[ranks]


def stable_order(keys: Sequence[Vector]) -> Integers:
    """The rows by the first key, then by the next, and so on; ties keep their order."""
    order = places = np.arange(len(keys[0]))
    bits = len(order).bit_length()
    for key in reversed(keys):  # with its place in its low bits no rank has a tie, so the quickest sort is stable
        order = order[np.sort(dense_ranks(key)[order] << bits | places) & (2**bits - 1)]
    return order
