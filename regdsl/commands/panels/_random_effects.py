"""The random effects model, with the pooled and fixed effects fits that it rests on, and the tests among the three."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from regdsl.arrays import Matrix, Vector
from regdsl.commands.panels._fixed_effects import solve_within
from regdsl.commands.panels._groups import Grouped
from regdsl.commands.shared import ols
from regdsl.commands.shared.ols_report import caution_notes, kept
from regdsl.commands.shared.specification import as_kept, test_table
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine import random_effects
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.leverage import MOST_LEVELS, has_variances, robust
from regdsl.engine.statistic import Test
from regdsl.errors import Error, listed
from regdsl.report.items import Cell, Facts, Heading, Item, Note, Paragraph
from regdsl.runtime.fit import Fit, Result
from regdsl.runtime.formulas import ONE
from regdsl.runtime.registry import Statement
from regdsl.runtime.terms import Design


class RandomEffects:
    """The `details` of a random effects Fit."""

    def __init__(self, given: Statement, grouped: Grouped) -> None:
        if not has_variances(grouped.sets):
            message = f"two-way random effects take at most {MOST_LEVELS:,} periods"
            raise given.error("Period", message, "Fixed has no such limit")
        posed = grouped.posed
        self.given, self.grouped, self.notes = given, grouped, list[str]()
        self.pooled = ols.solve(given, posed)
        self.slopes = [j for j, column in enumerate(posed.design.columns) if column is not ONE]
        self.beside_effects = grouped.posing(posed._replace(design=_one_first(posed.design, self.slopes)))
        self.swept, self.within = solve_within(given, self.beside_effects)
        self.within_df = self.pooled.rows.size - len(self.within.x) - self.swept.rank + 1
        self.error_variance = self.within_variance = self.within.error_sum / self.within_df
        if self.within.error_sum <= 1e-20 * self.within.total_sum:
            raise Error("the fit within groups is exact, so Var(e) is 0", "random effects need some error; use Fixed")
        data = random_effects.summed(posed.used.rows, [*posed.x, posed.y], posed.used.weights, grouped.sets)
        self.variances = self._variances(data)
        if self.variances.any():
            self.solved = random_effects.generalised(data, self.variances / self.error_variance)
        else:
            self.solved, self.error_variance = self.pooled, _variance(self.pooled)
        self.regression, covariance = ols.regression(given, posed, self.solved, robust=robust)
        self.covariance = covariance if self.errors_are else self.solved.inverse() * self.error_variance

    def fit(self) -> Fit:
        results: dict[str, Result] = {
            "ssqrd": self.error_variance,
            "s": math.sqrt(self.error_variance),
            "ssqrdu": float(self.variances[0]),
            "degfrdm": self.regression.df,
            "ybar": self.pooled.y_mean,
            "fetest": lambda fit: as_kept(fit.details.f_test),
            "lmtest": lambda fit: as_kept(fit.details.lm_test),
            "hausman": lambda fit: as_kept(fit.details.hausman),
        }
        fit = ols.linear_fit("Random effects", self.grouped.posed, self.regression, self.covariance)
        return fit._replace(df=None, loglik=math.nan, results=results, details=self, family={}, factors=self._factors)

    def _factors(self, fit: Fit) -> tuple[Matrix, Matrix]:
        root, middle = self.solved.inverse_root(), self.regression.middle
        return ols.in_places(fit, root), np.eye(len(root)) * self.error_variance if middle is None else middle

    @property
    def errors_are(self) -> str:
        return self.regression.errors_are

    @property
    def f_test(self) -> Test:
        return effects_test(self.pooled, self.within.error_sum, self.within_df)

    @functools.cached_property
    def lm_test(self) -> Test:
        return random_effects.breusch_pagan(self.pooled, self.grouped.sets)

    @functools.cached_property
    def hausman(self) -> Test:
        """On the slopes that both estimate. One that took over an omitted term's part estimates something else."""
        fixed, random = self.within.basis, self.solved.basis
        places = [-1, *self.slopes]  # of the fixed effects fit's columns, among the other's; its One matches none
        dropped = [each for each in fixed.dependences if each.exact and places[each.column] in random.kept]
        mixed = {j for each in dropped for j in each.earlier}
        here = [i for i, j in enumerate(fixed.kept) if places[j] in random.kept and j not in mixed]
        there = [random.kept.index(places[fixed.kept[i]]) for i in here]
        return random_effects.hausman(
            self.within.coefficients[here] - self.solved.coefficients[there],
            self.within.inverse()[np.ix_(here, here)] * self.within_variance,
            self.solved.inverse()[np.ix_(there, there)] * self.error_variance,
        )

    def _variances(self, data: random_effects.Summed) -> Vector:
        """Of each set's effects: by how much s squared grows without them, or else Swamy and Arora's."""
        found = None
        if "Swamy" not in self.given:
            without = [_variance(self.pooled)] if len(data.sets) == 1 else [self._variance_with(j) for j in (1, 0)]
            found = (np.array(without) - self.error_variance) / (self.pooled.total_weight / data.rows.size)
            if (found >= 0).all():
                return found
        if (swamy := random_effects.swamy_arora(data, self.error_variance)) is not None:
            if found is not None:
                self.notes.append("A variance of the effects came out negative, so Swamy and Arora's is used.")
            found = swamy
        elif found is None:
            message = f"Swamy and Arora's estimator needs more {'periods and ' * (len(data.sets) - 1)}groups than terms"
            raise self.given.error("Swamy", message, "leave out Swamy")
        if negative := [term.label for term, value in zip(self.grouped.ids, found, strict=True) if value <= 0]:
            result = "the fit is pooled least squares" if (found <= 0).all() else "only the other effects remain"
            self.notes.append(f"The variance for {listed(negative)} is negative, so it is taken as 0 and {result}.")
        return found.clip(0)

    def _variance_with(self, which: int) -> float:
        posed, ids, sets = self.beside_effects
        swept, solved = solve_within(self.given, Grouped(posed, [ids[which]], [sets[which]]))
        return _variance(solved, swept.rank - 1)


