"""PARTIALS and SIMULATE: average effects and predictions, after any model."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from regdsl.commands.after._averages import Averages, Quantity, averages
from regdsl.commands.after._effects_report import figure, report
from regdsl.commands.after._scenarios import groups_of, left_out, settings_of
from regdsl.commands.after._variables import OUTCOME, Variables
from regdsl.commands.shared.figures import FIGURE_OPTIONS, show_figure
from regdsl.errors import Error, listed
from regdsl.runtime import terms
from regdsl.runtime.derivatives import derivative
from regdsl.runtime.expressions import Scope
from regdsl.runtime.fit import Fit
from regdsl.runtime.formulas import Formula, Variable
from regdsl.runtime.margins import Margins
from regdsl.runtime.options import FLAG, QUIETLY, Option, many
from regdsl.runtime.registry import Statement, command
from regdsl.runtime.rewriting import variables_in
from regdsl.runtime.session import Session
from regdsl.runtime.workspace import Namelist
from regdsl.syntax.nodes import Name, Node, Phrase, name_node

GROUP = "After any model"
_OPTIONS = (
    Option("Means", FLAG, "Set the other variables to their means, in place of averaging over the rows."),
    OUTCOME,
    Option("Plot", FLAG, "Draw the results with their 95% intervals."),
    *FIGURE_OPTIONS,
    QUIETLY,
)
_EXAMPLE = """
    IMPORT ; File = tickets.csv $
    REGRESS ; Lhs = SalesQty ; Rhs = One,Capacity,Capacity^2,AvgPrice,Time ; Quietly $
"""


@command(
    "PARTIALS",
    GROUP,
    f"""{_EXAMPLE}    PARTIALS ; Effects: Capacity / Time $
    PARTIALS ; Effects: Capacity & Capacity = 100(50)300 ; Plot $
    """,
    aliases=("PARTIAL EFFECTS",),
    options=(
        Option(
            "Effects",
            many("x / z & age = 20(5)60 @ g = 0,1", "scenarios.effects", ":"),
            "The variables, by default all; then & or | gives every row a value, and @ takes the rows that have it.",
        ),
        *_OPTIONS,
    ),
    keeps="PARTIALS",
)
def partials(session: Session, given: Statement) -> None:
    """The effect of each variable on the last model's expected outcome.

    An effect works through every term that uses the variable, and is averaged over the rows of the fit, with their
    weights. It is a slope, or for a 0/1 variable or a category the difference from its base level.
    Standard errors come from the delta method, with the model's own covariance.
    A scenario holds for the effects since the last one, so in x & age = 30 / z, the effect of z has none.
    PARTIALS has a row for each outcome, within that for each effect, and within that for each scenario.
    """
    _show(session, given, "Partial effects", *_effects(session, given, session.workspace.last_model()))


@command(
    "SIMULATE",
    GROUP,
    f"""{_EXAMPLE}    SIMULATE ; Scenario: & Capacity = 100(50)300 | Time = "morning","evening" ; Plot $
    """,
    options=(
        Option(
            "Scenario",
            many("& age = 20(5)60 @ g = 0,1", "scenarios.scenario", ":"),
            "& or | gives every row a value, and @ takes the rows that have it.",
        ),
        *_OPTIONS,
    ),
    keeps="SIMULATE",
)
def simulate(session: Session, given: Statement) -> None:
    """The last model's average prediction, under each scenario.

    It averages over the rows of the fit, with their weights, and leaves the data as they are.
    SIMULATE has a row for each outcome, and within that for each scenario: the average and its standard error.
    """
    scope, model = session.scope(), Variables(session.workspace.last_model(), "SIMULATE")
    quantities = [
        Quantity(label, "the prediction", None, partial(Margins.level, mean=mean))
        for label, mean in model.outcomes(scope, given)
    ]
    found = averages(model, quantities, settings_of(scope, model, given.get("Scenario", ())), "Means" in given)
    session.workspace.keep("SIMULATE", found.kept)
    _show(session, given, "Predictions", model, [found])


def model_effects(session: Session, given: Statement, fit: Fit, at_means: bool) -> None:
    """A model's own Partial Effects option. Its other options, such as Plot, are not meant for the effects."""
    own = Statement(given.command, given.span)
    own.update({"Means": True} if at_means else {})
    _show(session, own, "Partial effects", *_effects(session, own, fit))


