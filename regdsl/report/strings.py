"""Measuring and cleaning the user's text, which may hold anything."""

import re
import textwrap
import unicodedata

_CONTROL = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def clean(text: str) -> str:
    """On one line, with nothing that a terminal would obey or that XML forbids."""
    return text if text.isprintable() else re.sub(_CONTROL, " ", text)


def clean_lines(text: str) -> list[str]:
    return [clean(line.expandtabs(4)).rstrip() for line in text.split("\n")]


def length(text: str) -> int:
    """Columns on a terminal: most East Asian characters take two, and combining marks none."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Clean lines that fit the width. No line breaks at a no-break space."""
    text = clean(text)
    if not text.isascii():  # textwrap counts characters, so a wide one gets a placeholder after it
        text = "".join(c + "\0" * (length(c) == 2) for c in text)
    lines = textwrap.wrap(text, width - ("\0" in text), subsequent_indent=indent, break_on_hyphens=False)
    return [line.replace("\xa0", " ").replace("\0", "") for line in lines]


def clipped(text: str, size: int) -> str:
    text = clean(text)
    if length(text) <= size:
        return text
    dots = ".." if size > 5 else ""
    text = text[:size]
    while text and length(text + dots) > size:
        text = text[:-1]
    return text + dots


def padded(text: str, size: int, align: str = "<") -> str:
    return f"{text:{align}{max(size - length(text), 0) + len(text)}}"
