"""A formula that reads its own lag, computed row by row."""

import math
import operator
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np

from regdsl.arrays import Integers, Vector
from regdsl.columns import Series
from regdsl.memory import require_column
from regdsl.runtime.formulas import Apply, Formula, Lag, Variable, as_series, leaves
from regdsl.runtime.operations import OPERATIONS
from regdsl.runtime.workspace import Workspace


def reads_own_lag(formula: Formula, key: str) -> bool:
    return any(_own_lag(leaf, key) for leaf in leaves(formula))


def row_by_row(formula: Series, old: Variable, workspace: Workspace) -> Vector:
    """A value for every row of the data: the formula's within the sample, and the old one elsewhere."""
    require_column(4 * workspace.total)
    everywhere = slice(0, workspace.total)
    rows = np.flatnonzero(workspace.sample.membership(workspace.total).at(everywhere))
    if workspace.panel is not None and workspace.panel.time is not None:
        rows = rows[np.argsort(workspace.panel.time.values[rows], kind="stable")]
    values = np.append(old.at(everywhere), math.nan)  # a lag with no row reads the last entry
    remaining, rows = _fill_plain_branches(formula, old.key, rows, values)
    cells: Any = values.data  # a memoryview takes single numbers faster than an array does
    # Iterators are lazy, so each row's lag is read only after the row before it has been stored.
    for row, value in zip(rows.data, _steps(remaining, old.key, rows, values), strict=False):
        cells[row] = value
    return values[:-1]


def _own_lag(leaf: Formula, key: str) -> Lag | None:
    lag = leaf.source if isinstance(leaf, Variable) else None
    return lag if isinstance(lag, Lag) and lag.variable.key == key and lag.shift < 0 else None


def _fill_plain_branches(formula: Formula, key: str, rows: Integers, values: Vector) -> tuple[Formula, Integers]:
    """Under an If in which only one branch reads the lag, fill the other rows at once. Gives what is left to do."""
    if not (isinstance(formula, Apply) and formula.name == "_choose"):
        return formula, rows
    condition, *branches = formula.arguments
    recursive = [place for place, branch in enumerate(branches) if reads_own_lag(branch, key)]
    if len(recursive) != 1 or reads_own_lag(condition, key):
        return formula, rows
    taken = OPERATIONS["_choose"].compute(as_series(condition).at(rows), 0, 1, 2) == recursive[0]
    values[rows[~taken]] = formula.at(rows[~taken])
    return _fill_plain_branches(branches[recursive[0]], key, rows[taken], values)


def _steps(part: Formula, key: str, rows: Integers, values: Vector) -> Iterable[float]:
    """A part's value in each row in turn. Whatever does not depend on the lag is computed beforehand."""
    if isinstance(part, float):
        return repeat(part)
    if (lag := _own_lag(part, key)) is not None:
        return map(operator.getitem, repeat(values.data), lag.partners(rows).data)
    if not isinstance(part, Apply) or not reads_own_lag(part, key):
        return np.ascontiguousarray(part.at(rows), dtype=float).data
    compute = _choose if part.name == "_choose" else OPERATIONS[part.name].compute
    return map(compute, *[_steps(argument, key, rows, values) for argument in part.arguments])


def _choose(condition: float, yes: float, no: float, unknown: float) -> float:
    """On single numbers, NumPy's `where` would take most of the time."""
    return no if condition == 0 else yes if condition == condition else unknown
