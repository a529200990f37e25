"""Items as Markdown, with GitHub's tables."""

import re
from collections.abc import Callable

from regdsl.report import numbers
from regdsl.report.items import Echo, Facts, Figure, Glossary, Heading, Item, Note, Paragraph, Table, Verbatim
from regdsl.report.strings import clean, clean_lines
from regdsl.report.text import LEFT_ALIGNED, aligned, widest

# Entities for HTML's characters, because not every reader of Markdown honours a backslash before those.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {c: f"\\{c}" for c in "\\`*_[]|$~^#"})
_LIST_MARK = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))")


def render(item: Item, link: Callable[[Figure], str]) -> str:
    """A block and the blank line after it. `link` gives the address of a figure's image."""
    match item:
        case Echo(written=text) | Verbatim(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            block = "\n".join([fence + ("limdep" if isinstance(item, Echo) else "text"), *clean_lines(text), fence])
        case Heading(text):
            block = f"## {_text(text)}"
        case Paragraph(text):
            block = _text(text)
        case Note(text):
            block = f"> Note: {_text(text)}"
        case Facts(pairs):
            block = _table(Table(["", "Value"], [(label, numbers.number(value)) for label, value in pairs]))
        case Glossary(entries, title):
            block = _table(Table(["", ""], entries, title, ("text", "text")))
        case Table():
            block = _table(item)
        case Figure():
            block = f"![{_text(item.description)}]({link(item)})"
    return f"{block}\n\n"


def _text(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", clean(text).strip().translate(_ESCAPES))


def _table(table: Table) -> str:
    columns = []
    for texts, style in zip(numbers.formatted(table), numbers.styles_of(table), strict=True):
        texts = "\n".join(texts).translate(_ESCAPES).split("\n")
        size = max(widest(texts), 3)
        texts.insert(1, ":".ljust(size, "-") if style in LEFT_ALIGNED else ":".rjust(size, "-"))
        columns.append(aligned(texts, size, style))
    rows = "\n".join(map(("| %s " * len(columns) + "|").__mod__, zip(*columns, strict=True)))
    return "\n\n".join(filter(None, [table.title and f"**{_text(table.title)}**", rows, _text(table.footer)]))
