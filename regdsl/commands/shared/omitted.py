"""What a fit with omitted terms can still say.

A term is omitted because it is a combination of others in the rows used. A prediction or an effect is identified
only if it keeps to that combination: any other would rest on a coefficient that was never estimated.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.engine.compression import compress
from regdsl.runtime.fit import Estimation, Fit, Index
from regdsl.runtime.formulas import Constant, Formula, apply, combined, linear
from regdsl.runtime.rewriting import variables_in

_TOLERANCE = 1e-9


class Relation(NamedTuple):
    """`weights` times the columns of an index is 0 in every row used."""

    name: str  # of the omitted term
    keys: set[str]  # of its variables
    within: Index
    weights: Vector | None  # None if it was omitted for something outside the index, such as fixed effects
    sizes: Vector  # the root mean square of each column

    def unmet(self) -> Formula:
        """0 in a row that keeps to the relation, and missing in any other: add it to a prediction."""
        if self.weights is None:
            return 0.0
        used = np.flatnonzero(self.weights).tolist()
        columns, weights = [self.within.design.columns[k] for k in used], self.weights[used]
        size = combined("+", [apply("abs", apply("*", w, x)) for w, x in zip(weights.tolist(), columns, strict=True)])
        room = apply("*", _TOLERANCE, apply("+", size, float(np.abs(weights) @ self.sizes[used])))
        return apply("/", 0.0, apply("<=", apply("abs", linear(columns, weights.tolist())), room))

    def broken_by(self, gradient: Vector) -> bool:
        """Whether a function with this gradient in the parameters depends on the omitted coefficient."""
        assert self.weights is not None
        gradient, sizes = gradient[self.within.places], np.where(self.sizes > 0, self.sizes, 1.0)
        room = 10 * _TOLERANCE * np.abs(gradient / sizes).max() * (np.abs(self.weights) @ sizes)
        return bool(abs(gradient @ self.weights) > room)


def relations(fit: Fit) -> list[Relation]:
    return [relation for index in fit.indices for relation in _relations(fit, index)] if fit.omitted else []


def unmet(found: Sequence[Relation]) -> Formula:
    return combined("+", [0.0, *(relation.unmet() for relation in found)])


def _relations(fit: Fit, index: Index) -> Iterator[Relation]:
    design, used = index.design, fit.estimation
    kept = [k for k in range(len(design.columns)) if index.first + k not in fit.omitted]
    # Stepwise puts the constant 0 in the place of a term that it leaves out, whose coefficient then really is 0.
    omitted = [
        k for k, x in enumerate(design.columns) if k not in kept and not (isinstance(x, Constant) and not x.value)
    ]
    if not omitted:
        return
    sample = used.sample.complete(variables_in(*design.columns))
    compressed = compress(sample.rows, Estimation(sample).read(design.columns))
    sizes = np.linalg.norm(compressed.root, axis=0)
    units = np.where(sizes > 0, sizes, 1.0)
    columns = compressed.root / units
    shares = np.linalg.lstsq(columns[:, kept], columns[:, omitted], rcond=1e-15)[0]
    for k, share in zip(omitted, shares.T, strict=True):
        exact = np.linalg.norm(columns[:, k] - columns[:, kept] @ share) <= _TOLERANCE * (1 + np.abs(share).sum())
        weights = np.zeros(len(sizes))
        weights[k], weights[kept] = 1.0, np.where(np.abs(share) > 1e-13 * (1 + np.abs(share).sum()), -share, 0.0)
        keys = {variable.key for variable in variables_in(design.columns[k])}
        yield Relation(design.names[k], keys, index, weights / units if exact else None, sizes / compressed.scale)
