"""What a matrix expression computes with, and its arithmetic. Data stay as columns for as long as they can."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import Series
from regdsl.engine import algebra
from regdsl.engine.blocks import Readable, Stored, gather
from regdsl.engine.moments import extent
from regdsl.errors import Error
from regdsl.memory import require_memory
from regdsl.runtime.fit import Estimation
from regdsl.runtime.formulas import apply, as_series, linear
from regdsl.runtime.operations import OPERATIONS
from regdsl.runtime.sample import Sample
from regdsl.syntax.nodes import Node, Number, text_of


class Data(NamedTuple):
    """Variables over the sample, as the columns of a matrix that is not built."""

    sample: Sample
    columns: Sequence[Series]
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        size = self.sample.size, len(self.columns)
        return size[::-1] if self.transposed else size

    @property
    def readers(self) -> list[Readable]:
        return Estimation(self.sample).read(self.columns)


Operand: TypeAlias = "float | Matrix | Data"


def require_complete(sample: Sample, series: Series, name: str, node: Node) -> None:
    if not series.complete and not math.isfinite(extent(sample.rows, sample.reader(series)).total):
        lacking = sample.keeping(apply("_missing", apply("*", 0.0, series)))
        if lacking.size:
            more = f" and {lacking.size - 1:,} more" if lacking.size > 1 else ""
            message = f"{name} is missing in row {lacking.row_number(0)}{more}, so it cannot be part of a matrix"
            raise Error(message, "REJECT the rows with missing values first", node.span)


def require_room(size: tuple[int, ...], copies: int = 1) -> None:
    """`copies` counts the working arrays of that size too."""
    require_memory(float(size[0]) * size[1] * copies, f"a {size[0]:,} by {size[1]:,} matrix")


def shape(value: Operand) -> tuple[int, int]:
    return (1, 1) if isinstance(value, float) else value.shape


def described(value: Operand, node: Node) -> str:
    return "{} is {} by {}".format(text_of(node), *shape(value))


def dense(value: Operand) -> Matrix:
    if isinstance(value, float):
        return np.array([[value]])
    if not isinstance(value, Data):
        return value
    require_room(value.shape)
    lines = gather(value.readers, 0, value.sample.size)
    return lines if value.transposed else lines.T


def simplest(value: Operand) -> Operand:
    """A 1 by 1 matrix serves as a number."""
    return value if isinstance(value, float) or value.shape != (1, 1) else float(dense(value)[0, 0])


def transposed(value: Operand) -> Operand:
    if isinstance(value, Data):
        return value._replace(transposed=not value.transposed)
    return value if isinstance(value, float) else value.T


def by_element(name: str, operands: Sequence[Operand], nodes: Sequence[Node]) -> Operand:
    """An operator or function on matrices of one shape, among which a number stands for each element."""
    wide = [(value, node) for value, node in zip(operands, nodes, strict=True) if not isinstance(value, float)]
    if not wide:
        return apply(name, *operands)  # type: ignore[arg-type,return-value]
    first, first_node = wide[0]
    for value, node in wide:
        if value.shape != first.shape:
            message = f"{described(first, first_node)} and {described(value, node)}, so they do not conform"
            raise Error(message, "they must have the same shape", node.span)
    if isinstance(first, Data) and all(isinstance(v, Data) and v.transposed == first.transposed for v, _ in wide):
        columns = [
            as_series(apply(name, *(v.columns[j] if isinstance(v, Data) else float(v) for v in operands)))
            for j in range(len(first.columns))
        ]
        if name not in ("+", "-", "*", "_negate"):
            for column in columns:
                require_complete(first.sample, column, _written(name, nodes), first_node)
        return first._replace(columns=columns)
    require_room(first.shape, copies=2)
    return np.asarray(OPERATIONS[name].compute(*(v if isinstance(v, float) else dense(v) for v in operands)))


def _written(name: str, nodes: Sequence[Node]) -> str:
    texts = [text_of(node) for node in nodes]
    return f"{name.capitalize()}({','.join(texts)})" if name[0].isalpha() else name.join(texts)


def reciprocal(value: Operand, node: Node) -> Operand:
    return by_element("/", (1.0, value), (Number(1.0, node.span), node))


def product(a: Operand, b: Operand, left: Node, right: Node, weights: Operand | None = None) -> Operand:
    """a times b; or, with a column of weights as a diagonal matrix, a times that times b."""
    if weights is None and (isinstance(a, float) or isinstance(b, float)):
        return by_element("*", (a, b), (left, right))
    (height, inner), (depth, width) = shape(a), shape(b)
    if inner != depth:
        message = f"{described(a, left)} and {described(b, right)}, so they do not conform"
        hint = "a product needs as many columns on the left as rows on the right"
        raise Error(message, hint, left.span._replace(end=right.span.end))
    require_room((height, width), copies=2)
    sides = transposed(a), b
    if data := next((side for side in sides if isinstance(side, Data) and not side.transposed), None):
        same = isinstance(a, Data) and isinstance(b, Data) and a.transposed != b.transposed and a.columns == b.columns
        first = _readers(sides[0])
        diagonal = None if weights is None else _readers(weights)[0]
        return simplest(algebra.cross_products(data.sample.rows, first, first if same else _readers(b), diagonal))
    if weights is not None:
        b = dense(b) * dense(weights)
    if isinstance(a, Data) and width == 1:
        return Data(a.sample, [as_series(linear(a.columns, dense(b).ravel().tolist()))])
    return simplest(dense(a) @ dense(b))


def finite(values: Matrix, node: Node) -> Matrix:
    if not np.isfinite(values).all():
        raise Error(f"{text_of(node)} holds a missing value", None, node.span)
    return values


def square(value: Operand, node: Node) -> Matrix:
    if len(set(shape(value))) > 1:
        raise Error(f"{described(value, node)}, and a square matrix is needed here", None, node.span)
    require_room(shape(value), copies=6)
    return finite(dense(value), node)


def symmetric(value: Operand, node: Node) -> Matrix:
    if not algebra.is_symmetric(values := square(value, node)):
        raise Error(f"{text_of(node)} is not symmetric, as it must be here", None, node.span)
    return values


def inverse(value: Operand, node: Node) -> Matrix:
    if (result := algebra.inverse(square(value, node))) is None:
        hint = "one of its columns is a combination of the others; Mpnv gives a generalised inverse"
        raise Error(f"{text_of(node)} is singular, so it has no inverse", hint, node.span)
    return result


def power(value: Operand, exponent: float, node: Node) -> Matrix:
    if exponent % 1 == 0:
        return np.linalg.matrix_power((inverse if exponent < 0 else square)(value, node), int(abs(exponent)))
    if (result := algebra.symmetric_power(symmetric(value, node), exponent)) is None:
        raise Error(f"{text_of(node)} is not positive definite, as this power needs", None, node.span)
    return result


def _readers(value: Operand) -> list[Readable]:
    if isinstance(value, Data) and not value.transposed:
        return value.readers
    return [Stored(column) for column in dense(value).T]
