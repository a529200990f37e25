"""The output of a run, as a whole."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from regdsl.errors import Error, listed
from regdsl.report import text
from regdsl.report.items import Echo, Figure, Item, Later, Table
from regdsl.report.strings import clean_lines
from regdsl.writing import replacing

SUFFIXES = (".html", ".md", ".tex", ".txt", ".json")
_MOST_NOTEBOOK_ROWS = 1000  # a browser grinds to a halt on a very long table


def worked_out(entries: Iterable[Item | Later]) -> Iterator[Item]:
    for entry in entries:
        if callable(entry):
            with np.errstate(all="ignore"):
                items = list(entry())
            yield from items
        else:
            yield entry


class Report:
    """`str(report)` is what the command line prints, and a notebook shows it as HTML."""

    def __init__(self) -> None:
        self._entries: list[Item | Later] = []

    def add(self, entry: Item | Later) -> None:
        self._entries.append(entry)

    @property
    def items(self) -> list[Item]:
        items = list(worked_out(self._entries))
        self._entries = list(items)
        return items

    def __str__(self) -> str:
        return "".join(map(text.render, self.items)).lstrip("\n")

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from regdsl.report import html

        return html.fragment(_shortened(item) for item in self.items if not isinstance(item, Echo))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the commands, tables and figures as one document: .html, .md, .tex, .txt or .json.

        Markdown and LaTeX cannot hold images, so theirs go into a folder beside the file.
        """
        check_path(path := Path(path).expanduser())
        write(self.items, path)


def check_path(path: Path) -> None:
    """Raise unless a document could be written here."""
    if path.suffix.lower() not in SUFFIXES:
        raise Error(f"cannot tell what kind of document {path.name} is", f"end it with {listed(SUFFIXES, 'or')}")
    if path.is_dir():
        raise Error(f"{path} is a folder", "name a file in it")
    if not path.parent.is_dir():
        raise Error(f"there is no folder {path.parent}", "make it first, or write somewhere else")


def write(items: Sequence[Item], path: Path) -> None:
    from regdsl.report import html, latex, markdown, records

    folder = path.with_name(re.sub(r"[^\w-]", "-", path.stem) + "-figures")  # a name that no link needs to escape
    figures: dict[Path, Figure] = {}

    def link(figure: Figure) -> str:
        name = f"figure-{len(figures) + 1}{'.pdf' if path.suffix.lower() == '.tex' else '.png'}"
        figures[folder / name] = figure
        return f"{folder.name}/{name}"

    match path.suffix.lower():
        case ".html":
            content = html.page(items, path.stem)
        case ".md":
            content = "".join(markdown.render(item, link) for item in items).removesuffix("\n")
        case ".tex":
            content = latex.document(items, link)
        case ".json":
            content = records.document(items)
        case _:
            content = "".join(map(_transcribed, items)).lstrip("\n")
    with replacing(path) as draft:
        draft.write_text(content, "utf-8", "replace")
        for file, figure in figures.items():
            folder.mkdir(exist_ok=True)
            write_image(figure, file)


def write_image(figure: Figure, path: Path) -> None:
    from regdsl.report.drawing import image

    with replacing(path) as draft:
        draft.write_bytes(image(figure, path.suffix.lower()))


def _transcribed(item: Item) -> str:
    if isinstance(item, Echo):
        return "\n> " + "\n  ".join(clean_lines(item.written)) + "\n"
    return text.render(item)


def _shortened(item: Item) -> Item:
    if not isinstance(item, Table) or len(item.rows) <= _MOST_NOTEBOOK_ROWS:
        return item
    footer = f"The first {_MOST_NOTEBOOK_ROWS:,} of {len(item.rows):,} rows; print the report for all. {item.footer}"
    return item._replace(rows=item.rows[:_MOST_NOTEBOOK_ROWS], footer=footer, breaks=())
