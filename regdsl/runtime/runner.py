"""Runs checked statements. A command that fails or is interrupted leaves the workspace as it was."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from regdsl.engine.blocks import one_blas_thread
from regdsl.errors import Error
from regdsl.report.items import Echo, Heading, Note
from regdsl.runtime import terms
from regdsl.runtime.checker import STRING_SLOT, Script, check
from regdsl.runtime.clauses import place
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.syntax.values import DEEPEST

_FRAMES = 25 * DEEPEST  # room for the deepest brackets inside the deepest procedure
_FEW_ROWS = 500  # too few to start BLAS's threads, which take 7 ms to find and hold


class Stop(Exception):  # noqa: N818
    """Raised by STOP, to end the script without an error."""


def run_script(session: Session, script: Script) -> None:
    """Run each statement, or none if any is faulty. With `session.on_error`, report and skip what fails."""
    if script.faults and session.on_error is None:
        raise script.faults[0]
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    for statement in script.statements:
        if session.on_error is not None:
            for fault in _faults_within(statement):
                session.on_error(fault)
        try:
            with computing(session.workspace.total, getattr(statement.command, "verb", "") == "MATRIX"):
                _run_or_undo(session, statement)
        except Error as error:
            if session.on_error is None:
                raise
            session.on_error(error)


@contextmanager
def computing(rows: int, algebra: bool = False) -> Iterator[None]:
    """Around all work on data of so many rows. BLAS's threads are left only to the user's own `algebra`."""
    with np.errstate(all="ignore"), nullcontext() if algebra or rows < _FEW_ROWS else one_blas_thread():
        yield


def run_block(session: Session, statements: Sequence[Statement]) -> None:
    """Run the inside of a procedure or loop. Its faulty statements were reported when it was read."""
    for statement in statements:
        if statement.fault is None:
            execute(session, statement)
        else:
            _clear_stale_results(session, statement)


@contextmanager
def called_from(session: Session, caller: Statement) -> Iterator[None]:
    """Go one level into a procedure or another script; an error there also names the caller."""
    if session.depth >= DEEPEST:
        raise Error(f"procedures and scripts are nested more than {DEEPEST} deep", "does one of them call itself?")
    session.depth += 1
    try:
        yield
    except Error as error:
        if error.span is not None and error.span.file is not None:
            error.calls.append(caller.span)
        raise
    finally:
        session.depth -= 1


def execute(session: Session, statement: Statement) -> None:
    try:
        if statement.fault is not None:
            raise statement.fault
        if statement.has_strings:
            statement = with_strings(session, statement)
        assert statement.command is not None
        hushed = session.hushed
        session.hushed = hushed or "Quietly" in statement
        try:
            if "If" in statement or "For" in statement:
                _run_on_part(session, statement)
            else:
                statement.command.run(session, statement)
            if session.untold:
                session.notes(session.untold)
        finally:
            session.hushed = hushed
            session.untold.clear()
    except (Stop, BrokenPipeError):  # with a closed pipe nobody is reading, which is no fault of the script
        raise
    except Exception as problem:
        _clear_stale_results(session, statement)
        error = _as_error(problem)
        raise (error if error is statement.fault else place(error, statement)) from None


def _clear_stale_results(session: Session, failed: Statement) -> None:
    """What follows a failed model must not go on with the one before it."""
    if failed.estimates:
        session.workspace.forget_model()
        if failed.command is None or any(option.name == "Hold" for option in failed.command.options):
            session.workspace.held = None


def _as_error(problem: Exception) -> Error:
    match problem:
        case Error():
            return problem
        case OSError(strerror=reason, filename=file):
            return Error(f"cannot use {file or 'the file'}: {reason or problem}", "check the path and its permissions")
        case MemoryError():
            return Error("there is not enough memory for this command", "DELETE variables, or use fewer rows or terms")
        case RecursionError():
            return Error("this command is nested too deeply", "split it into steps")
        case np.linalg.LinAlgError():
            return Error("a matrix in this command is singular, or too large to compute with", "rescale the variables")
    if os.environ.get("REGDSL_TRACEBACK"):
        raise problem
    hint = "please report it, with what is printed when the environment has REGDSL_TRACEBACK=1"
    return Error("this command met a defect in regdsl itself, and was undone", hint)


def _run_or_undo(session: Session, statement: Statement) -> None:
    workspace = session.workspace
    before, started = workspace.snapshot(), time.perf_counter()
    session.show(Echo(statement.span.text, statement.listing))
    try:
        execute(session, statement)
    except Stop:
        raise
    except BaseException as problem:
        model_failed = isinstance(problem, Error) and workspace.model is None and before.model is not None
        if isinstance(problem, Error) and workspace.held is None:
            before.held = None
        workspace.become(before)
        if model_failed:
            workspace.forget_model()
        raise
    if session.timer:
        session.show(Note(f"Elapsed time: {time.perf_counter() - started:.3f} seconds."))
    if not session.depth:
        whole = statement.span._replace(end=statement.rows[-1].end) if statement.rows else statement.span
        session.history.append((session.directory, whole.text))
        if session.on_success is not None:
            session.on_success(statement)


def _run_on_part(session: Session, statement: Statement) -> None:
    """If[] narrows the sample for one command, and For[] runs it once for each value."""
    assert statement.command is not None
    workspace = session.workspace
    whole = workspace.sample
    try:
        if "If" in statement:
            workspace.sample = whole.keeping(session.scope().formula(statement["If"]))
        if "For" not in statement:
            statement.command.run(session, statement)
            return
        group = terms.single(session.scope(), statement["For"], "For", text=True)
        known = workspace.sample.complete([group.series])
        if not known.size:
            raise statement.error("For", f"no row in the sample has a value of {group.label}")
        for level, part in known.parts(group.series):
            workspace.sample = part
            session.subgroup = f"{group.label} = {group.series.shown(level)}"
            session.show(Heading(f"For {session.subgroup}"))
            statement.command.run(session, statement)
    except Error as error:
        error.message += f" (for {session.subgroup[:60]})" if session.subgroup else ""
        raise
    finally:
        workspace.sample = whole
        session.end_subgroups()


def _faults_within(statement: Statement) -> Iterator[Error]:
    for inner in [*statement.block, *([statement.closer] if statement.closer is not None else [])]:
        if inner.fault is not None:
            yield inner.fault
        yield from _faults_within(inner)


def with_strings(session: Session, statement: Statement) -> Statement:
    def value(slot: re.Match[str]) -> str:
        if slot[1].lower() not in session.workspace.strings:
            raise Error(f"the string {slot[1]} has no text yet", f"give it one with STRING ; {slot[1]} = text $")
        return session.workspace.strings[slot[1].lower()]

    span = statement.span
    text = STRING_SLOT.sub(value, span.text)
    expansions = statement.memo = statement.memo or {}
    if text not in expansions:
        expansions[text] = check(text, span.file or "", span.line)
    script = expansions[text]
    if script.faults:
        raise Error(script.faults[0].message, script.faults[0].hint, script.faults[0].span)
    if len(script.statements) != 1 or script.statements[0].has_strings:
        raise Error("a string must not end the command, or hold another string")
    script.statements[0].rows = statement.rows
    return script.statements[0]
