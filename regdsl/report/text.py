"""Items as plain text. Prose stays within 80 columns; on a wider terminal, wide tables and plots spread out."""

import itertools
import re
from collections.abc import Iterator, Sequence

from regdsl.report import numbers
from regdsl.report.items import Facts, Figure, Glossary, Heading, Item, Note, Paragraph, Table, Verbatim
from regdsl.report.strings import clean, clean_lines, length, padded, wrapped

WIDTH = 80
LEFT_ALIGNED = ("text", "stars")
_WIDEST_PLOT = 100
_NARROWEST_LABELS = 8
_WHOLE_PART = re.compile(r"\(?-?\d+(?=[.)*]|$)")


def render(item: Item, width: int = WIDTH, colour: bool = False, unicode: bool = True) -> str:
    """An item's lines, each with its line end. An Echo gives nothing. `colour` and `unicode` concern only plots."""
    width = max(width, 20)
    prose = min(width, WIDTH)
    match item:
        case Heading(text):
            lines = ["", *wrapped(text, prose), "=" * min(length(text), prose)]
        case Paragraph(text):
            lines = wrapped(text, prose)
        case Note(text):
            lines = wrapped(f"Note: {text}", prose, "      ")
        case Verbatim(text):
            lines = clean_lines(text)
        case Facts():
            lines = ["", *_facts(item, prose)]
        case Glossary():
            lines = ["", *_glossary(item, prose)]
        case Table():
            lines = ["", *_table(item, width)]
        case Figure():
            from regdsl.report.terminal import plot

            lines = ["", *plot(item, min(width, _WIDEST_PLOT), colour, unicode)]
        case _:
            lines = []
    return "\n".join([*map(str.rstrip, lines), ""])


