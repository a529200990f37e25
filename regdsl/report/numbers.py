"""How numbers are written: at least three significant digits, and never a tiny number as 0."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Mask, Vector
from regdsl.report.items import Cell, Style, Table
from regdsl.report.strings import clean

_DIGITS = 6
_WIDEST = 9  # characters in a column's number, without its sign


def number(value: Cell, digits: int = _DIGITS) -> str:
    """One value on its own."""
    if value is None or isinstance(value, str | int):
        return "" if value is None else str(value)
    if not math.isfinite(value):
        return "missing"
    if value % 1 == 0 and abs(value) < 1e15:
        return str(int(value))
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(digits - 1 - _exponent(value), 0)}f}"


def short(value: float) -> str:
    """Three decimals, or as many more as three significant digits need."""
    if not math.isfinite(value) or (value and not 1e-4 <= abs(value) < 1e9):
        return number(value, 3)
    return f"{value + 0.0:.{max(3, 2 - _exponent(value))}f}"


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    if value < 1e-3:
        return "<1e-300" if value < 1e-300 else f"{value:.2e}"
    return f"{value:.{max(4, 2 - _exponent(value))}f}"


def stars(p: float) -> str:
    return "*" * sum(p < level for level in (0.01, 0.05, 0.1))


def styles_of(table: Table) -> Sequence[Style]:
    return table.styles or ["text", *["number"] * (len(table.header) - 1)]  # type: ignore[list-item]


def formatted(table: Table) -> list[list[str]]:
    """A table's cells as clean text, column by column, each led by its header."""
    columns = []
    for j, (header, style) in enumerate(zip(table.header, styles_of(table), strict=True)):
        texts = [header, *column(list(map(operator.itemgetter(j), table.rows)), style)]
        columns.append(texts if "".join(texts).isprintable() else list(map(clean, texts)))
    return columns


def column(cells: Sequence[Cell], style: Style) -> list[str]:
    """The numbers of one column share their decimals, so that they line up."""
    types = set(map(type, cells))
    if types <= {str, int}:
        return list(map(str, cells))
    if style == "p":
        return [p_value(cell) if isinstance(cell, float) else number(cell) for cell in cells]
    if style not in ("number", "statistic", "correlation"):
        return list(map(number, cells))
    plain = cells if types == {float} else [c if isinstance(c, float) else math.nan for c in cells]
    values = np.array(plain, dtype=float) + 0.0  # no minus on a zero
    sizes = np.abs(values)
    with np.errstate(all="ignore"):
        finite = sizes[np.isfinite(sizes) & (sizes > 0)]
        if style == "number" and ((np.floor(finite) == finite) & (finite < 1e15)).all():
            decimals, odd = 0, ~np.isfinite(sizes)
        else:
            decimals = _decimals(finite, style)
            too_few_digits = (sizes < 10.0 ** (2 - decimals)) & ~_ends_by(sizes, decimals)
            odd = too_few_digits | ~(sizes < 10**_WIDEST)
    texts = (f"%.{decimals}f " * len(values) % tuple(values.tolist())).split()  # one call is far quicker than many
    for i in np.flatnonzero(odd).tolist():
        texts[i] = f"{cells[i]:.3e}" if 10**_WIDEST <= sizes[i] < math.inf else number(cells[i], 3)
    return texts


def _decimals(sizes: Vector, style: Style) -> int:
    usual = sizes[(sizes >= 1e-4) & (sizes < 10**_WIDEST)]
    largest, smallest = (_exponent(usual.max()), _exponent(usual.min())) if len(usual) else (0, 0)
    if style == "correlation":
        return 4
    if style == "statistic":
        return max(2, 2 - smallest) if smallest >= -2 else 4
    decimals = max(0, min(max(_DIGITS - 1 - largest, 3 - smallest), _WIDEST - 2 - max(largest, 0)))
    while decimals > 1 and _ends_by(usual, decimals - 1).all():  # no trailing zeros
        decimals -= 1
    return decimals


def _ends_by(sizes: Vector, decimals: int) -> Mask:
    """Whether these decimals show each number in full, but for rounding error."""
    return np.abs(sizes.round(decimals) - sizes) <= 1e-13 * sizes


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0
