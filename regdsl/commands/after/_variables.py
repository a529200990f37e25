"""The variables that a fit's predictions are made from, and their means."""

import functools
from collections.abc import Callable

import numpy as np

from regdsl.columns import Series
from regdsl.commands.shared.omitted import Relation, relations
from regdsl.engine.groups import levels_of
from regdsl.engine.moments import extent
from regdsl.engine.tally import tally
from regdsl.errors import Error, listed, suggest
from regdsl.runtime.expressions import Scope
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import Apply, Constant, Formula, Parameter, Recoded, Variable, apply, as_series, leaves
from regdsl.runtime.options import NUMBER, Option
from regdsl.runtime.registry import Statement
from regdsl.runtime.rewriting import Values, positions_in, rebuilt, variables_in, with_values
from regdsl.runtime.sample import Sample
from regdsl.runtime.terms import indicated, inputs
from regdsl.syntax.nodes import Category, Node, text_of, unbracketed

OUTCOME = Option(
    "Outcome", NUMBER, "The one value of Lhs to report on, or equation, where the model has several.", exact=True
)

FIXED_EFFECTS = "Here the fixed effects have no standard errors, so these have none either."
_COMPARISONS = ("=", "#", "<", "<=", ">", ">=")


class Variables:
    """It refuses a fit that has no mean as a function of its variables."""

    def __init__(self, fit: Fit, what: str) -> None:
        if fit.forecast is not None:
            raise Error(f"{what} cannot follow a time series model", "PREDICT ; Ahead = 4 $ gives forecasts")
        if not (fit.means and fit.indices):
            hint = getattr(fit.details, "instead", None) or "HELP on the model says what it keeps"
            raise Error(f"{what} needs an expected outcome, and this model ({fit.title}) gives none", hint)
        self.fit = fit = fit.with_first_step or fit
        indices = [fit.indices[j] for j in positions_in(*fit.means)]
        columns = {first + k: x for design, first in indices for k, x in enumerate(design.columns)}
        self.formulas = [*columns.values(), *fit.means]
        self.in_terms = variables_in(*columns.values())
        factors = [factor.series for index in fit.indices for term in index.design.terms for factor in term.factors]
        self.known = {variable.key: variable for variable in variables_in(*self.formulas, *factors)}
        estimated = [x for place, x in columns.items() if place not in fit.omitted]
        self.needed = {variable.key: variable for variable in variables_in(*estimated, *fit.means)}
        self.using: dict[str, list[Formula]] = {key: [] for key in self.known}
        for formula in [*estimated, *fit.means]:
            for variable in variables_in(formula):
                self.using[variable.key].append(formula)
        self.categories = [category for index in indices for category in index.design.levels]
        self.ids = {variable.key for variable in variables_in(*inputs(fit.absorbed))}  # of the fixed effects
        self.sample = fit.estimation.sample.complete(self.needed.values())
        self.levels = functools.cache(self._levels)

    @functools.cached_property
    def relations(self) -> list[Relation]:
        return relations(self.fit)

    def find(self, scope: Scope, node: Node) -> Variable | None:
        key = text_of(unbracketed(node.operand if isinstance(node, Category) else node)).casefold()
        if key not in self.known and isinstance(whole := scope.workspace.find(key), Variable):
            key = whole.key  # the name was cut to eight letters
        return self.known.get(key)

    def get(self, scope: Scope, node: Node) -> Variable:
        if (variable := self.find(scope, node)) is None:
            names = [variable.name for variable in self.known.values()]
            hint = suggest(text_of(node), names) or (f"its variables are {listed(names)}" if names else None)
            raise Error(f"{text_of(node)} is not a variable of the model", hint, node.span)
        return variable

    def outcomes(self, scope: Scope, given: Statement) -> list[tuple[str, Formula]]:
        """The means to report on, each with a label if there are several."""
        fit = self.fit
        shown = fit.outcome.shown if fit.outcome is not None else "{:g}".format
        labels = [shown(value) for value in fit.outcomes]
        found = [(f"Prob({fit.lhs} = {label})", mean) for label, mean in zip(labels, fit.means, strict=False)]
        if fit.labels:  # they belong to different variables, and go by position
            labels, found = [str(j + 1) for j in range(len(fit.means))], list(zip(fit.labels, fit.means, strict=True))
        if "Outcome" not in given:
            return found or [("", fit.means[0])]
        if not found:
            raise given.error("Outcome", "this model has a single mean, so there is no Outcome to pick", "leave it out")
        value = scope.value(given["Outcome"])
        label = value if isinstance(value, str) else f"{scope.number(given['Outcome']):.15g}"
        if label not in labels:
            raise given.error("Outcome", f"{label} is not an outcome of {fit.lhs}", f"they are {listed(labels)}")
        return [found[labels.index(label)]]

    def placing(self, values: Values, at_means: Sample | None) -> Callable[[Formula], Formula]:
        """What gives a formula these values, and the other variables their means over a sample if there is one."""
        if at_means is None:
            return lambda formula: with_values(formula, values)
        return _AtMeans(self, values, at_means).place

    def require_seen(self, values: Values, rows: Sample, at_means: bool) -> None:
        """Refuse a level of a category that has no coefficient, rather than take it for the base."""
        place = self.placing(values, self.sample if at_means else None)
        ids = [(term.factors[0]._replace(label=term.label, series=term.series), None) for term in self.fit.absorbed]
        for factor, seen in [*self.categories, *ids]:
            inside = variables_in(factor.series)
            averaged = not at_means or seen is None or all(map(self.levels, inside))
            if averaged and not any(each.key in values for each in inside):
                continue  # it keeps its own values, or their shares
            levels = levels_of(self.sample.rows, self.sample.reader(factor.series)) if seen is None else seen
            found = levels_of(rows.rows, rows.reader(as_series(place(factor.series))))
            for value in found[~np.isin(found, levels) & ~np.isnan(found)].tolist():
                hint = f"its levels in the rows used are {listed(map(factor.series.shown, levels.tolist()))}"
                raise Error(f"the fit never saw {factor.label} = {factor.series.shown(value)}", hint)

    def _levels(self, variable: Variable) -> list[float]:
        """The values of a category or a 0/1 variable in the rows used, the base first; none for any other variable."""
        for factor, seen in self.categories:
            if isinstance(factor.series, Variable) and factor.series.key == variable.key:
                return sorted(seen.tolist(), key=lambda level: not factor.base or level != factor.base[0])
        sample = self.sample.complete([variable])
        column = sample.reader(variable)
        if variable.kind == "text":
            return [*levels_of(sample.rows, column).tolist()]
        if not np.isin(column.read(0, min(sample.size, 100)), (0, 1)).all():
            return []
        other = sample.reader(as_series(apply("*", apply("#", variable, 0.0), apply("#", variable, 1.0))))
        return [] if extent(sample.rows, other).maximum else [0.0, 1.0]


