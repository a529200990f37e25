"""Whether one fit is a special case of another. This is judged on the data that they used, never on names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import Series
from regdsl.commands.shared.delta import Delta
from regdsl.engine.compression import compress, orthonormalise
from regdsl.engine.groups import crossed, grouping
from regdsl.engine.indicators import product
from regdsl.engine.inference import wald_statistic
from regdsl.runtime.fit import Fit, Index
from regdsl.runtime.formulas import ONE, apply
from regdsl.runtime.rewriting import sharing
from regdsl.runtime.sample import Sample


def embedding(small: Fit, large: Fit) -> Matrix | str:
    """The matrix that turns the small fit's parameters into the large one's, or why there is none."""
    sample = large.estimation.sample
    if not small.family or not large.family:
        return "it needs two least-squares fits, or two by maximum likelihood"
    if small.result("exitcode") or large.result("exitcode"):
        return "one of them has not converged"
    if not sample.same_rows(small.estimation.sample):
        return "they use different rows"
    if not _same(small.outcome, large.outcome, sample):
        return "their outcomes differ"
    if not _same(small.estimation.weight or ONE, large.estimation.weight or ONE, sample):
        return "their weights differ"
    if not all(_same(value, large.family.get(key), sample) for key, value in small.family.items()):
        return "they are different models"
    effects_kept = all(_is_absorbed(large, term.series) for term in small.absorbed)
    into = _into(large, small) if small.free < large.free and effects_kept else None
    return "neither is a special case of the other" if into is None else into


def wald_between(small: Fit, large: Fit, into: Matrix) -> float | str:
    """The Wald statistic that the large fit's parameters are as the small one allows, or why there is none."""
    if len(small.absorbed) != len(large.absorbed) or not all(_is_absorbed(small, t.series) for t in large.absorbed):
        return "the classical test would ignore the covariance that was asked for, and fixed effects have no other"
    if any(not into[j].any() for j in _outside_indices(large)):
        return "the classical test would ignore the covariance that was asked for; TEST, after the larger fit, uses it"
    wide, used = Delta(large), [j for j in range(len(large.names)) if j not in large.omitted]
    units = np.linalg.norm(wide.root[used], axis=1, keepdims=True).clip(min=1e-300)
    units[~wide.root[used].any(axis=1)] = np.inf  # a fixed parameter
    # In the coordinates of wide.middle: the way to the small fit, and the directions in which that fit can move.
    moves = np.column_stack([into @ small.params - large.params, product(into, Delta(small).root)])
    moves = np.linalg.lstsq(wide.root[used] / units, moves[used] / units)[0]
    tested = np.linalg.qr(moves[:, 1:], mode="complete")[0][:, moves.shape[1] - 1 :]
    statistic = wald_statistic(moves[:, 0] @ tested, tested.T @ wide.middle @ tested)
    if np.isnan(statistic) or tested.shape[1] != large.free - small.free:
        return "the covariance is singular, as it is with too few clusters"
    return statistic


def _same(a: Any, b: Any, sample: Sample) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(_same(x, y, sample) for x, y in zip(a, b, strict=True))
    if not (isinstance(a, Series) and isinstance(b, Series)):
        return bool(a == b)
    if a is b:
        return True
    equal, missing = sample.tally(apply("=", a, b)), sample.size - sample.complete([a]).size
    return a.levels == b.levels and equal == sample.size - missing == sample.complete([b]).size


def _is_absorbed(fit: Fit, series: Series) -> bool:
    """Whether a series is constant within the groups of one of the fit's fixed effects."""
    rows, reader = fit.estimation.rows, fit.estimation.sample.reader
    for term in fit.absorbed:
        groups, values = grouping(rows, reader(term.series)), grouping(rows, reader(series))
        if values.size <= groups.size == crossed(rows, values, groups).size:
            return True
    return False


