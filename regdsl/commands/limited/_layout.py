"""What a model is made of: a density, its equations and its ancillary parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Series
from regdsl.engine.blocks import Readable, Rows
from regdsl.engine.conditioning import Conditioning
from regdsl.engine.coordinates import Bound
from regdsl.engine.indexed import Density, IndexModel, LinearIndex
from regdsl.engine.optimiser import Objective
from regdsl.engine.regressors import Centred, Equals, Held, Regressors, WithIndicators
from regdsl.runtime.terms import Design

_FEW_CELLS = 2**20  # regressors that are read once and held, as those of a pilot are


class Source(NamedTuple):
    """Rows, and how to read some series on them."""

    rows: Rows
    read: Callable[[Sequence[Series]], list[Readable]]
    weights: Readable | None


class Equation(NamedTuple):
    design: Design
    conditioning: Conditioning
    start: Vector
    prefix: str = ""  # tells its parameters from those of the other equations
    ids: Series | None = None  # the variable of the large category, if its conditioning has one

    def at_level(self, level: float) -> Equation:
        """With a start at which the index is this constant, if it has a constant term."""
        start, basis = np.zeros(len(self.start)), self.conditioning.basis
        if basis.constant is not None:
            start[basis.kept[basis.constant]] = level
        return self._replace(start=start)

    def regressors(self, source: Source) -> Regressors:
        found, size = self.conditioning, source.rows.size
        centred = Centred(source.read([self.design.columns[j] for j in found.dense]), found.centre, found.whiten)
        dense = Held(centred.block(0, size)) if size * len(found.dense) < _FEW_CELLS else centred
        if found.category is None or self.ids is None:
            return dense
        groups = found.category.groups._replace(ids=source.read([self.ids])[0])
        return WithIndicators(dense, groups, found.category.chosen)


class Ancillary(NamedTuple):
    name: str
    start: float
    bound: Bound | None = None
    kept: str = ""  # the result that holds its estimate, if any


def scale(start: float) -> Ancillary:
    return Ancillary("sigma", start, "positive", "s")


def correlation(start: float) -> Ancillary:
    return Ancillary("rho", start, "correlation", "rho")


class Layout(NamedTuple):
    """A density and what it is called with: the data, an index for each equation, then the ancillary parameters."""

    density: Density
    data: Sequence[Series]
    equations: Sequence[Equation]
    ancillary: Sequence[Ancillary] = ()
    # In place of those, an index for each of these: the ancillary parameter whose level the first datum has, or 0.
    picked: Sequence[Vector] = ()

    def objective(self, source: Source, slopes: bool = True) -> Objective:
        """The likelihood on some rows. Without `slopes`, each equation is a constant."""
        indices, first = [], 0
        for equation in self.equations:
            last = first + (len(equation.conditioning.basis.kept) if slopes else 1)
            indices.append(LinearIndex(slice(first, last), equation.regressors(source) if slopes else None))
            first = last
        last = first + len(self.ancillary)
        lone = [LinearIndex(slice(j, j + 1)) for j in range(first, last)]
        data = source.read(self.data)
        picked = [LinearIndex(slice(first, last), Equals(data[0], levels)) for levels in self.picked]
        return IndexModel(self.density, data, indices + (picked or lone), source.rows, source.weights).objective()