class _AtMeans:
    """Gives formulas the values of some variables, and the means of the others."""

    def __init__(self, model: Variables, values: Values, sample: Sample) -> None:
        self.model, self.values, self.sample = model, values, sample
        self.weights = model.fit.estimation._replace(sample=sample).weights
        self.mean, self.shares = functools.cache(self._mean), functools.cache(self._shares)
        self._done: dict[Series, Formula] = {}

    def place(self, formula: Formula) -> Formula:
        formula = rebuilt(formula, lambda part: self.mean(part) if self._is_averaged_whole(part) else part, self._done)
        others = [variable for variable in variables_in(formula) if variable.key not in self.values]
        for variable in others:
            if variable.kind == "text":
                raise Error(f"{variable.name} is text, so it has no mean", "give it a value")
        return with_values(formula, {**{variable.key: self.mean(variable) for variable in others}, **self.values})

    def _is_averaged_whole(self, part: Series) -> bool:
        """A category has no mean, so each of its indicators takes its share of the rows. So do fixed effects."""
        if isinstance(part, Variable | Parameter | Constant | Recoded):
            return False
        if isinstance(part, Apply) and part.name not in _COMPARISONS:
            return False
        inside = list(leaves(part))
        if any(isinstance(leaf, Parameter) or getattr(leaf, "key", None) in self.values for leaf in inside):
            return False
        return not isinstance(part, Apply) or all(isinstance(x, Variable) and self.model.levels(x) for x in inside)

    def _mean(self, series: Series) -> float:
        if (found := indicated(series)) and found[1] in self.shares(found[0]):  # one pass serves all the levels
            return float(self.shares(found[0])[found[1]])
        return extent(self.sample.rows, self.sample.reader(series), self.weights).mean

    def _shares(self, category: Series) -> dict[float, float]:
        found = tally(self.sample.rows, self.sample.reader(category), self.weights)
        return {} if found is None else dict(zip(found.levels, found.weights / found.weights.sum(), strict=True))
