"""RECODE."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from regdsl.arrays import Mask, Vector
from regdsl.columns import MISSING_CODE, Column, codes_of, positions
from regdsl.commands.data._listed import variables_in
from regdsl.commands.data.names import GROUP
from regdsl.errors import Error, counted
from regdsl.runtime.expressions import Scope, is_missing_code
from regdsl.runtime.formulas import Variable
from regdsl.runtime.options import Body, Kind
from regdsl.runtime.rearranging import stored
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Node, Phrase, Text, Word, text_of
from regdsl.syntax.values import parse


def _is_rule(clause: Sequence[Any]) -> bool:
    return len(clause) > 2 and isinstance(clause[-2], Word)


def _check_recode(given: Statement) -> None:
    for i, clause in enumerate(given.body):
        if _is_rule(clause) != bool(i):
            message = "RECODE takes its variables first, and then rules such as 1,2 = 5"
            raise Error(message, "write RECODE ; x ; 1,2 = 5 ; 10/20 = 1 ; * = 0 $", clause[0].span)


@command(
    "RECODE",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    CREATE ; band = price $
    RECODE ; band ; 0/80 = "low" ; 80/120 = "middle" ; * = "high" $
    """,
    body=Body(
        Kind("x ; 1,2 = 5 ; 10/20 = 1 ; * = 0", lambda text: parse(text, "data.rule" if "=" in text else "terms")),
        "The variables, and then the rules. A range includes its ends, and */5 or 5/ * leaves one open.",
        least=2,
    ),
    check=_check_recode,
)
def recode(session: Session, given: Statement) -> None:
    """Change values in the current sample: each row takes the first rule that its old value meets.

    * and ranges leave missing values alone; -999 matches one, and assigns one. The new values may be text if every
    row gets text.
    """
    workspace, scope = session.workspace, session.scope()
    for variable in variables_in(workspace, given.body[0]):
        old = stored(variable, workspace.total)
        waiting = stored(workspace.sample.membership(workspace.total), workspace.total).values > 0
        changes: list[tuple[Mask, str | float]] = []
        for *olds, _, new in given.body[1:]:
            met = waiting & np.logical_or.reduce([_meets(scope, variable, old.values, node) for node in olds])
            waiting &= ~met
            value = new.value if isinstance(new, Text) else math.nan if is_missing_code(new) else scope.number(new)
            changes.append((met, value))
        workspace.assign(variable.name, _recoded(variable.name, old, changes))


def _meets(scope: Scope, variable: Variable, values: Vector, node: Node) -> Mask:
    if isinstance(node, Word):
        return ~np.isnan(values)
    if is_missing_code(node):
        return np.isnan(values) | (values == MISSING_CODE)
    if isinstance(node, Text) != (variable.kind == "text"):
        holds, hint = ("text", "put each old value in quotes") if variable.kind == "text" else ("numbers", None)
        raise Error(f"{variable.name} holds {holds}, so it never equals {text_of(node)}", hint, node.span)
    if isinstance(node, Text):
        return values == positions([node.value], variable.levels)[0] if node.value else np.isnan(values)
    first, last = (node.parts[0], node.parts[-1]) if isinstance(node, Phrase) else (node, node)
    low = -math.inf if isinstance(first, Word) else scope.number(first)
    high = math.inf if isinstance(last, Word) else scope.number(last)
    if high < low:
        raise Error(f"the range {text_of(node)} runs backwards", "write the lower end first", node.span)
    return (values >= low) & (values <= high)


def _recoded(name: str, old: Column, changes: Sequence[tuple[Mask, str | float]]) -> Column:
    kinds = {isinstance(value, str) for _, value in changes if value == value} or {old.kind == "text"}
    if len(kinds) > 1:
        raise Error("the new values must be all numbers or all text")
    to_text, from_text = kinds.pop(), old.kind == "text"
    kept = ~np.isnan(old.values) & ~np.logical_or.reduce([met for met, _ in changes])
    if to_text != from_text and kept.any():
        message = f"{name} would mix numbers and text: {counted(int(kept.sum()), 'row')} would keep the old value"
        raise Error(message, "end with a rule for *, and have all rows in the sample")
    values, texts = old.values.copy(), list(old.levels)
    for met, value in changes:
        if isinstance(value, str):
            texts.append(value)
        values[met] = len(texts) - 1 if isinstance(value, str) else value
    if not to_text:
        return Column(values, "number" if from_text or not kept.any() else old.kind)
    codes = codes_of(values)
    used = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
    return Column.of_codes(codes, [text if count else "" for text, count in zip(texts, used, strict=True)])
