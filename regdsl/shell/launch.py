"""Does what the command line asks: runs scripts, and opens the REPL or the studio."""

import contextlib
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from regdsl.errors import Error, counted
from regdsl.formats.decoding import decode
from regdsl.interpreter import Interpreter
from regdsl.memory import no_garbage
from regdsl.report.document import Report, check_path
from regdsl.report.items import Verbatim
from regdsl.runtime.checker import Script, check
from regdsl.runtime.runner import Stop
from regdsl.runtime.scripts import in_folder_of, script_text
from regdsl.runtime.session import Session
from regdsl.shell import examples
from regdsl.shell.console import Console
from regdsl.shell.running import STOPPED, run

Job = tuple[Script, Path | None]  # a script, and the file at whose folder its paths start


def launch(options: Namespace) -> int:
    try:
        if options.example is not None:
            copied = options.example and examples.copy(options.example, Path())
            Console().show(Verbatim(copied) if copied else examples.catalogue())
            return 0
        with _cluster(options) as client:
            return _launch(options, Interpreter(client=client).session)
    except Error as error:
        Console().complain(error)
        return 1


def _cluster(options: Namespace) -> contextlib.AbstractContextManager[object]:
    if options.check or (options.workers is None and options.scheduler is None):
        return contextlib.nullcontext()
    from regdsl.engine.cluster import connection

    return connection(workers=options.workers, scheduler=options.scheduler)


def _launch(options: Namespace, session: Session) -> int:
    console = Console(Report() if options.output else None)
    session.sink, session.data_directories = console.show, options.data_dir
    if options.output and (refusal := _refusal_of_output(options, session)):
        console.complain(refusal)
        return 2
    if options.studio:
        from regdsl.shell.studio import studio

        path = options.scripts[0] if options.scripts else None
        status = studio(session, path, _preparations(options), options.keep_going, console.document)
    else:
        status = _run_scripts_then_repl(options, session, console)
    if console.document is not None and (session.history or not status):  # a run that never began leaves the old one
        if refusal := _refusal_of_output(options, session):
            raise refusal
        console.document.save(options.output)
    return status


def _run_scripts_then_repl(options: Namespace, session: Session, console: Console) -> int:
    with no_garbage():
        jobs = list(_jobs(options))
    faults = [fault for script, _ in jobs for fault in script.faults]
    if options.check:
        for fault in faults:
            console.complain(fault)
        if sys.stderr.isatty():
            console.say(f"Found {counted(len(faults), 'error')}. Names and data are checked only as a script runs.")
        return int(bool(faults))
    try:
        with console.watching():
            for script in _preparations(options):
                run(session, script)
            if faults and not options.keep_going:
                console.complain(faults[0], _advice_before_running(faults[0]))
                status = 1
            else:
                status = _run_all(session, console, jobs, options.keep_going)
    except KeyboardInterrupt:
        if not options.repl:
            raise
        console.say(f"\n{STOPPED}")
    if not options.repl:
        return status
    from regdsl.shell.repl import repl

    return repl(session, console, options.keep_going)


def _preparations(options: Namespace) -> list[Script]:
    """--data and --set are commands like any other, so that documents and HISTORY show them."""
    return [
        *(check(f'IMPORT ; File = "{file}" $', "--data") for file in options.data),
        *(check(f"CALC ; {name} = {value!r} $", "--set") for name, value in options.set),
    ]


def _jobs(options: Namespace) -> Iterator[Job]:
    for path in options.scripts:
        text, (first, last) = script_text(path), options.lines or (1, None)
        if last is not None:
            lines = re.split(r"\r\n?|\n", text.rstrip("\r\n"))
            if first > len(lines):
                raise Error(f"{path} has no line {first}", f"it has {counted(len(lines), 'line')}")
            text = "\n".join(lines[first - 1 : last])
        yield check(text, str(path), first), path
    for commands in options.c:
        yield check(commands, "<commands>"), None
    if options.piped:
        yield check(decode(sys.stdin.buffer.read()), "<stdin>"), None


def _advice_before_running(fault: Error) -> str:
    if fault.span and fault.span.file and fault.span.file.lower().endswith((".csv", ".tsv")):
        return "This looks like data, not a script: give it after --data."
    return "Nothing was run. --check lists every such fault, and --keep-going skips them."


def _run_all(session: Session, console: Console, jobs: Sequence[Job], keep_going: bool) -> int:
    failures: list[Error] = []

    def skip(error: Error) -> None:
        failures.append(error)
        console.complain(error)

    session.on_error = skip if keep_going else None
    try:
        with contextlib.suppress(Stop):
            for script, path in jobs:
                with in_folder_of(session, path) if path else contextlib.nullcontext():
                    run(session, script)
    except Error as error:
        console.complain(error, "The script stopped here. --keep-going would skip this command and go on.")
        return 1
    finally:
        session.on_error = None
    return int(bool(failures))


def _refusal_of_output(options: Namespace, session: Session) -> Error | None:
    """Asked before the run, so that no work is wasted, and again after it, when the imported files are known."""
    output = options.output
    try:
        check_path(output)
    except Error as error:
        return error
    inputs = [*options.scripts, *map(Path, options.data), *session.imported]
    if output.exists() and any(file.exists() and output.samefile(file) for file in inputs):
        return Error(f"{output} is read by this run, so it is not overwritten", "give --output another name")
    return None
