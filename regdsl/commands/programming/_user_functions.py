"""What NLSQ and MAXIMIZE share: Fcn, Labels, Start and Fix."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.commands.shared.likelihood_options import START, check_length, values
from regdsl.errors import Error, listed, suggest
from regdsl.runtime.fit import Index
from regdsl.runtime.formulas import Formula, Parameter, Variable
from regdsl.runtime.options import NAMES, VALUES, Kind, Option
from regdsl.runtime.parameters import ParameterScope, labels_in
from regdsl.runtime.registry import Statement
from regdsl.runtime.rewriting import positions_in, with_parameters
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design
from regdsl.runtime.user_function import UserFunction
from regdsl.syntax.nodes import Node
from regdsl.syntax.values import parse

GROUP = "Estimators of your own"


def _steps(text: str) -> tuple[tuple[Node, ...], ...]:
    steps = tuple(step.parts for step in parse(text, "steps.steps")[::2])
    for step in steps[:-1]:
        if len(step) == 1:
            hint = "write name = expression | function; to mean 'or', put the | inside brackets"
            raise Error("a step before a | needs a name", hint, step[0].span)
    return steps


FUNCTION_OPTIONS = (
    Option(
        "Fcn",
        Kind("expression", _steps),
        "The function, for one row. Named steps may come first: m = c1'X | Exp(m), where c1'X uses as many "
        "parameters from c1 on as X has terms.",
        required=True,
    ),
    Option("Labels", VALUES, "The names of the parameters; 3_c is c1,c2,c3.", required=True),
    START._replace(required=True),
    Option("Fix", NAMES, "Hold these parameters at their starting values."),
)


class Written(NamedTuple):
    formula: Formula  # Parameter(j) is label j
    labels: Sequence[str]
    start: Vector
    fixed: list[int]
    free: list[int]
    notes: Sequence[str]
    indices: Sequence[Index]  # one for each label

    def estimated(self, renumbered: bool) -> Formula:
        """The formula with numbers for the fixed parameters. If `renumbered`, Parameter(j) is the free one at j."""
        values: dict[int, Formula] = {j: Parameter(k) for k, j in enumerate(self.free)} if renumbered else {}
        return with_parameters(self.formula, values | {j: float(self.start[j]) for j in self.fixed})


def written(session: Session, given: Statement) -> Written:
    labels = labels_in(given["Labels"])
    start = values(session.scope(), given["Start"])
    check_length(given, "Start", len(start), labels, 0)
    scope, keys = ParameterScope(session.workspace, labels), [label.casefold() for label in labels]
    for *name, node in given["Fcn"]:
        formula = scope.formula(node)
        if name and name[0].key in keys:
            raise Error(f"{name[0].name} is a label, so it cannot name a step", "choose another name", name[0].span)
        scope.named.update({each.key: formula for each in name})
    fixed = set()
    for name in given.get("Fix", ()):
        if name.key not in keys:
            raise Error(f"{name.name} is not one of the labels", suggest(name.name, labels), name.span)
        fixed.add(keys.index(name.key))
    if not (free := [j for j in range(len(labels)) if j not in fixed]):
        raise given.error("Fix", "every parameter is fixed, so there is nothing to estimate")
    if unused := sorted(set(free) - set(positions_in(formula))):
        message = f"Fcn does not depend on {listed(labels[j] for j in unused)}"
        raise given.error("Labels", message, "a parameter that has no effect is not identified")
    hidden = [label for label in labels if isinstance(session.workspace.find(label.casefold()), Variable)]
    notes = [f"In Fcn, {label} is the parameter and not the variable." for label in hidden]
    indices = [Index(Design.constant(label), place) for place, label in enumerate(labels)]
    first = free[0]  # it remembers the levels, so that predictions know a category for one
    indices[first] = Index(indices[first].design._replace(levels=scope.levels), first)
    return Written(formula, labels, start, sorted(fixed), free, [*dict.fromkeys(scope.notes), *notes], indices)


def bad_start(given: Statement, function: UserFunction, start: Vector, has_rows: bool = True) -> Error:
    """Why the iterations could not begin."""
    sample = function.sample
    found = sample.rows.reduce(partial(_first_undefined, function, start), function.width)
    what, where = "Fcn or a derivative of it", ""
    if found:
        what = "a derivative of Fcn" if found[0][1] else "Fcn"
        where = f", first in row {sample.row_number(found[0][0])}" if has_rows else ""
    hint = "give others; look for a division by 0, an overflow, or the logarithm of 0"
    return given.error("Start", f"{what} has no finite value at the starting values{where}", hint)


def _first_undefined(function: UserFunction, params: Vector, start: int, stop: int) -> list[tuple[int, bool]]:
    """The first such row of a block, if there is one, and whether only a derivative is at fault."""
    finite = np.isfinite(function.linearised(params, start, stop))
    return [(start + int(row), bool(finite[-1, row])) for row in np.flatnonzero(~finite.all(axis=0))[:1]]
