"""The standard laws of an error, in logs that hold far into the tails."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from regdsl.arrays import Vector
from regdsl.engine.jets import Jet, Numbers, composed

FAR = 1e60  # stands for a limit that is not there: unlike infinity, it can be multiplied by 0
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
LOG_ROOT_TWO_PI = math.log(_ROOT_TWO_PI)

Curve = tuple[Vector, Numbers, Numbers]  # a value, with its first and second derivatives


class Law(NamedTuple):
    density: Callable[[Vector], Curve]  # its logarithm
    survivor: Callable[[Vector], Curve]  # the logarithm of the upper tail

    def log_density(self, t: Jet) -> Jet:
        return t.through(*self.density(t.value))

    def log_above(self, t: Jet) -> Jet:
        return t.through(*self.survivor(t.value))

    def log_between(self, low: Jet, high: Jet) -> Jet:
        """The log probability of an interval, for a law that is symmetric. It is NaN if the ends are out of order."""
        a, b = low.value, high.value
        # Mirror each interval into the upper half, where the tails are small and their difference keeps its digits.
        near, near_slope, near_curve = self.survivor(np.maximum(a, -b))
        far, far_slope, far_curve = self.survivor(np.maximum(b, -a))
        gain = -1 / np.expm1(far - near)
        odds, mirrored = np.exp(far - near) * gain, a < -b
        by_near, by_far = near_slope * gain, -far_slope * odds
        twice_near = near_curve * gain - by_near * near_slope * odds
        twice_far = by_far * far_slope * gain - far_curve * odds
        first = [np.where(mirrored, -by_far, by_near), np.where(mirrored, -by_near, by_far)]
        second = {
            (0, 0): np.where(mirrored, twice_far, twice_near),
            (1, 0): -by_near * by_far,
            (1, 1): np.where(mirrored, twice_near, twice_far),
        }
        return composed(near - np.log(gain), [low, high], first, second)

    def log_seen_or_above(self, t: Jet, seen: Vector) -> Jet:
        """The log density where `seen` is 1, and the log of the upper tail where it is 0."""
        parts = [np.full(len(seen), part) if np.ndim(part) == 0 else part for part in self.density(t.value)]
        censored = np.flatnonzero(seen == 0)
        for part, tail in zip(parts, self.survivor(t.value[censored]), strict=True):
            part[censored] = tail
        return t.through(*parts)


def _normal_density(t: Vector) -> Curve:
    return -0.5 * t * t - LOG_ROOT_TWO_PI, -t, -1.0


def _normal_survivor(t: Vector) -> Curve:
    tail = scipy.special.ndtr(minus := -t)
    value, slope = np.log(tail), np.exp(0.5 * t * minus) / (tail * -_ROOT_TWO_PI)
    excess = minus - slope  # of the hazard over t
    if len(far := np.flatnonzero(t > 30)):  # the tail underflows, and the hazard is all but t
        x = t[far]
        inverse = x**-2
        excess[far] = (1 + inverse * (-2 + inverse * (10 + inverse * (-74 + inverse * (706 - 8162 * inverse))))) / x
        slope[far] = -x - excess[far]
        value[far] = -0.5 * x * x - LOG_ROOT_TWO_PI - np.log(-slope[far])
    return value, slope, slope * excess


def _logistic_density(t: Vector) -> Curve:
    value, slope, curve = _logistic_survivor(t)
    return 2 * value + t, 2 * slope + 1, 2 * curve


def _logistic_survivor(t: Vector) -> Curve:
    small = np.exp(-np.abs(t))
    major = 1 / (1 + small)
    # The larger of `small` and a comparison picks 1 or `small`, and costs less than `where`.
    slope = np.maximum(small, t > 0) * -major
    return np.log(major) - np.maximum(t, 0), slope, -small * major * major


def _extreme_density(t: Vector) -> Curve:
    hazard = np.exp(t)
    return t - hazard, 1 - hazard, -hazard


def _extreme_survivor(t: Vector) -> Curve:
    value = -np.exp(t)
    return value, value, value


NORMAL = Law(_normal_density, _normal_survivor)
LOGISTIC = Law(_logistic_density, _logistic_survivor)
EXTREME = Law(_extreme_density, _extreme_survivor)  # of the logarithm of a Weibull time
