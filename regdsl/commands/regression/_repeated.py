"""A regression in a loop. While only Lhs changes, as in most Monte Carlo studies, the regressors are prepared once."""

import operator
from typing import Any, NamedTuple

from regdsl.arrays import Matrix
from regdsl.commands.shared import ols
from regdsl.commands.shared.ols import Problem
from regdsl.engine.least_squares import LeastSquares, orthonormal_regressors, with_outcome
from regdsl.runtime import terms
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Workspace
from regdsl.syntax.nodes import Name

_MOST_CELLS = 200_000


class _Pass(NamedTuple):
    keys: list[str]  # of the names in Rhs
    inputs: list[Any]  # the sample and what those names held, which are immutable
    posed: Problem
    solved: LeastSquares
    units: Matrix | None = None  # made once the same inputs have come twice


def posed_and_solved(session: Session, given: Statement) -> tuple[Problem, LeastSquares]:
    workspace, last = session.workspace, given.memo
    if last and all(map(operator.is_, last.inputs, _inputs(workspace, last.keys))):
        if last.units is None:
            first = last.solved._replace(known_inverse=last.solved.inverse())
            last = given.memo = last._replace(solved=first, units=orthonormal_regressors(first))
        outcome = terms.single(session.scope(), given["Lhs"], "Lhs")
        y = workspace.sample.reader(outcome.series)
        if (solved := with_outcome(last.solved, last.units, y)) is not None:
            return Problem(outcome, last.posed.design, last.posed.used), solved
    posed = ols.problem(session, given)
    solved = ols.solve(given, posed)
    if last is None and session.depth:
        given.memo = _remembered(workspace, given, posed, solved)
    elif last:
        given.memo = last.units is not None and _remembered(workspace, given, posed, solved)  # or else give up
    return posed, solved


def _inputs(workspace: Workspace, keys: list[str]) -> list[Any]:
    return [workspace.sample, *map(workspace.names.get, keys)]


def _remembered(workspace: Workspace, given: Statement, posed: Problem, solved: LeastSquares) -> _Pass | bool:
    """Only plain variables qualify: any other term might draw random numbers, or read a scalar."""
    used, nodes = posed.used, [*given["Rhs"], *terms.spelled_out(workspace, given["Rhs"])]
    keys = [node.key for node in nodes if isinstance(node, Name) and (node.key in workspace.names or node.key == "one")]
    plain = len(keys) == len(nodes) and used.sample is workspace.sample and used.weight is None and not used.clusters
    if not (plain and solved.trusted and used.sample.size * len(solved.x) < _MOST_CELLS):
        return False
    keys = list(dict.fromkeys(keys))
    return _Pass(keys, _inputs(workspace, keys), posed, solved)