def effects_test(pooled: LeastSquares, error_sum: float, df: int) -> Test:
    """The F test of fixed effects against the pooled fit."""
    count = pooled.rows.size - len(pooled.x) - df
    gain = max(pooled.error_sum - error_sum, 0.0)
    return Test(gain / count / (error_sum / df) if count > 0 and error_sum else math.nan, count, df)


def random_report(fit: Fit) -> Iterator[Item]:
    found: RandomEffects = fit.details
    grouped, variances = found.grouped, found.variances.tolist()
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield coefficient_table(fit, found.errors_are)
    pairs: list[tuple[str, Cell]] = [("Observations", fit.nobs), ("Groups", grouped.sets[0].size)]
    pairs += [("Var(e)", kept(fit, "ssqrd")), ("Var(u), of the groups", variances[0])]
    if len(variances) == 2:
        pairs += [("Periods", grouped.sets[1].size), ("Var(v), of the periods", variances[1])]
    else:
        theta = random_effects.shares(grouped.sets[0], variances[0] / found.error_variance)
        pairs += [("Share of u in the variance", variances[0] / (variances[0] + found.error_variance))]
        pairs += [("Theta" if theta.min() == theta.max() else "Theta, median", float(np.median(theta)))]
    yield Facts(pairs)
    yield from map(Note, found.notes)
    yield from dependence_notes(grouped.posed.design.names, found.solved.basis.dependences)
    yield from caution_notes(fit)
    yield from _tests(found)


def _tests(found: RandomEffects) -> Iterator[Item]:
    hausman = found.hausman
    tests = [
        ("Fixed effects against pooled", found.f_test),
        ("Random against pooled (Breusch-Pagan)", found.lm_test),
        ("Fixed against random (Hausman)", hausman),
    ]
    yield from test_table(tests, "These tests use the classical covariances." * bool(found.errors_are))
    if not hausman.restrictions:
        yield Note("There is no Hausman test: no slope is estimated by both fixed and random effects.")
    elif math.isnan(hausman.statistic):
        yield Note("The Hausman test has no p-value: the difference of the covariances is not positive definite.")
    elif hausman.p < 0.05:
        yield Paragraph("At 5%, the effects are correlated with the terms, which favours fixed effects.")
    else:
        yield Paragraph("At 5%, the Hausman test does not reject random effects.")


def _one_first(design: Design, slopes: list[int]) -> Design:
    """The very same columns, so that the two fits' slopes can be compared."""
    names, columns = ["One", *(design.names[j] for j in slopes)], [ONE, *(design.columns[j] for j in slopes)]
    owners = [0, *(design.owners[j] + 1 for j in slopes)]
    return Design([*Design.constant("One").terms, *design.terms], names, columns, owners)


def _variance(solved: LeastSquares, absorbed: int = 0) -> float:
    return solved.error_sum / (solved.rows.size - len(solved.x) - absorbed)
