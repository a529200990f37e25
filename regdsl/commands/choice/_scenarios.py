"""Market shares under the last choice model, as the data are and as they might be."""

from collections.abc import Sequence

import numpy as np

from regdsl.arrays import Mask, Matrix
from regdsl.commands.choice._fit import ChoiceLikelihood, Posed
from regdsl.commands.choice._results import attribute, keep_rows, moved_to
from regdsl.commands.choice._sets import choice_data
from regdsl.commands.choice._utilities import Part, alternatives, check_utilities, marked, traits, utilities
from regdsl.commands.shared.export import exporting
from regdsl.engine import choice_predictions
from regdsl.engine.choice_logit import MixedLogit
from regdsl.errors import Error, counted, listed
from regdsl.report.items import Cell, Heading, Note, Table
from regdsl.runtime.formulas import Formula, Variable, apply, as_series, substitute
from regdsl.runtime.registry import Statement
from regdsl.runtime.session import Session
from regdsl.runtime.unbuilt import not_built
from regdsl.syntax.nodes import Phrase

_STRUCTURE = ("Tree", "RU2", "Fcn", "ECM", "Corr")  # where these are repeated, they must be as they were
_DESCRIBING = ("Lhs", "Choices", "Rhs", "Rh2", "Model", "RU1", "Ivset", "RPL", "LCM", "Pds", "Pts", "Halton", "Wts")
_ACTING = {*_STRUCTURE, *_DESCRIBING, "Simulation", "Scenario", "Prob", "Utility", "Export", "If", "For", "Quietly"}
_REPEAT = "fit the model first, then repeat its command with ; Simulation added"


def check_simulation(given: Statement) -> None:
    """This form has the options of all the others, so it also meets the commands that mix them."""
    if "Simulation" in given:
        check_utilities(given)
    elif "Scenario" in given:
        raise given.error("Scenario", "Scenario goes with Simulation", _REPEAT)
    elif "LCM" in given and given.keys() & {"Fcn", "RPL", "ECM"}:
        raise not_built("a latent class model with random parameters", given.spans["LCM"])
    elif "Tree" in given and given.keys() & {"Fcn", "RPL", "ECM", "LCM"}:
        raise not_built("a nested logit with random parameters or latent classes", given.spans["Tree"])
    else:
        needs = {"RU1": "Tree", "RU2": "Tree", "Ivset": "Tree", "Classp": "LCM", "Corr": "Fcn", "Fcn": "RPL"}
        option = next((option for option, other in needs.items() if option in given and other not in given), None)
        if option is None:
            raise Error("these options ask for different choice models", "HELP ; NLOGIT $ lists those of each")
        raise given.error(option, f"{option} goes with {needs[option]}")


def simulate(session: Session, given: Statement) -> None:
    fit = session.workspace.model
    if fit is None or not isinstance(fit.details, ChoiceLikelihood):
        raise given.error("Simulation", "Simulation needs a choice model, and none is the last model", _REPEAT)
    posed = _repeated(session, given, *fit.details.more)
    data, labels, notes = posed.data, posed.utilities.labels, list(posed.data.used.notes)
    listing = given["Simulation"]
    allowed = marked(labels, range(len(labels)) if listing is True else alternatives(labels, listing))
    weights, codes, shares = data.set_weights(), data.sets.codes(0, data.sets.size), []
    for scenario in [None, *given.get("Scenario", ())]:
        parts = posed.utilities.parts
        for change in reversed(scenario.parts if scenario else ()):  # the last change is the outermost in the formula
            parts = _changed(session, posed, parts, change, notes)
        utility, probability = choice_predictions.by_row(moved_to(posed, data, parts).model, fit.params, allowed)
        if len(lost := np.flatnonzero(np.isnan(probability))):
            row = data.sample.row_number(lost[0])
            if scenario is None:
                raise given.error("Simulation", f"the choice set of row {row} offers none of these alternatives")
            message = f"under this scenario a utility cannot be computed, in the set of row {row}"
            raise Error(message, None, scenario.span)
        shares.append(np.bincount(codes, probability * data.on_rows(weights), len(labels)) / weights.sum())
    for option, values in (("Prob", probability), ("Utility", utility)):
        if option in given:
            keep_rows(session, given[option], data, values)
    session.workspace.keep("SHARES", np.column_stack(shares if len(shares) > 1 else shares * 2))
    if idle := [option for option in given if option not in _ACTING]:
        notes.append(f"Nothing is estimated, so these options did not act: {listed(idle)}.")
    with exporting(session, given):
        session.show(Heading(f"Simulated shares: {fit.title.lower()}, {counted(data.sets.size, 'choice set')}"))
        session.show(_table(labels, np.array(shares), given.get("Scenario", ())), *map(Note, dict.fromkeys(notes)))


