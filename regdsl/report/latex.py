"""Items as LaTeX, for pdflatex, xelatex or lualatex."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from regdsl.report import numbers
from regdsl.report.items import Echo, Facts, Figure, Glossary, Heading, Item, Note, Paragraph, Table, Verbatim
from regdsl.report.strings import clean, clean_lines
from regdsl.report.text import LEFT_ALIGNED, column_groups, widest

_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage[margin=2.2cm]{geometry}
\usepackage{iftex,lmodern,booktabs,longtable,graphicx,xcolor,parskip}
\ifPDFTeX\usepackage[T1]{fontenc}\fi
\setlength{\LTleft}{0pt}\setlength{\LTpre}{\smallskipamount}\setlength{\LTpost}{0pt}
\raggedright
"""
_GREEK = {
    letter: rf"\ensuremath{{\{name.lower() if letter.islower() else name.title()}}}"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
}
_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: rf"\text{name}{{}}" for c, name in _NAMED.items()}
    | {c: f"{{{c}}}" for c in "[]*`"}  # so that the end of the line before does not take them as its own
    | _GREEK
    | {"\xa0": "~"}
)
_LIGATURE = re.compile(r"([-,'])(?=\1)")
_MINUS = re.compile(r"^-(?=\d)", re.MULTILINE)
_TAIL = re.compile(r"(?<=\d)((\{\*\})+|\))$", re.MULTILINE)
_PAGE_WIDTH = 96  # in digits of a table
_PAGE_HEIGHT = 50  # in its rows


def document(items: Iterable[Item], link: Callable[[Figure], str]) -> str:
    """`link` gives the path of a figure's image."""
    body = "".join(f"{_block(item, link)}\n\n" for item in items)
    return f"{_PREAMBLE}{_stand_ins(body)}\\begin{{document}}\n\n{body}\\end{{document}}\n"


def floating(table: Table) -> str:
    """A table to \\input into a paper. It needs no package, and uses booktabs if the paper does."""
    columns, styles = _columns(table), numbers.styles_of(table)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        "".join(rf"\providecommand{{\{place}rule}}{{\hline}}" for place in ("top", "mid", "bottom")),
        *([rf"\caption{{{_text(table.title)}}}"] if table.title else []),
        _tabular(columns, styles, table.breaks),
        rf"\par\smallskip{{\footnotesize {_text(table.footer)}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _block(item: Item, link: Callable[[Figure], str]) -> str:
    match item:
        case Echo(written=text) | Verbatim(text):  # not the verbatim environment, which the text could end
            lines = "\\\\\n".join("\\mbox{}" + _text(line).replace(" ", "\\ ") for line in clean_lines(text))
            colour = r"\color{blue!45!black}" if isinstance(item, Echo) else ""
            return rf"\medskip{{\small\ttfamily{colour}{lines}\par}}"
        case Heading(text):
            return rf"\subsection*{{{_text(text)}}}"
        case Paragraph(text):
            return _text(text)
        case Note(text):
            return rf"{{\small Note: {_text(text)}\par}}"
        case Facts(pairs):
            cells = [f"{_text(label)} & {_MINUS.sub('$-$', _text(numbers.number(value)))}" for label, value in pairs]
            height = len(cells) if any(len(cell) > 46 for cell in cells) else (len(cells) + 1) // 2
            rows = "".join(" & ".join(cells[i::height]) + " \\\\\n" for i in range(height))
            return f"{{\\small\\begin{{tabular}}{{lr@{{\\qquad}}lr}}\n{rows}\\end{{tabular}}}}"
        case Glossary(entries, title):
            lines = "".join(f"\n\n\\hangindent=2em\\texttt{{{_text(a)}}}\\quad {_text(b)}" for a, b in entries)
            return rf"\textbf{{{_text(title)}}}{lines}"
        case Table():
            return _table(item)
        case Figure():
            return rf"\includegraphics[width=0.85\linewidth,height=0.8\textheight,keepaspectratio]{{{link(item)}}}"


def _text(text: str) -> str:
    return _escaped(clean(text))


def _escaped(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", text.translate(_ESCAPES))


def _stand_ins(body: str) -> str:
    """pdflatex stops at a character that it has no font for, so each gets its code to show instead."""
    rare = sorted(c for c in set(body) if not c.isascii())
    rule = "\\ifcsname u8:\\detokenize{%s}\\endcsname\\else\\DeclareUnicodeCharacter{%04X}{{[U+%04X]}}\\fi\n"
    return "".join(["\\ifPDFTeX\n", *(rule % (c, ord(c), ord(c)) for c in rare), "\\fi\n"]) if rare else ""


def _columns(table: Table) -> list[list[str]]:
    columns = []
    for texts, style in zip(numbers.formatted(table), numbers.styles_of(table), strict=True):
        joined = _escaped("\n".join(texts))
        if style == "estimate":  # stars and closing brackets hang to the right of the digits
            joined = _TAIL.sub(lambda tail: rf"\rlap{{{_raised(tail[0])}}}", joined)
        columns.append((joined if style == "text" else _MINUS.sub("$-$", joined)).split("\n"))
    return columns


def _raised(tail: str) -> str:
    return f"$^{{{'*' * tail.count('*')}}}$" if "*" in tail else tail


def _table(table: Table) -> str:
    """A short table stays on one page with its title. A long one needs a second run to line its header up."""
    columns, styles, long = _columns(table), numbers.styles_of(table), len(table.rows) > _PAGE_HEIGHT
    sizes = [widest(texts) + 1 for texts in numbers.formatted(table)]
    parts = [
        _tabular([columns[j] for j in group], [styles[j] for j in group], table.breaks, long)
        for group in column_groups(sizes, styles, _PAGE_WIDTH)
    ]
    title = table.title and f"\\textbf{{{_text(table.title)}}}\\par\\nopagebreak\n"
    return f"{title}{{\\small\n" + "\n\n".join(parts) + f"\n\n\\footnotesize {_text(table.footer)}\\par}}"


def _tabular(columns: Sequence[Sequence[str]], styles: Sequence[str], breaks: Sequence[int], long: bool = False) -> str:
    special = {"stars": "@{}l", "estimate": r"r@{\hspace{2.2em}}"}
    shape = "".join(special.get(style, "l" if style in LEFT_ALIGNED else "r") for style in styles)
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    for i in breaks:
        rows[i] = f"\\midrule\n{rows[i]}"
    name, repeated = ("longtable", r"\endhead") if long else ("tabular", "")
    lines = [r"\toprule", header, rf"\midrule{repeated}", *rows, r"\bottomrule"]
    return "\n".join([rf"\begin{{{name}}}{{{shape}}}", *lines, rf"\end{{{name}}}"])
