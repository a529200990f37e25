"""SELECT: Heckman's model of a sample that selects itself."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Matrix
from regdsl.columns import Series
from regdsl.commands.limited._indexed import GROUP, OPTIONS, Setup
from regdsl.commands.limited._layout import Layout, correlation, scale
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import CLUSTER, LHS, RHS, ROBUST, WTS, covariance_phrase, estimation
from regdsl.commands.shared.finish import EFFECT_OPTIONS, MODEL_OPTIONS, PREDICTION_OPTIONS, finish
from regdsl.commands.shared.likelihood import KEEPS, estimate
from regdsl.commands.shared.likelihood_model import Solution, either_side
from regdsl.commands.shared.likelihood_options import PAR
from regdsl.commands.shared.likelihood_report import report
from regdsl.commands.shared.ols_report import kept
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine import heckman
from regdsl.engine.compression import compress
from regdsl.engine.coordinates import block_diagonal
from regdsl.engine.covariance import transformed
from regdsl.engine.densities.continuous import selected
from regdsl.engine.least_squares import LeastSquares
from regdsl.errors import Error, counted
from regdsl.report.items import Facts, Heading, Item, Note
from regdsl.runtime import terms
from regdsl.runtime.expressions import formula
from regdsl.runtime.fit import LINEAR_MEAN, Estimation, Fit, Index
from regdsl.runtime.formulas import ONE, Formula, Lag, Parameter, Variable, apply, as_series, combined, leaves
from regdsl.runtime.options import FLAG, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Design, Factor, Term

_EXAMPLE = """
    IMPORT ; File = visits.csv $
    PROBIT ; Lhs = (visits > 0) ; Rhs = One,coinsure,deductible,limited,diseases ; Hold $
    SELECT ; Lhs = Log(visits) ; Rhs = One,coinsure,limited,diseases{} $
    """


class _Steps(NamedTuple):
    """Both steps, done."""

    probit: Fit
    everyone: Estimation  # the rows that have what the probit needs
    usable: Formula  # 1 where a row is selected and has Lhs and Rhs, and otherwise 0
    posed: ols.Problem  # on those rows, with lambda last
    solved: LeastSquares
    sums: heckman.Correction
    sigma: float
    rho: float  # it can lie beyond 1


@command(
    "SELECT",
    GROUP,
    _EXAMPLE.format(""),
    aliases=("SELECTION",),
    options=(LHS, RHS, WTS, ROBUST, CLUSTER, PAR, *PREDICTION_OPTIONS, *EFFECT_OPTIONS, *MODEL_OPTIONS),
    keeps="B VARB KREG NREG EXITCODE S RHO",
    estimates=True,
)
def two_step(session: Session, given: Statement) -> None:
    """Heckman's two steps: a regression on the rows that the probit of PROBIT ; Hold selects.

    The inverse Mills ratio, lambda, is last in B, and the covariance allows for its being estimated. Rows that are
    not selected may lack Lhs and Rhs. It predicts the mean of Lhs in a row that is selected.
    """
    steps = _steps(session, given)
    (outcome, design, used), solved = steps.posed, steps.solved
    rho, sigma = min(max(steps.rho, -1.0), 1.0), steps.sigma * max(abs(steps.rho), 1.0)
    notes = list(used.notes)
    if rho != steps.rho:
        note = f"The estimate of rho, {steps.rho:.3f}, is out of range"
        notes.append(f"{note}; it is set to {rho:g}, and sigma to match.")
    first: Solution = steps.probit.details.solution
    jacobian = first.coordinates.jacobian(first.maximum.params)
    if errors_are := covariance_phrase(given, steps.everyone):
        middle = _sandwich(given, steps, jacobian)
    else:
        middle = heckman.classical(steps.sums.through(jacobian), sigma, rho, steps.probit.details.covariance)
    count, free = len(design.columns), solved.basis.kept
    params, root = np.zeros(count), np.zeros((count, len(free)))
    params[free], root[free] = solved.coefficients, solved.inverse_root()
    root = block_diagonal(root, jacobian)
    covariance = transformed(root, middle)
    fit = Fit(
        "Heckman's two steps",
        outcome.label,
        design.names,
        params,
        covariance[:count, :count],
        shown=count,
        omitted=sorted(set(range(count)) - set(free)),
        free=len(free),
        df=None,
        nobs=used.rows.size,
        loglik=math.nan,
        estimation=used._replace(notes=notes),
        outcome=outcome.series,
        indices=(Index(design),),
        means=LINEAR_MEAN,
        results={"s": sigma, "rho": rho},
    )
    joint = _with_probit(fit, steps.probit)._replace(cov=covariance, factors=lambda _: (root, middle))
    fit = fit._replace(details=steps, with_first_step=joint)
    finish(session, given, fit, partial(_report, fit, f"{errors_are or 'corrected'} for both steps"))


@command(
    "SELECT",
    GROUP,
    _EXAMPLE.format(" ; MLE"),
    aliases=("SELECTION",),
    options=(LHS, RHS, Option("MLE", FLAG, "Fit both equations at once.", required=True, aliases=("FIML",)), *OPTIONS),
    keeps=f"{KEEPS} S RHO",
    estimates=True,
)
def by_likelihood(session: Session, given: Statement) -> None:
    """Heckman's model by maximum likelihood, from the two-step estimates.

    B is the probit and then the regression. The ancillary parameters are sigma and rho, also kept in S and RHO.
    It predicts the mean of Lhs in a row that is selected.
    """
    steps = _steps(session, given, whole=True)
    probit, everyone, (outcome, with_lambda, chosen) = steps.probit, steps.everyone, steps.posed
    if chosen.rows.size == everyone.rows.size:
        raise given.error("MLE", "every row in the sample is selected", "MLE needs the others too: SAMPLE ; All $")
    design = terms.design(with_lambda.terms[:-1], chosen.sample)
    setup = Setup(given, everyone, [probit.indices[0].design, design])
    first = setup.equation(probit.indices[0].design, "select:")._replace(start=probit.params)
    start = np.zeros(len(with_lambda.names))
    start[steps.solved.basis.kept] = steps.solved.coefficients
    # Its rank is judged on the selected rows, and in the others it reads 0.
    second = Setup(given, chosen, [design]).equation(design)
    second = second._replace(design=design._replace(columns=_masked(design.columns)), start=start[:-1])
    if (category := second.conditioning.category) and second.ids:
        level = float(category.groups.levels[0])  # any will do for a row that is not selected
        second = second._replace(ids=as_series(apply("_choose", steps.usable, second.ids, level, level)))
    rest = [scale(steps.sigma), correlation(min(max(steps.rho, -0.9), 0.9))]
    layout = Layout(selected, [*_masked([outcome.series]), as_series(steps.usable)], [first, second], rest)
    model = setup.model("Heckman's model", outcome.label, layout, selection=probit.outcome)
    selection, regression, *ancillary = model.indices
    indices = [regression._replace(design=design), selection, *ancillary]  # effects follow the order of Rhs
    model = model._replace(indices=indices, baseline=partial(setup.baseline, layout, rho=0.0))
    fit = estimate(session, given, either_side(model))
    mean = formula("z - r*s*Lmm(w)", z=Parameter(0), w=Parameter(1), s=Parameter(2), r=Parameter(3))
    fit = fit._replace(estimation=chosen, outcome=outcome.series, means=(mean,))
    finish(session, given, fit, partial(report, fit, [("Selected", chosen.rows.size)]))


def _held(session: Session) -> Fit:
    if (probit := session.workspace.held) is None:
        raise Error("SELECT needs a probit for which rows are selected", "first run PROBIT ; ... ; Hold $")
    assert probit.outcome is not None
    for leaf in leaves(probit.outcome, *probit.indices[0].design.columns):
        old = leaf.variable if isinstance(leaf, Lag) else leaf
        if isinstance(old, Variable) and old.key != "_obsno":
            now = session.workspace.find(old.key)
            if not (isinstance(now, Variable) and now.source is old.source):
                raise Error(f"{old.name} has changed since the probit was held", "run PROBIT ; ... ; Hold $ again")
    return probit


def _steps(session: Session, given: Statement, whole: bool = False) -> _Steps:
    """With `whole`, a selected row that lacks something is left out of the probit's part too."""
    probit, scope = _held(session), session.scope()
    assert probit.outcome is not None
    outcome, regressors = terms.single(scope, given["Lhs"], "Lhs"), terms.resolve(scope, given["Rhs"])
    index = probit.predicted(Parameter(0))
    doubtful = [apply("*", 0.0, each) for each in (outcome.series, *terms.inputs(regressors)) if not each.complete]
    usable = formula("(d = 1)*(1 - _missing(x))", d=probit.outcome, x=combined("+", [0.0, *doubtful]))
    selection = probit.indices[0].design
    needed = [probit.outcome, *terms.inputs(selection.terms), as_series(selection.unseen())]
    if whole and doubtful:
        needed.append(as_series(formula("1/(d = u)", d=probit.outcome, u=usable)))  # missing in such a row
    everyone = estimation(session, given, needed)
    sample, notes = everyone.sample.keeping(usable), list(everyone.notes)
    if not sample.size:
        raise given.error("Lhs", f"no row that is selected has {outcome.label} and all of Rhs")
    if doubtful and (lost := everyone.sample.tally(probit.outcome) - sample.size):
        notes.append(f"Left out {counted(lost, 'selected row')} with missing values.")
    mills = as_series(formula("Lmp(-w)", w=index))
    design = terms.design([*regressors, Term("lambda", (Factor("lambda", mills),))], sample)
    posed = ols.Problem(outcome, design, Estimation(sample, everyone.weight, (), notes))
    solved = ols.solve(given, posed)
    if solved.basis.kept[-1] != len(design.columns) - 1:
        hint = "the probit needs a term that is not in Rhs, or that varies more"
        raise given.error("Rhs", "the inverse Mills ratio is a combination of the terms of Rhs", hint)
    delta = as_series(formula("m*(m + w)*v", m=mills, w=index, v=everyone.weight or 1.0))
    sums = _correction(posed, solved, delta, selection.columns)
    slope = float(solved.coefficients[-1])
    sigma = math.sqrt((solved.error_sum + slope**2 * sums.delta) / solved.total_weight)
    return _Steps(probit, everyone, usable, posed, solved, sums, sigma, slope / sigma)


