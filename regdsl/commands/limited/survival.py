"""SURVIVAL: parametric models of log time, Cox's model, and the Kaplan-Meier estimate."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Series, row_numbers
from regdsl.commands.limited._indexed import GROUP, OPTIONS, Setup, lhs_terms, require, separation
from regdsl.commands.limited._layout import Equation, Layout, Source, scale
from regdsl.commands.shared.estimation import RHS, WTS, estimation
from regdsl.commands.shared.figures import FIGURE_OPTIONS, show_figure
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.likelihood import KEEPS, estimate
from regdsl.commands.shared.likelihood_model import Baseline
from regdsl.commands.shared.likelihood_report import report
from regdsl.engine.densities.continuous import duration
from regdsl.engine.densities.laws import EXTREME, LOGISTIC, NORMAL
from regdsl.engine.groups import levels_of
from regdsl.engine.inference import critical_value
from regdsl.engine.moments import extent
from regdsl.engine.survival import Cox, Spells, Survivor, kaplan_meier, risks_of, spells
from regdsl.memory import require_memory
from regdsl.report.figures import Axis, Band, Line, Mark, Panel
from regdsl.report.items import Facts, Figure, Heading, Item, Table
from regdsl.runtime import terms
from regdsl.runtime.expressions import formula
from regdsl.runtime.fit import Estimation, Fit
from regdsl.runtime.formulas import ONE, Formula, Lookup, Parameter, apply
from regdsl.runtime.options import FLAG, SAMPLE_OPTIONS, TERM, TERMS, Option, choice
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.sample import Sample
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Factor, Term

_LAWS = {  # of the error in log time, and its mean
    "Weibull": (EXTREME, -np.euler_gamma),
    "Exponential": (EXTREME, -np.euler_gamma),
    "Normal": (NORMAL, 0.0),
    "Logistic": (LOGISTIC, 0.0),
    "Lognormal": (NORMAL, 0.0),
    "Loglogistic": (LOGISTIC, 0.0),
}
_STATUS = "then a variable that is 1 for a completed spell and 0 for a censored one; without it, all are completed."
_TIME = Option("Lhs", TERMS, f"The time, {_STATUS}", required=True)
_EXAMPLE = "IMPORT ; File = strikes.csv $\nCREATE ; time = Min(days,100) ; done = (days <= 100) $\nSURVIVAL ; {} $"
_SEPARATION = separation("some spells are all censored, or all end before the rest")
_MOST_STRATA = 20
_MOST_TIMES = 1000
_LONGEST_LOG = 25  # in seconds, that is over 2,000 years


@command(
    "SURVIVAL",
    GROUP,
    _EXAMPLE.format("Lhs = Log(time),done ; Rhs = One,production ; Model = Weibull"),
    options=(
        Option("Lhs", TERMS, f"The logarithm of the time, {_STATUS}", required=True),
        RHS,
        Option(
            "Model", choice(*_LAWS), "The law of the time; Normal and Logistic name that of its log.", required=True
        ),
        *OPTIONS,
    ),
    keeps=f"{KEEPS} S",
    estimates=True,
)
def parametric(session: Session, given: Statement) -> None:
    """Duration: log time is b'x plus sigma times an error, so a positive coefficient lengthens the spell.

    The ancillary parameter is sigma, also kept in S; the exponential model has none, since there it is 1.
    LOGL is that of log time. It predicts the mean of log time, uncensored.
    """
    regressors = terms.resolve(session.scope(), given["Rhs"])
    time, done, used, completed = _rows(session, given, terms.inputs(regressors))
    design, name = terms.design(regressors, used.sample), given["Model"]
    setup, (law, mean) = Setup(given, used, [design]), _LAWS[name]
    equation, spread = setup.regressed(setup.equation(design), time)
    sigma = [] if name == "Exponential" else [scale(spread)]
    equation = equation._replace(start=equation.start + equation.at_level(spread / 2).start)
    layout = Layout(partial(duration, law), [time.series, done], [equation], sigma)
    model = setup.model(f"{name} duration", time.label, layout, _SEPARATION, done=done)
    if not sigma:  # Weibull's model nests it
        model = model._replace(family={**model.family, "model": "Weibull duration"})
    if (found := setup.extent(time.series)).minimum >= 0 and found.maximum > _LONGEST_LOG:
        note = f"{time.label} reaches {found.maximum:g}, and it is read as the logarithm of time"
        model = model._replace(notes=[f"{note}. If it is in levels, write Log({time.label})."])
    fit = estimate(session, given, model)
    expected = formula("z + m*s", z=Parameter(0), m=mean, s=Parameter(1) if sigma else 1.0)
    fit = fit._replace(outcome=time.series, means=(expected,), results={"s": 1.0, **fit.results})
    finish(session, given, fit, partial(report, fit, [("Completed spells", completed)]))


@command(
    "SURVIVAL",
    GROUP,
    _EXAMPLE.format("Lhs = time,done ; Rhs = production"),
    options=(_TIME, RHS, *OPTIONS),
    keeps=KEEPS,
    estimates=True,
)
def cox(session: Session, given: Statement) -> None:
    """Cox's proportional hazards: exp(b'x) multiplies the hazard, so a positive coefficient shortens the spell.

    Time is in levels, and ties are treated by Breslow's method. There is no constant: One, if listed, is omitted.
    LOGL is the partial likelihood. It predicts the relative hazard, exp(b'x), and Res is the martingale residual.
    """
    regressors = terms.resolve(session.scope(), given["Rhs"])
    time, done, used, completed = _rows(session, given, terms.inputs(regressors), levels=True)
    design = terms.design(regressors, used.sample, constant=True)
    # The baseline hazard acts as a constant, so the rank is judged beside one.
    beside = design._replace(names=["One", *design.names], columns=[ONE, *design.columns])
    setup = Setup(given, used, [beside])
    equation = setup.equation(beside)
    if len(equation.conditioning.basis.kept) == 1:
        hint = "leave out Rhs for Kaplan-Meier"
        raise given.error("Rhs", "no term of Rhs varies, and Cox's model has no constant", hint)
    equation = Equation(design, equation.conditioning.without_constant(), equation.start[1:], ids=equation.ids)
    likelihood, pilot = _partial_likelihood(equation, used, time, done), None
    if (step := used.rows.size // setup.quick.rows.size) > 1:  # spells from all through the data, not stretches
        few = Estimation(Sample(row_numbers(used.sample.where)[::step]), used.weight)
        pilot = _partial_likelihood(equation, few, time, done).objective()
    objective = likelihood.objective()._replace(weights=used.weights, pilot=pilot)
    model = setup.around(objective, "Cox's proportional hazards", time.label, [equation])
    dependences = equation.conditioning.basis.dependences
    constant = [design.names[each.column] for each in dependences if not each.earlier]
    model = model._replace(
        baseline=lambda: Baseline(likelihood.null_loglik(), 0),
        separation=_SEPARATION,
        collinear=[(model.indices[0], [each for each in dependences if each.earlier])],
        family={"model": "Cox", "done": done},
        notes=[f"{name} is omitted: it is constant, and the baseline hazard takes its place." for name in constant],
    )
    fit = estimate(session, given, model)
    fit = fit._replace(outcome=time.series, means=(apply("exp", Parameter(0)),), labels=("Relative hazard",))
    if "Res" in given or "List" in given:
        fit = fit._replace(residual=_martingale(fit, likelihood.spells, time, done))
    finish(session, given, fit, partial(report, fit, [("Completed spells", completed)]))


@command(
    "SURVIVAL",
    GROUP,
    _EXAMPLE.format("Lhs = time,done ; Plot"),
    options=(
        _TIME,
        Option("Str", TERM, "A curve for each value of this variable."),
        WTS,
        Option("List", FLAG, f"Print every time, even if there are more than {_MOST_TIMES:,}."),
        Option("Plot", FLAG, "Draw the survivor function."),
        *FIGURE_OPTIONS,
        *SAMPLE_OPTIONS,
    ),
)
def product_limit(session: Session, given: Statement) -> None:
    """The Kaplan-Meier survivor function at each time when a spell is completed, with Greenwood's errors.

    Time is in levels. The 95% intervals are formed on the scale of log(-log S), so they stay between 0 and 1.
    """
    group = terms.single(session.scope(), given["Str"], "Str", text=True) if "Str" in given else None
    time, done, used, _ = _rows(session, given, [group.series] if group else [], levels=True)
    strata = {"": used.sample}
    if group:
        if len(levels := levels_of(used.rows, used.sample.reader(group.series))) > _MOST_STRATA:
            raise given.error("Str", f"{group.label} has {len(levels):,} values", f"Str takes up to {_MOST_STRATA}")
        labels = {f"{group.label} = {group.series.shown(level)}": level for level in levels.tolist()}
        strata = {label: used.sample.keeping(apply("=", group.series, level)) for label, level in labels.items()}
    marks: list[Mark] = []
    for place, (label, sample) in enumerate(strata.items()):
        curve = kaplan_meier(_spells(sample, used.weight, time, done))
        title = f"{time.label}, {label}" if label else time.label
        session.show(partial(_life_table, title, curve, sample.size, "List" in given))
        x = np.concatenate([[0.0], curve.times, [extent(sample.rows, sample.reader(time.series)).maximum]])
        share, low, high = (np.pad(np.append(1.0, y), (0, 1), "edge") for y in (curve.share, *_interval(curve)))
        marks += [Band(x, low, high, group=place, steps=True), Line(x, share, label, place, steps=True)]
    session.notes(used.notes)
    if "Plot" in given or "File" in given:
        show_figure(session, given, Figure([Panel(marks, Axis(time.label), Axis("Share surviving"))], "Kaplan-Meier"))


def _rows(
    session: Session, given: Statement, needed: list[Series], levels: bool = False
) -> tuple[Term, Series, Estimation, int]:
    """The time, the status, the rows, and how many spells are completed."""
    time, *rest = lhs_terms(session, given, (1, 2), "it takes the time, and then whether the spell is completed")
    status = rest[0] if rest else Term("One", (Factor("One", ONE),))
    used = estimation(session, given, [time.series, status.series, *needed])
    require(given, used, formula("d*(d - 1)", d=status.series), f"{status.label} is neither 0 nor 1")
    if levels:
        hint = "with no Model the time is in levels; for its logarithm, give a Model such as Weibull"
        require(given, used, apply("<", time.series, 0.0), f"{time.label} is negative", hint)
    if not (completed := int(extent(used.rows, used.sample.reader(status.series)).total)):
        raise given.error("Lhs", f"every spell is censored: {status.label} is never 1")
    return time, status.series, used, completed


def _partial_likelihood(equation: Equation, used: Estimation, time: Term, done: Series) -> Cox:
    found = _spells(used.sample, used.weight, time, done)
    ordered = Estimation(Sample(row_numbers(used.sample.where)[found.order]))
    return Cox(found, *(equation.regressors(Source(each.rows, each.read, None)) for each in (used, ordered)))


def _martingale(fit: Fit, found: Spells, time: Term, done: Series) -> Formula:
    """The status, less the hazard that the spell has come through."""
    index, times = (fit.estimation.sample.values(x)[found.order] for x in (fit.predicted(Parameter(0)), time.series))
    times, firsts = np.unique(times, return_index=True)
    middle = np.median(index)  # so that exp does not overflow
    baseline = Lookup(time.series, times, np.log(risks_of(found, index - middle).hazard[firsts]) - middle)
    return formula("d - Exp(z + h)", d=done, z=Parameter(0), h=baseline)


def _spells(sample: Sample, weight: Series | None, time: Term, done: Series) -> Spells:
    require_memory(12 * sample.size, "putting the spells in order")
    weights = None if weight is None else sample.values(weight)
    return spells(sample.values(time.series), sample.values(done), weights)


def _interval(curve: Survivor) -> tuple[Vector, Vector]:
    with np.errstate(all="ignore"):
        power = np.exp(critical_value(0.95, None) * curve.error / (curve.share * np.log(curve.share)))
        return curve.share ** (1 / power), curve.share**power


def _life_table(title: str, curve: Survivor, size: int, every: bool) -> Iterator[Item]:
    yield Heading(f"Kaplan-Meier: {title}")
    shown, footer = curve, ""
    if len(curve.times) > _MOST_TIMES and not every:
        shown = Survivor(*(part[np.linspace(0, len(part) - 1, 101).astype(int)] for part in curve))
        footer = f"These are 101 of the {len(curve.times):,} times; List prints them all."
    counts = [part if (part % 1).any() else part.astype(int) for part in shown[:3]]
    rows = list(zip(*(part.tolist() for part in (*counts, *shown[3:], *_interval(shown))), strict=True))
    header = ["Time", "At risk", "Completed", "Surviving", "Std.Error", "95% low", "95% high"]
    yield Table(header, rows, styles=["number"] * len(header), footer=footer)
    past = curve.times[curve.share <= 0.5 + 1e-12]
    yield Facts([("Observations", size), ("Median time", float(past[0]) if len(past) else "not reached")])
