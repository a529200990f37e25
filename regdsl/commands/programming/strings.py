"""STRING."""

from regdsl.commands.programming.procedures import GROUP
from regdsl.runtime.options import Kind, Option, unquoted
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Name
from regdsl.syntax.values import parse


def _name_or_text(text: str) -> Name | str:
    """A lone name stays one, so that a procedure's argument can take its place."""
    return parse(text, "name")[0] if text.isidentifier() and text.isascii() else unquoted(text)


def _check_slots(given: Statement) -> None:
    if not set(given["St"]) <= set(range(1, 10)):
        raise given.error("St", "the strings are St1 to St9")


@command(
    "STRING",
    GROUP,
    """
    IMPORT ; File = houses.csv $
    STRING ; St1 = price $
    CREATE ; log_"St1" = Log("St1") $
    DSTAT ; Rhs = log_price $
    """,
    options=(Option("St", Kind("text", _name_or_text), "The text of St1, and so on to St9.", True, numbered=True),),
    check=_check_slots,
)
def set_strings(session: Session, given: Statement) -> None:
    """Set a text that replaces "St1" in later commands, even inside a name."""
    for slot, text in given["St"].items():
        session.workspace.strings[f"st{slot}"] = text.name if isinstance(text, Name) else text
