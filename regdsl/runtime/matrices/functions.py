"""The functions that only MATRIX has."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.engine import algebra
from regdsl.engine.blocks import Readable, Rows, Stored
from regdsl.engine.compression import compress
from regdsl.engine.least_squares import least_squares
from regdsl.engine.moments import extent, moments
from regdsl.errors import Error, counted
from regdsl.runtime.functions import vectors
from regdsl.runtime.functions.declare import Function, function, number
from regdsl.runtime.matrices import operands, parts
from regdsl.runtime.matrices.operands import Data, Operand, by_element, dense, described, require_room, shape
from regdsl.syntax.nodes import Call, Node, Phrase, text_of

if TYPE_CHECKING:
    from regdsl.runtime.matrices.scope import MatrixScope

OF_SIZES = "MATRIX: new matrices"
OF_PARTS = "MATRIX: parts and elements"
OF_ALGEBRA = "MATRIX: algebra"
OF_DATA = "MATRIX: of data"

MATRIX_FUNCTIONS: dict[str, Function] = {}
matrix_function = partial(function, table=MATRIX_FUNCTIONS)


def _size(scope: MatrixScope, node: Node) -> int:
    return scope.whole(node, 1, 2**53, "a size")


def _any(scope: MatrixScope, node: Node) -> Operand:
    return scope.operand(node)


def _known(scope: MatrixScope, node: Node) -> Matrix:
    values = scope.matrix(node)
    require_room(values.shape, copies=6)
    return operands.finite(values, node)


def _square(scope: MatrixScope, node: Node) -> Matrix:
    return operands.square(scope.operand(node), node)


def _symmetric(scope: MatrixScope, node: Node) -> Matrix:
    return operands.symmetric(scope.operand(node), node)


def vector(scope: MatrixScope, node: Node) -> Vector:
    if 1 not in shape(value := scope.operand(node)):
        raise Error(f"{described(value, node)}, and a vector is needed here", None, node.span)
    return dense(value).ravel()


@matrix_function("Iden(n)", OF_SIZES, _size)
def identity(scope: MatrixScope, call: Call, size: int) -> Matrix:
    """The identity matrix."""
    require_room((size, size))
    return np.eye(size)


@matrix_function("Init(r,c,value)", OF_SIZES, _size, _size, number)
def filled(scope: MatrixScope, call: Call, rows: int, columns: int, value: float) -> Matrix:
    """r rows and c columns of one value."""
    require_room((rows, columns))
    return np.full((rows, columns), value)


@matrix_function("Rndm(r,c)", OF_SIZES)
def random(scope: MatrixScope, call: Call) -> Matrix:
    """Standard normal draws; Rndm(r) is a column."""
    if len(call.arguments) not in (1, 2):
        raise Error("Rndm takes one or two arguments", "it is written Rndm(r,c)", call.span)
    rows, columns, *_ = *(_size(scope, node) for node in call.arguments), 1
    require_room((rows, columns))
    return scope.workspace.random.standard_normal((rows, columns))


@matrix_function("Diag(v)", OF_PARTS, vector)
def diagonal_matrix(scope: MatrixScope, call: Call, values: Vector) -> Matrix:
    """The diagonal matrix of a vector."""
    require_room((len(values), len(values)))
    return np.diag(values)


@matrix_function("Vecd(A)", OF_PARTS, _any)
def diagonal(scope: MatrixScope, call: Call, value: Operand) -> Matrix:
    """The diagonal, as a column."""
    values = dense(value) if len(set(shape(value))) == 1 else operands.square(value, call.arguments[0])
    return values.diagonal()[:, None].copy()


@matrix_function("Part(A,r1,r2,c1,c2)", OF_PARTS)
def part(scope: MatrixScope, call: Call) -> Matrix:
    """Rows r1 to r2 and columns c1 to c2; Part(v,i,j) is elements i to j of a vector."""
    if len(call.arguments) not in (3, 5):
        raise Error("Part takes 3 or 5 arguments", "it is written Part(v,i,j) or Part(A,r1,r2,c1,c2)", call.span)
    source, *bounds = call.arguments
    stretches = [Phrase("stretch", pair, call.span) for pair in zip(bounds[::2], bounds[1::2], strict=True)]
    return parts.part_of(scope, source, stretches)


@matrix_function("Dirp(A,C)", OF_PARTS, _any, _any)
def element_product(scope: MatrixScope, call: Call, a: Operand, b: Operand) -> Operand:
    """The product of each pair of elements."""
    return by_element("*", (a, b), call.arguments)


@matrix_function("Diri(A)", OF_PARTS, _any)
def element_inverse(scope: MatrixScope, call: Call, value: Operand) -> Operand:
    """1 over each element."""
    return operands.reciprocal(value, call.arguments[0])


def _declare_by_element(name: str, operation: str, help: str) -> None:
    declare = matrix_function(f"{name}(A)", OF_PARTS, _any, help=f"The {help} of each element.")
    declare(lambda scope, call, value: by_element(operation, [value], call.arguments))


_declare_by_element("Esqr", "sqr", "square root")
_declare_by_element("Loge", "log", "logarithm")
_declare_by_element("Expn", "exp", "exponential")


@matrix_function("Sinv(A)", OF_ALGEBRA, _any, help="The inverse of a symmetric matrix, like <A>.")
@matrix_function("Ginv(A)", OF_ALGEBRA, _any)
def inverse(scope: MatrixScope, call: Call, value: Operand) -> Matrix:
    """The ordinary inverse, like <A>."""
    return operands.inverse(value, call.arguments[0])


@matrix_function("G2nv(A)", OF_ALGEBRA, _known, help="The Moore-Penrose inverse, like Mpnv.")
@matrix_function("Mpnv(A)", OF_ALGEBRA, _known)
def pseudo_inverse(scope: MatrixScope, call: Call, values: Matrix) -> Matrix:
    """The Moore-Penrose inverse."""
    return algebra.pseudo_inverse(values)


@matrix_function("Chol(A)", OF_ALGEBRA, _symmetric)
def cholesky(scope: MatrixScope, call: Call, values: Matrix) -> Matrix:
    """The lower triangular L with LL' = A."""
    try:
        return np.linalg.cholesky(values)
    except np.linalg.LinAlgError:
        raise Error(f"{text_of(call.arguments[0])} is not positive definite, as Chol needs", None, call.span) from None


