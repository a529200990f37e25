"""From a density and the designs of its indices to a likelihood Model."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from regdsl.columns import Series
from regdsl.commands.limited._layout import Ancillary, Equation, Layout, Source
from regdsl.commands.shared.estimation import WTS, constant_outcome, estimation, require_rows
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS, predicted_rows
from regdsl.commands.shared.likelihood_model import Baseline, Model, solve
from regdsl.commands.shared.likelihood_options import LIKELIHOOD_OPTIONS
from regdsl.engine.blocks import ONES, Readable, Rows, Stored, gather
from regdsl.engine.compression import compress
from regdsl.engine.conditioning import conditioning
from regdsl.engine.coordinates import Working
from regdsl.engine.indicators import MANY, Family
from regdsl.engine.least_squares import least_squares
from regdsl.engine.moments import Extent, extent
from regdsl.engine.optimiser import Objective, Settings
from regdsl.engine.tally import Tally, tally
from regdsl.errors import Error, counted
from regdsl.memory import require_memory
from regdsl.runtime import terms
from regdsl.runtime.fit import Estimation, Fit, Index
from regdsl.runtime.formulas import ONE, Formula
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design
from regdsl.syntax.nodes import Name

GROUP = "Limited dependent variables"
OPTIONS = (WTS, *LIKELIHOOD_OPTIONS, *PREDICTION_OPTIONS, *EFFECT_OPTIONS, *MODEL_OPTIONS)

_STRETCHES = 16  # of rows, in a pilot: on disk, each one costs a read
_PILOT_CELLS = 2**20
_HEAD = 33


class Setup:
    """The rows of a model. If they are many, a few scattered stretches of them give the rank and the start."""

    def __init__(self, given: Statement, used: Estimation, designs: Sequence[Design]) -> None:
        width = sum(len(design.columns) for design in designs)
        require_memory(12 * width**2, "a model with so many terms")
        self.given, self.used = given, used
        self.whole = self.quick = Source(used.rows, used.read, used.weights)
        self.counts: Tally | None = None  # of the outcome, once `tally` has been called
        self._copies: dict[Series, Readable] = {ONE: ONES}
        size = used.rows.size
        wanted = max(size // 40, min(size // 8, 16000))  # rows in the pilot, if it can hold them
        length = max(min(wanted, _PILOT_CELLS // width), 4000, 30 * width) // _STRETCHES
        rare = any(len(levels) >= MANY for design in designs for _, levels in design.levels)  # too rare for a pilot
        if 5 * length * _STRETCHES <= size and not rare:
            read = partial(self._copied, np.linspace(0, size - length, _STRETCHES).astype(int).tolist(), length)
            self.quick = Source(Rows(length * _STRETCHES), read, read([used.weight])[0] if used.weight else None)

    def _copied(self, firsts: list[int], length: int, columns: Sequence[Series]) -> list[Readable]:
        for series in columns:
            if series not in self._copies:
                read = self.used.sample.reader(series).read
                self._copies[series] = Stored(np.concatenate([read(first, first + length) for first in firsts]))
        return [self._copies[series] for series in columns]

    def tally(self, outcome: terms.Term) -> Tally | None:
        """The values of the outcome, if they are few."""
        self.counts = tally(self.whole.rows, self.used.sample.reader(outcome.series), self.whole.weights)
        if self.counts is not None and len(self.counts.levels) == 1:
            raise constant_outcome(self.given, outcome.label)
        return self.counts

    def extent(self, series: Series) -> Extent:
        return extent(self.whole.rows, self.used.sample.reader(series), self.whole.weights)

    def equation(self, design: Design, prefix: str = "", option: str = "Rhs") -> Equation:
        """It starts at 0. Columns that are clearly independent in some rows are so in all."""
        for rows, read, weights in self._sources():
            columns = read(design.columns)
            if (compressed := compress(rows, columns, weights)).inflation < np.inf:
                break
        family = Family.among(columns) if self.quick is self.whole else None
        found = conditioning(compressed, gather(columns, 0, min(rows.size, _HEAD)), family)
        if not (kept := len(found.basis.kept)):
            raise self.given.error(option, f"every term of {option} is 0 in the rows used")
        require_rows(self.used.rows.size, kept if kept < self.used.rows.size else len(columns))
        indicated = found.category and terms.indicated(design.columns[found.category.places[0]])
        return Equation(design, found, np.zeros(len(columns)), prefix, indicated[0] if indicated else None)

    def regressed(self, equation: Equation, outcome: terms.Term) -> tuple[Equation, float]:
        """The equation with a start from least squares, and the spread of the residuals."""
        for rows, read, weights in self._sources():
            solved = least_squares(rows, read(equation.design.columns), read([outcome.series])[0], weights)
            if not solved.exact and solved.y_variation:
                start = np.zeros(len(equation.start))
                start[solved.basis.kept] = solved.coefficients
                return equation._replace(start=start), (solved.error_sum / solved.total_weight) ** 0.5
        if not solved.y_variation:
            raise constant_outcome(self.given, outcome.label)
        raise self.given.error("Rhs", f"the terms fit {outcome.label} exactly", "so the likelihood has no maximum")

    def _sources(self) -> list[Source]:
        return [self.whole] if self.quick is self.whole else [self.quick, self.whole]

    def model(self, title: str, lhs: str, layout: Layout, hint: str = "", **family: Any) -> Model:
        """`hint` explains separation. `family` is what else must be the same in a model that nests this one."""
        model = self.around(self.objective(layout.objective), title, lhs, layout.equations, layout.ancillary)
        family["model"] = title
        return model._replace(baseline=partial(self.baseline, layout), separation=hint, family=family)

    def around(
        self,
        objective: Objective,
        title: str,
        lhs: str,
        equations: Sequence[Equation],
        ancillary: Sequence[Ancillary] = (),
    ) -> Model:
        """The model of any likelihood in the working coefficients of these equations."""
        firsts = [0, *accumulate(len(equation.start) for equation in equations)]
        indices = [Index(equation.design, first) for equation, first in zip(equations, firsts, strict=False)]
        parts = [each.conditioning.working for each in equations]
        parts += [Working.plain(np.ones(len(ancillary)))] if ancillary else []
        require_memory(12 * firsts[-1] ** 2, "a model with so many parameters")
        require_rows(self.used.rows.size, sum(len(part.units) for part in parts))
        pairs = zip(equations, indices, strict=True)  # where equations share a design, its notes are given once
        collinear = {id(each.design): (index, each.conditioning.basis.dependences) for each, index in pairs}
        placed = list(enumerate(ancillary, firsts[-1]))
        return Model(
            title,
            lhs,
            [*(each.prefix + name for each in equations for name in each.design.names), *(a.name for a in ancillary)],
            objective,
            [np.concatenate([*(each.start for each in equations), [each.start for each in ancillary]])],
            self.used,
            [*indices, *(Index(Design.constant(a.name), j) for j, a in placed)],
            len(ancillary),
            {j: each.bound for j, each in placed if each.bound},
            Working.joined(parts),
            collinear=list(collinear.values()),
            family={"model": title},
            kept={each.kept: j for j, each in placed if each.kept},
        )

    def started(self, layout: Layout) -> Equation:
        """The one equation of a simpler model, with its fit as the start if it has one."""
        model = self.model("", "", layout)
        try:
            found = solve(model._replace(objective=model.objective.pilot or model.objective), Settings(40, 1e-2))
        except Error:
            return layout.equations[0]
        return layout.equations[0]._replace(start=found.params)

    def baseline(self, layout: Layout, **fixed: float) -> Baseline | None:
        """The fit with a constant for each equation, if there is one. Ancillary parameters may be fixed, by name."""
        names = [*(["One"] * len(layout.equations)), *(each.name for each in layout.ancillary)]
        levels = [each.conditioning.means @ each.start for each in layout.equations]
        start = np.array([*levels, *(each.start for each in layout.ancillary)])
        bounds = {j: each.bound for j, each in enumerate(layout.ancillary, len(layout.equations)) if each.bound}
        rows = np.array([[*(name == other for other in names), value] for name, value in fixed.items()], dtype=float)
        if (counts := self.counts) is not None and len(layout.data) == 1:  # a row for each value of the outcome will do
            table = Source(Rows(len(counts.levels)), lambda data: [Stored(counts.levels)], Stored(counts.weights))
            objective = layout.objective(table, False)
        else:
            objective = self.objective(partial(layout.objective, slopes=False))
        model = Model("", "", names, objective, [start], self.used, bounds=bounds)
        try:  # only the height of the maximum is wanted, and that is known long before its place
            settings = Settings(60, gradient=1e-9 * objective.rows.size)
            found = solve(model._replace(restrictions=rows if fixed else None), settings)
        except Error:
            return None
        nested = all(each.conditioning.basis.spans_constant for each in layout.equations)
        return Baseline(float(found.maximum.loglik), len(names) - len(fixed) if nested else None)

    def objective(self, on: Callable[[Source], Objective]) -> Objective:
        """A likelihood on all the rows, with its pilot."""
        return on(self.whole)._replace(pilot=None if self.quick is self.whole else on(self.quick))


def prepare(
    session: Session, given: Statement, lists: Sequence[str] = ("Rhs",), needed: Sequence[Series] = ()
) -> tuple[Setup, list[Design]]:
    """Settle the rows, and the design of each of these options that is given."""
    resolved = {name: terms.resolve(session.scope(), given[name]) for name in lists if name in given}
    inputs = [series for each in resolved.values() for series in terms.inputs(each)]
    used = estimation(session, given, [*needed, *inputs])
    # A scale function has no constant, and a full set of indicators would make one.
    designs = [terms.design(each, used.sample, name == "Hfn" or None) for name, each in resolved.items()]
    return Setup(given, used, designs), designs


def lhs_terms(session: Session, given: Statement, counts: Sequence[int], hint: str) -> list[terms.Term]:
    """An Lhs that may list several variables."""
    nodes = terms.spelled_out(session.workspace, given["Lhs"])
    if len(nodes) not in counts:
        raise given.error("Lhs", f"Lhs lists {counted(len(nodes), 'variable')}", hint)
    return [terms.single(session.scope(), [node], "Lhs") for node in nodes]


def require(given: Statement, used: Estimation, fault: Formula, what: str, hint: str = "", option: str = "Lhs") -> None:
    """Refuse data in which a condition is true: say what is wrong, and name the first such row."""
    if (wrong := used.sample.keeping(fault)).size:
        raise given.error(option, f"{what} in row {wrong.row_number(0)}", hint or None)


def separation(what: str, remedy: str = "those rows") -> str:
    """The hint for a coefficient that runs off."""
    return f"that is separation: {what}; drop a term, or {remedy}"


def keep_predicted(session: Session, given: Statement, fit: Fit, name: Name | None, predicted: Formula) -> None:
    """Keep a formula in the indices as a variable, if the user named one."""
    if name is not None:
        session.keep_variable(name, fit.predicted(predicted), predicted_rows(session, given, fit))
