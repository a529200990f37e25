"""A fit whose estimates are those of least squares on transformed data, such as differences from group means."""

from collections.abc import Iterable
from typing import NamedTuple

from regdsl.commands.panels._restricted import CLS
from regdsl.commands.shared.estimation import WTS
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS
from regdsl.commands.shared.ols import COVARIANCE_OPTIONS
from regdsl.runtime.fit import Fit, Result

OPTIONS = (WTS, *COVARIANCE_OPTIONS, CLS, *PREDICTION_OPTIONS, *EFFECT_OPTIONS, *MODEL_OPTIONS)


class Transformed(NamedTuple):
    """Its `details`. They are no Regression, since leverages and residual tests would not mean what they seem to."""

    inner: Fit
    errors_are: str


def transformed(inner: Fit, same: Iterable[str], **others: Result) -> Fit:
    """`same` names the results of the transformed regression that the model keeps as they are."""
    details = Transformed(inner, inner.details.errors_are)
    results = inner.passed_on(same) | others
    return inner._replace(results=results, details=details, family={}, factors=lambda _: inner.factored())
