"""2SLS and LIML."""

from collections.abc import Iterator

from regdsl.commands.panels._fixed_effects import effects_notes
from regdsl.commands.panels._groups import GROUP
from regdsl.commands.panels._ids import ABSORB, PANEL_OPTIONS
from regdsl.commands.panels._instrumenting import INST, idle_notes
from regdsl.commands.panels._restricted import CLS, estimated
from regdsl.commands.panels._two_stage import TwoStage, pose
from regdsl.commands.shared.estimation import CLUSTER, LHS, RHS, ROBUST, WTS
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS, finish
from regdsl.commands.shared.ols_report import caution_notes, kept
from regdsl.commands.shared.specification import test_table
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.errors import listed
from regdsl.report import numbers
from regdsl.report.items import Cell, Facts, Heading, Item, Note, Paragraph, Table
from regdsl.runtime.fit import Fit
from regdsl.runtime.options import FLAG, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session

_WEAK = 10  # Staiger and Stock's rule of thumb for the first-stage F
_OPTIONS = (
    LHS,
    RHS,
    INST,
    Option("Dfc", FLAG, "Divide s squared by n-K, and use t statistics and the factors of least squares."),
    ABSORB,
    Option("Panel", FLAG, "The rows are a panel; it goes with Fixed."),
    Option(
        "Fixed", FLAG, "A fixed effect for each group of the panel.", aliases=("Fixed Effects",), excludes=("Absorb",)
    ),
    *PANEL_OPTIONS,
    WTS,
    ROBUST,
    CLUSTER,
    CLS,
    *PREDICTION_OPTIONS,
    *EFFECT_OPTIONS,
    *MODEL_OPTIONS,
)
_KEEPS = "B VARB KREG NREG EXITCODE SSQRD S SUMSQDEV RSQRD DEGFRDM SY YBAR FIRSTF SARGAN WUTEST ALPHAFE"
_EXAMPLE = """
    IMPORT ; File = us_macro.csv $
    CREATE ; dc = 400*Log(cons/cons[-1]) ; dy = 400*Log(gdp/gdp[-1]) ; du = unemp - unemp[-1] $
    {} ; Lhs = dc ; Rhs = One,dy ; Inst = One,dc[-1],du[-1] $
    """


def _check(given: Statement) -> None:
    for name in ("Panel", *(option.name for option in PANEL_OPTIONS)):
        if name in given and "Fixed" not in given:
            hint = "the only panel estimator here is fixed effects"
            raise given.error(name, f"with instruments, {name} needs Fixed", hint)


@command("2SLS", GROUP, _EXAMPLE.format("2SLS"), options=_OPTIONS, keeps=_KEEPS, estimates=True, check=_check)
def two_stage(session: Session, given: Statement) -> None:
    """Two-stage least squares. A term of Rhs is endogenous unless Inst spans it.

    Unless Dfc is given, s squared divides by n, less any fixed effects, and the statistics are z.
    Predictions are b'x, at the actual terms.
    FIRSTF holds the first-stage F of each endogenous term. SARGAN, the test of the extra instruments, and WUTEST, the
    Wu-Hausman test of exogeneity, each hold a statistic and its p-value. All three are the classical forms.
    """
    _estimate(session, given)


@command("LIML", GROUP, _EXAMPLE.format("LIML"), options=_OPTIONS, keeps=_KEEPS, estimates=True, check=_check)
def liml(session: Session, given: Statement) -> None:
    """Limited information maximum likelihood, which weak instruments bias less than they do 2SLS.

    It is written, and keeps its results, as 2SLS does. VARB is s squared times inv(X'(I - kM)X).
    """
    _estimate(session, given)


def _estimate(session: Session, given: Statement) -> None:
    whole, inst, grouped = pose(session, given)
    fit, report = estimated(session, given, whole, lambda posed: (TwoStage(given, posed, inst, grouped).fit(), _report))
    finish(session, given, fit, report)


def _report(fit: Fit) -> Iterator[Item]:
    details: TwoStage = fit.details
    basis, names, inst = details.terms.basis, details.posed.design.names, details.inst.names
    yield Heading(f"{fit.title}: {fit.lhs}")
    outside = [inst[j] for j in details.instruments.basis.kept if inst[j] not in names]
    if details.endogenous:
        yield Paragraph(f"Instrumented: {listed(details.endogenous)}. Outside instruments: {listed(outside)}.")
    yield coefficient_table(fit, details.errors_are)
    pairs: list[tuple[str, Cell]] = [
        ("Observations", fit.nobs),
        ("Mean of Lhs", kept(fit, "ybar")),
        ("Standard error, s", kept(fit, "s")),
        ("R-squared" + ", uncentred" * (not basis.spans_constant), kept(fit, "rsqrd")),
    ]
    if details.solved.kappa != 1:
        pairs.append(("LIML's k", details.solved.kappa))
    yield Facts(pairs)
    yield from caution_notes(fit, exact := details.error_sum <= 1e-24 * details.variation)
    if not exact:
        yield from _diagnostics(details)
    if details.grouped is not None:
        yield from effects_notes(names, basis.dependences, details.grouped)
    else:
        yield from dependence_notes(names, basis.dependences)
    yield from idle_notes(details.instruments, inst)
    yield from map(Note, fit.estimation.notes)


def _diagnostics(details: TwoStage) -> Iterator[Item]:
    stage, strength = details.stage, details.stage.strength()
    if strength:
        rows = [(name, r2, f.statistic, f.p) for name, (r2, f) in zip(details.endogenous, strength, strict=True)]
        header = ["First stage", "Partial R-squared", strength[0][1].law, "p"]
        yield Table(header, rows, styles=("text", "number", "number", "p"))
    tests = [("Overidentification (Sargan)", details.sargan), ("Endogeneity (Wu-Hausman)", details.wu_hausman)]
    footer = "These tests and the first-stage F are the classical forms." * bool(details.errors_are)
    yield from test_table(tests, footer)
    if not strength:
        yield Note("Inst spans every term of Rhs, so nothing is instrumented and this is least squares.")
        return
    if not details.sargan.restrictions:
        yield Note("The model is exactly identified, so the instruments cannot be tested.")
    harm = "The estimates may be far off, and their tests and intervals unreliable."
    if weak := [name for name, (_, test) in zip(details.endogenous, strength, strict=True) if test.statistic < _WEAK]:
        yield Note(f"The instruments are weak for {listed(weak)}: the first-stage F is below {_WEAK}. {harm}")
    elif len(strength) > 1 and (least := stage.cragg_donald()) < _WEAK:
        cause = f"they barely tell the endogenous terms apart (Cragg and Donald's F is {numbers.short(least)})"
        yield Note(f"The instruments are weak: {cause}. {harm}")
