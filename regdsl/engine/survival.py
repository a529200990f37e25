"""Spells in the order of their ends: Cox's partial likelihood, and the Kaplan-Meier survivor function."""

from __future__ import annotations

import itertools
import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Integers, Matrix, Vector
from regdsl.engine.blocks import Rows
from regdsl.engine.optimiser import Objective, Point
from regdsl.engine.ordering import stable_order
from regdsl.engine.regressors import Block, Regressors, Stacked, dense_lines, index_of, products, scaled, summed
from regdsl.memory import require_memory

_RUN = np.triu(np.ones((16, 16)))


class Spells(NamedTuple):
    """From the longest to the shortest, so that those at risk at any time come first."""

    order: Integers
    weights: Vector
    events: Vector  # the weight of a spell that is completed, and otherwise 0
    ends: Integers  # for each time at which some are completed, the last spell of that length
    times: Vector  # those times
    deaths: Vector  # and the weight of the spells that are completed then


def spells(time: Vector, done: Vector, weights: Vector | None) -> Spells:
    order = stable_order([-time])
    time, weights = time.take(order), np.ones(len(time)) if weights is None else weights.take(order)
    events, lasts = done.take(order) * weights, np.flatnonzero(np.append(time[1:] != time[:-1], True))
    deaths = events if len(lasts) == len(time) else np.add.reduceat(events, np.append(0, lasts[:-1] + 1))
    ends = lasts.take(some := np.flatnonzero(deaths > 0))
    return Spells(order, weights, events, ends, time.take(ends), deaths.take(some))


class Survivor(NamedTuple):
    """At each time when a spell is completed, rising."""

    times: Vector
    at_risk: Vector
    deaths: Vector
    share: Vector
    error: Vector  # Greenwood's


def kaplan_meier(found: Spells) -> Survivor:
    at_risk, deaths = np.cumsum(found.weights)[found.ends][::-1], found.deaths[::-1]
    left = np.where(at_risk - deaths > 1e-12 * at_risk, at_risk - deaths, 0.0)
    share = np.cumprod(left / at_risk)
    with np.errstate(all="ignore"):  # the error is not defined once nobody is left
        return Survivor(found.times[::-1], at_risk, deaths, share, share * np.sqrt(np.cumsum(deaths / at_risk / left)))


class Risks(NamedTuple):
    """What some coefficients come to, in the spells' order."""

    risk: Vector  # each spell's weight times exp(b'x)
    totals: Vector  # of the risk of all who are at risk, at each event time
    hazard: Vector  # Breslow's estimate of the baseline hazard that each spell has come through
    loglik: float


def risks_of(found: Spells, index: Vector) -> Risks:
    risk = np.exp(index) * found.weights
    totals = np.cumsum(risk).take(found.ends)
    loglik = index @ found.events - found.deaths @ np.log(totals)
    return Risks(risk, totals, _since(found, found.deaths / totals), float(loglik))


def _since(found: Spells, values: Vector) -> Vector:
    """For each spell, the total of a value over the event times at which it was at risk."""
    jumps = np.zeros(len(found.order))
    jumps[found.ends] = values
    return np.cumsum(jumps[::-1])[::-1]


class _Sums(NamedTuple):
    """A block's part in the derivatives, and what it needs to be joined to the blocks beside it."""

    gradient: Vector
    hessian: Matrix  # it has yet to be made symmetric
    risk: Vector  # the sum of risk times x, which is in the risk sets of all later blocks
    pull: Vector  # what multiplies that sum over all earlier blocks

    def joined(self, later: _Sums) -> _Sums:
        hessian = self.hessian + later.hessian + np.outer(later.pull, self.risk)
        return _Sums(self.gradient + later.gradient, hessian, self.risk + later.risk, self.pull + later.pull)


