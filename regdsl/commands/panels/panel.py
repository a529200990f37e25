"""REGRESS on a panel: pooled, fixed effects, random effects and between."""

import functools
from collections.abc import Iterator

import numpy as np

from regdsl.columns import Column
from regdsl.commands.panels._fixed_effects import KEEPS, fixed_effects, fixed_fit, fixed_report
from regdsl.commands.panels._groups import GROUP, Grouped, panel_problem
from regdsl.commands.panels._ids import PANEL_OPTIONS, panel_group
from regdsl.commands.panels._random_effects import RandomEffects, effects_test, random_report
from regdsl.commands.panels._restricted import Report, estimated
from regdsl.commands.panels._transformed import OPTIONS, transformed
from regdsl.commands.shared import ols
from regdsl.commands.shared.estimation import LHS, RHS, constant_outcome
from regdsl.commands.shared.finish import finish
from regdsl.commands.shared.ols_report import caution_notes, fitted, kept
from regdsl.commands.shared.specification import as_kept, test_table
from regdsl.commands.shared.tables import coefficient_table, dependence_notes
from regdsl.engine.blocks import Rows, Stored
from regdsl.engine.effects import effects_of, level_values
from regdsl.engine.groups import Grouping, grouping
from regdsl.engine.least_squares import LeastSquares, least_squares
from regdsl.engine.leverage import robust
from regdsl.engine.random_effects import summed
from regdsl.engine.statistic import Test
from regdsl.errors import Error, counted
from regdsl.report.items import Facts, Heading, Item, Note, Table
from regdsl.runtime import terms
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import ONE
from regdsl.runtime.options import FLAG, NUMBER, Option
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.session import Session
from regdsl.runtime.terms import Term
from regdsl.syntax.nodes import name_node

_NO_EFFECTS = ("Means", "Pooled")
_PANEL = (
    Option("Panel", FLAG, "Alone, it fits pooled, fixed and random effects and tests them; B is the last."),
    *PANEL_OPTIONS,
    Option("Fixed", FLAG, "Fixed effects only.", aliases=("Fixed Effects",)),
    Option("Random", FLAG, "Random effects only.", aliases=("Random Effects",)),
    Option("Swamy", FLAG, "Estimate the variance of random effects as Swamy and Arora do."),
    Option(
        "Means",
        FLAG,
        "The between estimator: least squares on the groups' means.",
        aliases=("Between",),
        excludes=("Fixed", "Random", "Swamy", "Period", "Pooled", "Partial Effects"),
    ),
    Option("Output", NUMBER, "Print the fixed effect of each group, if this is above 0.", excludes=_NO_EFFECTS),
    Option("Par", FLAG, "Keep the fixed effects, as ALPHAFE always does.", excludes=_NO_EFFECTS),
    Option("Pooled", FLAG, "Pooled least squares only.", excludes=("Fixed", "Random", "Swamy", "Period")),
)


def _check(given: Statement) -> None:
    if not given.keys() & {option.name for option in _PANEL} - {"Pds", "Output", "Par"}:
        if "Pds" not in given:
            option = "Par" if "Par" in given else "Output"
            raise given.error(option, f"{option} belongs to REGRESS with Panel", "leave it out")
        hint = "add ; Panel if Pds is the size of each group"
        raise given.error("Pds", "Pds alone is Newey and West's covariance, which does not go with these options", hint)
    if "Swamy" in given and "Fixed" in given and "Random" not in given:
        raise given.error("Swamy", "Swamy does not go with Fixed", "it is an estimator of random effects")
    if "Cls" in given and len(given.keys() & {"Fixed", "Random", *_NO_EFFECTS}) != 1:
        raise given.error("Cls", "Cls needs one estimator", "choose Fixed, Random, Means or Pooled")


