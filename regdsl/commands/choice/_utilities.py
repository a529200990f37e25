"""The utilities of a choice model, from Rhs and Rh2 or from Model:, and the names of its alternatives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regdsl.arrays import Mask
from regdsl.columns import Series
from regdsl.errors import Error, counted, listed, suggest
from regdsl.runtime import terms
from regdsl.runtime.expressions import Scope
from regdsl.runtime.formulas import ONE, apply, as_series, combined
from regdsl.runtime.registry import Statement
from regdsl.runtime.unbuilt import not_built
from regdsl.runtime.workspace import LIMDEP_NAME_LENGTH
from regdsl.syntax.nodes import Node, Number, Phrase, Word


class Part(NamedTuple):
    """A coefficient times a series, in the utilities of some alternatives."""

    coefficient: int
    series: Series
    enters: Mask
    label: str


class Utilities(NamedTuple):
    labels: Sequence[str]  # of the alternatives
    names: Sequence[str]  # of the coefficients
    parts: Sequence[Part]
    starts: Mapping[str, float] = {}  # by name, as is `fixed`
    fixed: Mapping[str, float] = {}
    other_names: Mapping[str, str] = {}  # NLOGIT's own names for what Rh2 makes, in lower case

    def place(self, node: Node, what: str = "parameter") -> int:
        """The coefficient that a word names."""
        return place_among(self.names, node, what, self.other_names)

    def in_order(self, names: Sequence[str]) -> Utilities:
        keys = [name.casefold() for name in names]
        parts = [part._replace(coefficient=keys.index(self.names[part.coefficient].casefold())) for part in self.parts]
        return self._replace(names=names, parts=parts)


def place_among(names: Sequence[str], node: Node, what: str, other_names: Mapping[str, str] = {}) -> int:
    """Where a word stands among some names, either of which may be cut to eight characters."""
    word = node.span.text
    keys, key = [name.casefold() for name in names], word.casefold()
    if key in keys:
        return keys.index(key)
    if key in other_names:
        return names.index(other_names[key])
    cut = [i for i, each in enumerate(keys) if LIMDEP_NAME_LENGTH in (len(key), len(each)) and key[:8] == each[:8]]
    if len(cut) == 1:
        return cut[0]
    hint = suggest(word, names) or f"it can be {listed(names, 'or')}"
    raise Error(f"the model has no {what} called {word}", hint, node.span)


def alternatives(labels: Sequence[str], words: Sequence[Word], what: str = "alternative") -> list[int]:
    """The places of the labels in a list, in its order; a * stands for all of them."""
    if words[0].text == "*":
        return list(range(len(labels)))
    places = [place_among(labels, word, what) for word in words]
    for i, word in enumerate(words):
        if places[i] in places[:i]:
            raise Error(f"{word.text} is in this list twice", None, word.span)
    return places


def marked(labels: Sequence[str], places: Sequence[int]) -> Mask:
    return np.isin(np.arange(len(labels)), places)


def labels_of(given: Statement) -> list[str]:
    labels: dict[str, str] = {}
    for word in given["Choices"]:
        if isinstance(word, Phrase) and word.kind == "population":
            instead = "give each set its population share over its sample share in Wts, and add Robust"
            raise not_built("choice-based sampling, with shares after Choices,", word.span, instead)
        if isinstance(word, Phrase):
            instead = "REJECT its rows and the sets in which it was chosen, and take it out of Choices"
            raise not_built("leaving out an alternative by brackets in Choices", word.span, instead)
        if word.text.casefold() in labels:
            raise Error(f"{word.text} is in Choices twice", "each alternative needs a label of its own", word.span)
        labels[word.text.casefold()] = word.text
    count, _, stem = given["Choices"][0].text.partition("_")
    if len(labels) == 1 and stem and count.isdecimal() and len(count) < 5:  # 3_alt is alt1,alt2,alt3
        labels = {str(j): f"{stem}{j}" for j in range(1, int(count) + 1)}
    if len(labels) < 2:
        raise given.error("Choices", "Choices needs at least two alternatives", "list a label for each row of a set")
    return list(labels.values())


def check_utilities(given: Statement) -> None:
    """What can be said without data."""
    labels = labels_of(given)
    if "Model" in given:
        named = {place for each in given["Model"] for place in alternatives(labels, each.parts[0].parts)}
        if lacking := [label for place, label in enumerate(labels) if place not in named]:
            hint = f"add / U({lacking[0]}) = 0, if that is meant"
            raise given.error("Model", f"{listed(lacking)} has no utility", hint)
    elif "Rhs" not in given and "Rh2" not in given:
        raise Error("a choice model needs Rhs, Rh2 or Model:", "add ; Rhs = the attributes")


def utilities(scope: Scope, given: Statement) -> Utilities:
    labels = labels_of(given)
    found = _written(scope, given["Model"], labels) if "Model" in given else _listed(scope, given, labels)
    if not found.names:
        raise Error("these utilities have no parameter", "a term is parameter*variable, or a name alone for a constant")
    return found


def _listed(scope: Scope, given: Statement, labels: Sequence[str]) -> Utilities:
    attributes, traits = (terms.resolve(scope, given.get(option, ())) for option in ("Rhs", "Rh2"))
    constants = [term for term in attributes if term.series is ONE]
    attributes = [term for term in attributes if term.series is not ONE]
    if not any(term.series is ONE for term in traits):
        traits = constants[:1] + traits
    everything = attributes + traits
    sample = scope.workspace.sample
    sample = sample.complete(terms.inputs(everything)) if any(term.category for term in everything) else sample
    generic, specific = terms.design(attributes, sample, constant=True), terms.design(traits, sample)
    names, other_names, everywhere = list(generic.names), {}, np.ones(len(labels), dtype=bool)
    parts = [Part(k, column, everywhere, names[k]) for k, column in enumerate(_known_columns(generic))]
    if len(names) + len(specific.names) * (len(labels) - 1) > terms.MOST_TERMS:
        raise given.error("Rh2", f"with each alternative, Rh2 comes to more than {terms.MOST_TERMS:,} terms")
    for place, label in enumerate(labels[:-1]):
        for name, column in zip(specific.names, _known_columns(specific), strict=True):
            parts.append(Part(len(names), column, marked(labels, [place]), name))
            names.append(f"A_{label}" if column is ONE else f"{name}_{label}")
            other_names[f"{label[:3]}_{name[:3]}{place + 1}".casefold()] = names[-1]
    return Utilities(labels, names, parts, other_names=other_names)


def traits(scope: Scope, nodes: Sequence[Node] | bool) -> list[Part]:
    """What RPL or LCM lists about the person, less any constant. Either may stand alone, and then it lists nothing."""
    found = [] if isinstance(nodes, bool) else [term for term in terms.resolve(scope, nodes) if term.series is not ONE]
    design = terms.design(found, scope.workspace.sample.complete(terms.inputs(found)), constant=True)
    return [Part(j, column, marked([], []), design.names[j]) for j, column in enumerate(_known_columns(design))]


def _known_columns(design: terms.Design) -> list[Series]:
    """A design's columns. The first of a category is missing where it has a level that the design never saw."""
    columns = list(design.columns)
    for owner in {owner for owner in design.owners if design.terms[owner].category}:
        first = design.owners.index(owner)
        columns[first] = as_series(apply("+", columns[first], design.unseen()))
    return columns


