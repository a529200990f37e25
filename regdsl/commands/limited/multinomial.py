"""MLOGIT and ORDERED: outcomes with several values."""

from functools import partial

import numpy as np
import scipy

from regdsl.commands.limited._indexed import GROUP, OPTIONS, Setup, keep_predicted, prepare, separation
from regdsl.commands.limited._layout import Ancillary, Layout, Source
from regdsl.commands.limited.binary import LINKS
from regdsl.commands.shared.estimation import LHS, RHS
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, estimate
from regdsl.commands.shared.likelihood_model import Baseline, Model
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.coordinates import Working
from regdsl.engine.densities.discrete import ordered
from regdsl.engine.multinomial import Multinomial
from regdsl.engine.optimiser import Objective
from regdsl.engine.tally import Tally
from regdsl.report.items import Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Fit, Index
from regdsl.runtime.formulas import ONE, Formula, Parameter, apply, combined, linear
from regdsl.runtime.options import FLAG, NAME, Option, choice
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Term

_MOST_OUTCOMES = 100
_OPTIONS = (LHS, RHS, Option("Prob", NAME, "Keep the probability of each row's own outcome in this variable."))
_EXAMPLE = "IMPORT ; File = voters.csv $\n{} ; Lhs = party ; Rhs = One,age,educ,income $"


@command("MLOGIT", GROUP, _EXAMPLE.format("MLOGIT"), options=(*_OPTIONS, *OPTIONS), keeps=KEEPS, estimates=True)
def mlogit(session: Session, given: Statement) -> None:
    """Multinomial logit: an unordered outcome, explained by traits of the row.

    The lowest outcome is the base, and B has a block for each of the others. It predicts each outcome's probability;
    Keep and Res use the mean of Lhs that those give.
    """
    outcome = terms.single(session.scope(), given["Lhs"], "Lhs", text=True)
    for option in ("Keep", "Res", "List") if outcome.category else ():
        if option in given:
            raise given.error(option, f"{outcome.label} is a category, so it has no mean", "see Prob and PREDICT")
    setup, (design,) = prepare(session, given, needed=[outcome.series])
    fit_multinomial(session, given, setup, outcome, design)


def fit_multinomial(session: Session, given: Statement, setup: Setup, outcome: Term, design: Design) -> None:
    levels, weights = counts = _outcomes(given, setup, outcome)
    shared, labels = setup.equation(design), [outcome.series.shown(level) for level in levels.tolist()]
    equations = [
        shared.at_level(np.log(weight / weights[0]))._replace(prefix=f"{label}:")
        for label, weight in zip(labels[1:], weights[1:], strict=True)
    ]

    def likelihood(source: Source) -> Objective:
        y = source.read([outcome.series])[0]
        return Multinomial(levels, y, shared.regressors(source), source.rows, source.weights).objective()

    hint = separation(f"some value of {outcome.label} never occurs in some rows", "join values")
    model = setup.around(setup.objective(likelihood), "Multinomial logit", outcome.label, equations)
    free = len(equations) if shared.conditioning.basis.spans_constant else None
    model = model._replace(separation=hint, baseline=lambda: Baseline(weights @ np.log(weights / weights.sum()), free))
    utilities: list[Formula] = [0.0, *map(Parameter, range(len(equations)))]
    top = combined("!", utilities)
    odds = [apply("exp", apply("-", utility, top)) for utility in utilities]
    total = combined("+", odds)
    fit = estimate(session, given, model)._replace(means=[apply("/", each, total) for each in odds])
    _finish(session, given, fit, outcome, counts, f"The base outcome is {labels[0]}.")


@command(
    "ORDERED",
    GROUP,
    _EXAMPLE.format("ORDERED"),
    aliases=("ORDERED PROBIT", "OPROBIT"),
    options=(
        *_OPTIONS,
        Option("Logit", FLAG, "A logistic error, in place of a normal one.", excludes=("Model",)),
        Option("Model", choice("Probit", "Logit"), "The same choice, by name."),
        *OPTIONS,
    ),
    keeps=f"{KEEPS} MU",
    estimates=True,
)
def ordered_probit(session: Session, given: Statement) -> None:
    """Ordered probit: the outcome says between which thresholds b'x plus an error lies.

    Only the order of the values of Lhs matters. With One in Rhs the first threshold is 0, and without it that is
    free too. The free ones are the ancillary parameters, kept in MU. It predicts each outcome's probability; Keep and
    Res use the mean of Lhs.
    """
    _ordered(session, given, "Logit" if "Logit" in given else given.get("Model", "Probit"))


