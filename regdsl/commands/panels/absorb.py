"""REGRESS with any number of fixed effects."""

from regdsl.commands.panels._fixed_effects import KEEPS, fixed_effects, fixed_report
from regdsl.commands.panels._groups import GROUP, absorbing_problem
from regdsl.commands.panels._ids import ABSORB
from regdsl.commands.panels._restricted import estimated
from regdsl.commands.panels._transformed import OPTIONS
from regdsl.commands.shared.estimation import LHS, RHS
from regdsl.commands.shared.finish import finish
from regdsl.report.items import Note
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session


@command(
    "REGRESS",
    GROUP,
    """
    IMPORT ; File = grunfeld.csv $
    REGRESS ; Lhs = invest ; Rhs = value,capital ; Absorb = firm,year ; Cluster = firm $
    """,
    aliases=("OLSQ",),
    options=(LHS, RHS, ABSORB._replace(required=True), *OPTIONS),
    keeps=KEEPS,
    estimates=True,
)
def absorb(session: Session, given: Statement) -> None:
    """Least squares with any number of fixed effects, which are removed and not printed.

    One leaves B, and a term that the effects absorb is omitted. A row that is alone in a level is dropped, repeatedly.
    K counts the levels less the redundant ones; under Cluster, effects nested in the clusters count as one in all.
    Predictions and residuals include the effects. ALPHAFE holds those of the first id, in sorted order.
    """
    grouped = absorbing_problem(session, given)
    fit, report = estimated(
        session, given, grouped.posed, lambda posed: (fixed_effects(given, grouped.posing(posed)), fixed_report)
    )
    finish(session, given, fit, lambda: [*report(), *map(Note, fit.estimation.notes)])