def column_groups(sizes: Sequence[int], styles: Sequence[str], width: int) -> Iterator[list[int]]:
    """A table's columns in groups that fit the width, each led by the first."""
    if min(sizes[0], _NARROWEST_LABELS) + sum(sizes[1:]) + sum(style != "stars" for style in styles[1:]) <= width:
        yield list(range(len(sizes)))
        return
    group, used = [0], min(sizes[0], width // 3)
    for j in range(1, len(sizes)):
        if used + sizes[j] + 2 > width and len(group) > 1 and styles[j] != "stars":
            yield group
            group, used = [0], min(sizes[0], width // 3)
        group.append(j)
        used += sizes[j] + 2
    yield group


def widest(texts: Sequence[str]) -> int:
    return max(map(len if "".join(texts).isascii() else length, texts))


def _facts(facts: Facts, width: int) -> Iterator[str]:
    """In two columns if they fit, read downwards."""
    pairs = [(clean(label), clean(numbers.number(value))) for label, value in facts.pairs]
    needed = max((length(label) + 2 + length(value) for label, value in pairs), default=0)
    half = (width - 6) // 2
    size = min(max(half, needed), width)
    cells = [f"{label}  {padded(value, size - length(label) - 2, '>')}" for label, value in pairs]
    height = (len(cells) + 1) // 2 if needed <= half and len(cells) > 2 else len(cells)
    for i in range(height):
        line = "      ".join(cells[i::height])
        yield from wrapped(line, width, "    ") if length(line) > width else [line]


def _glossary(glossary: Glossary, width: int) -> Iterator[str]:
    terms = [f"  {clean(term)}  " for term, _ in glossary.entries]
    room = max((length(term) for term in terms if length(term) <= 0.37 * width), default=6)
    yield from wrapped(glossary.title, width)
    for term, (_, description) in zip(terms, glossary.entries, strict=True):
        if length(term) > room:
            yield from wrapped(term, width, "    ")
            term = ""
        for line in wrapped(description, width - room) or [""] * bool(term):
            yield padded(term, room) + line
            term = ""


def _table(table: Table, width: int) -> list[str]:
    """What is too wide is folded: long cells, then headers if that saves a piece, and last the table itself."""
    styles = numbers.styles_of(table)
    columns = [
        _on_the_point(texts) if style == "estimate" else texts
        for texts, style in zip(numbers.formatted(table), styles, strict=True)
    ]
    sizes, depth, breaks = list(map(widest, columns)), 1, table.breaks
    if max(sizes[1:], default=0) > (most := width - min(sizes[0], width // 3) - 2):
        columns, breaks = _with_cells_folded(columns, breaks, most)
        sizes = list(map(widest, columns))
    groups, long = list(column_groups(sizes, styles, width)), max(sizes[1:], default=0) > width // 2
    if long or len(groups) > 1:
        folded, header_lines = _with_headers_folded(columns, width // 2)
        fewer = list(column_groups(list(map(widest, folded)), styles, width))
        if long or len(fewer) < len(groups):
            columns, groups, depth = folded, fewer, header_lines
    lines = wrapped(table.title, min(width, WIDTH))
    for group in groups:
        rows, rule = _rows([columns[j] for j in group], [styles[j] for j in group], width)
        for i in sorted({0, *breaks}, reverse=True):
            rows.insert(i + depth, rule)
        lines += [rule, *rows, rule]
    return lines + wrapped(table.footer, min(width, WIDTH))


def _rows(columns: Sequence[list[str]], styles: Sequence[str], width: int) -> tuple[list[str], str]:
    """Columns side by side, and a rule as wide. Spare room goes into the gaps."""
    labels, (first, *sizes) = columns[0], map(widest, columns)
    gaps = sum(style != "stars" for style in styles[1:])
    gap = max(1, min(3, (width - first - sum(sizes)) // max(gaps, 1)))
    rest = sum(sizes) + gap * gaps
    room = max(min(first, width - rest), 0)
    fitting = labels if room == first else [label * (length(label) <= room) for label in labels]
    parts = [aligned(fitting, room, styles[0])]
    for texts, size, style in zip(columns[1:], sizes, styles[1:], strict=True):
        parts += [[" " * gap * (style != "stars")] * len(labels), aligned(texts, size, style)]
    rows = list(map("".join, zip(*parts, strict=True)))
    if room < first:  # a label that is too long for its column gets a line to itself
        rows = [
            row if fits else "\n".join([*wrapped(label, width), row])
            for label, fits, row in zip(labels, fitting, rows, strict=True)
        ]
    return rows, "-" * min(room + rest, width)


def _with_cells_folded(
    columns: Sequence[list[str]], breaks: Sequence[int], most: int
) -> tuple[list[list[str]], list[int]]:
    """Each row on as many lines as its longest text needs, and where the breaks then are."""
    header, *rows = zip(*columns, strict=True)
    lines, starts = [header], []
    for label, *cells in rows:
        starts.append(len(lines) - 1)
        folded = (wrapped(cell, most) if length(cell) > most else [cell] for cell in cells)
        lines += itertools.zip_longest([label], *folded, fillvalue="")
    return list(map(list, zip(*lines, strict=True))), [starts[i] for i in breaks]


def _with_headers_folded(columns: Sequence[list[str]], most: int) -> tuple[list[list[str]], int]:
    """Each header on as many lines as its column needs, and how many lines that makes."""
    headers = [
        wrapped(header, max(min(widest([*header.split(), "-" * 6]), most), widest([*cells, ""])))
        for header, *cells in columns
    ]
    depth = max(1, *map(len, headers))
    return [[""] * (depth - len(lines)) + lines + old[1:] for lines, old in zip(headers, columns, strict=True)], depth


def aligned(texts: Sequence[str], size: int, style: str) -> list[str]:
    left = style in LEFT_ALIGNED
    if "".join(texts).isascii():
        return list(map(str.ljust if left else str.rjust, texts, itertools.repeat(size)))
    return [padded(text, size, "<" if left else ">") for text in texts]


def _on_the_point(texts: Sequence[str]) -> list[str]:
    """Estimates, their stars and their bracketed errors, padded so that their decimal points line up."""
    tails = [len(text) - found.end() if (found := _WHOLE_PART.match(text)) else None for text in texts]
    longest = max((tail for tail in tails if tail is not None), default=0)
    return [text if tail is None else text + " " * (longest - tail) for text, tail in zip(texts, tails, strict=True)]
