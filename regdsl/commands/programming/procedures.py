"""PROC and EXECUTE."""

import itertools
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from regdsl import progress
from regdsl.errors import Error
from regdsl.runtime.calls import entered, header_of, name_and_arguments, refuse_unbuilt
from regdsl.runtime.loops import Counter, counter_in, counting, guarded, name_the_pass
from regdsl.runtime.options import EXPRESSION, EXPRESSIONS, FLAG, NUMBER, QUIETLY, TERM, Body, Kind, Option, one
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.runner import called_from, run_block
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Name, Node, text_of
from regdsl.syntax.values import parse

GROUP = "Procedures and loops"

_CALL = one("name(arguments)", "expression")
_CONDITION = one("condition", "expression", " ")
_PROC = Option("Proc", _CALL, "The procedure, if it is not the unnamed one.", aliases=("Procedure",))
POWER = """
    PROC = power(base,times,out) $
      CALC ; out = 1 $
      DO FOR ; again ; i = 1,times $
        CALC ; out = out*base $
      ENDDO ; again $
    ENDPROC $
    EXECUTE ; Proc = power(2,10,kilo) $
    CALC ; kilo $
    """


def counter_or_expression(text: str) -> Counter | Node:
    parts = parse(text, "list")
    if (counter := counter_in(parts)) is None and len(parts) > 1:
        raise Error("did not expect a list here", "a loop is written i = first,last", parts[1].span)
    return counter or parts[0]


def _check_header(given: Statement) -> None:
    seen = set()
    for parameter in header_of(given)[1]:
        if not isinstance(parameter, Name) or parameter.key == "one":
            raise Error(f"{text_of(parameter)} cannot name a parameter", "write PROC = name(p,q)", parameter.span)
        if parameter.key in seen:
            raise Error(f"two parameters are called {parameter.name}", "rename one", parameter.span)
        seen.add(parameter.key)


@command(
    "PROC",
    GROUP,
    POWER,
    aliases=("PROCEDURE",),
    body=Body(_CALL, "Written PROC = name(p,q) $. With no name, it is the unnamed procedure.", least=0, most=1),
    closed_by="ENDPROC",
    check=_check_header,
)
def define(session: Session, given: Statement) -> None:
    """Define a procedure: the commands up to ENDPROC, which EXECUTE runs.

    Arguments are names or numbers. A name is passed as itself, so it can carry a result out. All other names,
    and changes to the sample, are global. A new definition replaces the old one.
    """
    name = header_of(given)[0]
    session.workspace.procedures[name.key if name else ""] = given


@command("ENDPROC", GROUP, POWER, aliases=("END PROCEDURE",), closes="PROC")
def end_procedure(session: Session, given: Statement) -> None:
    """End the definition of a procedure."""


def _call_and_counter(given: Statement) -> tuple[Node | None, Counter | None]:
    counters = [clause for clause in given.body if isinstance(clause, Counter)]
    calls = [clause for clause in [given.get("Proc"), *given.body] if not isinstance(clause, Counter | None)]
    for word in [*calls[1:], *(counter.name for counter in counters)]:
        refuse_unbuilt(word)
    if len(calls) > 1:
        hint = "HELP ; EXECUTE $ lists the options"
        raise Error(f"{text_of(calls[1])} is no option, and the procedure is already named", hint, calls[1].span)
    if any(name.key == "bootstrap" or (name.key == "boot" and len(bounds) == 1) for name, bounds in counters):
        last = counters[-1].name
        message = f"{last.name} does not go here" if "n" in given else "a bootstrap needs n, the number of draws"
        raise Error(message, "write n = 500 ; Bootstrap = b, and perhaps one of Cluster and Pds", last.span)
    if len(counters) + ("n" in given) > 1:
        raise Error("EXECUTE counts in one way at a time", "nest a DO FOR in the procedure", counters[-1].name.span)
    return calls[0] if calls else None, counters[0] if counters else None


def _check_call(given: Statement) -> None:
    name_and_arguments(_call_and_counter(given)[0])


@command(
    "EXECUTE",
    GROUP,
    """
    CALC ; total = 0 $
    PROC = add $
      CALC ; total = total + i^2 $
    ENDPROC $
    EXECUTE ; Proc = add ; i = 1,10 $
    CALC ; total $
    """,
    options=(
        _PROC,
        Option("n", NUMBER, "Run it this many times."),
        Option("While", _CONDITION, "Run it for as long as this is true, testing before each pass."),
        Option("Until", _CONDITION, "Run it until this is true, testing after each pass."),
        Option("Silent", FLAG, "Hide the procedure's output.", aliases=("Quietly",)),
    ),
    body=Body(
        Kind("i = first,last,step", counter_or_expression),
        "Run it for each value of a scalar; the step is 1 unless given. The procedure's name may also stand alone.",
        least=0,
    ),
    check=_check_call,
)
def execute(session: Session, given: Statement) -> None:
    """Run a procedure, once or in a loop.

    With While or Until, `n` or a counter sets the most passes that are made.
    """
    call, counter = _call_and_counter(given)
    before, after = given.get("While"), given.get("Until")
    passes: Iterable[object]
    count: int | None
    if counter is not None:
        count, passes = counting(session, counter)
    elif "n" in given or (before is None and after is None):
        passes = range(count := session.whole(given, "n", 1))
    else:
        count, passes = None, itertools.count()
    hushed = session.hushed
    watched: Any = nullcontext() if session.depth or count == 1 else progress.task("Running the procedure", count)
    with entered(session, call) as body, called_from(session, given), watched as advance:
        session.hushed = hushed or "Silent" in given  # the runner puts it back
        for _ in guarded(session, passes, before, after):
            try:
                run_block(session, body)
            except Error as error:
                name_the_pass(error, session, counter)
                raise
            if advance is not None:
                advance(1)


@command(
    "EXECUTE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    PROC = middle $
      CALC ; m = Med(price) $
    ENDPROC $
    EXECUTE ; Proc = middle ; n = 200 ; Bootstrap = m $
    """,
    options=(
        _PROC,
        Option("Bootstrap", EXPRESSIONS, "The statistic: scalars or matrices that the procedure sets.", required=True),
        Option("n", NUMBER, "The number of draws.", required=True),
        Option("Cluster", TERM, "Draw whole groups, given by an id or as runs of this many rows.", excludes=("Pds",)),
        Option("Pds", EXPRESSION._replace(shape="size"), "Draw whole groups, given by their sizes."),
        Option("Silent", FLAG, "Hide the procedure's output in the run on the sample, too."),
        QUIETLY,
    ),
    body=Body(_CALL, "The procedure's name may also stand alone.", least=0, most=1),
    keeps="BOOTSTRP",
    check=_check_call,
)
def execute_bootstrap(session: Session, given: Statement) -> None:
    """Bootstrap a statistic: run a procedure on the sample, and then on resampled copies of it.

    After a panel or choice model, whole groups, people or choice sets are drawn. Each drawn group gets a new id.
    BOOTSTRP has a row for each draw, which is missing if the draw failed. The statistic keeps its full-sample value,
    and the variables and the sample are left as they were.
    """
    from regdsl.commands.programming._bootstrap import bootstrap

    bootstrap(session, given, _call_and_counter(given)[0])
