"""NLOGIT and its kin: the conditional, nested, mixed and latent class logits, and simulated shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regdsl.commands.choice._classes import fit_classes
from regdsl.commands.choice._fit import conditional, estimate, written_starts
from regdsl.commands.choice._mixed import check_mixed, fit_mixed
from regdsl.commands.choice._ratios import check_ratios
from regdsl.commands.choice._results import conclude
from regdsl.commands.choice._scenarios import check_simulation, simulate
from regdsl.commands.choice._sets import choice_data
from regdsl.commands.choice._tree import check_tree, fit_tree
from regdsl.commands.choice._utilities import check_utilities, utilities
from regdsl.commands.shared import likelihood
from regdsl.commands.shared.finish import MODEL_OPTIONS
from regdsl.commands.shared.likelihood_options import LIKELIHOOD_OPTIONS
from regdsl.errors import Error
from regdsl.runtime.options import EXPRESSIONS, FLAG, NAME, NUMBER, TERM, TERMS, Kind, Option, many, optional
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.syntax.values import parse

GROUP = "Multinomial choice"
_ALIASES = ("CLOGIT", "DISCRETE CHOICE")
_UNMIXED = ("Pds", "Pts", "Halton", "Par")  # old scripts carry these on models that have no use for them
_KEEPS = f"{likelihood.KEEPS} EFFECTS WALDFNS VARWALD"


def _read_utilities(text: str) -> tuple[Any, ...]:
    try:
        return parse(text, "choice.utilities")
    except Error as error:
        if error.message.startswith("did not expect"):
            error.hint = "write U(a) = k + b*x / U(c) = b*(x/100), with a / between utilities"
        raise


_REWORDED = {
    "Robust": "A sandwich covariance, with the choice set or the person as the unit.",
    "Cluster": "Cluster the covariance by an id, or two, or in runs of this many choice sets or people.",
    "Par": "In a mixed or latent class model, keep each person's conditional means in BETA_I.",
    "Output": "IC prints more information criteria; a number above 0 prints the iterations.",
}
_DATA = (
    Option("Lhs", TERMS, "1 if chosen, else 0. If sets vary, add the set's size and the row's place in Choices.", True),
    Option("Choices", many("labels", "choice.choices"), "A label for each row of a set; 2_alt is alt1,alt2.", True),
    Option("Rhs", TERMS, "Attributes, each with one coefficient for all the alternatives. One gives constants."),
    Option("Rh2", TERMS, "Traits of the chooser, each with a coefficient for every alternative but the last."),
    Option(
        "Model",
        Kind("utilities", _read_utilities, ":"),
        "U(a) = ka + bc*cost / U(b,c) = <kb,0> + bc*cost. bc(-.1) gives a start, and bc[-1] fixes it.",
        excludes=("Rhs", "Rh2"),
    ),
    Option("Wts", TERM, "A weight for each choice set or person, rescaled unless written w,Noscale."),
    Option("Check Data", FLAG, "If sets lack exactly one choice, name them all.", aliases=("Checkdata",)),
)
_RESULTS = (
    Option("Prob", NAME, "Keep each row's probability in this variable.", aliases=("Keep", "Probabilities")),
    Option("Utility", NAME, "Keep each row's utility, at the mean coefficients.", aliases=("Utilities",)),
    Option("Res", NAME, "Keep Lhs less the probability."),
    Option("Actualy", NAME, "Keep the number of the chosen alternative, in each row of its set."),
    Option("Fittedy", NAME, "Keep the number of the most probable alternative, likewise."),
    Option("Fill", FLAG, "Also predict the choice sets that the fit did not use."),
    Option("List", FLAG, "Print the choice and the probability in each row."),
    Option("Crosstab", FLAG, "Print the choices made against those predicted."),
    Option("Describe", FLAG, "Print the means of the attributes, by alternative."),
    Option(
        "Show", FLAG, "Print the utilities, and any tree.", aliases=("Show Model", "Show Tree", "Showmodel", "Showtree")
    ),
    Option(
        "Effects",
        many("attributes", "choice.effects", ":"),
        "Average elasticities, as in cost(*) or cost(a,b), or derivatives, as in cost[*]; join several with /.",
    ),
    Option("Full", FLAG, "Print the effects with their standard errors."),
    Option("WTP", EXPRESSIONS, "Ratios of parameters with their standard errors, as in time/cost, -seat/cost."),
)
_SHARED = (
    *_DATA,
    *_RESULTS,
    *(option._replace(help=_REWORDED.get(option.name, option.help)) for option in LIKELIHOOD_OPTIONS),
    *MODEL_OPTIONS,
)

_PDS = Option("Pds", NUMBER, "How many choice sets each person has: a number or a variable.")
_HALTON = Option("Halton", FLAG, "Use Halton draws in place of pseudo-random ones.")
_PTS = Option("Pts", NUMBER, "The number of draws for each person; 100 by default.")
_IDLE = tuple(option._replace(help="Makes no difference here, and a note says so.") for option in (_PDS, _PTS, _HALTON))
_TREE = (
    Option("Tree", many("branches", "choice.tree"), "As in trip[fly(air), ground(train,bus,car)].", required=True),
    Option("RU1", FLAG, "Leave the utilities unscaled within the branches: the default.", excludes=("RU2",)),
    Option("RU2", FLAG, "Divide the utilities by lambda within each branch."),
    Option("Ivset", many("branches", "choice.ivset", ":"), "(a) = [1] fixes a lambda, (a,b) ties two; join with /."),
)
_MIXED = (
    Option("RPL", optional(TERMS), "Random parameters; any variables listed shift their means."),
    Option(
        "Fcn",
        many("coefficients", "choice.laws"),
        "As in cost(n), time(t,1): n normal, l lognormal, u uniform, t triangular, c constant. (t,1) or (o) ties the"
        " spread to the mean, (n,*,0) fixes the mean, and (n|#10) shifts it only by the RPL variables marked 1.",
    ),
    Option("Corr", FLAG, "Let the random coefficients be correlated.", aliases=("Correlated", "Correlation")),
    Option("ECM", many("groups", "choice.groups"), "Add a normal error to each group of utilities, as in (a,b),(c)."),
    _PDS,
    _PTS,
    _HALTON,
)
_LCM = Option("LCM", optional(TERMS), "Latent classes; any variables listed explain who is in which.")
_CLASSP = Option("Classp", TERMS, "Keep each person's posterior probabilities of the classes in these variables.")
_CLASSES = (_PTS._replace(help="The number of classes; 2 by default."), _PDS, _CLASSP, _IDLE[2])
_SIMULATION = (
    Option(
        "Simulation",
        optional(many("labels", "choice.labels")),
        "Predict shares; a list offers only those.",
        aliases=("Simulate",),
    ),
    Option(
        "Scenario",
        many("changes", "choice.scenarios", ":"),
        "As in cost(a,b) = [*]1.25 / time(c) = [+]5 / wait(*) = 0. An & begins another scenario.",
    ),
)


def _example(verb: str, *clauses: str, rhs: str = "gc,ttme ; Rh2 = One") -> str:
    start = f"{verb} ; Lhs = choice ; Choices = air,train,bus,car\n  ; Rhs = {rhs}"
    return "IMPORT ; File = travel.csv $" + "".join(f"\n{start}\n  ; {clause} $" for clause in clauses)


def _checking(check: Callable[[Statement], None]) -> Callable[[Statement], None]:
    def check_all(given: Statement) -> None:
        check(given)
        check_ratios(given)
        if "Full" in given and "Effects" not in given:
            raise given.error("Full", "Full goes with Effects:", "add ; Effects: cost(*)")

    return check_all


def _check_rpl(given: Statement) -> None:
    check_mixed(given)
    if "Fcn" in given and "RPL" not in given:
        raise given.error("Fcn", "Fcn goes with RPL", "add ; RPL, or write RPLOGIT")


@command(
    "NLOGIT",
    GROUP,
    _example("CLOGIT", "Prob = p ; Effects: gc(*) ; WTP = ttme/gc"),
    aliases=_ALIASES,
    options=(*_SHARED, *_IDLE),
    keeps=_KEEPS,
    estimates=True,
    check=_checking(check_utilities),
)
def conditional_logit(session: Session, given: Statement) -> None:
    """The conditional logit: which of several alternatives is chosen.

    The data have a row for each alternative, in the order of Choices. B is Rhs, then Rh2 alternative by alternative;
    with Model: it follows first appearance. A set with a missing value is left out whole. NREG counts choice sets.
    """
    found = utilities(session.scope(), given)
    posed, start = conditional(found, choice_data(session, given, found, (), panel=False)), np.zeros(len(found.names))
    fit = estimate(session, given, posed, lambda model: model._replace(starts=[written_starts(found, start)]))
    conclude(session, given, fit, posed, (), _UNMIXED)


@command(
    "NLOGIT",
    GROUP,
    _example("NLOGIT", "Tree = trip[fly(air), ground(train,bus,car)] ; RU2"),
    aliases=_ALIASES,
    options=(*_TREE, *_SHARED, *_IDLE),
    keeps=_KEEPS,
    estimates=True,
    check=_checking(check_tree),
)
def nested_logit(session: Session, given: Statement) -> None:
    """The nested logit with two levels, in which the alternatives of a branch are closer substitutes.

    A branch has the weight exp(lambda times its inclusive value). The lambdas follow the coefficients in B.
    """
    conclude(session, given, *fit_tree(session, given), _UNMIXED)


@command(
    "NLOGIT",
    GROUP,
    _example("NLOGIT", "RPL ; Fcn = ttme(n) ; Pts = 100 ; Halton"),
    aliases=_ALIASES,
    options=(*_MIXED, *_SHARED),
    keeps=f"{_KEEPS} BETA_I",
    estimates=True,
    check=_checking(_check_rpl),
)
@command(
    "RPLOGIT",
    GROUP,
    _example("RPLOGIT", "Fcn = ttme(n) ; Pts = 100 ; Halton ; Par"),
    aliases=("ECLOGIT",),
    options=(*_MIXED, *_SHARED),
    keeps=f"{_KEEPS} BETA_I",
    estimates=True,
    check=_checking(check_mixed),
)
def mixed_logit(session: Session, given: Statement) -> None:
    """The mixed logit, whose coefficients vary between people, by simulated likelihood.

    A random coefficient is mean + spread*v, with v standard normal, or uniform or triangular on (-1,1); a lognormal
    is exp of that. B holds the random means in the order of Fcn, the other coefficients, the shifts, the spreads and
    the error components. Under Corr the spreads are a Cholesky factor: its diagonal, then the rest row by row.
    """
    conclude(session, given, *fit_mixed(session, given))


@command(
    "NLOGIT",
    GROUP,
    _example("NLOGIT", "LCM = hinc ; Pts = 2", rhs="invc,invt"),
    aliases=_ALIASES,
    options=(_LCM._replace(required=True), *_CLASSES, *_SHARED),
    keeps=f"{_KEEPS} BETA_I",
    estimates=True,
    check=_checking(check_utilities),
)
@command(
    "LCLOGIT",
    GROUP,
    _example("LCLOGIT", "Pts = 2 ; Classp = p1,p2", rhs="invc,invt"),
    options=(_LCM, *_CLASSES, *_SHARED),
    keeps=f"{_KEEPS} BETA_I",
    estimates=True,
    check=_checking(check_utilities),
)
def latent_class_logit(session: Session, given: Statement) -> None:
    """The latent class logit: each person is in one of several classes, which have their own coefficients.

    It takes the highest maximum from several starts. B holds a block for each class, the largest first unless Rst,
    Cml or Start is given, and then a block of the membership logit for each class but the last.
    """
    conclude(session, given, *fit_classes(session, given), ("Halton",))


@command(
    "NLOGIT",
    GROUP,
    _example("CLOGIT", "Quietly", "Simulation ; Scenario: gc(air,car) = [*]1.25"),
    aliases=(*_ALIASES, "RPLOGIT", "ECLOGIT", "LCLOGIT"),
    options=(*_SIMULATION, *_SHARED, _TREE[0]._replace(required=False), *_TREE[1:], *_MIXED, _LCM, _CLASSP),
    keeps="SHARES",
    check=check_simulation,
)
def simulation(session: Session, given: Statement) -> None:
    """Shares under the last choice model: repeat its command, and add Simulation.

    Nothing is estimated, and the current sample may be another one. SHARES has a row for each alternative: its
    share as the data are, then under each scenario. Prob and Utility keep the values under the last scenario.
    """
    simulate(session, given)
