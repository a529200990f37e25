"""A person's likelihood as an average over draws of the coefficients, or over latent classes.

Any model can be mixed: it only has to give a `Conditional` for some people at some values of its coefficients.
Arrays run over people first and over points, which are the draws or the classes, last.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy

from regdsl.arrays import Integers, Mask, Matrix, Vector
from regdsl.engine.blocks import ONES, Readable, gather
from regdsl.memory import require_memory

_POOL = 2**22  # the most draws that are held; people beyond those that they serve use them again
_SKIPPED = 100  # the first points of a Halton sequence move together
_MOST_UNSCRAMBLED = 7  # and so do all of them in the higher dimensions

# The total Hessian in some parameters, of which p moves coefficient targets[p] at the rate rates[:, places[p]].
# The rates are people by kinds by points, and hold the root of each point's weight.
Curvature = Callable[[Integers, Matrix, Integers], Matrix]


class Conditional(NamedTuple):
    """Each person's log likelihood at each point, with its derivatives in the coefficients."""

    loglik: Matrix  # people by points
    slope: Matrix  # people by coefficients by points
    curvature: Any  # in the form that the mixture's `second_moments` takes; None if no Hessian is wanted


class Points(NamedTuple):
    coefficients: Matrix  # people by coefficients by points
    log_prior: Matrix  # broadcasts to people by points
    sources: Matrix  # what the mixture made them from


def posterior(at: Points, loglik: Matrix) -> tuple[Vector, Matrix]:
    """Each person's log likelihood, and the probability of each point given what the person did."""
    joint = loglik + at.log_prior
    top = joint.max(axis=1, keepdims=True)
    shares = np.exp(joint - top)
    total = shares.sum(axis=1, keepdims=True)
    return (top + np.log(total))[:, 0], shares / total


def mixed_terms(
    mixture: Mixture, at: Points, given: Conditional, weights: Vector
) -> tuple[float, Matrix, Matrix | None]:
    """The log likelihood, the scores with a column for each person, and the Hessian."""
    loglik, shares = posterior(at, given.loglik)
    scores = mixture.scores(at, given.slope, shares)
    weighted, hessian = scores.T * weights, None
    if given.curvature is not None:
        hessian = mixture.second_moments(at, given.slope, given.curvature, shares * weights[:, None])
        hessian -= weighted @ scores
    return float(loglik @ weights), weighted, hessian


class RandomCoefficients(NamedTuple):
    """Parameter p adds theta[p] times a source to a coefficient. The sources are 1, each trait, then each draw."""

    coefficients: int
    targets: Integers  # for each parameter, its coefficient
    sources: Integers  # and its source
    exponentiated: Mask  # the coefficients that are exp of that sum
    traits: Sequence[Readable]  # a value for each person
    draws: Matrix  # people by dimensions by points

    @property
    def size(self) -> int:
        return int(self.draws.shape[2])

    @property
    def width(self) -> int:
        return 3 * (1 + len(self.traits) + self.draws.shape[1]) + 2 * len(self.targets)

    def loadings(self, theta: Vector) -> Matrix:
        """Coefficients by sources."""
        table = np.zeros((self.coefficients, 1 + len(self.traits) + self.draws.shape[1]), dtype=theta.dtype)
        np.add.at(table, (self.targets, self.sources), theta)
        return table

    def points(self, theta: Vector, start: int, stop: int) -> Points:
        first_draw = 1 + len(self.traits)
        sources = np.empty((stop - start, first_draw + self.draws.shape[1], self.size))
        sources[:, 0] = 1.0
        sources[:, 1:first_draw] = gather(self.traits, start, stop).T[:, :, None]
        sources[:, first_draw:] = self.draws.take(np.arange(start, stop), axis=0, mode="wrap")
        coefficients = self.loadings(theta) @ sources
        for k in np.flatnonzero(self.exponentiated).tolist():
            np.exp(coefficients[:, k], out=coefficients[:, k])
        return Points(coefficients, np.full((1, 1), -np.log(self.size)), sources)

    def scores(self, at: Points, slope: Matrix, posterior: Matrix) -> Matrix:
        weighted = slope * posterior[:, None]
        weighted[:, self.exponentiated] *= at.coefficients[:, self.exponentiated]
        return (weighted @ at.sources.mT)[:, self.targets, self.sources]

    def second_moments(self, at: Points, slope: Matrix, curvature: Curvature, shares: Matrix) -> Matrix:
        # Parameters of one kind move their coefficients at the same rate: that of their source, or of its exp.
        kinds = self.sources + at.sources.shape[1] * (1 + self.targets) * self.exponentiated[self.targets]
        _, firsts, places = np.unique(kinds, return_index=True, return_inverse=True)
        rates, bent = at.sources[:, self.sources[firsts]], self.exponentiated[self.targets[firsts]]
        rates *= np.sqrt(shares)[:, None]
        rates[:, bent] *= at.coefficients[:, self.targets[firsts][bent]]
        lines = slope[:, self.targets] * rates[:, places]
        total = curvature(self.targets, rates, places) + (lines @ lines.mT).sum(axis=0)
        for k in np.flatnonzero(self.exponentiated).tolist():  # the curvature of exp itself
            own = np.flatnonzero(self.targets == k)
            pull = lines[:, own] * np.sqrt(shares)[:, None]
            total[np.ix_(own, own)] += (pull @ at.sources[:, self.sources[own]].mT).sum(axis=0)
        return total


