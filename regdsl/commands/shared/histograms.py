"""A histogram's bars."""

import math
from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Vector
from regdsl.report.figures import Bars

_MOST_BARS = 60  # unless the user asks for more


def histogram_bars(values: Vector, edges: Sequence[float] | Vector | None = None) -> Bars:
    """A bar counts the values from its left edge up to its right one, which only the last bar includes."""
    edges = round_edges(values) if edges is None else np.asarray(edges)
    return Bars(edges, np.histogram(values, edges)[0].astype(float))


def round_edges(values: Vector) -> Vector:
    """Edges at round numbers, about as many as the larger of Sturges's and Freedman and Diaconis's rules give."""
    low, high = float(values.min()), float(values.max())
    if high - low <= max(1e-12 * abs(high), 1e-280):
        half = max(abs(high) / 1000, 0.5)
        return np.array([low - half, high + half])
    some = values[:: len(values) // 50_000 + 1]
    first, third = np.quantile(some, [0.25, 0.75])
    width = min((high - low) / (math.log2(len(values)) + 1), 2 * (third - first) / len(values) ** (1 / 3) or math.inf)
    width = max(width, (high - low) / _MOST_BARS)
    whole = not (some % 1).any() and not (values % 1).any()
    if whole and (width < 1.5 or high - low <= 20):  # a bar for each value
        return np.arange(low - 0.5, high + 1)
    power = math.floor(math.log10(width))
    step = min((1, 2, 5, 10), key=lambda size: abs(math.log(size * 10.0**power / width)))
    counts = np.arange(math.floor(low / (step * 10.0**power)) - 1, math.ceil(high / (step * 10.0**power)) + 2) * step
    edges = counts * 10.0**power if power >= 0 else counts / 10.0**-power  # so that 0.3 is the 0.3 of the data
    return edges[np.searchsorted(edges, low, "right") - 1 : np.searchsorted(edges, high, "right") + 1]