def _into(large: Fit, small: Fit) -> Matrix | None:
    """None unless every parameter vector that the small fit allows gives indices that the large fit allows too."""
    # Parameters outside any index go by name.
    into = 1.0 * np.equal.outer(large.names, small.names)
    for index in large.indices:
        into[index.places] = 0.0
    partners = list(large.indices)
    for index in small.indices:
        # The large fit may have more indices, such as a variance's, and the order of the shared ones is the same.
        while partners and (weights := _combinations(large, partners[0], small, index)) is None:
            if len(partners) == len(large.indices):
                return None
            partners.pop(0)
        if not partners or weights is None:
            return None
        into[partners.pop(0).places, index.places] = weights
    if not all(into[:, j].any() for j in _outside_indices(small)):
        return None
    rules = _restrictions(large)
    ways = [rules @ (into @ small.params - large.params), rules @ into @ small.cov / np.fmax(small.errors, 1e-300)]
    return into if np.abs(np.column_stack(ways)).max(initial=0.0) < 1e-5 else None


def _outside_indices(fit: Fit) -> set[int]:
    places = range(len(fit.names))
    return set(places) - {j for index in fit.indices for j in places[index.places]} - set(fit.omitted)


def _combinations(large: Fit, wide: Index, small: Fit, narrow: Index) -> Matrix | None:
    """Each column of `narrow` as a combination of those of `wide`, or None if one is not."""
    own, theirs = _in_use(large, wide), _in_use(small, narrow)
    alike = sharing([*(wide.design.columns[j] for j in own), *(narrow.design.columns[j] for j in theirs)])[0]
    twins, weights = dict(zip(alike, own, strict=False)), np.zeros((len(wide.design.names), len(narrow.design.names)))
    new = []
    for j, column in zip(theirs, alike[len(own) :], strict=True):
        if column in twins:  # the same formula of the same data
            weights[twins[column], j] = 1.0
        elif not _is_absorbed(large, narrow.design.columns[j]):
            new.append(j)
    rules = _restrictions(large)[:, wide.places][:, own]
    if not (new or len(rules)):
        return weights
    lead: Sequence[Series] = [ONE] if large.absorbed else []  # fixed effects span a constant
    columns = [*lead, *(wide.design.columns[j] for j in own), *(narrow.design.columns[j] for j in new)]
    compressed, count = compress(large.estimation.rows, large.estimation.read(columns)), len(lead) + len(own)
    independent, root = orthonormalise(compressed).kept, compressed.root
    if any(j >= count for j in independent):
        return None
    units = np.linalg.norm(root[:, :count], axis=0).clip(min=1e-300)
    solution = np.linalg.lstsq(root[:, :count] / units, root[:, count:], rcond=1e-14)[0] / units[:, None]
    weights[np.ix_(own, new)] = solution[len(lead) :]
    if len(independent) < count and not lead:  # of the equal combinations, take the one that the restrictions choose
        ties = np.linalg.svd(root[:, :count] / units)[2][len(independent) :].T / units[:, None]
        weights[own] -= ties @ np.linalg.lstsq(rules @ ties, rules @ weights[own])[0]
    return weights


def _in_use(fit: Fit, index: Index) -> list[int]:
    return [j for j in range(len(index.design.columns)) if index.first + j not in fit.omitted]


def _restrictions(fit: Fit) -> Matrix:
    """A row for each direction in which the estimates have no variance, in units of their standard errors."""
    used = [j for j in range(len(fit.names)) if j not in fit.omitted]
    if not fit.absorbed and fit.free >= len(used):
        return np.zeros((0, len(fit.names)))
    # With few clusters the covariance is singular in other directions too, but its root is not.
    root = Delta(fit).root
    cov = np.nan_to_num(root @ root.T if fit.factored() else fit.cov)[np.ix_(used, used)]
    units = np.where(cov.diagonal() > 0, np.sqrt(cov.diagonal()), np.maximum(np.abs(fit.params[used]), 1.0))
    roots, vectors = np.linalg.eigh(cov / np.outer(units, units))
    return (vectors[:, roots < 1e-11] / units[:, None]).T @ np.eye(len(fit.names))[used]
