"""Sets of effects, such as one for each firm: each row's level, and how the levels of several sets meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Integers, Mask, Vector
from regdsl.engine.blends import Sparse
from regdsl.engine.blocks import Readable, Rows, Stored
from regdsl.engine.groups import Grouping
from regdsl.engine.ordering import dense_ranks
from regdsl.threads import in_order

_FEW_ROWS = 50_000  # too few to repay the start of threads


class Effects(NamedTuple):
    levels: Vector  # the sorted ids
    codes: Integers  # each row's place among them
    counts: Integers  # of each level's rows
    totals: Vector  # of their weights

    @property
    def size(self) -> int:
        return len(self.levels)


def effects_of(rows: Rows, ids: Readable, weights: Readable | None) -> Effects:
    values = ids.read(0, rows.size)
    codes = dense_ranks(values)
    counts = np.bincount(codes)
    levels = np.empty(len(counts))
    levels[codes] = values
    totals = counts.astype(float) if weights is None else np.bincount(codes, weights.read(0, rows.size))
    return Effects(levels, codes, counts, totals)


def as_grouping(effects: Effects) -> Grouping:
    """One that need not search for the ids again."""
    numbers = np.arange(effects.size)
    return Grouping(Stored(effects.codes), numbers, numbers)


def at_once(rows: Rows, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """The results of jobs that each run over all the rows."""
    return list((map if rows.size < _FEW_ROWS else in_order)(lambda job: job(), jobs))


def crosstab(a: Effects, b: Effects, weights: Readable | None, merged: bool = True) -> Sparse:
    """The weight of each pair of levels. Unless `merged`, a pair keeps an entry for each row, which saves a sort."""
    values = np.ones(len(a.codes)) if weights is None else weights.read(0, len(a.codes))
    table = scipy.sparse.coo_array((values, (a.codes.astype(np.int32), b.codes.astype(np.int32))), (a.size, b.size))
    table.has_canonical_format = not merged
    return table.tocsr()


def gram(sets: Sequence[Effects], weights: Readable | None) -> Sparse:
    """The cross products of all their indicators."""
    blocks: list[list[Sparse]] = [[None] * len(sets) for _ in sets]
    for i, a in enumerate(sets):
        blocks[i][i] = scipy.sparse.diags_array(a.totals)
        for j, b in enumerate(sets[:i]):
            blocks[i][j] = crosstab(a, b, weights)
            blocks[j][i] = blocks[i][j].T
    return scipy.sparse.block_array(blocks, format="csr")


def largest_first(sets: Sequence[Effects]) -> list[int]:
    return sorted(range(len(sets)), key=lambda j: -sets[j].size)


def singletons(sets: Sequence[Effects]) -> Mask | None:
    """The rows that are alone in a level, or come to be so as the others go; None if there are none."""
    counts = [each.counts.copy() for each in sets]
    if all(count.min() > 1 for count in counts):
        return None
    # A level's sum of row numbers names its last row, so each round touches only the levels that changed.
    numbers = np.arange(len(sets[0].codes), dtype=float)
    tallies = [(each.codes, count, np.bincount(each.codes, numbers)) for each, count in zip(sets, counts, strict=True)]
    dropped = np.zeros(len(numbers), dtype=bool)
    found = [total[count == 1] for _, count, total in tallies]
    while len(alone := np.unique(np.concatenate(found))):
        places, found = alone.astype(np.intp), []
        dropped[places] = True
        for codes, count, total in tallies:
            touched = codes[places]
            np.subtract.at(count, touched, 1)
            np.subtract.at(total, touched, alone)
            found.append(total[touched[count[touched] == 1]])
    return dropped


def level_values(effects: Effects, values: Vector) -> Vector | None:
    """The value that each level has in all its rows; None if some level has several."""
    table = np.empty(effects.size, dtype=values.dtype)
    table[effects.codes] = values
    return table if np.array_equal(table.take(effects.codes), values) else None


def nested(effects: Effects, clusters: Grouping) -> bool:
    """Whether each level lies within one cluster."""
    if isinstance(clusters.ids, Stored) and clusters.ids.values is effects.codes:
        return True
    return effects.size >= clusters.size and level_values(effects, clusters.ids.read(0, len(effects.codes))) is not None


def repeated_pair(a: Effects, b: Effects) -> Integers:
    """The rows of the first pair of levels that occurs more than once, if any does."""
    pairs = a.codes * b.size + b.codes
    ordered = np.sort(pairs)
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.flatnonzero(pairs == again[0]) if len(again) else again
