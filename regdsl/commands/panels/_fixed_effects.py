"""What Fixed and Absorb share: least squares net of the effects, as a Fit and a report."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.columns import Series
from regdsl.commands.panels._groups import Grouped
from regdsl.commands.panels._transformed import transformed
from regdsl.commands.shared import ols
from regdsl.commands.shared.delta import Delta
from regdsl.commands.shared.estimation import constant_outcome, require_rows
from regdsl.commands.shared.ols_report import caution_notes, kept
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine.absorption import Swept, sweep, within
from regdsl.engine.blocks import ONES
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.leverage import MOST_LEVELS, effect_variances, has_variances, robust
from regdsl.engine.rank import Dependence
from regdsl.engine.statistic import Test
from regdsl.errors import Error, listed
from regdsl.report import numbers
from regdsl.report.items import Cell, Facts, Heading, Item, Note
from regdsl.runtime.fit import Fit, Index
from regdsl.runtime.formulas import Formula, Lookup, as_series
from regdsl.runtime.margins import Margins
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.terms import Design

KEEPS = "B VARB KREG NREG LOGL AIC BIC EXITCODE SSQRD S SUMSQDEV RSQRD RSQRDW ARSQRD FSTAT DEGFRDM SY YBAR ALPHAFE"


class FixedEffects(NamedTuple):
    """The `details` of the Fit."""

    inner: Fit  # on the columns net of the effects, with One first
    grouped: Grouped
    swept: Swept
    errors_are: str

    def prediction_errors(self, fit: Fit, margins: Margins, cases: Sample) -> tuple[Vector, float] | None:
        """The standard error of each case's mean, and s squared. At given ids only the classical covariance has them.

        The effects of Lhs are uncorrelated with the slopes, which act on the terms net of their own effects.
        """

        def read(formula: Formula) -> Vector:
            return cases.values(as_series(margins.place(formula)))

        (posed, ids, sets), variance = self.grouped, self.inner.details.variance
        x = np.column_stack([read(column) for column in posed.design.columns[1:]])
        numbered = [Lookup(t.series, s.levels, np.arange(s.size * 1.0)) for t, s in zip(ids, sets, strict=True)]
        given = [isinstance(margins.place(each), Series) for each in numbered]  # or else it is left at its mean
        if not any(given):
            errors = _level_errors(self.inner, self.grouped, x)
        elif all(given) and has_variances(sets) and not self.errors_are:
            codes = [np.nan_to_num(read(each)).astype(np.intp) for each in numbered]
            slopes = Delta(self.inner).errors(np.pad(self.swept.net_cases(x, codes), ((0, 0), (1, 0))))
            errors = np.sqrt(slopes**2 + variance * effect_variances(sets, posed.used.weights, codes))
        else:
            return None
        return None if np.isnan(errors).all() else (errors + 0 * read(fit.mean()), variance)  # missing with the mean


def fixed_effects(given: Statement, grouped: Grouped) -> Fit:
    grouped = grouped.with_one_first()
    swept, solved = solve_within(given, grouped)
    require_slopes(given, len(solved.x) - 1)
    return fixed_fit(given, grouped, swept, solved)


def solve_within(given: Statement, grouped: Grouped) -> tuple[Swept, LeastSquares]:
    """The design must have One first."""
    posed = grouped.posed
    swept = sweep(posed.used.rows, grouped.sets, [ONES, *posed.x[1:], posed.y], posed.used.weights)
    solved = within(posed.used.rows, swept, posed.used.weights)
    require_room(given, grouped, swept, len(solved.x) - 1, solved.y_variation)
    return swept, solved


def require_room(given: Statement, grouped: Grouped, swept: Swept, slopes: int, variation: float) -> None:
    """The effects must leave something to explain. `variation` is what they leave of Lhs, the last column."""
    posed = grouped.posed
    if (n := posed.used.rows.size) <= swept.rank:
        raise Error(f"the effects of {grouped.phrase} fit all {n:,} rows exactly", "each needs several rows")
    require_rows(n, swept.rank + slopes)
    rounding = 1e-14 * abs(swept.sums.means[-1]) * math.sqrt(n)
    if swept.sums.spreads[-1] <= rounding:
        raise constant_outcome(given, posed.outcome.label)
    if math.sqrt(variation) <= swept.noise[-1] + rounding:
        message = f"{posed.outcome.label} does not vary once the effects are removed"
        raise given.error("Lhs", message, "there is nothing left to explain")


def require_slopes(given: Statement, slopes: int) -> None:
    if not slopes:
        hint = "a term must vary within groups; REGRESS ; Panel ; Random allows the others"
        raise given.error("Rhs", "the effects absorb every term, so there is nothing to estimate", hint)


def fixed_fit(given: Statement, grouped: Grouped, swept: Swept, solved: LeastSquares) -> Fit:
    posed, n = grouped.posed, solved.rows.size
    for name in {"Hc2", "Hc3"} & given.keys():
        if not has_variances(grouped.sets):
            message = f"{name} takes at most {MOST_LEVELS:,} effects beside those of the largest set"
            raise given.error(name, message, "use Robust or Cluster")
    sandwich = partial(robust, sets=grouped.sets)
    details, covariance = ols.regression(given, posed, solved, grouped.counted_in_k(swept), sandwich)
    details = details._replace(df=n - len(solved.x) - swept.rank + 1)
    inner = ols.linear_fit("Fixed effects", posed, details, covariance)
    total = float(swept.sums.spreads[-1] ** 2)
    fit = transformed(
        inner,
        ("ssqrd", "s", "sumsqdev", "fstat", "degfrdm", "ybar"),
        rsqrd=1 - solved.error_sum / total,
        arsqrd=1 - details.variance / (total / (n - 1)),
        sy=math.sqrt(total / (n - 1)),
        rsqrdw=solved.r_squared,
    )
    fit = fit._replace(
        details=FixedEffects(inner, grouped, swept, details.errors_are), family={"model": "least squares"}
    )
    return net_of_effects(fit, grouped, swept, np.append(-inner.params[1:], 1.0))


def net_of_effects(inner: Fit, grouped: Grouped, swept: Swept, residual: Vector) -> Fit:
    """A fit with One first, as one whose effects take its place. `residual` is a combination of the swept columns."""
    effects = swept.effects(residual)
    return inner._replace(
        names=inner.names[1:],
        params=inner.params[1:],
        cov=inner.cov[1:, 1:],
        shown=inner.shown - 1,
        omitted=[place - 1 for place in inner.omitted],
        indices=(Index(_without_one(inner.indices[0].design)),),
        means=(grouped.prediction(swept, effects),),
        results={**inner.results, "alphafe": effects[0][:, None]},
        absorbed=grouped.ids,
        factors=lambda _: (found := inner.factored()) and (found[0][1:], found[1]),
        level_errors=partial(_level_errors, inner, grouped),
    )


def fixed_report(fit: Fit) -> Iterator[Item]:
    inner, grouped = fit.details.inner, fit.details.grouped
    details: ols.Regression = inner.details
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield coefficient_table(fit, details.errors_are)
    pairs: list[tuple[str, Cell]] = [
        ("Observations", fit.nobs),
        ("Degrees of freedom", details.df),
        ("Mean of Lhs", kept(fit, "ybar")),
        ("Standard error, s", kept(fit, "s")),
        ("R-squared, with the effects", kept(fit, "rsqrd")),
        ("R-squared, within", kept(fit, "rsqrdw")),
    ]
    if not math.isnan((slopes := Test(kept(fit, "fstat"), details.slopes, fit.df)).statistic):
        name = f"{'Wald ' * bool(details.errors_are)}{slopes.law}"
        pairs += [(name, slopes.statistic), ("p-value of F", numbers.p_value(slopes.p))]
    yield Facts([*pairs, ("Log likelihood", fit.loglik), ("AIC", kept(fit, "aic"))])
    yield from effects_notes(inner.names, details.solved.basis.dependences, grouped)
    yield from caution_notes(fit, exact=details.solved.error_sum <= 1e-20 * details.solved.total_sum)


def effects_notes(names: Sequence[str], dependences: Sequence[Dependence], grouped: Grouped) -> Iterator[Note]:
    """The effects, and the terms that are omitted beside them. The names have One first."""
    yield Note(f"There are fixed effects for {grouped.phrase}.")
    gone = [each for each in dependences if each.exact and not any(each.earlier)]
    if gone:
        one, labels = len(gone) == 1, [term.label for term in grouped.ids]
        why = f"constant within {labels[0]}" if len(labels) == 1 else f"absorbed by the effects of {listed(labels)}"
        subject = listed(names[each.column] for each in gone)
        yield Note(f"{subject} {'is' if one else 'are'} omitted: {'it is' if one else 'they are'} {why}.")
    others = [each._replace(earlier=[*filter(None, each.earlier), 0]) for each in dependences if each not in gone]
    yield from dependence_notes(["the effects", *names[1:]], others)


def _level_errors(inner: Fit, grouped: Grouped, gradients: Matrix) -> Vector:
    """One stands for the mean of the effects. Clusters that hold whole levels tell nothing of its variance."""
    errors = Delta(inner).errors(np.pad(gradients, ((0, 0), (1, 0)), constant_values=1.0))
    return errors if len(grouped.across_clusters()) == len(grouped.sets) else errors * np.nan


def _without_one(design: Design) -> Design:
    owners = [owner - 1 for owner in design.owners[1:]]
    return Design(design.terms[1:], design.names[1:], design.columns[1:], owners, design.levels)
