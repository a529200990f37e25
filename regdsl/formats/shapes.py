"""Many numbers such as $1,234.50 or 12%, read at once.

A cell's shape is its text with the digits made ones: $1,111.11. A column has few shapes, so each can be read with care,
and that tells the sign and the scale of the digits in every cell of that shape.
"""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from regdsl.arrays import Vector
from regdsl.formats.arrow import cells_of, numbers_of

_MOST_DIGITS = 15  # up to here a whole number is exact, so that dividing it by a power of ten rounds correctly
_EXPONENT = re.compile(r"\d[eEdD][-+−–]?\d")
_ZERO, _ONE, _NINE = b"019"


def shaped_numbers(cells: pa.ChunkedArray, value_of: Callable[[str], float | None]) -> Vector | None:
    """`value_of` reads one shape, giving NaN for a missing value. None if it cannot, or the shape does not tell."""
    array = cells.combine_chunks()
    if not len(array):
        return np.empty(0)
    ends = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
    text = np.frombuffer(array.buffers()[2], np.uint8, ends[-1])
    digit = (text >= _ZERO) & (text <= _NINE)
    after_digit = np.append(False, digit)
    after_digit[ends] = False
    ones = digit & (after_digit[:-1] | (text != _ZERO))  # a leading zero stays, since 0,123 cannot mark thousands
    shapes = cells_of(_texts(ends, np.where(ones, _ONE, text)))
    divisors = [_divisor(str(shape), value_of) for shape in shapes.distinct]
    if None in divisors:
        return None
    digits = np.append(np.int32(0), np.cumsum(digit, dtype=np.int32))[ends]
    wholes = _texts(digits, text[digit], known=np.diff(digits) > 0)
    return numbers_of(wholes) / np.array(divisors)[shapes.codes]


def _divisor(shape: str, value_of: Callable[[str], float | None]) -> float | None:
    if (value := value_of(shape)) is None or math.isnan(value):
        return value
    digits = re.sub("[^0-9]", "", shape)
    if not 0 < len(digits) <= _MOST_DIGITS or _EXPONENT.search(shape):
        return None
    places = round(math.log10(int(digits) / abs(value))) if value else 0
    return math.copysign(10**places, value)


def _texts(ends: Vector, text: Vector, known: Vector | None = None) -> pa.ChunkedArray:
    valid = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    buffers = [valid, pa.py_buffer(ends), pa.py_buffer(text)]
    return pa.chunked_array([pa.Array.from_buffers(pa.string(), len(ends) - 1, buffers)])
