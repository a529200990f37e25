"""From the columns of a design to regressors that are well conditioned, and from their coefficients to working ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.compression import MOST_INFLATION, Basis, Compressed, orthonormalise
from regdsl.engine.coordinates import Working
from regdsl.engine.groups import Grouping
from regdsl.engine.indicators import Family
from regdsl.engine.rank import Dependence

_MOST_INFLATION = 1e9  # of a variance, beyond which even indicators must be made orthonormal


class Category(NamedTuple):
    """The indicators of a large category, which are left as they are so that their many zeros cost nothing."""

    groups: Grouping
    chosen: Integers  # the groups that have an indicator
    places: list[int]  # of those among the columns


class Conditioning(NamedTuple):
    """The working coefficients are those of the dense columns, and then those of any category."""

    basis: Basis
    means: Vector
    working: Working
    dense: list[int]  # the columns that are centred, and made orthonormal too if they are badly conditioned
    centre: Vector
    whiten: Matrix | None
    category: Category | None = None

    def without_constant(self) -> Conditioning:
        """Of the columns after the first, which is the constant. They stay centred, so an index is off by a level."""
        forth, back, units, spreads = self.working
        category = self.category and self.category._replace(places=[j - 1 for j in self.category.places])
        found = self.basis.dependences
        dependences = [Dependence(j - 1, [i - 1 for i in earlier if i], exact) for j, earlier, exact in found]
        return self._replace(
            basis=self.basis._replace(dependences=dependences),
            working=Working(forth[1:, 1:], back[1:, 1:], units[1:], spreads[1:]),
            dense=[j - 1 for j in self.dense[1:]],
            centre=self.centre[1:],
            whiten=None if self.whiten is None else self.whiten[1:, 1:],
            category=category,
        )


def conditioning(compressed: Compressed, head: Matrix, family: Family | None = None) -> Conditioning:
    """`head` is a few of the rows: unlike the mean, their median is not carried away by one outlier."""
    whole = _of_all(compressed, head)
    if family is not None:
        return _with_category(whole, compressed, head, family)
    kept, spreads = whole.basis.kept, whole.working.spreads
    if 0 < len(kept) < len(spreads):  # those that are kept may be well conditioned
        inflation = np.square(whole.basis.whiten * spreads[kept, None] * compressed.scale).sum(axis=1).max()
        if inflation < MOST_INFLATION:
            own = _of_all(compressed.take(kept)._replace(inflation=inflation), head[kept])
            return whole._replace(working=_among(whole, own.working, kept), centre=own.centre, whiten=own.whiten)
    return whole


def _of_all(compressed: Compressed, head: Matrix) -> Conditioning:
    basis, scale, count = orthonormalise(compressed), compressed.scale, compressed.root.shape[1]
    kept, constant = basis.kept, basis.constant
    # Columns that are well conditioned already are only centred, which saves a product in every pass.
    plain = compressed.inflation < math.inf and constant is not None and len(kept) == count
    centre = np.sort(head)[:, head.shape[1] // 2] if plain else basis.centre
    spreads = np.sqrt(np.square(compressed.root[1:]).sum(axis=0)) / scale
    whiten = None if plain else basis.whiten * scale
    forth = np.eye(len(kept)) if whiten is None else whiten.copy()
    if constant is not None:
        centre[constant] = 0.0
        forth[constant] -= centre @ forth
    if whiten is None:
        working = Working(forth, 2 * np.eye(count) - forth, np.where(spreads > 0, spreads, 1.0), spreads)
    else:  # the way back is the projection of each column, omitted or not, on the orthonormal ones
        to_natural = np.zeros((count, len(kept)))
        to_natural[kept] = forth
        centred = compressed.root[:, kept] - np.outer(np.eye(len(compressed.root), 1) * scale, centre)
        working = Working(to_natural, (centred @ whiten).T @ compressed.root / scale**2, np.ones(len(kept)), spreads)
    return Conditioning(basis, compressed.means, working, kept, centre, whiten)


def _among(whole: Conditioning, working: Working, places: list[int]) -> Working:
    """Other working coefficients, of the columns at these places. An omitted column is a combination of those."""
    to_natural, from_natural, _, spreads = whole.working
    forth, back = np.zeros_like(to_natural), np.zeros_like(from_natural)
    forth[places], back[:, places] = working.to_natural, working.from_natural
    omitted = sorted(set(range(len(spreads))) - set(places))
    back[:, omitted] = back @ (to_natural @ from_natural[:, omitted])
    return Working(forth, back, working.units, spreads)


def _with_category(whole: Conditioning, compressed: Compressed, head: Matrix, family: Family) -> Conditioning:
    """Only the other columns are conditioned, unless that would cost digits that matter."""
    kept = whole.basis.kept
    chosen = np.flatnonzero(np.isin(family.places, kept))
    dense = sorted(set(family.others) & set(kept))
    dense = dense or [int(family.places[chosen[0]])]  # there is always a dense part
    chosen = chosen[family.places[chosen] != dense[0]]
    places, own = family.places[chosen].tolist(), _of_all(compressed.take(dense), head[dense])
    joined = Working.joined([own.working, Working.plain(np.sqrt(whole.means[places]))])
    root = whole.basis.uncentred(whole.basis.whiten)  # of the least-squares covariance of the kept columns
    of_dense, of_indicators = (root[np.searchsorted(kept, part)] for part in (dense, places))
    root = np.vstack([own.working.from_natural @ of_dense, of_indicators])
    if (np.vecdot(root, root) * np.square(joined.units * compressed.scale)).max() > _MOST_INFLATION:
        return whole
    working, category = _among(whole, joined, dense + places), Category(family.groups, chosen, places)
    return Conditioning(whole.basis, whole.means, working, dense, own.centre, own.whiten, category)
