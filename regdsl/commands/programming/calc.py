"""CALC."""

import math

from regdsl.commands.data.names import DELETE_OPTION, delete
from regdsl.commands.shared.branches import ASSIGNMENT, Branch, chains
from regdsl.errors import Error
from regdsl.report.items import Note, Verbatim
from regdsl.report.numbers import number
from regdsl.runtime.expressions import Scope, is_missing_code
from regdsl.runtime.formulas import Day, as_series
from regdsl.runtime.loops import holds
from regdsl.runtime.options import FLAG, SAMPLE_OPTIONS, Body, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Binary, Call, Name, text_of

_DIGITS = 10


def _check(given: Statement) -> None:
    for chain in chains(given.body):
        for branch in chain:
            match branch:
                case Branch(target=None, values=[Binary("=", Call() as element), *_]):
                    hint = "MATRIX sets an element; to compare, put the comparison in brackets"
                    raise Error(f"CALC cannot assign to {text_of(element)}", hint, element.span)


@command(
    "CALC",
    "Scalars and matrices",
    "CALC ; List ; t = 2.1 ; p = 2*(1 - Tds(t,20)) $",
    aliases=("CALCULATE",),
    options=(Option("List", FLAG, "Print the named results too."), DELETE_OPTION, *SAMPLE_OPTIONS),
    body=Body(ASSIGNMENT, "An expression with no name is printed. If(c) a = 1 ; (Else) a = 0 chooses.", least=0),
    check=_check,
)
def calc(session: Session, given: Statement) -> None:
    """Compute scalars."""
    scope = session.scope()
    scope.one_draw = True
    if "Delete" in given:
        delete(session, given["Delete"], "scalar")
    settled = False  # whether a branch of the If in hand has been taken
    for branch in given.body:
        if settled and branch.otherwise is not None:
            continue
        settled = branch.condition is None or holds(scope, branch.condition)
        if settled:
            _calculate(session, scope, branch, "List" in given)


def _calculate(session: Session, scope: Scope, branch: Branch, listing: bool) -> None:
    for node in branch.values:
        blank = branch.target is not None and is_missing_code(node)
        value = math.nan if blank else scope.number(node)
        if branch.target is not None:
            session.assign(branch.target, value)
        elif isinstance(node, Call) and node.callee.key == "ran":
            continue
        if not session.quiet and (listing or branch.target is None):
            session.show(Verbatim(f"{text_of(branch.target or node)} = {_shown(value)}"))
        elif math.isnan(value) and not blank and isinstance(branch.target, Name):
            session.show(Note(f"{branch.target.name} is missing: it has no finite value, or an input is missing."))


def _shown(value: float) -> str:
    digits, mark, power = number(value, _DIGITS).partition("e")
    shown = (digits.rstrip("0").rstrip(".") if "." in digits else digits) + mark + power
    return f"{as_series(value).shown(value)} (day {shown})" if isinstance(value, Day) and value == value else shown
