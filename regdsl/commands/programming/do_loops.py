"""DO FOR, DO WHILE and DO UNTIL."""

import itertools
from typing import Any

from regdsl.commands.programming.procedures import GROUP, POWER, counter_or_expression
from regdsl.errors import Error
from regdsl.runtime.loops import Counter, counting, guarded, name_the_pass
from regdsl.runtime.options import EXPRESSION, Body, Kind, one
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.runner import run_block
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import text_of


def _label(clauses: list[Any]) -> str:
    return text_of(clauses[0]) if clauses else ""


def _check_loop(given: Statement) -> None:
    assert given.command is not None
    *label, rule = given.body
    if given.command.verb == "DO FOR" and not isinstance(rule, Counter):
        raise Error("DO FOR needs a counter", "write DO FOR ; label ; i = first,last $", rule.span)
    if label and isinstance(label[0], Counter):
        raise Error("the label comes first", "write DO FOR ; label ; i = first,last $", label[0].name.span)
    opened, closed = _label(label), "" if given.closer is None else _label(given.closer.body)
    if given.closer is not None and closed and opened.casefold() != closed.casefold():
        this = f"the loop {opened}" if opened else "a loop with no label"
        raise Error(f"ENDDO ; {closed} stands at the end of {this}", "loops end innermost first", given.closer.span)


@command(
    "DO FOR",
    GROUP,
    POWER,
    body=Body(Kind("label ; i = first,last,step", counter_or_expression), "The step is 1 unless given.", most=2),
    closed_by="ENDDO",
    check=_check_loop,
)
def do_for(session: Session, given: Statement) -> None:
    """Run the commands up to ENDDO for each value of a scalar."""
    counter = given.body[-1]
    for _ in counting(session, counter)[1]:
        try:
            run_block(session, given.block)
        except Error as error:
            name_the_pass(error, session, counter)
            raise


_TESTED = Body(EXPRESSION._replace(shape="label ; condition"), "The condition is on scalars.", most=2)
_DOUBLING = """
    CALC ; money = 100 ; years = 0 $
    DO {} ; grow ; money {} 200 $
      CALC ; money = 1.07*money ; years = years + 1 $
    ENDDO ; grow $
    CALC ; years $
    """


@command("DO WHILE", GROUP, _DOUBLING.format("WHILE", "<"), body=_TESTED, closed_by="ENDDO", check=_check_loop)
def do_while(session: Session, given: Statement) -> None:
    """Run the commands up to ENDDO for as long as a condition is true, testing before each pass."""
    for _ in guarded(session, itertools.count(), given.body[-1], None):
        run_block(session, given.block)


@command("DO UNTIL", GROUP, _DOUBLING.format("UNTIL", ">="), body=_TESTED, closed_by="ENDDO", check=_check_loop)
def do_until(session: Session, given: Statement) -> None:
    """Run the commands up to ENDDO until a condition is true, testing after each pass."""
    for _ in guarded(session, itertools.count(), None, given.body[-1]):
        run_block(session, given.block)


@command("ENDDO", GROUP, POWER, body=Body(one("label", "expression"), "The loop's label.", 0, 1), closes="DO")
def end_loop(session: Session, given: Statement) -> None:
    """End a DO loop."""
