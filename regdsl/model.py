"""A fitted model as Python programs see it."""

from __future__ import annotations

import numpy as np
import pandas as pd

from regdsl.commands.after._cases import cases_of, predictions
from regdsl.commands.after._variables import Variables
from regdsl.engine.inference import critical_value, two_sided_p
from regdsl.errors import Error
from regdsl.formats.frames import column_from
from regdsl.formats.names import valid_names
from regdsl.runtime.fit import Fit
from regdsl.runtime.runner import computing

_PREDICTED = ("prediction", "std_error", "lower", "upper", "outcome_lower", "outcome_upper")


class Model:
    """The estimates by term, ancillary parameters included. An omitted term has a coefficient and variance of 0."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._terms = pd.Index(fit.names, name="term")
        self.nobs = fit.nobs
        self.loglik = fit.loglik

    @property
    def params(self) -> pd.Series[float]:
        return pd.Series(self._fit.params, self._terms, name="estimate", copy=True)

    @property
    def std_errors(self) -> pd.Series[float]:
        return pd.Series(self._fit.errors, self._terms, name="std_error")

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self._fit.cov, self._terms, self._terms, copy=True)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        fit = self._fit
        reach = critical_value(_checked(level), fit.df) * fit.errors
        return pd.DataFrame({"lower": fit.params - reach, "upper": fit.params + reach}, self._terms)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each term: estimate, std_error, statistic, p_value, lower, upper."""
        fit = self._fit
        statistics = fit.params / np.where(fit.errors > 0, fit.errors, np.nan)
        columns = {"estimate": fit.params, "std_error": fit.errors, "statistic": statistics}
        table = pd.DataFrame(columns | {"p_value": two_sided_p(statistics, fit.df)}, self._terms)
        return table.assign(**self.conf_int(level))

    def predict(self, frame: pd.DataFrame, level: float | None = None) -> pd.Series[float] | pd.DataFrame:
        """The expected outcome in each row of a frame that has the model's variables, as PREDICT gives it.

        With a `level` such as 0.95, it is a frame of prediction, std_error, lower and upper, and after least squares
        outcome_lower and outcome_upper. A model with several outcomes gives such columns for each one's probability.
        """
        if not isinstance(frame, pd.DataFrame):
            raise Error("predict takes a DataFrame", "give it a column for each of the model's variables")
        fit, level = self._fit, None if level is None else _checked(level)
        with computing(fit.nobs):
            model = Variables(fit, "predict")
            # A lag, such as x[-1], is found under that very heading.
            names = [*enumerate(valid_names(frame.columns)), *enumerate(map(str, frame.columns))]
            places = {name.casefold(): j for j, name in reversed(names) if name.casefold() in model.known}
            columns = {key: column_from(frame.iloc[:, j], model.known[key].name) for key, j in places.items()}
            found = predictions(model, cases_of(model, columns, len(frame), None), model.fit.means, level)
        tables = [pd.DataFrame(table, frame.index, _PREDICTED[: table.shape[1]]) for table in found.tables]
        parts = [table["prediction"] for table in tables] if level is None else tables
        if len(parts) == 1:
            return parts[0]
        if fit.labels:
            return pd.concat(parts, axis=1, keys=list(fit.labels))
        text = fit.outcome is not None and fit.outcome.kind == "text"
        keys = [fit.outcome.shown(value) if text and fit.outcome else value for value in fit.outcomes]
        return pd.concat(parts, axis=1, keys=keys)

    def __repr__(self) -> str:
        return f"{self._fit.title}: {self._fit.lhs}\n{self.tidy()}"


def _checked(level: float) -> float:
    if not 0 < level < 1:
        raise Error(f"a level lies between 0 and 1, and this is {level}", "write 0.95 for 95%")
    return level
