"""A figure's panels: the one description from which the terminal's plots and the image files are both drawn.

Marks of one `group` share a colour, and those with a `label` enter the legend. A missing value breaks a line.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from regdsl.arrays import Vector


class Points(NamedTuple):
    x: Vector
    y: Vector
    label: str = ""
    group: int = 0
    names: Sequence[str] = ()  # written beside the points, one for each


class Line(NamedTuple):
    x: Vector
    y: Vector
    label: str = ""
    group: int = 0
    dashed: bool = False
    steps: bool = False  # each y holds until the next x, as in a survivor function


class Band(NamedTuple):
    """A shaded interval, with x ascending."""

    x: Vector
    low: Vector
    high: Vector
    label: str = ""
    group: int = 0
    steps: bool = False


class Bars(NamedTuple):
    """A histogram: there is one more edge than there are heights."""

    edges: Vector
    heights: Vector
    label: str = ""
    group: int = 0


class Stems(NamedTuple):
    """A spike from 0 to each y, as in a correlogram."""

    x: Vector
    y: Vector
    label: str = ""
    group: int = 0


class Box(NamedTuple):
    """An upright box with whiskers, at position x."""

    x: float
    summary: Sequence[float]  # lower whisker, first quartile, median, third quartile, upper whisker
    outliers: Vector
    label: str = ""
    group: int = 0


class Rule(NamedTuple):
    """The reference line y = intercept + slope x, right across the panel."""

    intercept: float = 0.0
    slope: float = 0.0
    label: str = ""


Mark: TypeAlias = Points | Line | Band | Bars | Stems | Box | Rule


class Axis(NamedTuple):
    label: str = ""
    dates: bool = False  # its values are days since 1970-01-01
    categories: Sequence[str] = ()  # the names of its positions 0, 1, 2, ...


class Panel(NamedTuple):
    marks: Sequence[Mark]  # later ones lie on top
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""
    grid: bool = False
