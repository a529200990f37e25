"""BIVARIATE PROBIT."""

from functools import partial

from regdsl.commands.limited._indexed import GROUP, OPTIONS, keep_predicted, lhs_terms, prepare, require, separation
from regdsl.commands.limited._layout import Layout, correlation
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, estimate
from regdsl.commands.shared.likelihood_model import either_side
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.densities.bivariate import bivariate
from regdsl.engine.densities.discrete import binary
from regdsl.engine.densities.laws import NORMAL
from regdsl.runtime.expressions import formula
from regdsl.runtime.formulas import Parameter, as_series
from regdsl.runtime.options import NAMES, TERMS, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Factor, Term


@command(
    "BIVARIATE PROBIT",
    GROUP,
    """
    IMPORT ; File = voters.csv $
    CREATE ; daily = (news = 7) $
    BIVARIATE PROBIT ; Lhs = dole,daily ; Rh1 = One,educ,income ; Rh2 = One,age,educ $
    """,
    aliases=("BIVARIATE",),
    options=(
        Option("Lhs", TERMS, "The two 0/1 outcomes.", required=True),
        Option("Rh1", TERMS, "The terms of the first equation.", required=True),
        Option("Rh2", TERMS, "The terms of the second.", required=True),
        Option("Prob", NAMES, "Keep the probabilities of the two outcomes in these variables."),
        *OPTIONS,
    ),
    keeps=f"{KEEPS} RHO",
    estimates=True,
)
def bivariate_probit(session: Session, given: Statement) -> None:
    """Two probits whose errors are correlated. One outcome may be a term of the other's equation.

    B holds both equations, and the ancillary parameter is rho, also kept in RHO. It predicts the probability that each
    outcome is 1; Keep and Res are those of the first.
    """
    outcomes = lhs_terms(session, given, (2,), "it takes the two outcomes")
    if len(given.get("Prob", ())) > 2:
        raise given.error("Prob", "Prob takes a name for each of the two outcomes")
    setup, designs = prepare(session, given, ("Rh1", "Rh2"), [each.series for each in outcomes])
    equations = []
    for outcome, design, option in zip(outcomes, designs, ("Rh1", "Rh2"), strict=True):
        counts = setup.tally(outcome)
        if counts is None or counts.levels.tolist() != [0, 1]:
            fault = formula("y # 0 & y # 1", y=outcome.series)
            require(given, setup.used, fault, f"{outcome.label} is neither 0 nor 1")
        equation = setup.equation(design, f"{outcome.label}:", option)
        equations.append(setup.started(Layout(partial(binary, NORMAL), [outcome.series], [equation])))
    pair = as_series(formula("2*a + c", a=outcomes[0].series, c=outcomes[1].series))
    setup.tally(Term("", (Factor("", pair),)))
    layout = Layout(bivariate, [pair], equations, [correlation(0.0)])
    hint = separation("in some rows an outcome is predicted perfectly")
    model = setup.model("Bivariate probit", ", ".join(each.label for each in outcomes), layout, hint, pair=pair)
    fit = estimate(session, given, either_side(model))
    means = [formula("Phi(z)", z=Parameter(j)) for j in range(2)]
    labels = [f"Prob({each.label} = 1)" for each in outcomes]
    fit = fit._replace(outcome=outcomes[0].series, means=means, labels=labels)
    finish(session, given, fit, partial(report, fit))
    for name, mean in zip(given.get("Prob", ()), means, strict=False):
        keep_predicted(session, given, fit, name, mean)