def _written(scope: Scope, written: Sequence[Phrase], labels: Sequence[str]) -> Utilities:
    names: dict[str, str] = {}
    values: dict[str, dict[str, float]] = {"starting": {}, "fixed": {}}
    parts: dict[tuple[int, str, int], Part] = {}
    for utility in written:
        places = alternatives(labels, utility.parts[0].parts)
        for summand in utility.parts[1:]:
            coefficients, series, label = _summand(scope, summand)
            if len(coefficients.parts) not in (1, len(places)):
                message = f"this gives {len(coefficients.parts)} parameters for {counted(len(places), 'alternative')}"
                raise Error(message, "write one for each, with 0 for none", coefficients.span)
            for i, place in enumerate(places):
                if (name := _parameter(scope, coefficients.parts[i % len(coefficients.parts)], names, values)) is None:
                    continue
                # One part serves every utility that has the same term, so that its column is read once.
                k, repeat = list(names.values()).index(name), 0
                while (k, label, repeat) in parts and parts[k, label, repeat].enters[place]:
                    repeat += 1
                parts.setdefault((k, label, repeat), Part(k, series, marked(labels, []), label)).enters[place] = True
    return Utilities(labels, list(names.values()), list(parts.values()), values["starting"], values["fixed"])


def _summand(scope: Scope, summand: Phrase) -> tuple[Phrase, Series, str]:
    """Its parameters, and what they multiply."""
    negative = False
    if summand.kind == "signed_summand":
        *signs, summand = summand.parts
        negative = sum(sign.text == "-" for sign in signs) % 2 == 1
    coefficients, *nodes = summand.parts
    factors = [terms.single(scope, [node], "a term of a utility") for node in nodes]
    series = combined("*", [factor.series for factor in factors]) if factors else ONE
    label = "*".join(factor.label for factor in factors) or "One"
    return coefficients, as_series(apply("*", -1.0, series) if negative else series), "-" * negative + label


def _parameter(scope: Scope, node: Node, names: dict[str, str], values: Mapping[str, dict[str, float]]) -> str | None:
    """Records a parameter and any value that it is given, and gives its name. A 0 stands for none."""
    if isinstance(node, Number):
        if node.value:
            hint = f"a fixed coefficient needs a name, as in k[{node.span.text}]"
            raise Error(f"{node.span.text} is not the name of a parameter", hint, node.span)
        return None
    assert isinstance(node, Phrase)
    name = names.setdefault(node.parts[0].key, node.parts[0].name)
    for setting in node.parts[1:]:
        value = scope.number(setting.parts[0])
        if values[setting.kind].setdefault(name, value) != value:
            message = f"{name} is given two {setting.kind} values" if value == value else "this value is missing"
            raise Error(message, "give it one number", setting.span)
    return name
