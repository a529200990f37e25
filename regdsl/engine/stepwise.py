"""Stepwise selection on AIC. It works on the compressed columns, so the data are read only once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regdsl import progress
from regdsl.arrays import Matrix
from regdsl.engine.compression import Compressed
from regdsl.engine.rank import independent
from regdsl.engine.triangles import triangle, triangle_inverse

_DEPENDENT = 1e-10
_EXACT = 1e-24  # of the outcome's sum of squares: below this, a smaller error is only rounding


class Stage(NamedTuple):
    chosen: frozenset[int]  # the terms in the model
    criterion: float  # n log(e'e/n) + 2K, which is AIC but for a constant


def stepwise(
    compressed: Compressed, size: int, columns: Sequence[list[int]], parts: Sequence[set[int]], always: frozenset[int]
) -> list[Stage]:
    """From the terms in `always`, take the best move until none helps. The outcome is the last column.

    Term t has the `columns[t]`. It enters with any of its `parts[t]` that are out, and leaves when one of them does.
    Such a move of several terms is taken only when no single term helps.
    """
    search = _Search(compressed, size, columns)
    stages = [Stage(always, search.criterion(always))]
    with progress.task("Selecting terms") as advance:
        while True:
            now = stages[-1].chosen
            entering = [frozenset({t, *parts[t]}) - now for t in range(len(columns)) if t not in now]
            leaving = [frozenset(u for u in now if u == t or t in parts[u]) for t in sorted(now - always)]
            bar = stages[-1].criterion - 1e-7
            moves = [move for move in search.moves(now, entering, leaving) if move.criterion < bar]
            best = min(moves, key=lambda move: (len(move.chosen ^ now) > 1, round(move.criterion, 7)), default=None)
            if best is None or (criterion := search.criterion(best.chosen)) >= bar:
                return stages
            stages.append(Stage(best.chosen, criterion))
            advance(1)


class _Search:
    """The widest term, often a large category, is taken out of the others once, and column 0 then stands for it."""

    def __init__(self, compressed: Compressed, size: int, columns: Sequence[list[int]]) -> None:
        sizes = np.linalg.norm(compressed.root, axis=0)
        root = compressed.root / np.where(sizes > 0, sizes, 1.0)
        self.size, self.unit = size, float(sizes[-1]) ** 2
        self.widest = max(range(len(columns)), key=lambda t: len(columns[t]))
        own, others = _independent(root, columns[self.widest]), np.delete(range(len(sizes)), columns[self.widest])
        self.rank = len(own)
        along, left = np.split(triangle(root[:, [*own, *others]])[:, self.rank :], [self.rank])
        # Each column keeps its length in row 0, since what is left of it is judged against that.
        inside = np.vstack([np.linalg.norm(along, axis=0), left])
        self.inside = np.column_stack([np.eye(len(inside), 1), inside])
        self.outside = np.pad(triangle(root[:, others]), ((0, 0), (1, 0)))
        self.columns = [(np.searchsorted(others, each) + 1).tolist() for each in columns]
        self.columns[self.widest] = [0]

    def criterion(self, chosen: frozenset[int]) -> float:
        root, kept, count = self._model(chosen)
        return self._aic(triangle(root[:, [*kept, -1]])[-1, -1] ** 2, count)

    def moves(
        self, now: frozenset[int], entering: Sequence[frozenset[int]], leaving: Sequence[frozenset[int]]
    ) -> Iterator[Stage]:
        """Each move's criterion, where possible by updating one decomposition of the present model."""
        root, kept, count = self._model(now)
        units, upper = np.linalg.qr(root[:, kept])
        left = root - units @ (units.T @ root)
        left -= units @ (units.T @ left)
        residuals = left[:, -1]
        for terms in entering:
            if self.widest in terms:
                yield Stage(now | terms, self.criterion(now | terms))
                continue
            directions, lengths, _ = np.linalg.svd(left[:, self._columns(terms)], full_matrices=False)
            directions = directions[:, lengths > _DEPENDENT]
            errors = residuals - directions @ (residuals @ directions)
            yield Stage(now | terms, self._aic(errors @ errors, count + directions.shape[1]))
        inverse, along = triangle_inverse(upper), root[:, -1] @ units
        omits = len(kept) < len(self._columns(now))  # an omitted column may take the place of one that leaves
        for terms in leaving:
            if omits or self.widest in terms:
                yield Stage(now - terms, self.criterion(now - terms))
                continue
            places = [kept.index(j) for j in self._columns(terms)]
            lost = along @ np.linalg.qr(inverse[places].T)[0]
            yield Stage(now - terms, self._aic(residuals @ residuals + lost @ lost, count - len(places)))

    def _columns(self, terms: frozenset[int]) -> list[int]:
        return sorted(j for t in terms for j in self.columns[t])

    def _model(self, chosen: frozenset[int]) -> tuple[Matrix, list[int], int]:
        """The root to work on, its independent columns that are chosen, and how many coefficients they stand for."""
        root = self.inside if self.widest in chosen else self.outside
        kept = _independent(root, self._columns(chosen))
        return root, kept, len(kept) + (self.rank - 1 if self.widest in chosen else 0)

    def _aic(self, error_share: float, count: int) -> float:
        return self.size * math.log(max(error_share, _EXACT) * self.unit / self.size) + 2 * count


def _independent(root: Matrix, columns: list[int]) -> list[int]:
    return [columns[j] for j in independent(root[:, columns], 1.0, None)[0]] if columns else []
