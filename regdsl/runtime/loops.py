"""The passes of a loop, for EXECUTE and DO alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from regdsl.errors import Error
from regdsl.runtime.expressions import Scope
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Binary, Name, Node, text_of

_SLACK = 1e-9  # of a step, so that the last value is not lost to rounding


class Counter(NamedTuple):
    """i = first,last,step."""

    name: Name
    bounds: tuple[Node, ...]


def counter_in(parts: Sequence[Node]) -> Counter | None:
    """A list that begins `name = ...`, as a counter."""
    match parts:
        case [Binary("=", Name() as name, first), *rest]:
            if len(rest) > 2:
                raise Error("a loop takes at most three numbers", f"write {name.name} = first,last,step", rest[2].span)
            if name.key == "n":
                raise Error("a loop cannot count in N, which is the number of rows", "choose another name", name.span)
            return Counter(name, (first, *rest))
    return None


def counting(session: Session, counter: Counter) -> tuple[int, Iterator[None]]:
    """How many passes there are, and the passes, each of which sets the counter."""
    scope = session.scope()
    bounds = [scope.number(node) for node in counter.bounds]
    for value, node in zip(bounds, counter.bounds, strict=True):
        if math.isnan(value):
            raise Error(f"{text_of(node)} is missing, so the loop cannot run", None, node.span)
    first, last, step = bounds[0], bounds[:2][-1], bounds[2] if len(bounds) > 2 else 1.0
    if not step or not (steps := (last - first) / step) < 2**53:
        raise Error("this loop would never reach its last value", "make the step larger", counter.bounds[-1].span)
    count = math.floor(max(steps, -1.0) + _SLACK) + 1
    return count, map(partial(session.assign, counter.name), _values(first, last, step, count))


def guarded(session: Session, passes: Iterable[object], before: Node | None, after: Node | None) -> Iterator[None]:
    """The passes, for as long as `before` holds ahead of each, and until `after` holds behind one."""
    scope = session.scope()
    scope.one_draw = True
    for _ in passes:
        if before is not None and not holds(scope, before):
            return
        yield
        if after is not None and holds(scope, after):
            return


def name_the_pass(error: Error, session: Session, counter: Counter | None) -> None:
    """Add to an error where the innermost counted loop had got to."""
    value = counter and session.workspace.find(counter.name.key)
    if counter and isinstance(value, float) and " (with " not in error.message:
        error.message += f" (with {counter.name.name[:40]} = {value:.15g})"


def _values(first: float, last: float, step: float, count: int) -> Iterator[float]:
    if first % 1 == 0 and step % 1 == 0:
        yield from (first + k * step for k in range(count))
        return
    from decimal import Decimal

    for k in range(count):  # in decimals, three steps of .1 come to .3
        value = float(Decimal(repr(first)) + k * Decimal(repr(step)))
        yield last if abs(value - last) <= _SLACK * abs(step) else value


def holds(scope: Scope, condition: Node) -> bool:
    """Whether a condition on scalars is true."""
    if math.isnan(truth := scope.number(condition)):
        hint = "a value in it is missing; test for that with a = -999"
        raise Error("this condition is neither true nor false", hint, condition.span)
    return truth != 0