def _show(session: Session, given: Statement, title: str, model: Variables, found: Sequence[Averages]) -> None:
    session.show(partial(report, title, model.fit, found, model.sample.size, "Means" in given))
    if "Plot" in given or "File" in given:
        show_figure(session, given, figure(title, model.fit, found))


def _effects(session: Session, given: Statement, fit: Fit) -> tuple[Variables, list[Averages]]:
    scope, model = session.scope(), Variables(fit, "PARTIALS")
    outcomes = model.outcomes(scope, given)

    def group(nodes: Sequence[Node], changes: Sequence[Phrase]) -> Averages:
        variables = _listed(scope, model, nodes)
        notes = [note for variable in variables for note in _cautions(model, variable)]
        quantities = [each for outcome in outcomes for x in variables for each in _quantities(model, *outcome, x)]
        found = averages(model, quantities, settings_of(scope, model, changes), "Means" in given)
        return found._replace(notes=[*notes, *found.notes])

    groups = list(itertools.starmap(group, groups_of(scope, model, given.get("Effects", ()))))
    by_outcome = [each.kept.reshape(len(outcomes), -1, 2) for each in groups]
    session.workspace.keep("PARTIALS", np.concatenate(by_outcome, axis=1).reshape(-1, 2))
    return model, groups


def _listed(scope: Scope, model: Variables, nodes: Sequence[Node]) -> list[Variable]:
    found = [] if nodes else model.in_terms or [each for each in model.needed.values() if each.key not in model.ids]
    for node in nodes:
        if isinstance(node, Name) and isinstance(scope.workspace.find(node.key), Namelist):
            members = variables_in(*terms.inputs(terms.resolve(scope, [node])))
            found += [model.get(scope, name_node(member.name, node.span)) for member in members]
        elif (variable := model.get(scope, node)).key not in model.needed:
            raise left_out(variable, node)
        elif variable.key in model.ids and variable not in model.in_terms:
            raise Error(f"{variable.name} stands for fixed effects", "put its indicators in Rhs, with #", node.span)
        else:
            found.append(variable)
    if not found:
        raise Error("the model has no variable to take the effect of")
    return found


def _quantities(model: Variables, outcome: str, mean: Formula, variable: Variable) -> Iterator[Quantity]:
    exists = variable.key in model.needed
    levels = model.levels(variable)
    if len(levels) < 2:
        slope = partial(Margins.slope, mean=mean, variable=variable)
        yield Quantity(outcome, variable.name, variable, slope if exists and _has_slope(model, variable) else None)
    for base, level in zip(itertools.cycle(levels[:1]), levels[1:]):
        label = f"{variable.name}: {variable.shown(level)} vs {variable.shown(base)}"
        difference = partial(Margins.difference, mean=mean, variable=variable, level=level, base=base)
        yield Quantity(outcome, label, variable, difference if exists else None)


def _has_slope(model: Variables, variable: Variable) -> bool:
    return any(derivative(formula, variable) != 0.0 for formula in model.using[variable.key])


def _cautions(model: Variables, variable: Variable) -> Iterator[str]:
    name, stepped = variable.name, len(model.levels(variable)) < 2
    if variable.key not in model.needed:
        yield f"The effect of {name} is missing: every term that holds it was omitted."
    elif stepped and not _has_slope(model, variable):
        yield f"{name} acts only in steps, so it has no slope; SIMULATE compares its values."
    elif stepped and any(derivative(formula, variable) == 0.0 for formula in model.using[variable.key]):
        yield f"The slope in {name} leaves out the steps that it also takes; SIMULATE includes them."
    made_from = re.compile(rf"\b{re.escape(variable.key)}\b")
    if others := [each.name for each in model.needed.values() if each is not variable and made_from.search(each.key)]:
        yield f"The effect of {name} holds {listed(others)} fixed."