class Classes(NamedTuple):
    """The parameters are a block of coefficients for each class, then a logit of membership for all but the last."""

    coefficients: int
    size: int
    traits: Sequence[Readable]  # of that logit, which also has a constant

    @property
    def width(self) -> int:
        return 2 * self.size * (self.coefficients + len(self.traits) + 1)

    def points(self, theta: Vector, start: int, stop: int) -> Points:
        own, membership = np.split(theta, [self.size * self.coefficients])
        traits, index = gather([ONES, *self.traits], start, stop).T, np.zeros((stop - start, self.size), theta.dtype)
        index[:, :-1] = traits @ membership.reshape(self.size - 1, -1).T
        index -= index.max(axis=1, keepdims=True)
        index -= np.log(np.exp(index).sum(axis=1, keepdims=True))
        coefficients = np.broadcast_to(own.reshape(self.size, -1).T, (stop - start, self.coefficients, self.size))
        return Points(coefficients, index, traits)

    def scores(self, at: Points, slope: Matrix, posterior: Matrix) -> Matrix:
        membership = (posterior - np.exp(at.log_prior))[:, :-1, None] * at.sources[:, None]
        return np.hstack([part.reshape(len(slope), -1) for part in ((slope * posterior[:, None]).mT, membership)])

    def second_moments(
        self, at: Points, slope: Matrix, curvature: Callable[[int, Vector], Matrix], shares: Matrix
    ) -> Matrix:
        """`curvature` gives the Hessian of one class, with these weights on the people."""
        people, classes, k, prior = len(shares), self.size, self.coefficients, np.exp(at.log_prior)
        moves = (np.eye(classes) - prior[:, None])[:, :, :-1, None] * at.sources[:, None, None]
        moves = moves.reshape(people, classes, -1)
        scores = np.zeros((people, classes, classes * k + moves.shape[2]))  # of each class, were it the person's own
        scores[:, :, classes * k :] = moves
        total = np.zeros((scores.shape[2],) * 2)
        for c in range(classes):
            own = slice(c * k, (c + 1) * k)
            scores[:, c, own] = slope[:, :, c]
            total[own, own] = curvature(c, shares[:, c])
        total[classes * k :, classes * k :] -= _weighted_products(moves, prior * shares.sum(axis=1, keepdims=True))
        return total + _weighted_products(scores, shares)

    def reordering(self, order: Sequence[int]) -> Matrix:
        """The linear map from the parameters to those of the same classes in another order."""
        shuffle, k = np.eye(self.size)[list(order)], self.size * self.coefficients
        membership = np.kron((shuffle - shuffle[-1])[:-1, :-1], np.eye(1 + len(self.traits)))
        whole = np.zeros((k + len(membership),) * 2)
        whole[:k, :k], whole[k:, k:] = np.kron(shuffle, np.eye(self.coefficients)), membership
        return whole


# Both have `size` points for each person, and work on `width` doubles for each point. Their `scores` are people by
# parameters: the posterior mean of those at the points. Their `second_moments` are the total of H + ss' over people
# and points, each weighted by its share.
Mixture: TypeAlias = RandomCoefficients | Classes


def _weighted_products(lines: Matrix, weights: Matrix) -> Matrix:
    flat = lines.reshape(weights.size, -1)
    return (flat.T * weights.ravel()) @ flat


def draws(laws: Sequence[str], people: int, points: int, random: np.random.Generator | None) -> Matrix:
    """Standard "normal" draws, or "uniform" or "triangular" ones on (-1, 1). With no generator, Halton's."""
    people = max(1, min(people, _POOL // max(points * len(laws), 1)))
    require_memory(3.0 * people * points * len(laws), "the draws", "use a smaller Pts")
    if random is None and laws:
        sequence = scipy.stats.qmc.Halton(len(laws), scramble=len(laws) > _MOST_UNSCRAMBLED, rng=0)
        uniform = sequence.fast_forward(_SKIPPED).random(people * points)
    else:
        uniform = np.empty((people * points, 0)) if random is None else random.random((people * points, len(laws)))
    made = np.empty((people, len(laws), points))
    for dimension, law in enumerate(laws):
        made[:, dimension] = _QUANTILES[law](uniform[:, dimension].reshape(people, points))
    return made


_QUANTILES = {
    "normal": lambda u: scipy.special.ndtri(np.maximum(u, 2.0**-53)),
    "uniform": lambda u: 2 * u - 1,
    "triangular": lambda u: np.copysign(1 - np.sqrt(1 - np.abs(2 * u - 1)), u - 0.5),
}
