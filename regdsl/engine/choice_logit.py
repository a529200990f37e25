"""The conditional logit, alone and mixed over draws or classes."""

from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Mask, Matrix, Vector
from regdsl.engine.blocks import Rows
from regdsl.engine.choice_sets import Prediction, Sets, Terms
from regdsl.engine.mixing import Classes, Conditional, Mixture, Points, mixed_terms, posterior

_SAFE_EXPONENT = 300.0


class ConditionalLogit(NamedTuple):
    sets: Sets

    @property
    def rows(self) -> Rows:
        return self.sets.rows

    @property
    def width(self) -> int:
        return self.sets.width

    def covered(self, start: int, stop: int) -> tuple[int, int]:
        return start, stop

    def terms(self, theta: Vector, weights: Vector, exact: bool, start: int, stop: int) -> Terms:
        differences, offered = self.sets.differences(start, stop)
        flat = differences.reshape(len(theta), -1)
        shares = (theta @ flat).reshape(differences.shape[1:])
        loglik = _against_the_choice(shares, offered, 0)
        weighted = differences * (shares * weights)
        means = weighted.sum(axis=1)
        hessian = (means / weights) @ means.T - weighted.reshape(flat.shape) @ flat.T if exact else None
        return Terms(float(loglik[0] @ weights), -means, hessian)

    def predict(self, theta: Vector, moved: Sets | None, allowed: Mask, start: int, stop: int) -> Prediction:
        return _averaged(self.sets, moved, allowed, theta[None, :, None], np.ones((1, 1)), start, stop)


class MixedLogit(NamedTuple):
    """Each person keeps one set of coefficients through all of their choices."""

    sets: Sets
    people: Integers  # the first set of each person, and then the number of sets
    most_sets: int  # that one person has
    mixture: Mixture

    @property
    def rows(self) -> Rows:
        return Rows(len(self.people) - 1, np.arange(len(self.people) - 1))  # a block may be a single person

    @property
    def width(self) -> int:
        k, places = self.sets.coefficients, self.sets.longest
        for_each_point = self.most_sets * (places + 2 * k) + self.mixture.width
        return (for_each_point * self.mixture.size + 4 * self.most_sets * places * k) // 4

    def covered(self, start: int, stop: int) -> tuple[int, int]:
        return int(self.people[start]), int(self.people[stop])

    def terms(self, theta: Vector, weights: Vector, exact: bool, start: int, stop: int) -> Terms:
        at = self.mixture.points(theta, start, stop)
        differences, shares, loglik = self._at(at, start, stop)
        flat = differences.reshape(len(shares), -1, differences.shape[3])
        flat_shares = shares.reshape(len(shares), -1, self.mixture.size)

        def curvature(targets: Integers, rates: Matrix, places: Integers) -> Matrix:
            means, x = differences.mT @ shares, flat[:, :, targets].reshape(-1, len(targets))
            lines = np.empty((len(targets), *means[:, :, 0].shape))
            for line, target, place in zip(lines, targets, places, strict=True):
                np.multiply(means[:, :, target], rates[:, None, place], out=line)
            lines = lines.reshape(len(targets), -1)
            total = lines.dot(lines.T)
            for kind in range(rates.shape[1]):  # with each kind up to itself
                these, those = np.flatnonzero(places == kind), np.flatnonzero(places <= kind)
                weights = (flat_shares @ (rates[:, : kind + 1] * rates[:, kind, None]).mT).reshape(len(x), -1)
                total[these[:, None], those] -= x[:, these].T @ (x[:, those] * weights[:, places[those]])
                total[those[:, None], these] = total[these[:, None], those].T
            return total

        given = Conditional(loglik, -flat.mT @ flat_shares, curvature if exact else None)
        return Terms(*mixed_terms(self.mixture, at, given, weights))

    def posterior(self, theta: Vector, start: int, stop: int) -> tuple[Points, Matrix]:
        """Each person's points, and the probability of each given the person's choices."""
        at = self.mixture.points(theta, start, stop)
        return at, posterior(at, self._at(at, start, stop)[2])[1]

    def predict(self, theta: Vector, moved: Sets | None, allowed: Mask, start: int, stop: int) -> Prediction:
        at = self.mixture.points(theta, start, stop)
        person = np.repeat(np.arange(stop - start), np.diff(self.people[start : stop + 1]))
        prior = np.broadcast_to(np.exp(at.log_prior), (stop - start, self.mixture.size))
        return _averaged(self.sets, moved, allowed, at.coefficients[person], prior[person], *self.covered(start, stop))

    def _at(self, at: Points, start: int, stop: int) -> tuple[Matrix, Matrix, Matrix]:
        """The differences and the probabilities, by person, set and place, and the log likelihood at each point."""
        differences, offered = self.sets.differences(*self.covered(start, stop))
        firsts = self.people[start : stop + 1] - self.people[start]
        own = firsts[:-1, None] + np.arange(np.diff(firsts).max())
        real = own < firsts[1:, None]
        differences = differences.T.take(own, axis=0, mode="clip")
        if offered is not None or not real.all():  # a person with fewer sets is given some that offer nothing else
            offered = real[:, :, None] & (True if offered is None else offered.T.take(own, axis=0, mode="clip"))
            offered = offered[..., None]
            differences *= offered
        people, sets, places, k = differences.shape
        shares = (differences.reshape(people, -1, k) @ at.coefficients).reshape(people, sets, places, -1)
        return differences, shares, _against_the_choice(shares, offered, 2).sum(axis=(1, 2))


