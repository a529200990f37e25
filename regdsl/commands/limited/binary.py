"""PROBIT and LOGIT."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from regdsl.commands.limited._indexed import GROUP, OPTIONS, Setup, keep_predicted, prepare, separation
from regdsl.commands.limited._layout import Layout
from regdsl.commands.shared.estimation import LHS, RHS
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, estimate
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.densities.discrete import binary, share
from regdsl.engine.densities.laws import LOGISTIC, NORMAL
from regdsl.engine.tally import tally
from regdsl.errors import Error, Span
from regdsl.report.items import Item, Table
from regdsl.runtime import terms
from regdsl.runtime.expressions import formula
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import Parameter, apply, as_series
from regdsl.runtime.options import FLAG, NAME, TERMS, Kind, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Term
from regdsl.syntax.nodes import Name
from regdsl.syntax.values import parse

LINKS = {"Probit": (NORMAL, "phi"), "Logit": (LOGISTIC, "lgp")}


def _mills_name(text: str) -> Name:
    match parse(text, "definition"):
        case (target, Name() as name) if target.key in ("imr", "lambda"):
            return name
    raise Error("Hold can keep only the inverse Mills ratio", "write Hold(IMR = name)", Span(text, 0, len(text)))


def _check(given: Statement) -> None:
    if "Het" in given and "Hfn" not in given:
        raise given.error("Het", "Het needs Hfn", "add ; Hfn = list, or write Robust for a robust covariance")
    if "Hfn" in given and "Het" not in given:
        raise given.error("Hfn", "Hfn needs Het", "add ; Het (here Hetero is a robust covariance)")


_BINARY_OPTIONS = (
    LHS,
    RHS,
    Option("Prob", NAME, "Keep the probabilities in this variable."),
    Option("Het", FLAG, "Scale the error by exp(g'z); g follows the slopes in B.", aliases=("Heteroscedastic",)),
    Option("Hfn", TERMS, "The terms z of that scale, with no constant."),
)
_HOLD = Option(
    "Hold",
    Kind("IMR = name", _mills_name, "(", bare=True),
    "Pass the fit to SELECT; Hold(IMR = v) also keeps the inverse Mills ratio.",
    aliases=("Hold Results",),
    excludes=("Het", "For"),
)


@command(
    "PROBIT",
    GROUP,
    """
    IMPORT ; File = voters.csv $
    PROBIT ; Lhs = dole ; Rhs = One,age,educ,income ; Prob = p ; Partial Effects $
    """,
    options=(*_BINARY_OPTIONS, _HOLD, *OPTIONS),
    keeps=KEEPS,
    estimates=True,
    check=_check,
)
def probit(session: Session, given: Statement) -> None:
    """A 0/1 outcome or a share, with probability Phi(b'x).

    It predicts that probability, and Res is Lhs less it; but Keep stores 1 where it is above a half, and 0 elsewhere.
    """
    _fit(session, given, "Probit")


@command(
    "LOGIT",
    GROUP,
    """
    IMPORT ; File = voters.csv $
    LOGIT ; Lhs = dole ; Rhs = One,age,educ,income ; Robust $
    """,
    aliases=("BLOGIT",),
    options=(*_BINARY_OPTIONS, *OPTIONS),
    keeps=KEEPS,
    estimates=True,
    check=_check,
)
def logit(session: Session, given: Statement) -> None:
    """A 0/1 outcome or a share, with probability 1/(1 + exp(-b'x)).

    It predicts that probability, and Res is Lhs less it; but Keep stores 1 where it is above a half, and 0 elsewhere.
    With three or more outcomes that do not all lie from 0 to 1, it is MLOGIT.
    """
    _fit(session, given, "Logit")


def _fit(session: Session, given: Statement, link: str) -> None:
    outcome = terms.single(session.scope(), given["Lhs"], "Lhs")
    setup, designs = prepare(session, given, ("Rhs", "Hfn"), [outcome.series])
    counts = setup.tally(outcome)
    low, high = setup.extent(outcome.series)[2:] if counts is None else counts.levels[[0, -1]]
    if low < 0 or high > 1:
        if link == "Logit" and counts is not None and len(counts.levels) > 2 and "Het" not in given:
            from regdsl.commands.limited.multinomial import fit_multinomial

            return fit_multinomial(session, given, setup, outcome, designs[0])
        hint = f"make a 0/1 variable of it, as in ({outcome.label} > {low:g}), or see ORDERED and MLOGIT"
        raise given.error("Lhs", f"{outcome.label} must be 0/1 or a share, and it runs from {low:g} to {high:g}", hint)
    is_binary = counts is not None and counts.levels.tolist() == [0, 1]
    if "Hold" in given and not is_binary:
        raise given.error("Hold", f"Hold needs a 0/1 outcome, and {outcome.label} is a share")
    fit = _estimated(session, given, setup, link, outcome, designs, is_binary)
    guess = as_series(formula("p > .5", p=fit.mean())) if "Keep" in given else None
    finish(session, given, fit, lambda: report(fit, (), _hits(fit) if is_binary else ()), guess)
    keep_predicted(session, given, fit, given.get("Prob"), fit.means[0])
    if "Hold" in given:
        session.workspace.held = fit
        if given["Hold"] is not True:
            mills = formula("(2*y-1)*Lmp((1-2*y)*z)", y=outcome.series, z=Parameter(0))
            session.keep_variable(given["Hold"], fit.predicted(mills), fit.estimation.sample)
    return None


def _estimated(
    session: Session, given: Statement, setup: Setup, link: str, outcome: Term, designs: list[Design], is_binary: bool
) -> Fit:
    law, function = LINKS[link]
    layout = Layout(partial(binary if is_binary else share, law), [outcome.series], [setup.equation(designs[0])])
    hint = separation(f"in some rows {outcome.label} is predicted perfectly")
    model = setup.model(link, outcome.label, layout, hint)
    if "Het" in given:
        scale = setup.equation(designs[1], "scale:", "Hfn")
        if scale.conditioning.basis.spans_constant:
            raise given.error("Hfn", "Hfn must not hold a constant", "the scale of the error is 1 where Hfn is 0")
        wider = setup.model(link, outcome.label, layout._replace(equations=[setup.started(layout), scale]), hint)
        model = wider._replace(title=f"Heteroscedastic {link.lower()}", baseline=model.baseline)
    mean = apply(function, formula("z*Exp(-g)", z=Parameter(0), g=Parameter(1)) if "Het" in given else Parameter(0))
    return estimate(session, given, model)._replace(outcome=outcome.series, means=(mean,))


def _hits(fit: Fit) -> Iterator[Item]:
    assert fit.outcome is not None
    cell = as_series(formula("2*y + (z > 0)", y=fit.outcome, z=fit.predicted(Parameter(0))))
    found = tally(fit.estimation.rows, fit.estimation.sample.reader(cell), width=12)
    assert found is not None
    counts = np.bincount(found.levels.astype(int), found.weights, 4).astype(int).reshape(2, 2)
    lines = zip(("0", "1", "Total"), np.vstack([counts, counts.sum(axis=0)]).tolist(), strict=True)
    footer = f"{counts.trace() / counts.sum():.1%} are predicted correctly."
    header = ["Actual", "Predicted 0", "Predicted 1", "Total"]
    yield Table(header, [[y, *row, sum(row)] for y, row in lines], footer=footer)
