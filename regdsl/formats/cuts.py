"""Whether a text file with no last line end was cut inside its last cell. Only the cells above it can tell."""

import re
from collections.abc import Sequence

from regdsl.errors import Error
from regdsl.formats.cells import Cell, date_in, is_missing, number_in, text_in
from regdsl.formats.layout import HEAD

_FEWEST_ALIKE = 30  # cells above the last one, before its difference from them means anything


def check_last_cell(column: Sequence[Cell]) -> list[str]:
    """Refuses a cell that whole files hardly ever end with, and gives a note on one that they sometimes do."""
    *earlier, last = map(text_in, column)
    above = earlier[-HEAD:]
    filled = [cell for cell in above if not is_missing(cell)]
    if len(above) < _FEWEST_ALIKE or not filled or last in earlier:
        return []
    stops = f'it stops at "{last[:40]}", with no line end, where the row above has {above[-1][:40]}'
    if _is_fragment(last, filled):
        raise Error(f"it seems cut short: {stops}", "copy or save it again; if it is whole, add ; AllRows")
    if not is_missing(last) and len(last) < min(map(len, filled)):
        return [f"Is the file cut short? Its last cell is shorter than those above: {stops}."]
    return []


def _is_fragment(last: str, above: Sequence[str]) -> bool:
    if all(map(number_in, above)):
        return last == "" or all(len(_fraction(cell)) > len(_fraction(last)) for cell in above)
    if all(map(date_in, above)):
        return not (last and is_missing(last)) and all(len(_outline(cell)) > len(_outline(last)) for cell in above)
    categories = set(above)  # part of a word that a column of a few words has, such as "Nor" below "North"
    stops_in_word = any(word.startswith(last) and word[len(last) :][:1].islower() for word in categories)
    return stops_in_word and last != "" and 5 * len(categories) <= len(above)


def _fraction(number: str) -> str:
    """What follows a number's whole part."""
    return re.sub(r"^[^\d.,]*([\d\s'’]|[.,](?=\d{3}[.,]))*", "", number)


def _outline(date: str) -> str:
    """A date with each part but the last made one character, so that only a lost part or digit shortens it."""
    return re.sub(r"\w+(?=\W)", "0", date)