def _repeated(session: Session, given: Statement, posed: Posed, earlier: Statement) -> Posed:
    """The last model on the current sample, if this command is that model's."""
    found, scope = utilities(session.scope(), given), session.scope()
    lists = [each[key] for each in (given, earlier) for key in ("RPL", "LCM") if key in each]
    personal = traits(scope, lists[0] if lists else True)
    differences = {
        "Choices": (found.labels, posed.utilities.labels),
        "parameters": (sorted(found.names, key=str.casefold), sorted(posed.utilities.names, key=str.casefold)),
        "RPL or LCM": ([part.label for part in personal], [part.label for part in posed.traits]),
        "model": ([key for key in ("RPL", "LCM", "RU1") if key in given and not _is(key, posed, earlier)], []),
        **{key: (_text(given, key), _text(earlier, key)) for key in (*_STRUCTURE, "Ivset", "Pts") if key in given},
    }
    for what, (these, those) in differences.items():
        if [word.casefold() for word in these] != [word.casefold() for word in those]:
            option = what if what in given else "Simulation"
            raise given.error(option, f"this differs from the last model in its {what}", _REPEAT)
    found = found.in_order(posed.utilities.names)
    data = choice_data(session, given, found, personal, isinstance(posed.model, MixedLogit), fitting=False)
    return moved_to(posed._replace(utilities=found, traits=personal), data, found.parts)


def _is(option: str, posed: Posed, earlier: Statement) -> bool:
    """Whether the last model is of the kind that an option asks for."""
    if option == "RU1":
        return "Tree" in earlier and "RU2" not in earlier
    return isinstance(posed.model, MixedLogit) and (posed.classes > 1) == (option == "LCM")


def _text(given: Statement, option: str) -> list[str]:
    """An option's value as it was written, without its blanks."""
    value = given.get(option)
    if value is None or value is True:
        return [str(value)]
    return ["".join(part.span.text.split()) for part in ([value] if hasattr(value, "span") else value)]


def _changed(session: Session, posed: Posed, parts: Sequence[Part], change: Phrase, notes: list[str]) -> list[Part]:
    name, where, *sign, amount = change.parts
    (variable, said), labels = attribute(session, posed, name), posed.utilities.labels
    notes += said
    affected: Mask = marked(labels, alternatives(labels, where.parts))
    operator, value = sign[0].text.strip("[] \t\n") if sign else "=", session.scope().formula(amount)
    new: Formula = value if operator == "=" else apply(operator, variable, value)

    def replaced(leaf: Formula) -> Formula | None:
        return new if isinstance(leaf, Variable) and leaf.key == variable.key else None

    changed = []
    for part in parts:
        if (series := substitute(part.series, replaced)) is part.series:
            changed.append(part)
        else:
            changed.append(part._replace(enters=part.enters & ~affected))
            changed.append(part._replace(series=as_series(series), enters=part.enters & affected))
    return [part for part in changed if part.enters.any()]


def _table(labels: Sequence[str], shares: Matrix, scenarios: Sequence[Phrase]) -> Table:
    header, columns = ["Alternative", "Base"], [shares[0]]
    for number, line in enumerate(shares[1:], 1):
        header += [f"Scenario {number}" if len(shares) > 2 else "Scenario", "Change"]
        columns += [line, line - shares[0]]
    rows: list[list[Cell]] = [[label, *row] for label, row in zip(labels, np.transpose(columns).tolist(), strict=True)]
    texts = [" ".join(each.span.text.split()) for each in scenarios]
    footer = " ".join(f"{name}: {text}." for name, text in zip(header[2::2], texts, strict=True))
    return Table(header, rows, footer=footer)