@command(
    "OLOGIT",
    GROUP,
    _EXAMPLE.format("OLOGIT"),
    aliases=("ORDERED LOGIT",),
    options=(*_OPTIONS, *OPTIONS),
    keeps=f"{KEEPS} MU",
    estimates=True,
)
def ordered_logit(session: Session, given: Statement) -> None:
    """Ordered logit: ORDERED with a logistic error."""
    _ordered(session, given, "Logit")


def _ordered(session: Session, given: Statement, link: str) -> None:
    outcome = terms.single(session.scope(), given["Lhs"], "Lhs")
    setup, (design,) = prepare(session, given, needed=[outcome.series])
    counts, equation, (law, function) = _outcomes(given, setup, outcome), setup.equation(design), LINKS[link]
    if free := not equation.conditioning.basis.spans_constant:  # it is fitted with one, which then becomes a threshold
        equation = setup.equation(design._replace(names=[*design.names, "One"], columns=[*design.columns, ONE]))
    levels, below = counts.levels, np.cumsum(counts.weights)[:-1] / counts.weights.sum()
    cuts = scipy.special.ndtri(below) if link == "Probit" else np.log(below / (1 - below))
    thresholds = [Ancillary(f"mu{j}", cut - cuts[0]) for j, cut in enumerate(cuts[1:], 1)]
    picked = [levels[2:], levels[1:-1]] if thresholds else []  # the outcomes just above each, and just below
    layout = Layout(partial(ordered, law, levels), [outcome.series], [equation.at_level(-cuts[0])], thresholds, picked)
    hint = separation(f"in some rows {outcome.label} is predicted perfectly", "join values")
    model = setup.model(f"Ordered {link.lower()}", outcome.label, layout, hint)
    if free:
        model = _constant_as_threshold(model, design)
    mu: list[Formula] = [*([] if free else [0.0]), *map(Parameter, range(1, len(model.indices)))]
    gaps = [apply("-", threshold, Parameter(0)) for threshold in mu]
    under = [apply(function, gap) for gap in gaps]
    between = [apply("-", upper, lower) for lower, upper in zip(under, under[1:], strict=False)]
    means = [under[0], *between, apply(function, apply("_negate", gaps[-1]))]
    fit = estimate(session, given, model)
    fit = fit._replace(means=means, results={**fit.results, "mu": fit.params[len(design.columns) :, None]})
    footer = "With no constant, every threshold is free." if free else "The first threshold is 0."
    _finish(session, given, fit, outcome, counts, footer)


def _constant_as_threshold(model: Model, design: Design) -> Model:
    """The same likelihood, in which minus the constant that follows the design is the first threshold."""
    assert model.working is not None
    first, change = len(design.columns), np.eye(len(model.names))
    change[first:, first] = -1  # it is its own inverse
    names, (forth, back, *rest) = [*design.names, "mu0", *model.names[first + 1 :]], model.working
    return model._replace(
        names=names,
        starts=[change @ model.starts[0]],
        indices=[Index(design), *(Index(Design.constant(names[j]), j) for j in range(first, len(names)))],
        ancillary=model.ancillary + 1,
        working=Working(change @ forth, back @ change, *rest),
    )


def _outcomes(given: Statement, setup: Setup, outcome: Term) -> Tally:
    if (counts := setup.tally(outcome)) is None or len(counts.levels) > _MOST_OUTCOMES:
        message = f"{outcome.label} has more than {_MOST_OUTCOMES} different values"
        raise given.error("Lhs", message, "this model is for a few outcomes; RECODE can group them")
    return counts


def _finish(session: Session, given: Statement, fit: Fit, outcome: Term, counts: Tally, footer: str) -> None:
    levels, shares = counts.levels.tolist(), (counts.weights / counts.weights.sum()).tolist()
    fit = fit._replace(outcome=outcome.series, outcomes=levels)
    table = Table([fit.lhs, "Share"], list(zip(map(outcome.series.shown, levels), shares, strict=True)), footer=footer)
    finish(session, given, fit, partial(report, fit, (), [table]))
    own = linear(fit.means, [apply("=", outcome.series, level) for level in levels])
    keep_predicted(session, given, fit, given.get("Prob"), own)
