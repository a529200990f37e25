"""Functions that sum up the current sample in one number. Each leaves out the rows that lack what it needs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Column, Series
from regdsl.engine.compression import compress
from regdsl.engine.least_squares import LeastSquares, least_squares, normal_loglik
from regdsl.engine.moments import extent, moments
from regdsl.engine.ordering import average_ranks
from regdsl.errors import Error, counted
from regdsl.runtime import terms
from regdsl.runtime.formulas import Apply, Constant, Day, Formula, apply, as_series, combined, of_kind
from regdsl.runtime.functions.declare import function, number, numbers
from regdsl.runtime.sample import Sample
from regdsl.syntax.nodes import Call, Node, text_of

if TYPE_CHECKING:
    from regdsl.runtime.expressions import Scope

GROUP = "Over the current sample"


def usable(scope: Scope, call: Node, *needed: Series) -> Sample:
    whole = scope.workspace.sample
    sample = whole.complete(needed)
    if not sample.size:
        hint = "every row lacks a value" if whole.size else "the sample is empty"
        raise Error(f"{text_of(call)} has no rows to work on", hint, call.span)
    if sample.size < whole.size:
        scope.notes.append(f"{text_of(call)} left out {counted(whole.size - sample.size, 'row')} with missing values.")
    return sample


@function("Xbr(x)", GROUP, numbers)
def mean(scope: Scope, call: Call, x: Series) -> float:
    """The mean."""
    sample = usable(scope, call, x)
    return of_kind(x, extent(sample.rows, sample.reader(x)).mean)


@function("Sum(x)", GROUP, numbers)
def total(scope: Scope, call: Node, x: Series) -> float:
    """The sum."""
    sample = usable(scope, call, x)
    return extent(sample.rows, sample.reader(x)).total


@function("Sdv(x)", GROUP, numbers)
def deviation(scope: Scope, call: Call, x: Series) -> float:
    """The standard deviation, which divides by n-1."""
    sample = usable(scope, call, x)
    return moments(sample.rows, sample.reader(x)).deviation


@function("Var(x)", GROUP, numbers)
def variance(scope: Scope, call: Call, x: Series) -> Formula:
    """The variance, which divides by n-1."""
    return apply("^", deviation(scope, call, x), 2.0)


@function("Med(x)", GROUP, numbers)
def median(scope: Scope, call: Call, x: Series) -> float:
    """The median."""
    return quantile(scope, call, x, 0.5)


@function("Qnt(x,p)", GROUP, numbers, number)
def quantile(scope: Scope, call: Call, x: Series, share: float) -> float:
    """The quantile p, by linear interpolation."""
    if not 0 <= share <= 1:
        raise Error(f"a quantile lies between 0 and 1, and this one is {share:g}", "the median is .5", call.span)
    return of_kind(x, np.quantile(usable(scope, call, x).values(x), share).item())


def _declare_extreme(name: str, operator: str, word: str) -> None:
    @function(f"{name}(x,y,...)", GROUP, help=f"The {word} of its arguments in each row; of one, over the sample.")
    def extreme(scope: Scope, call: Call) -> Formula:
        parts = [scope.formula(node) for node in call.arguments]
        if not parts:
            raise Error(f"{name} needs at least one argument", f"it is written {name}(x) or {name}(x,y)", call.span)
        result = combined(operator, parts)
        if len(parts) == 1 and isinstance(result, Series) and not isinstance(result, Constant):
            sample = usable(scope, call, result)
            found = extent(sample.rows, sample.reader(result))
            result = found.minimum if operator == "~" else found.maximum
        if any(as_series(part).kind != "date" for part in parts):
            return result
        return Apply(operator, result.arguments, "date") if isinstance(result, Apply) else Day(result)  # type: ignore[arg-type]


_declare_extreme("Min", "~", "smallest")
_declare_extreme("Max", "!", "largest")


def _centred_pair(sample: Sample, x: Series, y: Series) -> tuple[Vector, Vector]:
    root = compress(sample.rows, [sample.reader(x), sample.reader(y)]).root
    return root[1:, 0], root[1:, 1]


def _correlation(a: Vector, b: Vector) -> float:
    return float(np.clip((a / np.linalg.norm(a)) @ (b / np.linalg.norm(b)), -1, 1)) if a.any() and b.any() else math.nan


@function("Cov(x,y)", GROUP, numbers, numbers)
def covariance(scope: Scope, call: Call, x: Series, y: Series) -> Formula:
    """The covariance, which divides by n-1."""
    sample = usable(scope, call, x, y)
    return apply("/", float(np.dot(*_centred_pair(sample, x, y))), sample.size - 1.0)


@function("Cor(x,y)", GROUP, numbers, numbers)
def correlation(scope: Scope, call: Call, x: Series, y: Series) -> float:
    """Pearson's correlation."""
    return _correlation(*_centred_pair(usable(scope, call, x, y), x, y))


@function("Rkc(x,y)", GROUP, numbers, numbers)
def rank_correlation(scope: Scope, call: Call, x: Series, y: Series) -> float:
    """Spearman's rank correlation."""
    sample = usable(scope, call, x, y)
    ranked = [Column(average_ranks(sample.values(series))) for series in (x, y)]
    return _correlation(*_centred_pair(Sample(slice(0, sample.size)), *ranked))


def _declare_regression(name: str, help: str, pick: Callable[[LeastSquares], float]) -> None:
    @function(f"{name}(X,y)", GROUP, help=f"{help} in the regression of y on the terms before it.")
    def statistic(scope: Scope, call: Call) -> float:
        if len(call.arguments) < 2:
            raise Error(f"{name} needs regressors and then a dependent variable", f"write {name}(X,y)", call.span)
        regressors, y = terms.resolve(scope, call.arguments[:-1]), numbers(scope, call.arguments[-1])
        sample = usable(scope, call, y, *terms.inputs(regressors))
        columns = terms.design(regressors, sample).columns
        return pick(least_squares(sample.rows, [sample.reader(column) for column in columns], sample.reader(y)))


_declare_regression("Rsq", "R-squared", lambda fit: fit.r_squared)
_declare_regression("Ess", "The error sum of squares", lambda fit: fit.error_sum)
_declare_regression("Xss", "The explained sum of squares", lambda fit: fit.total_sum - fit.error_sum)
_declare_regression("Tss", "The total sum of squares", lambda fit: fit.total_sum)
_declare_regression("Lik", "The log likelihood", lambda fit: normal_loglik(fit.error_sum, fit.rows.size))