@matrix_function("Root(A)", OF_ALGEBRA, _square)
def eigenvalues(scope: MatrixScope, call: Call, values: Matrix) -> Matrix:
    """The eigenvalues, largest first. They must be real."""
    roots = algebra.eigensystem(values)[0] if algebra.is_symmetric(values) else np.linalg.eigvals(values)
    if np.abs(roots.imag).max() > 1e-7 * np.abs(roots).max():
        raise Error(f"{text_of(call.arguments[0])} has complex eigenvalues", None, call.span)
    return np.sort(roots.real)[::-1, None]


@matrix_function("Cvec(A)", OF_ALGEBRA, _symmetric)
def eigenvectors(scope: MatrixScope, call: Call, values: Matrix) -> Matrix:
    """The eigenvectors of a symmetric matrix, in columns, in the order of Root."""
    return algebra.eigensystem(values)[1]


@matrix_function("Sqrt(A)", OF_ALGEBRA, _any)
def root(scope: MatrixScope, call: Call, value: Operand) -> Matrix:
    """The symmetric square root."""
    return operands.power(value, 0.5, call.arguments[0])


@matrix_function("Isqr(A)", OF_ALGEBRA, _any)
def inverse_root(scope: MatrixScope, call: Call, value: Operand) -> Matrix:
    """The inverse of the symmetric square root."""
    return operands.power(value, -0.5, call.arguments[0])


@matrix_function("Kron(A,C)", OF_ALGEBRA, _any, _any)
def kronecker(scope: MatrixScope, call: Call, a: Operand, b: Operand) -> Matrix:
    """The Kronecker product."""
    require_room((shape(a)[0] * shape(b)[0], shape(a)[1] * shape(b)[1]))
    return np.kron(dense(a), dense(b))


