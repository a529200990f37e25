"""Items as HTML that needs no other file."""

import base64
import re
from collections.abc import Iterable, Sequence
from html import escape

from regdsl.report import numbers
from regdsl.report.items import Echo, Facts, Figure, Glossary, Heading, Item, Note, Paragraph, Table, Verbatim
from regdsl.report.strings import clean, clean_lines
from regdsl.report.text import LEFT_ALIGNED

# Colours are greys with some transparency, so that they suit a notebook's dark theme too.
_STYLE = """<style>
.regdsl h2 { font-size: 1.15em; margin: 1.2em 0 .4em }
.regdsl p { margin: .5em 0 }
.regdsl pre { font: .88em/1.45 ui-monospace, Menlo, Consolas, monospace; white-space: pre-wrap; margin: .5em 0 }
.regdsl pre.command { background: #8882; border-left: 3px solid #0072b2; padding: .6em .9em; margin: 1.8em 0 .8em }
.regdsl pre.command + pre.command { margin-top: -.8em; padding-top: 0 }
.regdsl .note, .regdsl .foot { font-size: .88em; opacity: .8 }
.regdsl .wide { overflow-x: auto; margin: 1em 0 .5em }
.regdsl table { border-collapse: collapse; border: solid; border-width: 1.5px 0; margin: 0; table-layout: auto;
  font-size: .94em; font-variant-numeric: tabular-nums }
.regdsl p.title { font-weight: 600; margin: 1em 0 -.7em }
.regdsl th, .regdsl td { padding: .18em .65em; text-align: right; white-space: nowrap }
.regdsl thead, .regdsl tbody + tbody { border: solid; border-width: 0 0 1px }
.regdsl tbody + tbody { border-width: 1px 0 0 }
.regdsl .text, .regdsl .stars { text-align: left }
.regdsl .stars { padding: 0 } .regdsl td:has(+ .stars), .regdsl th:has(+ .stars) { padding-right: .1em }
.regdsl .tail { display: inline-block; width: 1.6em; text-align: left }
.regdsl .facts { columns: 2 17em; column-gap: 3em; max-width: 44em; margin: 1em 0; font-size: .94em }
.regdsl .facts div { display: flex; justify-content: space-between; gap: 1em; break-inside: avoid }
.regdsl .facts dt, .regdsl .facts dd { margin: 0; padding: .1em 0; width: auto; float: none; font-weight: normal }
.regdsl dt { font-weight: 600 }
.regdsl img { display: block; max-width: 100%; margin: 1em 0; background: white }
</style>"""
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em }}</style>
{style}
</head>
<body class="regdsl">
{body}</body>
</html>
"""
_TAIL = re.compile(r"(\*+|\)|)$")


def page(items: Iterable[Item], title: str) -> str:
    return _PAGE.format(title=_text(title), style=_STYLE, body="".join(map(render, items)))


def fragment(items: Iterable[Item]) -> str:
    """For a notebook, which is asked not to typeset what stands between dollar signs."""
    body = "".join(map(render, items))
    return body and f'{_STYLE}\n<div class="regdsl tex2jax_ignore mathjax_ignore">\n{body}</div>'


def render(item: Item) -> str:
    match item:
        case Echo(written=text) | Verbatim(text):
            opening = '<pre class="command">' if isinstance(item, Echo) else "<pre>"
            return opening + escape("\n".join(clean_lines(text))) + "</pre>\n"
        case Heading(text):
            return f"<h2>{_text(text)}</h2>\n"
        case Paragraph(text):
            return f"<p>{_text(text)}</p>\n"
        case Note(text):
            return _paragraph("note", f"Note: {text}")
        case Facts(pairs):
            return f'<dl class="facts">\n{_pairs((label, numbers.number(value)) for label, value in pairs)}</dl>\n'
        case Glossary(entries, title):
            return (f"<h3>{_text(title)}</h3>\n" if title else "") + f"<dl>\n{_pairs(entries)}</dl>\n"
        case Table():
            return _paragraph("title", item.title) + _table(item) + _paragraph("foot", item.footer)
        case Figure():
            from regdsl.report.drawing import image

            data = base64.b64encode(image(item, ".svg")).decode()
            return f'<img alt="{_text(item.description)}" src="data:image/svg+xml;base64,{data}">\n'


def _text(text: str) -> str:
    return escape(clean(text))


def _paragraph(kind: str, text: str) -> str:
    return text and f'<p class="{kind}">{_text(text)}</p>\n'


def _pairs(pairs: Iterable[tuple[str, str]]) -> str:
    return "".join(f"<div><dt>{_text(term)}</dt><dd>{_text(value)}</dd></div>\n" for term, value in pairs)


def _table(table: Table) -> str:
    styles = numbers.styles_of(table)
    columns = [_cells(texts, style) for texts, style in zip(numbers.formatted(table), styles, strict=True)]
    pattern = "".join(f'<td class="{style}">%s</td>' if style in LEFT_ALIGNED else "<td>%s</td>" for style in styles)
    header, *body = zip(*columns, strict=True)
    rows = list(map(f"<tr>{pattern}</tr>\n".__mod__, body))
    for i in table.breaks:
        rows[i] = f"</tbody><tbody>{rows[i]}"
    head = pattern.replace("td", "th") % header
    return (
        f'<div class="wide"><table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{"".join(rows)}</tbody></table></div>\n'
    )


def _cells(texts: Sequence[str], style: str) -> list[str]:
    cells = escape("\n".join(texts)).split("\n")
    if style == "estimate":  # stars and closing brackets hang to the right of the digits
        return [_TAIL.sub(r'<span class="tail">\1</span>', cell, count=1) for cell in cells]
    return cells
