"""From the options of 2SLS and LIML to a Fit."""

import math

import numpy as np

from regdsl.arrays import Matrix
from regdsl.commands.panels import _fixed_effects
from regdsl.commands.panels._groups import Grouped, absorbing_problem, one_first, panel_problem
from regdsl.commands.panels._instrumenting import Columns, endogenous, require_identified
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import constant_outcome, covariance_phrase
from regdsl.commands.shared.specification import as_kept
from regdsl.engine import instruments as engine
from regdsl.engine.absorption import sweep
from regdsl.engine.covariance import robust_covariance
from regdsl.engine.spans import space_of
from regdsl.engine.statistic import Test
from regdsl.errors import Error
from regdsl.runtime import terms
from regdsl.runtime.fit import LINEAR_MEAN, Fit, Index, Result
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design


class TwoStage:
    """The `details` of the Fit. Beside effects, its lists have One first, which stands for the mean of the effects."""

    def __init__(self, given: Statement, posed: ols.Problem, inst: Design, grouped: Grouped | None) -> None:
        if grouped is not None:
            grouped = grouped.posing(posed).with_one_first()
            posed = grouped.posed
        self.given, self.posed, self.inst, self.corrected = given, posed, inst, "Dfc" in given
        self.limited = given.command is not None and given.command.verb == "LIML"
        outcome, design, used = self.posed
        columns = Columns()
        z, self.x = columns.add_design(self.inst), columns.add_design(design)
        self.y = columns.add(outcome.label, outcome.series)
        if self.y == 0:
            raise constant_outcome(given, outcome.label)
        if self.y in (*z, *self.x):
            message = f"{outcome.label} is also in {'Inst' if self.y in z else 'Rhs'}"
            raise given.error("Lhs", message, "it cannot explain itself")
        readers = used.read(columns.series)
        self.grouped, self.effects, noise = grouped, 0, None
        if grouped is not None:
            self.swept = sweep(used.rows, grouped.sets, readers, used.weights)
            readers, self.effects, noise = self.swept.columns, self.swept.rank - 1, self.swept.noise
        space = space_of(used.rows, readers, used.weights, noise)
        self.terms, self.instruments = space.span(self.x), space.span(z)
        self.variation = float(np.square(space.compressed.root[1:, self.y]).sum())
        self._require_data()

        unknown = endogenous(space, self.x, self.terms, self.instruments)
        self.endogenous = [design.names[j] for j in unknown]
        require_identified(given, "the model", self.endogenous, self.terms, self.instruments, self.inst.names)
        inside = space.span([self.x[j] for j in self.terms.basis.kept if j not in unknown])
        explained = [*(self.x[j] for j in unknown), self.y]
        self.stage = engine.first_stage(space, inside, self.instruments, explained, self.effects)
        equation = engine.equation_of(space, self.y, self.terms, self.instruments)
        self.solved = engine.k_class(space, equation, self.stage.kappa() if self.limited else 1.0)
        self.errors_are = covariance_phrase(given, used)
        self.df = used.rows.size - self.terms.size - self.effects
        self.error_sum = float(np.square(self.solved.residuals).sum())
        # The terms count only under Dfc. Effects always do: they grow with n, so ignoring them is never harmless.
        self.variance = self.error_sum / (self.df if self.corrected else used.rows.size - self.effects)

    @property
    def sargan(self) -> Test:
        return engine.sargan(self.solved, self.instruments, self.effects)

    @property
    def wu_hausman(self) -> Test:
        return engine.wu_hausman(self.solved, self.stage, self.effects)

    @property
    def correction(self) -> float:
        """The factor on a robust or clustered covariance."""
        used, effects = self.posed.used, 0 if self.grouped is None else self.grouped.counted_in_k(self.swept)
        if not self.corrected:
            return used.rows.size / (used.rows.size - effects)
        return (used.rows.size - bool(used.clusters)) / (used.rows.size - self.terms.size - effects)

    def fit(self) -> Fit:
        (outcome, design, used), kept = self.posed, self.terms.basis.kept
        values = self.solved.equation.coefficients(self.solved.along)
        root, middle = self.solved.inverse_root(), self._middle()
        params, covariance = ols.in_full(len(self.x), kept, values, robust_covariance(root, middle, self.variance))
        fit = Fit(
            "LIML" if self.limited else "Two-stage least squares",
            outcome.label,
            design.names,
            params,
            covariance,
            shown=len(self.x),
            omitted=sorted(set(range(len(self.x))) - set(kept)),
            free=used.rows.size - self.df,
            df=min((groups.size - 1 for groups in used.clusters), default=self.df) if self.corrected else None,
            nobs=used.rows.size,
            loglik=math.nan,
            estimation=used,
            outcome=outcome.series,
            indices=(Index(design),),
            means=LINEAR_MEAN,
            results=self._results(),
            details=self,
            factors=lambda fit: (ols.in_places(fit, root), middle),
        )
        if self.grouped is None:
            return fit
        residual = np.bincount([self.y, *self.x], [1.0, *-params], len(self.swept.columns))
        fit = _fixed_effects.net_of_effects(fit, self.grouped, self.swept, residual[1:])
        return fit._replace(units=self.grouped.ids[0].series) if "Fixed" in self.given else fit

    def _require_data(self) -> None:
        if self.grouped is not None:
            _fixed_effects.require_room(self.given, self.grouped, self.swept, self.terms.size - 1, self.variation)
            _fixed_effects.require_slopes(self.given, self.terms.size - 1)
        if not self.variation:
            raise constant_outcome(self.given, self.posed.outcome.label)
        if not self.terms.size:
            raise self.given.error("Rhs", "every term is 0 in the rows used, so there is nothing to estimate")
        if self.posed.used.rows.size <= self.instruments.size + self.effects:
            raise Error("the instruments fit every row exactly", "the model needs more rows than instruments")

    def _middle(self) -> Matrix:
        if not self.errors_are:
            return np.eye(self.terms.size) * self.variance
        return self.solved.robust_middle(self.posed.used.clusters) * self.correction

    def _results(self) -> dict[str, Result]:
        compressed = self.solved.space.compressed
        total = self.variation if self.grouped is None else float(self.swept.sums.spreads[-1] ** 2)
        uncentred = 0.0 if self.terms.basis.spans_constant else compressed.root[0, self.y] ** 2
        return {
            "ssqrd": self.variance,
            "s": math.sqrt(self.variance),
            "sumsqdev": self.error_sum,
            "rsqrd": 1 - self.error_sum / (total + uncentred),
            "degfrdm": self.df,
            "sy": math.sqrt(total / (self.posed.used.rows.size - 1)),
            "ybar": compressed.means[self.y],
            "firstf": lambda _: np.array([[test.statistic] for _, test in self.stage.strength()] or [[math.nan]]),
            "sargan": lambda _: as_kept(self.sargan),
            "wutest": lambda _: as_kept(self.wu_hausman),
        }


def pose(session: Session, given: Statement) -> tuple[ols.Problem, Design, Grouped | None]:
    """The problem, its instruments, and its effects if it has any."""
    listing = terms.resolve(session.scope(), given["Inst"])
    if "Absorb" not in given and "Fixed" not in given:
        posed = ols.problem(session, given, terms.inputs(listing))
        return posed, terms.design(listing, posed.used.sample), None
    grouped = (absorbing_problem if "Absorb" in given else panel_problem)(session, given, terms.inputs(listing))
    return grouped.posed, one_first(listing, grouped.posed.used), grouped
