"""What one cell can mean: a number, a date or a missing value, however it is spelled."""

import datetime
import functools
import math
import re
from typing import NamedTuple, TypeAlias

# A workbook's cells may be typed already. NaN is a cell that is missing whatever its column holds.
Cell: TypeAlias = str | float | datetime.date

MISSING_MARKS = frozenset(
    """. na n/a nan -nan null inf +inf -inf infinity +infinity -infinity ∞ -∞ #n/a #na #div/0! #value! #ref! #name?
    #num! #null! #spill! #calc!""".split()  # noqa: SIM905
) | {""}
LARGEST_WHOLE = 2**53  # beyond it, doubles cannot tell neighbours apart
EPOCH = datetime.datetime(1970, 1, 1)
LAST_SHORT_YEAR = 29  # as in Excel, 29 is 2029 and 30 is 1930

# Compiling all these would take longer than reading a small file, so each waits until a cell needs it.
_compiled = functools.cache(re.compile)

_PLAIN = r"(?a)-?(?![1-9]\d{0,2}\.\d{3}$)\d+(\.\d+)?"  # but not 1.234, where the point may mark thousands
_SIGN = "[-+−–]"
_CURRENCY = r"(?:(?:US|[ACRS]|AU|CA|NZ|HK)?\$|[€£¥₹₩₽₺₪₫₦₱]|USD|EUR|GBP|CHF|JPY|kr\.?|zł|Kč)"
_NUMBER = rf"""(?x)
    '?                                                        # a spreadsheet's mark for text
    (?:(?P<before>{_CURRENCY})\s*(?=\())? (?P<open>\()?       # $(5)
    (?P<sign>{_SIGN})? \s* (?:(?P<unit>{_CURRENCY})\s*)?      # -$5
    (?(sign)|(?P<late>{_SIGN})?)                              # $-5
    (?P<digits>[.,]?[0-9](?:[0-9.,]|[\s'’](?=[0-9]))*+)
    (?:[eEdD](?P<power>{_SIGN}?[0-9]{{1,3}}))?
    \s* (?P<after>%|{_CURRENCY})?
    (?(open)\)|(?(sign)|(?P<last>-)?))                        # (5) or 5-
"""
_DIGITS_BY_MARK = {
    ".": r"(\d*|[1-9]\d{0,2}([,\s'’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?",  # 1,234.5 and India's 1,23,456
    ",": r"(\d*|[1-9]\d{0,2}([.\s'’]\d{3})+)(,\d+)?",
}
_TRUTHS = {"true": 1.0, "false": 0.0}

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_TIME = (
    r"(?:(?:T|,?\s+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?"
    r"\s*(?P<half>[AP]M)?\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_DATE_SHAPES = (
    r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
    r"(?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either)(?P<year>\d{4}|(?<=/)\d\d|(?<=\d\d.\d\d.)\d\d)",
    _WEEKDAY + r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<month>[a-z]{3,9})\.?,?[- /]?(?P<year>\d{4}|\d\d)",
    _WEEKDAY + r"(?P<month>[a-z]{3,9})\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?P<year>\d{4})",
)
_DATES = [f"(?ai){shape}{_TIME}" for shape in _DATE_SHAPES]


class Reading(NamedTuple):
    """A cell's value under each of two conventions, or None where it makes no sense.

    For a number they are the decimal point and the decimal comma; for a date, day first and month first.
    """

    first: float | None
    second: float | None
    sign: str = ""  # % or a currency; for a date, "yy" if its year has two digits and "." if it is written with points


def is_missing(cell: Cell) -> bool:
    return cell.lower() in MISSING_MARKS if isinstance(cell, str) else cell != cell


def is_value(cell: Cell) -> bool:
    return bool(number_in(cell) or date_in(cell))


def text_in(cell: Cell) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(cell).removesuffix(".0")
    return str(cell)


def number_in(cell: Cell) -> Reading | None:
    if not isinstance(cell, str):
        return Reading(cell, cell) if isinstance(cell, float) and cell == cell else None
    if plain := _compiled(_PLAIN).fullmatch(cell):  # the usual case, which needs none of the work below
        return Reading(value := float(cell), None if plain[1] else value)
    if not (found := _has_digit(cell) and _compiled(_NUMBER).fullmatch(cell)):
        return None if (truth := _TRUTHS.get(cell.lower())) is None else Reading(truth, truth)
    before, bracket, sign, unit, late, digits, power, after, last = found.groups()
    if power and "." not in digits and "d" in cell.lower():  # 1.D-3 is Fortran, but 1D3 is a code
        return None
    minus = "-" if bracket or last or (sign or late or "+") != "+" else ""
    exponent = (int(re.sub("[−–]", "-", power)) if power else 0) - 2 * (after == "%")
    point, comma = (
        float(f"{minus}{_compiled(f'[^0-9{mark}]').sub('', digits).replace(',', '.')}e{exponent}")
        if _compiled(shape).fullmatch(digits)
        else None
        for mark, shape in _DIGITS_BY_MARK.items()
    )
    return None if point is None and comma is None else Reading(point, comma, after or unit or before or "")


def date_in(cell: Cell) -> Reading | None:
    if isinstance(cell, datetime.date):
        return Reading(days_of(cell), days_of(cell))
    if isinstance(cell, float) or len(cell) < len("1/1/20") or not _has_digit(cell):
        return None
    if (found := next(filter(None, (_compiled(date).fullmatch(cell) for date in _DATES)), None)) is None:
        return None
    year, day, word = int(found["year"]), int(found["day"]), found["month"].lower()
    month = int(word) if word.isdigit() else next((i for i, m in enumerate(_MONTHS, 1) if m.startswith(word)), 0)
    if short := len(found["year"]) == 2:
        year += 2000 if year <= LAST_SHORT_YEAR else 1900
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "PM")
    seconds = 3600 * hour + 60 * int(found["minute"] or 0) + float(found["second"] or 0)
    either = found.groupdict().get("either")
    first = _day(year, month, day, seconds)
    second = _day(year, day, month, seconds) if either else first
    return None if first is None and second is None else Reading(first, second, "yy" * short + "." * (either == "."))


def days_of(moment: datetime.date) -> float:
    if isinstance(moment, datetime.datetime):
        return (moment.replace(tzinfo=None) - EPOCH) / datetime.timedelta(1)
    return float((moment - EPOCH.date()).days)


def _has_digit(text: str) -> bool:
    return _compiled("[0-9]").search(text) is not None


def _day(year: int, month: int, day: int, seconds: float) -> float | None:
    try:
        return days_of(datetime.datetime(year, month, day) + datetime.timedelta(seconds=seconds))
    except (ValueError, OverflowError):
        return None
