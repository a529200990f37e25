"""The nested logit with two levels. Its parameters are the coefficients, then a lambda for each branch."""

from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Mask, Matrix, Vector
from regdsl.engine.blocks import Rows
from regdsl.engine.choice_sets import Prediction, Sets, Terms


class _Tree(NamedTuple):
    """A block of sets at given parameters. The sets run along the last axis."""

    attributes: Matrix  # coefficients by places
    branch: Integers  # of each place
    member: Matrix  # branches by places: 1 where an alternative on offer is in the branch
    scales: Matrix  # what each place's utility is multiplied by within its branch
    utilities: Matrix  # so scaled
    within: Matrix  # the probability of each place, given its branch
    inclusive: Matrix  # the log of the sum of exp(utility) in each branch
    log_shares: Matrix  # of the branches


class NestedLogit(NamedTuple):
    sets: Sets
    branch_of: Integers  # for each alternative
    branches: int
    scaled: bool  # whether utilities are divided by lambda within the branch

    @property
    def rows(self) -> Rows:
        return self.sets.rows

    @property
    def width(self) -> int:
        return 2 * (self.sets.longest + self.branches) * (self.sets.coefficients + self.branches)

    def covered(self, start: int, stop: int) -> tuple[int, int]:
        return start, stop

    def terms(self, theta: Vector, weights: Vector, exact: bool, start: int, stop: int) -> Terms:
        k, each = self.sets.coefficients, np.arange(stop - start)
        tree, lambdas = self._tree(theta, np.ones(self.sets.labels, dtype=bool), start, stop), theta[k:, None]
        choice = self.sets.chosen[start:stop]
        taken, shares = tree.member[:, choice, each], np.exp(tree.log_shares)
        branch = tree.branch[choice, each]
        loglik = tree.utilities[choice, each] + (tree.log_shares - tree.inclusive)[branch, each]
        # How the log likelihood moves with each branch's weight, with its inclusive value, and with each utility.
        by_weight = taken - shares
        by_inclusive = lambdas * by_weight - taken
        through_inclusive = by_inclusive[tree.branch, each] * tree.within
        by_utility = through_inclusive.copy()
        by_utility[choice, each] += 1
        # How those three move with the parameters.
        stretched = tree.member * (-tree.utilities * tree.scales * self.scaled)
        utility = np.concatenate([tree.attributes * tree.scales, stretched])
        inclusive = np.einsum("pjs,mjs->pms", utility, tree.member * tree.within)
        weight = inclusive * lambdas
        weight[k + np.arange(self.branches), np.arange(self.branches)] += tree.inclusive
        scores = np.einsum("pjs,js->ps", utility, by_utility)
        scores[k:] += by_weight * tree.inclusive
        if not exact:
            return Terms(float(loglik @ weights), scores * weights, None)
        mean_weight = np.einsum("pms,ms->ps", weight, shares)
        hessian = _products(utility, through_inclusive * weights) - _products(inclusive, by_inclusive * weights)
        hessian += _products(mean_weight, weights) - _products(weight, shares * weights)
        crossed = np.einsum("pms,ms->pm", inclusive, by_weight * weights)
        if self.scaled:
            crossed -= np.tensordot(utility, tree.member * (by_utility * tree.scales * weights), ([1, 2], [1, 2]))
        hessian[:, k:] += crossed
        hessian[k:] += crossed.T
        return Terms(float(loglik @ weights), scores * weights, hessian)

    def predict(self, theta: Vector, moved: Sets | None, allowed: Mask, start: int, stop: int) -> Prediction:
        k, each, slopes = self.sets.coefficients, np.arange(stop - start), None
        tree, rows = self._tree(theta, allowed, start, stop), self.sets.slots(start, stop).rows
        probabilities = tree.within * np.exp(tree.log_shares)[tree.branch, each]
        if moved is not None:
            pushed = (theta[:k] @ moved.attributes(start, stop))[rows] * tree.scales
            lambdas, together = theta[k:][tree.branch], tree.branch[:, None] == tree.branch
            logs = np.eye(self.sets.longest)[:, :, None] + together * ((lambdas - 1) * tree.within)[:, None]
            logs -= (lambdas * probabilities)[:, None]
            slopes = (logs * pushed[:, None] * probabilities).transpose(2, 0, 1)
        return Prediction((theta[:k] @ self.sets.attributes(start, stop))[rows].T, probabilities.T, slopes)

    def _tree(self, theta: Vector, allowed: Mask, start: int, stop: int) -> _Tree:
        k, each = self.sets.coefficients, np.arange(stop - start)
        rows, offered = self.sets.slots(start, stop)
        codes, attributes = self.sets.codes(start, stop)[rows], self.sets.attributes(start, stop).take(rows, axis=1)
        if self.scaled:  # only differences matter then, and a large level, such as a date's, would drown them
            attributes -= attributes[:, :1].copy()
        branch, offered = self.branch_of[codes], offered & allowed[codes]
        member = (branch == np.arange(self.branches)[:, None, None]) & offered
        divisors = np.where(theta[k:].real > 0, theta[k:], np.nan) if self.scaled else np.ones(self.branches)
        scales = (1 / divisors)[branch]
        utilities = np.tensordot(theta[:k], attributes, 1) * scales
        present = member.any(axis=1)
        tops = np.where(present, np.where(member, utilities, -np.inf).max(axis=1), 0.0)
        within = np.exp(np.where(offered, utilities - tops[branch, each], -np.inf))
        totals = np.where(present, (member * within).sum(axis=1), 1.0)
        inclusive = tops + np.log(totals)
        log_shares = np.where(present, theta[k:, None] * inclusive, -np.inf)
        log_shares -= log_shares.max(axis=0)
        log_shares -= np.log(np.exp(log_shares).sum(axis=0))
        within /= totals[branch, each]
        return _Tree(attributes, branch, member.astype(float), scales, utilities, within, inclusive, log_shares)


def _products(lines: Matrix, weights: Matrix) -> Matrix:
    flat = lines.reshape(len(lines), -1)
    return (flat * weights.ravel()) @ flat.T
