"""REGRESS's own look at its residuals: influence measures and plots."""

from functools import partial

import numpy as np
import scipy

from regdsl.columns import Column
from regdsl.commands.shared.figures import show_figure
from regdsl.commands.shared.histograms import histogram_bars
from regdsl.engine import diagnostics
from regdsl.engine.diagnostics import Standardised
from regdsl.engine.least_squares import LeastSquares
from regdsl.engine.orthonormal import orthonormal
from regdsl.memory import require_memory
from regdsl.report.figures import Axis, Mark, Panel, Points, Rule
from regdsl.report.items import Figure
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import RowNumber
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session


def keep_influence(session: Session, given: Statement, fit: Fit, options: tuple[str, ...]) -> None:
    """`options` name the four measures, in the engine's order."""
    solved: LeastSquares = fit.details.solved
    total, sample = session.workspace.total, fit.estimation.sample
    require_memory(10 * total, "the influence measures")
    lines = solved.rows.collect(partial(diagnostics.influence, solved, orthonormal(solved)), solved.width + 8)
    for option, line in zip(options, lines, strict=True):
        if option in given:
            session.keep_variable(given[option], Column(sample.spread(line.copy(), total)), sample)


def plot_residuals(session: Session, given: Statement, fit: Fit) -> None:
    solved: LeastSquares = fit.details.solved
    sample = fit.estimation.sample
    require_memory(8 * sample.size, "the residual plots")
    residuals = solved.rows.collect(Standardised(solved).read, solved.width)
    quantiles = scipy.special.ndtri((np.arange(sample.size) + 0.5) / sample.size)
    fitted = sample.values(fit.mean())
    label = "Residual" if solved.weights is None else "Weighted residual"
    normal: list[Mark] = [Rule(float(residuals.mean()), float(residuals.std())), Points(quantiles, np.sort(residuals))]
    panels = [
        Panel([Rule(), Points(fitted, residuals)], Axis("Fitted value"), Axis(label), "Against the fit"),
        Panel(normal, Axis("Normal quantile"), Axis(label), "Against normal quantiles"),
        Panel([histogram_bars(residuals)], Axis(label), Axis("Rows"), "Histogram"),
        Panel([Rule(), Points(sample.values(RowNumber()), residuals)], Axis("Row"), Axis(label), "In order"),
    ]
    show_figure(session, given, Figure(panels, f"Residuals: {fit.lhs}", columns=2))