matrix_function("Dtrm(A)", OF_ALGEBRA, _square, help="The determinant.")(vectors.determinant)
matrix_function("Trce(A)", OF_ALGEBRA, _square, help="The trace.")(vectors.trace)


@matrix_function("Logd(A)", OF_ALGEBRA, _square)
def log_determinant(scope: MatrixScope, call: Call, values: Matrix) -> float:
    """The logarithm of the determinant, even if that would overflow."""
    sign, logarithm = np.linalg.slogdet(values)
    if sign <= 0 or algebra.inverse(values) is None:
        message = f"{text_of(call.arguments[0])} is singular or has a negative determinant, so Logd has no value"
        raise Error(message, None, call.span)
    return float(logarithm)


@matrix_function("Rank(A)", OF_ALGEBRA, _known)
def rank(scope: MatrixScope, call: Call, values: Matrix) -> float:
    """The number of independent columns."""
    return float(algebra.rank(values))


def _sample(scope: MatrixScope, call: Call) -> tuple[Rows, Sequence[Readable]]:
    """The columns of all the arguments. A matrix's rows with a missing value, such as failed draws, are left out."""
    value = parts.literal(scope, [Phrase("row", call.arguments, call.span)]) if call.arguments else 0.0
    if isinstance(value, float) and scope.workspace.sample.size != 1:
        raise Error(f"{call.callee.name} needs a namelist, variables or a matrix", None, call.span)
    require_room((shape(value)[1], shape(value)[1]), copies=8)
    if isinstance(value, Data) and not value.transposed:
        return value.sample.rows, value.readers
    values = dense(value)
    complete = values[np.isfinite(values).all(axis=1)]
    if not len(complete):
        raise Error(f"{text_of(call)} has no rows to work on", "every row lacks a value", call.span)
    if lacking := len(values) - len(complete):
        scope.notes.append(f"{text_of(call)} left out {counted(lacking, 'row')} with missing values.")
    return Rows(len(complete)), [Stored(column) for column in complete.T]


@matrix_function("Mean(X)", OF_DATA)
def means(scope: MatrixScope, call: Call) -> Matrix:
    """The mean of each column of a namelist or a matrix, as a column."""
    rows, columns = _sample(scope, call)
    return np.array([[extent(rows, column).mean] for column in columns])


@matrix_function("Sdev(X)", OF_DATA)
def deviations(scope: MatrixScope, call: Call) -> Matrix:
    """The standard deviation of each column, which divides by n-1."""
    rows, columns = _sample(scope, call)
    return np.array([[moments(rows, column).deviation] for column in columns])


@matrix_function("Xvcm(X)", OF_DATA)
def covariances(scope: MatrixScope, call: Call) -> Matrix:
    """The covariances of the columns, which divide by n-1."""
    rows, columns = _sample(scope, call)
    centred = compress(rows, columns).root[1:]
    return np.divide(centred.T @ centred, rows.size - 1)


@matrix_function("Xcor(X)", OF_DATA)
def correlations(scope: MatrixScope, call: Call) -> Matrix:
    """The correlations of the columns."""
    values = covariances(scope, call)
    return (values / np.sqrt(values.diagonal()) / np.sqrt(values.diagonal())[:, None]).clip(-1, 1)


@matrix_function("Xlsq(X,y)", OF_DATA)
def coefficients(scope: MatrixScope, call: Call) -> Matrix:
    """The least-squares coefficients of y on X, more accurate than <X'X>*X'y."""
    if len(call.arguments) < 2 or shape(scope.operand(call.arguments[-1]))[1] != 1:
        raise Error("Xlsq needs regressors and then one dependent variable", "write Xlsq(X,y)", call.span)
    rows, (*x, y) = _sample(scope, call)
    solved = least_squares(rows, x, y)
    if len(solved.x) < len(x):
        column = next(found.column for found in solved.basis.dependences if found.exact) + 1
        message = f"regressor {column} is a combination of earlier ones, so X'X is singular"
        raise Error(message, "leave it out, as REGRESS would", call.span)
    return solved.coefficients[:, None]
