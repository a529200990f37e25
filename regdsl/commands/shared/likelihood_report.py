"""The report of a fit by maximum likelihood."""

from collections.abc import Iterable, Iterator, Sequence

from regdsl.commands.shared.likelihood import Likelihood
from regdsl.commands.shared.ols_report import caution_notes, kept
from regdsl.commands.shared.tables import coefficient_table
from regdsl.engine.inference import chi_squared_p
from regdsl.errors import counted
from regdsl.report import numbers
from regdsl.report.items import Cell, Facts, Heading, Item, Note, Table
from regdsl.runtime.fit import Fit


def report(
    fit: Fit, facts: Sequence[tuple[str, Cell]] = (), more: Iterable[Item] = (), units: str = "Observations"
) -> Iterator[Item]:
    """`facts` follow the count of units, and `more` stands before the notes."""
    yield from opening(fit)
    yield Facts([(units, fit.nobs), *facts, *summary(fit)])
    yield from more
    yield from map(Note, [*fit.estimation.notes, *fit.details.notes])


def opening(fit: Fit) -> Iterator[Item]:
    """The heading, the iterations if they were asked for, and the estimates."""
    details: Likelihood = fit.details
    maximum = details.solution.maximum
    yield Heading(f"{fit.title}: {fit.lhs}" if fit.lhs else fit.title)
    if details.traced:
        rows = [(str(count), *iteration) for count, iteration in enumerate(maximum.trace)]
        yield Table(
            ["Iteration", "Method", "Objective", "Gradient, g'<-H>g"], rows, "", ("text", "text", "number", "number")
        )
    if not maximum.converged:
        done = counted(len(maximum.trace) - 1, "iteration")
        yield Note(f"Not converged: Maxit stopped it after {done}, so these are not the final estimates.")
    yield coefficient_table(fit, details.errors_are)
    yield from caution_notes(fit)


def summary(fit: Fit) -> list[tuple[str, Cell]]:
    details: Likelihood = fit.details
    pairs: list[tuple[str, Cell]] = [("Log likelihood", fit.loglik)]
    if (baseline := details.model.baseline and details.model.baseline()) is not None:
        pairs.append(("Restricted log likelihood", baseline.loglik))
        nested = baseline.free is not None and not details.restricted and details.solution.maximum.converged
        if nested and (count := fit.free - (baseline.free or 0)) > 0:
            ratio = max(2 * (fit.loglik - baseline.loglik), 0.0)
            pairs += [
                (f"LR chi-squared({count})", ratio),
                ("p-value of LR", numbers.p_value(chi_squared_p(ratio, count))),
            ]
        if baseline.loglik < 0 and fit.loglik <= 0:
            pairs.append(("McFadden's R-squared", round(1 - fit.loglik / baseline.loglik, 12)))
    steps = len(details.solution.maximum.trace) - 1
    return [*pairs, ("AIC", kept(fit, "aic")), ("BIC", kept(fit, "bic")), ("Iterations", steps)]
