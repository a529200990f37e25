"""The nested logit: its tree, and the lambdas of its branches."""

from collections.abc import Iterator

import numpy as np

from regdsl.commands.choice._fit import Posed, estimate, fixing, plain_logit, written_starts
from regdsl.commands.choice._sets import choice_data, without
from regdsl.commands.choice._utilities import alternatives, check_utilities, labels_of, utilities
from regdsl.commands.shared.likelihood_model import Model
from regdsl.engine.nested_logit import NestedLogit
from regdsl.errors import Error, listed
from regdsl.report.items import Item, Note, Table
from regdsl.runtime.fit import Fit
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.unbuilt import not_built
from regdsl.syntax.nodes import Number


def check_tree(given: Statement) -> None:
    names = list(branches(given))
    only_branches = {name.casefold() for name in names} - {label.casefold() for label in labels_of(given)}
    for word in (word for utility in given.get("Model", ()) for word in utility.parts[0].parts):
        if word.text.casefold() in only_branches:
            instead = "write its terms in the utility of each of its alternatives; under RU2 that is the same model"
            raise not_built("a utility for a branch", word.span, instead)
    check_utilities(given)
    for setting in given.get("Ivset", ()):
        alternatives(names, setting.parts[0].parts, "branch")


def branches(given: Statement) -> dict[str, list[int]]:
    """The alternatives of each branch, by its name."""
    labels, parts = labels_of(given), given["Tree"]
    while parts[0].kind != "branch":
        if len(parts) > 1:
            raise not_built("a tree of more than two levels", parts[1].span)
        parts = [part for part in parts[0].parts if hasattr(part, "parts")]
    found: dict[str, list[int]] = {}
    for number, branch in enumerate(parts, 1):
        *name, members = branch.parts
        title, places = name[0].text if name else f"branch{number}", alternatives(labels, members.parts)
        if title.casefold() in map(str.casefold, found):
            raise Error(f"two branches are called {title}", None, branch.span)
        if twice := [labels[place] for place in places if any(place in other for other in found.values())]:
            raise Error(f"{listed(twice)} is in two branches", "nests that overlap are not built yet", branch.span)
        found[title] = places
    if lacking := [label for j, label in enumerate(labels) if not any(j in places for places in found.values())]:
        raise given.error("Tree", f"{listed(lacking)} is in no branch", "an alternative may be a branch by itself")
    if len(found) < 2:
        raise given.error("Tree", "a tree needs at least two branches", "without Tree, this is the conditional logit")
    return found


def fit_tree(session: Session, given: Statement) -> tuple[Fit, Posed, list[Item]]:
    if [word.span.text.casefold() for word in given.get("Start", ())] == ["logit"]:  # which is how it starts anyway
        given = given if session.workspace.find("logit") is not None else without(given, "Start")
    found, tree, scaled = utilities(session.scope(), given), branches(given), "RU2" in given
    data, k = choice_data(session, given, found, (), panel=False), len(found.names)
    names, lambdas, restrictions = [*found.names, *tree], np.ones(len(tree)), []
    held = set()  # the branches whose lambdas Ivset fixes or ties
    groups = [alternatives(list(tree), setting.parts[0].parts, "branch") for setting in given.get("Ivset", ())]
    for (first, *others), setting in zip(groups, given.get("Ivset", ()), strict=True):
        restrictions += [fixing(len(names), k + other, follows=k + first) for other in others]
        held.update([first, *others] if others else [])
        for value in setting.parts[1:]:
            number = session.scope().number(value if isinstance(value, Number) else value.parts[0])
            if not (number > 0 if scaled else np.isfinite(number)):
                raise Error(f"this lambda must be a number{' above 0' * scaled}", None, value.span)
            lambdas[[first, *others]] = number
            if getattr(value, "kind", "") == "fixed":
                restrictions.append(fixing(len(names), k + first, number))
                held.add(first)
    notes = []
    for m, places in enumerate(tree.values()):
        if scaled and len(places) == 1 and m not in held and "Rst" not in given:
            restrictions.append(fixing(len(names), k + m, 1.0))
            notes.append(f"Under RU2 a branch of one has no lambda to estimate, so {names[k + m]} is 1.")
    branch_of = np.array([m for j in range(len(found.labels)) for m, places in enumerate(tree.values()) if j in places])
    model = NestedLogit(data.sets, branch_of, len(tree), scaled)
    posed = Posed(f"Nested logit, RU{1 + scaled}", found, data, model, names, restrictions, notes=notes)

    def starting(model: Model) -> Model:
        return model._replace(starts=[np.concatenate([written_starts(found, plain_logit(posed)), lambdas])])

    fit = estimate(session, given, posed, starting)
    return fit, posed, list(_items(given, fit, posed, tree))


def _items(given: Statement, fit: Fit, posed: Posed, tree: dict[str, list[int]]) -> Iterator[Item]:
    if "Show" in given:
        rows = [(name, ", ".join(posed.utilities.labels[j] for j in places)) for name, places in tree.items()]
        yield Table(["Branch", "Alternatives"], rows, "Tree", ("text", "text"))
    yield Note(f"The coefficients of {listed(tree)} are their lambdas; with each at 1, this is the conditional logit.")
    lambdas = zip(tree.items(), fit.params[-len(tree) :].tolist(), strict=True)
    if odd := [name for (name, places), value in lambdas if len(places) > 1 and not 0 < value <= 1]:
        yield Note(f"Lambda is outside (0, 1] for {listed(odd)}, which need not agree with utility maximisation.")
