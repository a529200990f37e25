"""What a fit with omitted terms can still say.

A term is omitted because it is a combination of others in the rows used. A prediction or an effect is identified
only if it keeps to that combination: any other would rest on a coefficient that was never estimated.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Series
from regdsl.engine.compression import compress
from regdsl.runtime.fit import Estimation, Fit, Index
from regdsl.runtime.formulas import ONE, Constant, Formula, Lookup, apply, combined
from regdsl.runtime.rewriting import variables_in
from regdsl.runtime.sample import Sample

_TOLERANCE = 1e-9


class Relation(NamedTuple):
    """`weights` times the columns of an index is 0 in every row used."""

    name: str  # of the omitted term
    keys: set[str]  # of its variables
    within: Index
    weights: Vector | None  # None if it was omitted for something outside the index, such as fixed effects
    sizes: Vector  # the root mean square of each column
    unmet: Formula | None  # 0 in a row that keeps to the relation, and missing in any other; None if that is not known

    def broken_by(self, gradient: Vector) -> bool:
        """Whether a function with this gradient in the parameters depends on the omitted coefficient."""
        assert self.weights is not None
        gradient, sizes = gradient[self.within.places], np.where(self.sizes > 0, self.sizes, 1.0)
        room = 10 * _TOLERANCE * np.abs(gradient / sizes).max() * (np.abs(self.weights) @ sizes)
        return bool(abs(gradient @ self.weights) > room)


def relations(fit: Fit) -> list[Relation]:
    return [relation for index in fit.indices for relation in _relations(fit, index)] if fit.omitted else []


def unmet(found: Sequence[Relation]) -> Formula:
    return combined("+", [0.0, *(relation.unmet or 0.0 for relation in found)])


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
    sizes = np.linalg.norm(compressed.root, axis=0) / compressed.scale
    units = np.where(sizes > 0, sizes, 1.0)
    columns = compressed.root / (units * compressed.scale)
    shares = np.linalg.lstsq(columns[:, kept], columns[:, omitted], rcond=1e-15)[0]
    for k, share in zip(omitted, shares.T, strict=True):
        exact = np.linalg.norm(columns[:, k] - columns[:, kept] @ share) <= _TOLERANCE * (1 + np.abs(share).sum())
        weights = np.zeros(len(sizes))
        weights[k], weights[kept] = 1.0, np.where(np.abs(share) > 1e-13 * (1 + np.abs(share).sum()), -share, 0.0)
        keys = {variable.key for variable in variables_in(design.columns[k])}
        if exact:
            weights /= units
            off = _off_zero(_weighted(design.columns, weights), np.abs(weights) @ sizes)
            yield Relation(design.names[k], keys, index, weights, sizes, off)
        else:
            off_effects = _off_the_effects(fit, design.columns[k], [design.columns[j] for j in kept], sample)
            yield Relation(design.names[k], keys, index, None, sizes, off_effects)


def _weighted(columns: Sequence[Series], weights: Vector) -> list[Formula]:
    return [apply("*", weight, x) for weight, x in zip(weights.tolist(), columns, strict=True) if weight]


def _off_zero(parts: Sequence[Formula], usual: float) -> Formula:
    """0 where the parts add up to 0, but for rounding beside their own and their usual size; and else missing."""
    size = combined("+", [float(usual), *(apply("abs", part) for part in parts)])
    return apply("/", 0.0, apply("<=", apply("abs", combined("+", parts)), apply("*", _TOLERANCE, size)))


def _off_the_effects(fit: Fit, column: Series, kept: Sequence[Series], sample: Sample) -> Formula | None:
    """For a column that has one value in each group of a fixed effect, or else is a sum of effects and kept columns."""
    if not (ids := [term.series for term in fit.absorbed]):
        return None
    for each in ids:
        levels, first = np.unique(sample.values(each), return_index=True)
        same = apply("=", column, Lookup(each, levels, sample.values(column)[first]))
        if sample.tally(same) == sample.size:
            return apply("/", 0.0, same)
    from regdsl.engine.absorption import sweep, within
    from regdsl.engine.effects import effects_of

    sets = [effects_of(sample.rows, sample.reader(each), None) for each in ids]
    swept = sweep(sample.rows, sets, Estimation(sample).read([ONE, *kept, column]), None)
    solved, weights = within(sample.rows, swept, None), np.append(np.zeros(1 + len(kept)), 1.0)
    weights[solved.basis.kept] = -solved.coefficients
    tables = zip(ids, sets, swept.effects(weights[1:]), strict=True)
    effects = [Lookup(each, own.levels, -values) for each, own, values in tables]
    # One row may hold all that the iterations left.
    return _off_zero([*_weighted([*kept, column], weights[1:]), *effects], 10 * swept.noise[-1] / _TOLERANCE)
