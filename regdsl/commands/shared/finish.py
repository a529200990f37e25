"""What every model does last: the options that they all share act here."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from regdsl.columns import Series
from regdsl.commands.data.names import listing
from regdsl.commands.shared.export import EXPORT, exporting
from regdsl.commands.shared.tables import matrix_table
from regdsl.errors import Error, counted
from regdsl.report.items import Item, Later, Note
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import apply, as_series
from regdsl.runtime.options import FLAG, NAME, SAMPLE_OPTIONS, Option, many
from regdsl.runtime.registry import Statement
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.syntax.nodes import Name

RESTRICTIONS = many("restrictions", "terms", ":")  # read them with restrictions.restrictions

MODEL_OPTIONS = (
    *SAMPLE_OPTIONS,
    Option("Covariance", FLAG, "Print the covariance of the estimates.", aliases=("Printvc",)),
    Option("Table", NAME, "Store the fit under this name, for COMPARE."),
    Option("Test", RESTRICTIONS, "Test linear restrictions, such as b(2)=0, x3+2*x4=1; a term alone is tested at 0."),
    EXPORT,
)
PREDICTION_OPTIONS = (  # for a model whose fit has `means`
    Option("Keep", NAME, "Keep the predictions in this variable."),
    Option("Res", NAME, "Keep the residuals in this variable."),
    Option("Fill", FLAG, "Also predict the rows that the fit did not use."),
    Option("List", FLAG, "Print the outcome, prediction and residual of each row."),
)
_MEANS = Option("Means", FLAG, "Take the partial effects at the means of the variables.")
EFFECT_OPTIONS = (  # likewise
    Option(
        "Partial Effects",
        FLAG,
        "Print each variable's effect on the expected outcome, averaged over the rows used.",
        aliases=("Marginal Effects", "Partials", "Partial", "Marginal"),
        exact=True,
    ),
    _MEANS,
)


def finish(session: Session, given: Statement, fit: Fit, report: Later, keep: Series | None = None) -> None:
    """Make a fit the last model, show its report and act on the shared options. `keep` overrides what Keep stores."""
    with exporting(session, given) if "Export" in given else nullcontext():
        _finish(session, given, fit, report, keep)


def _finish(session: Session, given: Statement, fit: Fit, report: Later, keep: Series | None) -> None:
    for name in _names(given, "Res"):
        if any(name.key == other.key for other in _names(given, "Keep")):
            raise given.error("Res", f"Keep and Res both name {name.name}", "give each a variable of its own")
    # In a panel regression, Means is another option: the between estimator.
    at_means = "Means" in given and given.command is not None and _MEANS in given.command.options
    if at_means and "Partial Effects" not in given:
        hint = "add ; Partial Effects, or in REGRESS ; Panel for the between estimator"
        raise given.error("Means", "Means says where to take partial effects, and none are asked for", hint)
    workspace = session.workspace
    fit.params.setflags(write=False)  # read-only, since B and VARB are views of them
    fit.cov.setflags(write=False)
    workspace.model = fit
    session.show(report)
    if "Covariance" in given:
        session.show(lambda: [matrix_table("Covariance of the estimates", fit.cov, fit.names, fit.names)])
    if "Table" in given:
        workspace.fits[given["Table"].key] = given["Table"].name, fit
    if "Test" in given:
        from regdsl.commands.after.hypotheses import wald_test

        wald_test(session, fit, given["Test"])
    if "Partial Effects" in given:
        from regdsl.commands.after.effects import model_effects

        model_effects(session, given, fit, at_means)
    if "Keep" in given or "Res" in given or "List" in given or "Fill" in given:
        _predictions(session, given, fit, keep)


def predicted_rows(session: Session, given: Statement, fit: Fit) -> Sample:
    """The rows that a kept variable is computed for."""
    if "Fill" not in given:
        return fit.estimation.sample
    if session.subgroup is not None:
        raise Error("Fill does not go with For", "each value's fit would fill every row", given.spans["Fill"])
    rows = session.workspace.stretch(0, session.workspace.total)
    if not fit.omitted:
        return rows
    from regdsl.commands.shared.omitted import relations, unmet

    return rows.keeping(apply("+", 1.0, unmet(relations(fit))))


def _names(given: Statement, option: str) -> Sequence[Name]:
    """A system has one for each equation."""
    return [names] if isinstance(names := given.get(option, ()), Name) else names


def _predictions(session: Session, given: Statement, fit: Fit, keep: Series | None) -> None:
    rows = predicted_rows(session, given, fit)
    if fit.regressands:
        equations = list(zip(fit.labels, fit.regressands, map(fit.predicted, fit.means), strict=True))
    else:
        assert fit.outcome is not None
        equations = [(fit.lhs, fit.outcome, fit.mean())]
    if "Fill" in given:
        keeping = (option for option, value in given.items() if isinstance(value, Name) and option != "Table")
        if not (any(keeping) or given.keys() & {"Keep", "Res", "List"}):
            session.show(Note("Fill has nothing to fill: Keep names a variable for the predictions."))
        everywhere = session.workspace.stretch(0, session.workspace.total)
        session.show(lambda: _unfilled(fit, everywhere, rows.complete(mean for *_, mean in equations)))
    for j, (label, outcome, mean) in enumerate(equations):
        residual = as_series(apply("-", outcome, mean)) if fit.residual is None else fit.predicted(fit.residual)
        if "List" in given:
            session.show(partial(_listed, rows, [(label, outcome), ("Predicted", mean), ("Residual", residual)]))
        for option in ("Keep", "Res"):
            if option in given:
                session.keep_variable(_names(given, option)[j], residual if option == "Res" else keep or mean, rows)


def _listed(rows: Sample, columns: list[tuple[str, Series]]) -> list[Item]:
    return [listing(rows, columns)]


def _unfilled(fit: Fit, everywhere: Sample, filled: Sample) -> list[Note]:
    """Rows that have every term and still get no prediction."""
    possible = everywhere.complete(column for index in fit.indices for column in index.design.columns)
    if (count := possible.size - filled.size) <= 0:
        return []
    causes = "a category that the fit never saw" + ", or a term that it omitted" * bool(fit.omitted)
    causes = "want of the rows before them" if fit.forecast else causes
    return [Note(f"Fill leaves {counted(count, 'row')} missing, for {causes}.")]
