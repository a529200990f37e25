"""Times every command through Python, a script and the REPL, at three sizes.

With words, it times just the jobs that hold one, and only through Python.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness import REGDSL, publish
from jobs import JOBS, PREPARATION, Job, write_data
from terminal import ENTER, Terminal, pasted

import regdsl
from regdsl.runtime.checker import check
from regdsl.runtime.registry import REGISTRY

SIZES = (100, 100_000, 1_000_000)
RUNS = 2  # the first also loads what the command needs
MOST_GROWTH = 12
_LAP, _LAP_SEEN = " CALC ; 777000 + 777 $", b"777777"  # unlike its result, its echo does not hold the number

Way = Callable[[Path, Sequence[str]], Iterator[float]]  # runs the steps in order, and gives the seconds of each


def in_python(folder: Path, steps: Sequence[str]) -> Iterator[float]:
    reg = regdsl.Interpreter(directory=folder)
    for step in steps:
        started = time.perf_counter()
        str(reg.run(step))
        yield time.perf_counter() - started


def in_script(folder: Path, steps: Sequence[str]) -> Iterator[float]:
    """The whole script is parsed before its first step, so that is not in these times."""
    (folder / "all.reg").write_text("\n".join(["", *steps, ""]).replace("\n", f"{_LAP}\n"), encoding="utf-8")
    with subprocess.Popen([*REGDSL, "all.reg"], cwd=folder, stdout=subprocess.PIPE) as process:
        laps = [time.perf_counter() for line in process.stdout or () if line.strip().endswith(_LAP_SEEN)]
    return (later - earlier for earlier, later in pairwise(laps))


def in_repl(folder: Path, steps: Sequence[str]) -> Iterator[float]:
    """From Enter to the last line of output."""
    repl = Terminal(folder, PROMPT_TOOLKIT_NO_CPR="1").child
    for step in steps:
        repl.expect_exact("regdsl> ")
        repl.send(pasted(f"{step}\n{_LAP}"))
        repl.expect_exact("777000")
        started = time.perf_counter()
        repl.send(ENTER)
        repl.expect_exact(_LAP_SEEN, timeout=300, searchwindowsize=8192)
        yield time.perf_counter() - started
    repl.close(force=True)


def best_times(way: Way, folder: Path, jobs: Sequence[Job]) -> list[float]:
    steps = [PREPARATION, *(step for job in jobs for step in [job.before, job.timed] * RUNS)]
    timed = [seconds for _, seconds in zip(steps, way(folder, steps), strict=True)][2::2]
    return [min(timed[start : start + RUNS]) for start in range(0, len(timed), RUNS)]


def table(ways: Sequence[Way], jobs: Sequence[Job]) -> list[str]:
    times = {}
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as name:
            write_data(Path(name), rows)
            times |= {(way, rows): best_times(way, Path(name), jobs) for way in ways}
    lines = [f"| Commands | {' | '.join(f'{rows:,} rows' for rows in SIZES)} | Growth |", "|---" * 5 + "|"]
    for at, job in enumerate(jobs):
        cells = [" / ".join(_milliseconds(times[way, rows][at]) for way in ways) for rows in SIZES]
        middle, large = (min(times[way, rows][at] for way in ways) for rows in SIZES[1:])
        growth = f"{large / middle:.1f}" + ", **over**" * (large / middle > MOST_GROWTH)
        lines.append(f"| `{job.timed}` | {' | '.join(cells)} | {growth} |")
    return lines


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{int(seconds < 0.01)}f}"


def untimed_verbs() -> set[str]:
    statements = [each for job in JOBS for each in check(job.timed, "job").statements]
    timed = {each.command.verb for top in statements for each in (top, top.closer) if each is not None and each.command}
    return {form.verb for form in REGISTRY.commands()} - timed - {"STOP"}


def main(words: Sequence[str] = ()) -> None:
    if words:
        chosen = [job for job in JOBS if any(word.lower() in job.timed.lower() for word in words)]
        print(*table([in_python], chosen), sep="\n")
    else:
        assert not untimed_verbs(), f"jobs.py has no job for {untimed_verbs()}"
        publish("timings.md", "commands", table([in_python, in_script, in_repl], JOBS))


if __name__ == "__main__":
    main(sys.argv[1:])
