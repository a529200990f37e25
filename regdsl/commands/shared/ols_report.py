"""A plain least-squares fit, and its report."""

import math
from collections.abc import Iterator

from regdsl.commands.shared.ols import Problem, Regression, linear_fit, regression
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.statistic import Test
from regdsl.report import numbers
from regdsl.report.items import Cell, Facts, Heading, Item, Note, Paragraph, Table
from regdsl.runtime.fit import Fit
from regdsl.runtime.registry import Statement

LONGEST_EQUATION = 150
_FAMILY = {"model": "least squares"}


def fitted(title: str, given: Statement, posed: Problem, solved: LeastSquares) -> Fit:
    return linear_fit(title, posed, *regression(given, posed, solved), family=_FAMILY)


def report(fit: Fit, splits: bool = True) -> Iterator[Item]:
    """`splits` is whether the total sum of squares is the explained one plus the residual one."""
    details: Regression = fit.details
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield from equation_paragraph(fit)
    yield coefficient_table(fit, details.errors_are)
    facts = summary(fit)
    yield Facts(facts + [("Sum of squared residuals", details.solved.error_sum)] * (not splits))
    if splits:
        yield _analysis_of_variance(details)
    yield from map(Note, fit.estimation.notes)
    yield from dependence_notes(fit.names, details.solved.basis.dependences)
    cautions = caution_notes(fit, is_exact(fit))
    yield from cautions
    shows_f = "p-value of F" in dict(facts)  # a robust F of many terms is too dear to compute twice
    if not (cautions or shows_f) and splits and details.slopes and math.isnan(kept(fit, "fstat")):
        yield Note("There is no F: this covariance is singular, as it is with too few clusters.")


def caution_notes(fit: Fit, exact: bool = False) -> list[Note]:
    if exact:
        return [Note("The fit is exact, so the standard errors and tests have no meaning.")]
    if (fit.cov.diagonal() < 0).any():
        why = "one cluster or row alone decides a coefficient"
        why += ", or there are too few clusters in two directions" * (len(fit.estimation.clusters) > 1)
        return [Note(f"A standard error is missing where its variance came out 0 or negative: {why}.")]
    return []


def is_exact(fit: Fit) -> bool:
    return isinstance(fit.details, Regression) and fit.details.solved.exact


def kept(fit: Fit, key: str) -> float:
    value = fit.result(key)
    assert isinstance(value, float)
    return value


def equation_paragraph(fit: Fit) -> list[Paragraph]:
    return [Paragraph(text)] if len(text := equation(fit)) <= LONGEST_EQUATION else []


def equation(fit: Fit) -> str:
    """The fitted equation; a line breaks only between its terms."""
    parts = [
        f"{'-' if value < 0 else '+'}\xa0{numbers.short(abs(value))}" + ("" if name == "One" else f"\xa0{_label(name)}")
        for place, (name, value) in enumerate(zip(fit.names[: fit.shown], fit.params.tolist(), strict=False))
        if place not in fit.omitted
    ]
    return f"{fit.lhs} = " + " ".join(parts).removeprefix("+\xa0").replace("-\xa0", "-", parts[0][0] == "-")


def summary(fit: Fit) -> list[tuple[str, Cell]]:
    details: Regression = fit.details
    centred = "" if details.solved.basis.spans_constant else ", uncentred"
    pairs: list[tuple[str, Cell]] = [
        ("Observations", fit.nobs),
        ("Mean of Lhs", kept(fit, "ybar")),
        ("Standard deviation of Lhs", kept(fit, "sy")),
        ("Standard error, s", kept(fit, "s")),
        (f"R-squared{centred}", kept(fit, "rsqrd")),
        ("Adjusted R-squared", kept(fit, "arsqrd")),
    ]
    if fit.df and not math.isnan((f := Test(kept(fit, "fstat"), details.slopes, fit.df)).statistic):
        pairs += [("Wald " * bool(details.errors_are) + f.law, f.statistic), ("p-value of F", numbers.p_value(f.p))]
    others = {"Log likelihood": "logl", "AIC": "aic", "BIC": "bic", "Durbin-Watson": "dw"}
    return pairs + [(label, value) for label, key in others.items() if not math.isnan(value := kept(fit, key))]


def _label(name: str) -> str:
    return f"({name})" if "=" in name and not name.startswith("(") else name


def _analysis_of_variance(details: Regression) -> Table:
    solved = details.solved
    sources = [
        ("Regression", max(solved.total_sum - solved.error_sum, 0.0), details.slopes),
        ("Residual", solved.error_sum, details.df),
        ("Total", solved.total_sum, details.slopes + details.df),
    ]
    rows = [(source, squares, df, squares / df if df else None) for source, squares, df in sources]
    return Table(["Analysis of variance", "Sum of squares", "Degrees of freedom", "Mean square"], rows)