@command(
    "REGRESS",
    GROUP,
    """
    IMPORT ; File = grunfeld.csv $
    REGRESS ; Lhs = invest ; Rhs = One,value,capital ; Panel ; Str = firm $
    """,
    aliases=("OLSQ",),
    options=(LHS, RHS, *_PANEL, *(option for option in OPTIONS if option.name != "Means")),
    keeps=f"{KEEPS} SSQRDU FETEST LMTEST HAUSMAN",
    estimates=True,
    check=_check,
)
def panel(session: Session, given: Statement) -> None:
    """Linear regression on a panel: fixed effects, random effects, or between groups.

    The panel may be unbalanced and in any order. Under Fixed, One leaves B, a term that is constant within groups is
    omitted, ALPHAFE holds the effects in the order of the sorted ids, and predictions and residuals include them.
    Under Random, Var(e) is the fixed effects s squared and Var(u) is the pooled one less that; predictions are b'x.
    FETEST, LMTEST and HAUSMAN each hold a statistic and its p-value.
    With Lhs = One and Rhs = One nothing is fitted: _STRATUM numbers the groups and _GROUPTI holds their sizes.
    """
    if all(term.series is ONE for term in terms.resolve(session.scope(), [*given["Lhs"], *given["Rhs"]])):
        _number_groups(session, given, panel_group(session, given))
        return
    grouped, in_full = panel_problem(session, given), session.whole(given, "Output") > 0
    only_fixed = "Fixed" in given and "Random" not in given
    estimator = _between if "Means" in given else _pooled if "Pooled" in given else _fixed if only_fixed else _random
    fit, shown = estimated(session, given, grouped.posed, lambda posed: estimator(given, grouped.posing(posed)))

    def report() -> Iterator[Item]:
        yield from shown()
        if "Par" in given or in_full:
            yield _effects_report(fit, grouped, in_full)
        yield from map(Note, fit.estimation.notes)

    finish(session, given, fit._replace(units=grouped.ids[0].series), report)


def _number_groups(session: Session, given: Statement, ids: Term) -> None:
    if unused := [name for name in given if name not in ("Lhs", "Rhs", "Panel", "Str", "Pds", "If", "Quietly")]:
        raise given.error(unused[0], f"{unused[0]} has no use here", "Lhs = One ; Rhs = One only numbers the groups")
    workspace = session.workspace
    if not (sample := workspace.sample.complete([ids.series])).size:
        raise Error(f"no row in the sample has a value of {ids.label}")
    groups = effects_of(sample.rows, sample.reader(ids.series), None)
    for name, values in (("_STRATUM", groups.codes + 1.0), ("_GROUPTI", groups.totals[groups.codes])):
        session.assign(name_node(name, given.span), Column(sample.spread(values, workspace.total)))
    session.show(Note(f"_STRATUM numbers the {counted(groups.size, 'group')}, and _GROUPTI holds their sizes."))


def _pooled(given: Statement, grouped: Grouped, solved: LeastSquares | None = None) -> tuple[Fit, Report]:
    fit = fitted("Pooled least squares", given, grouped.posed, solved or ols.solve(given, grouped.posed))
    return fit, functools.partial(_brief_report, fit)


def _fixed(given: Statement, grouped: Grouped) -> tuple[Fit, Report]:
    fit = fixed_effects(given, grouped)

    @functools.cache
    def test() -> Test:
        posed = fit.details.grouped.posed
        pooled = least_squares(posed.used.rows, posed.x, posed.y, posed.used.weights)
        return effects_test(pooled, kept(fit, "sumsqdev"), fit.nobs - fit.free)

    def report(shown: Fit) -> Iterator[Item]:
        yield from fixed_report(shown)
        footer = "This test uses the classical covariance." * bool(fit.details.errors_are)
        yield from test_table([("Fixed effects against pooled", test())], footer)

    return fit._replace(results={**fit.results, "fetest": lambda _: as_kept(test())}), report