class Cox:
    """Breslow's treatment of ties. In the spells' order, a sum over a risk set is a running sum."""

    def __init__(self, found: Spells, regressors: Regressors, ordered: Regressors) -> None:
        """The regressors are given in the rows' own order, which is quick to read, and in that of the spells."""
        self.spells, self.regressors, self.ordered, self.rows = found, regressors, ordered, Rows(len(found.order))
        self.ranks = np.empty_like(found.order)
        self.ranks[found.order] = np.arange(self.rows.size)
        self._tables: tuple[Vector, Risks, Matrix, Matrix] | None = None
        self._lock = threading.Lock()

    def objective(self) -> Objective:
        return Objective(self.evaluate, self.scores, self.rows)

    def null_loglik(self) -> float:
        return -float((self.spells.deaths * np.log(np.cumsum(self.spells.weights).take(self.spells.ends))).sum())

    def evaluate(self, params: Vector, exact: bool) -> Point:
        risks = self._risks(params)
        residuals = self.spells.events - risks.risk * risks.hazard
        if not exact:
            step = partial(self._gradient, residuals.take(self.ranks))
            return Point(risks.loglik, self.rows.reduce(step, dense_lines(self.regressors, len(params))))
        # In this unit the squares overflow, which fails the step, before any can underflow, which would pass unseen.
        unit = np.sqrt(risks.totals[[0, -1]]).prod()
        reach = _since(self.spells, self.spells.deaths * (unit / risks.totals) ** 2)
        pulls = risks.risk / unit * reach * (2 / unit)
        sums = self.rows.reduce(partial(self._sums, risks, residuals, pulls), 2 * len(params), _Sums.joined)
        return Point(risks.loglik, sums.gradient, (sums.hessian + sums.hessian.T) / 2)

    def scores(self, params: Vector, start: int, stop: int) -> Matrix:
        """Each row's share of the gradient, which allows for its being in the others' risk sets."""
        with self._lock:
            if self._tables is None or not np.array_equal(self._tables[0], params):
                self._tables = self._tabulated(params)
        _, risks, means, drift = self._tables
        x, places = scaled(self.regressors.block(start, stop), 1.0), self.ranks[start:stop]
        times = np.searchsorted(self.spells.ends, places)
        expected = risks.risk[places] * (x * risks.hazard[places] - drift[:, times])
        scores: Matrix = self.spells.events[places] * (x - means[:, times]) - expected
        return scores

    def _risks(self, params: Vector) -> Risks:
        index = self.rows.collect(partial(self._index, params), dense_lines(self.regressors, len(params)))
        return risks_of(self.spells, index.take(self.spells.order))

    def _index(self, params: Vector, start: int, stop: int) -> Vector:
        return index_of(self.regressors.block(start, stop), params)

    def _gradient(self, residuals: Vector, start: int, stop: int) -> Vector:
        return summed(self.regressors.block(start, stop), residuals[start:stop])

    def _sums(self, risks: Risks, residuals: Vector, pulls: Vector, start: int, stop: int) -> _Sums:
        """Two spells meet in every risk set that holds the shorter, so its pull is the weight of the pair.

        So a spell meets all the longer ones through their running sum, and x need only be multiplied by that.
        """
        x, risk, pull = self.ordered.block(start, stop), risks.risk[start:stop], pulls[start:stop]
        hessian = np.hstack([products(x, running, pull) for running in _running_sums(x, risk)])
        hessian += products(x, x, -risk * (risks.hazard[start:stop] + pull / 2))
        return _Sums(summed(x, residuals[start:stop]), hessian, summed(x, risk), summed(x, pull))

    def _tabulated(self, params: Vector) -> tuple[Vector, Risks, Matrix, Matrix]:
        """The mean of x in each risk set, and its sum over the hazard, with a last column for spells in none."""
        found, risks, length = self.spells, self._risks(params), 2**20 // len(params)
        require_memory(4 * len(params) * len(found.ends), "this covariance")
        means, before = np.zeros((len(params), len(found.ends) + 1)), np.zeros((len(params), 1))
        for start in range(0, self.rows.size, length):
            stop = min(start + length, self.rows.size)
            running = before + np.vstack(_running_sums(self.ordered.block(start, stop), risks.risk[start:stop]))
            times, before = slice(*np.searchsorted(found.ends, [start, stop])), running[:, -1:]
            means[:, times] = running[:, found.ends[times] - start] / risks.totals[times]
        steps = means * np.append(found.deaths / risks.totals, 0.0)
        return params.copy(), risks, means, np.cumsum(steps[:, ::-1], axis=1)[:, ::-1]


def _running_sums(x: Block, risk: Vector) -> list[Matrix]:
    """Of each line times the risk: those of the ordinary lines, and then those of any indicators."""
    if isinstance(x, Stacked):
        sums, marked = np.zeros((len(risk), x.coded.size)), np.flatnonzero(x.coded.codes < x.coded.size)
        sums[marked, x.coded.codes[marked]] = risk[marked]
        for earlier, row in itertools.pairwise(sums):  # a third of the time of `cumsum` down the columns
            row += earlier
        return [*_running_sums(x.dense, risk), sums.T]
    assert isinstance(x, np.ndarray)
    # Short runs are summed by a product, which takes a third of the time of `cumsum`.
    runs = np.zeros((len(x), -(-len(risk) // len(_RUN)), len(_RUN)))
    np.multiply(x, risk, out=runs.reshape(len(x), -1)[:, : len(risk)])
    runs[:, 1:, 0] += np.cumsum(runs[:, :-1] @ _RUN[0], axis=1)
    return [np.dot(runs.reshape(-1, len(_RUN)), _RUN).reshape(len(x), -1)[:, : len(risk)]]
