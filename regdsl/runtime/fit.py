"""A fitted model as a frozen record: what the commands that follow a model work from."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regdsl.arrays import Matrix, Vector, Where
from regdsl.columns import Series
from regdsl.engine import indicators
from regdsl.engine.blocks import Readable, Rows, Step
from regdsl.engine.groups import Grouping, grouping
from regdsl.errors import Error
from regdsl.runtime.formulas import ONE, Formula, Parameter, as_series, linear, substitute
from regdsl.runtime.sample import Sample
from regdsl.runtime.terms import Design, Term, indicated

Result: TypeAlias = "float | Matrix | Callable[[Fit], float | Matrix]"  # a function is called when its name is read

LINEAR_MEAN = (Parameter(0),)


class Estimation(NamedTuple):
    """The rows that a model uses, with their weights and clusters."""

    sample: Sample
    weight: Series | None = None  # already rescaled
    clusters: Sequence[Grouping] = ()
    notes: Sequence[str] = ()  # what was left out, and how the rows are weighted
    lags: int | None = None  # of a Newey-West covariance
    clock: Step[Where] | None = None  # of those lags: a rising time for each row, if not its number

    @property
    def rows(self) -> Rows:
        return self.sample.rows

    @property
    def weights(self) -> Readable | None:
        return None if self.weight is None else self.sample.reader(self.weight)

    def read(self, columns: Sequence[Series]) -> list[Readable]:
        readers = [self.sample.reader(column) for column in columns]
        if len(columns) >= indicators.MANY:
            self._mark_indicators(columns, readers)
        return readers

    def _mark_indicators(self, columns: Sequence[Series], readers: list[Readable]) -> None:
        """Tell the engine which columns are the indicators of the largest category."""
        families: dict[Series, dict[int, float]] = {}
        for j, found in enumerate(map(indicated, columns)):
            if found is not None:
                families.setdefault(found[0], {})[j] = found[1]
        ids, members = max(families.items(), key=lambda family: len(family[1]), default=(ONE, {}))
        if len(members) >= indicators.MANY:
            groups = grouping(self.rows, self.sample.reader(ids))
            codes = {level: code for code, level in enumerate(groups.levels.tolist())}
            for j, level in members.items():
                if level in codes and groups.size <= 2 * len(members):
                    readers[j] = indicators.Indicator(groups, codes[level])


class Index(NamedTuple):
    """A linear index: a design whose coefficients start at `first` among the parameters."""

    design: Design
    first: int = 0

    @property
    def places(self) -> slice:
        return slice(self.first, self.first + len(self.design.columns))


class Fit(NamedTuple):
    title: str  # the estimator, such as "Least squares"
    lhs: str
    names: Sequence[str]  # of all the parameters, the ancillary ones last and in their natural scale
    params: Vector  # an omitted term keeps its place, as 0
    cov: Matrix
    shown: int  # how many of them B and VARB hold
    omitted: Sequence[int]
    free: int  # the parameters that AIC and BIC count
    df: float | None  # of t and F statistics; None for z and chi-squared
    nobs: int
    loglik: float  # NaN if the estimator has none
    estimation: Estimation
    outcome: Series | None = None
    indices: Sequence[Index] = ()
    means: Sequence[Formula] = ()  # the expected outcome, or each outcome's probability; Parameter(j) is index j
    outcomes: Sequence[float] = ()  # the values of Lhs that several means belong to
    results: Mapping[str, Result] = {}  # what it keeps, in lower case, beyond or in place of _EVERY_MODEL
    details: Any = None  # the engine's own result
    absorbed: Sequence[Term] = ()  # ids whose fixed effects are in `means`, but not in `params` or `cov`
    level_errors: Callable[[Matrix], Vector] | None = None  # with those effects: of average predictions, from gradients
    family: Mapping[str, Any] = {}  # what must be the same in a fit that nests this one; empty if no test applies
    units: Series | None = None  # an id for the rows that belong together, which a bootstrap draws whole
    forecast: Callable[[int], tuple[Vector, Vector]] | None = None  # the next h periods, and their standard errors
    factors: Callable[[Fit], tuple[Matrix, Matrix] | None] | None = None  # A and M with cov = AMA', for more digits
    labels: Sequence[str] = ()  # of several means that belong to different variables, where there are no `outcomes`
    regressands: Sequence[Series] = ()  # in a system, the Lhs of each of those means, in place of `outcome`
    residual: Formula | None = None  # in the indices, where it is not Lhs less the mean
    with_first_step: Any = None  # a Fit that has an earlier step's parameters too, for the errors of predictions

    @property
    def errors(self) -> Vector:
        variances = self.cov.diagonal()
        return np.sqrt(np.where(variances >= 0, variances, np.nan))

    def result(self, key: str) -> float | Matrix | None:
        """What the model keeps under a name, if anything."""
        found = self.results.get(key)
        if found is None and (found := _EVERY_MODEL.get(key)) is None:
            place = self.place_of(key[2:]) if key.startswith("b_") else None
            return None if place is None else float(self.params[place])
        value = found(self) if callable(found) else found
        return value if isinstance(value, np.ndarray) else float(value)

    def factored(self) -> tuple[Matrix, Matrix] | None:
        return self.factors(self) if self.factors else None

    def passed_on(self, keys: Iterable[str]) -> dict[str, Result]:
        """These of its results, for another fit to keep. They are still computed only when they are read."""
        return {key: partial(_of_other, self, key) for key in keys}

    def place_of(self, key: str) -> int | None:
        """The first parameter with this name, or the only one whose name LIMDEP would have cut to it."""
        keys = [name.casefold() for name in self.names]
        if key in keys:
            return keys.index(key)
        longer = [place for place, name in enumerate(keys) if len(key) == 8 and name.startswith(key)]
        return longer[0] if len(longer) == 1 else None

    def predicted(self, formula: Formula) -> Series:
        """A formula in the indices, such as a mean, at the estimates. It is missing where a category is unseen."""
        values = [index.design.times(self.params[index.places].tolist()) for index in self.indices]
        return as_series(
            substitute(formula, lambda leaf: values[leaf.position] if isinstance(leaf, Parameter) else None)
        )

    def mean(self) -> Series:
        """The expected outcome; with several outcomes, their values weighted by their probabilities."""
        if not self.means:
            raise Error(f"this model ({self.title}) gives no predictions", "see HELP for what it keeps")
        return self.predicted(linear(self.means, self.outcomes) if self.outcomes else self.means[0])


def _of_other(fit: Fit, key: str, _: Fit) -> Any:
    return fit.result(key)


_EVERY_MODEL: dict[str, Result] = {
    "b": lambda fit: fit.params[: fit.shown, None],
    "varb": lambda fit: fit.cov[: fit.shown, : fit.shown],
    "kreg": lambda fit: fit.free,
    "nreg": lambda fit: fit.nobs,
    "logl": lambda fit: fit.loglik,
    "exitcode": lambda fit: 0.0,
    "aic": lambda fit: 2 * fit.free - 2 * fit.loglik,
    "bic": lambda fit: math.log(fit.nobs) * fit.free - 2 * fit.loglik,
}