class ClassLogit(MixedLogit):
    """With a few points, which are the same for everybody, it is much faster to run along the sets."""

    @property
    def width(self) -> int:
        sets, classes = self.sets, self.mixture.size
        return self.most_sets * (sets.width + classes * (sets.longest + sets.coefficients)) // 2 + self.mixture.width

    def terms(self, theta: Vector, weights: Vector, exact: bool, start: int, stop: int) -> Terms:
        at, firsts = self.mixture.points(theta, start, stop), self.people[start : stop + 1] - self.people[start]
        differences, offered = self.sets.differences(*self.covered(start, stop))
        flat = differences.reshape(len(differences), -1)
        shares = (at.coefficients[0].T @ flat).reshape(-1, *differences.shape[1:])
        loglik = np.add.reduceat(_against_the_choice(shares, offered, 1)[:, 0], firsts[:-1], axis=1).T
        means = np.einsum("kjs,cjs->cks", differences, shares)

        def curvature(c: int, of_people: Vector) -> Matrix:
            of_sets = np.repeat(of_people, np.diff(firsts))
            return (means[c] * of_sets) @ means[c].T - (flat * (shares[c] * of_sets).ravel()) @ flat.T

        slope = -np.add.reduceat(means, firsts[:-1], axis=2).T
        return Terms(*mixed_terms(self.mixture, at, Conditional(loglik, slope, curvature if exact else None), weights))


def mixed_logit(sets: Sets, people: Integers, mixture: Mixture) -> MixedLogit:
    kind = ClassLogit if isinstance(mixture, Classes) else MixedLogit
    return kind(sets, people, int(np.diff(people).max()), mixture)


def _against_the_choice(utilities: Matrix, offered: Mask | None, axis: int) -> Matrix:
    """Turns utilities, less that of the choice, into their probabilities. Gives the log probability of the choice."""
    top: Matrix | float = 0.0
    if utilities.max() > _SAFE_EXPONENT:
        top = utilities.max(axis=axis, keepdims=True, initial=0.0)
        utilities -= top
    np.exp(utilities, out=utilities)
    if offered is not None:
        utilities *= offered
    total = utilities.sum(axis=axis, keepdims=True)
    total += np.exp(-top)
    utilities *= 1 / total
    return -top - np.log(total, out=total)


def _averaged(
    sets: Sets, moved: Sets | None, allowed: Mask, coefficients: Matrix, prior: Matrix, start: int, stop: int
) -> Prediction:
    """Logit probabilities, averaged over each set's points."""
    rows, offered = (part.T for part in sets.slots(start, stop))
    utilities = sets.attributes(start, stop).T[rows] @ coefficients
    shares = np.where((offered & allowed[sets.codes(start, stop)][rows])[..., None], utilities, -np.inf)
    shares = np.exp(shares - shares.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    weighted, slopes = shares * prior[:, None], None
    if moved is not None:
        pushed = weighted * (moved.attributes(start, stop).T[rows] @ coefficients)
        slopes = pushed.sum(axis=2)[:, :, None] * np.eye(sets.longest) - pushed @ shares.mT
    return Prediction((utilities * prior[:, None]).sum(axis=2), weighted.sum(axis=2), slopes)