def _correction(
    posed: ols.Problem, solved: LeastSquares, delta: Series, probit: Sequence[Series]
) -> heckman.Correction:
    """A column that both steps have is read once."""
    columns, count = [*(posed.design.columns[j] for j in solved.basis.kept), *probit], len(solved.basis.kept)
    keys = [terms.indicated(column) or column for column in columns]
    distinct = dict(zip(keys, columns, strict=True))
    places, readers = list(map(list(distinct).index, keys)), posed.used.read(list(distinct.values()))
    compressed = compress(solved.rows, [*readers, solved], posed.used.sample.reader(delta))
    return heckman.correction(solved, compressed, places[:count], places[count:])


def _masked(columns: Sequence[Series]) -> list[Series]:
    """With 0 in place of what a row that is not selected may lack."""
    return [x if x is ONE or x.complete else as_series(formula("_choose(x - x, 0, x, 0)", x=x)) for x in columns]


def _with_probit(fit: Fit, probit: Fit) -> Fit:
    """The two-step fit with the probit's coefficients after its own, and lambda as a function of them."""
    design, count = fit.indices[0].design, len(fit.names)
    slopes = Design(design.terms[:-1], design.names[:-1], design.columns[:-1], design.owners[:-1], design.levels)
    return fit._replace(
        names=[*fit.names, *(f"select:{name}" for name in probit.names)],
        params=np.append(fit.params, probit.params),
        omitted=[*fit.omitted, *(count + place for place in probit.omitted)],
        indices=(Index(slopes), Index(Design.constant("lambda"), count - 1), Index(probit.indices[0].design, count)),
        means=(formula("z - b*Lmm(w)", z=Parameter(0), b=Parameter(1), w=Parameter(2)),),
    )