def _random(given: Statement, grouped: Grouped) -> tuple[Fit, Report]:
    """Unless Random stands alone, the pooled and fixed effects fits are shown first."""
    found = RandomEffects(given, grouped)
    fit = found.fit()
    if "Random" in given and "Fixed" not in given:
        return fit, random_report
    earlier = [_pooled(given, grouped, found.pooled)]
    if len(found.within.x) > 1:
        fixed = fixed_fit(given, found.beside_effects, found.swept, found.within)
        earlier.append((fixed, fixed_report))
        fit = fit._replace(results={**fit.results, "alphafe": fixed.results["alphafe"]})
    return fit, lambda last: [item for each, report in [*earlier, (last, random_report)] for item in report(each)]


def _between(given: Statement, grouped: Grouped) -> tuple[Fit, Report]:
    """Each group counts once, or by its mean weight."""
    posed, (groups,) = grouped.posed, grouped.sets
    used, weights = posed.used, None
    if used.weight is not None:
        weights = groups.totals / groups.counts
        weights /= weights.mean()
    solved = summed(used.rows, [*posed.x, posed.y], used.weights, [groups]).between(0, weights)
    if not solved.x:
        raise given.error("Rhs", "every term has a mean of 0 in each group, so there is nothing to estimate")
    if groups.size <= len(solved.x):
        message = f"the between regression has {counted(len(posed.x), 'term')} and only {groups.size:,} groups"
        raise Error(message, "it needs more groups than terms")
    if solved.y_variation <= 1e-24 * solved.y_mean**2 * groups.size:
        raise constant_outcome(given, f"the group mean of {posed.outcome.label}")
    clusters = [_of_groups(given, grouped, each) for each in used.clusters]
    by_group = posed._replace(used=used._replace(weight=None, clusters=clusters))
    fit = ols.linear_fit("Between groups", by_group, *ols.regression(given, by_group, solved, robust=robust))
    fit = fit._replace(estimation=used, loglik=fit.loglik + (0.0 if weights is None else np.log(weights).sum() / 2))
    same = ("ssqrd", "s", "sumsqdev", "rsqrd", "arsqrd", "fstat", "degfrdm", "sy", "ybar")
    return transformed(fit, same), functools.partial(_brief_report, fit)


def _of_groups(given: Statement, grouped: Grouped, clusters: Grouping) -> Grouping:
    if (ids := level_values(grouped.sets[0], grouped.posed.used.rows.collect(clusters.ids.read, 2))) is None:
        raise given.error("Cluster", "a cluster cuts through a group", "with Means, each group lies in one cluster")
    return grouping(Rows(len(ids)), Stored(ids))


def _effects_report(fit: Fit, grouped: Grouped, in_full: bool) -> Item:
    effects, term, groups = fit.result("alphafe"), grouped.ids[0], grouped.sets[0]
    if not isinstance(effects, np.ndarray):
        return Note("This model has no fixed effects to print or keep.")
    if not in_full:
        return Note("ALPHAFE holds the fixed effects, with or without Par.")
    levels = map(term.series.shown, groups.levels.tolist())
    rows = zip(levels, groups.counts.tolist(), effects[:, 0].tolist(), strict=True)
    return Table([term.label, "Rows", "Fixed effect"], list(rows))


def _brief_report(inner: Fit, fit: Fit) -> Iterator[Item]:
    """`inner` is the regression that was solved."""
    details: ols.Regression = inner.details
    yield Heading(f"{fit.title}: {fit.lhs}")
    yield coefficient_table(fit, details.errors_are)
    centred = "" if details.solved.basis.spans_constant else ", uncentred"
    sizes = [("Observations", fit.nobs), ("Degrees of freedom", details.df)]
    yield Facts([*sizes, ("Standard error, s", kept(fit, "s")), (f"R-squared{centred}", kept(fit, "rsqrd"))])
    yield from dependence_notes(inner.names, details.solved.basis.dependences)
    yield from caution_notes(fit, details.solved.exact)
