"""Run the benchmarks beside their peers, and check that the answers agree.

With no words it runs them all and rewrites the tables in the docs; with words, those whose names hold one.
"""

import importlib
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import accuracy
import commands
import interactive
import numpy as np
import scale
from harness import Case, Data, publish

HERE = Path(__file__).parent
HEADER = "| Job | regdsl | Peers | Ratio | Target |\n|---|---|---|---|---|"


def cases() -> list[Case]:
    modules = [importlib.import_module(f"cases.{path.stem}") for path in sorted((HERE / "cases").glob("[a-z]*.py"))]
    return [case for module in modules for case in module.CASES]


def measure(case: Case) -> str:
    """One row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        data = Data(case.data(), Path(folder))
        own, peers = case.ours(data), {name: peer(data) for name, peer in case.peers.items()}
    for name, peer in peers.items():
        # A peer that gives no standard errors is compared on the coefficients.
        assert len(peer.answer), f"{case.name}: {name} gave no answer"
        ours = np.array(own.answer[: len(peer.answer)])
        np.testing.assert_allclose(ours, peer.answer, case.tolerance, err_msg=f"{case.name}: {name} disagrees")
    seconds = sorted((peer.seconds, name) for name, peer in peers.items())
    ratio, others = seconds[0][0] / own.seconds, ", ".join(f"{name} {time:.3g} s" for time, name in seconds)
    verdict = "" if ratio >= case.target else ", **missed**"
    return f"| {case.name} | {own.seconds:.3g} s | {others} | {ratio:.2f} | {case.target:g}{verdict} |"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.processor()
    return f"Measured on {os.cpu_count()} cores ({processor}), {platform.system()}, Python {platform.python_version()}."


def main(words: list[str]) -> None:
    rows = [HEADER]
    print(HEADER)
    for case in cases():
        if not words or any(word.lower() in case.name.lower() for word in words):
            rows.append(measure(case))
            print(rows[-1], flush=True)
    if not words:
        publish("performance.md", "ratios", [hardware(), "", *rows])
        accuracy.main()
        scale.main()
        interactive.main()
        commands.main()


if __name__ == "__main__":
    main(sys.argv[1:])