def _sandwich(given: Statement, steps: _Steps, jacobian: Matrix) -> Matrix:
    everyone, solved, (outcome, design, _) = steps.everyone, steps.solved, steps.posed
    if not everyone.sample.same_rows(steps.probit.estimation.sample):
        option = "Cluster" if everyone.clusters else "Robust"
        raise given.error(option, f"{option} needs the rows that the probit used", "give both the same sample")
    first: Solution = steps.probit.details.solution
    if first.maximum.inverse is None:
        raise Error("the probit that was held did not converge")
    columns = _masked([outcome.series, *(design.columns[j] for j in solved.basis.kept)])
    y, *x, weights = everyone.read([*columns, as_series(apply("*", steps.usable, everyone.weight or 1.0))])
    everywhere = solved._replace(rows=everyone.rows, x=x, y=y, weights=weights)
    scores = partial(first.objective.scores, first.maximum.params)
    return heckman.robust(everywhere, steps.sums.through(jacobian), first.maximum.inverse, scores, everyone.clusters)


def _report(fit: Fit, errors_are: str) -> Iterator[Item]:
    steps: _Steps = fit.details
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield coefficient_table(fit, errors_are)
    counts = [("Observations", steps.everyone.rows.size), ("Selected", fit.nobs)]
    yield Facts([*counts, ("sigma", kept(fit, "s")), ("rho", kept(fit, "rho"))])
    yield from map(Note, fit.estimation.notes)
    yield from dependence_notes(fit.names, steps.solved.basis.dependences)
