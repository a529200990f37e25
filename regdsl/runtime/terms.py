"""From a list such as `One,x,x^2,#g*x` to the named columns of a model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from regdsl.arrays import Vector
from regdsl.columns import Series
from regdsl.engine.groups import levels_of
from regdsl.errors import Error, listed
from regdsl.runtime.formulas import ONE, Apply, Formula, Lookup, Variable, as_series, combined, linear
from regdsl.runtime.sample import Sample
from regdsl.runtime.workspace import Namelist, Workspace
from regdsl.syntax.nodes import (
    Binary,
    Brackets,
    Call,
    Category,
    Name,
    Node,
    Wildcard,
    name_node,
    text_of,
    with_names,
)

if TYPE_CHECKING:
    from regdsl.runtime.expressions import Scope

MOST_TERMS = 5000


class Factor(NamedTuple):
    label: str
    series: Series
    category: bool = False
    base: tuple[float, Node] | None = None  # the level to leave out, if the user chose it


class Term(NamedTuple):
    """One item of a list: a product of factors, which gives several columns if some are categories."""

    label: str
    factors: tuple[Factor, ...]

    @property
    def series(self) -> Series:
        """The product itself. A lone category gives the variable that holds its levels."""
        if len(self.factors) == 1:
            return self.factors[0].series
        return as_series(combined("*", [factor.series for factor in self.factors]))

    @property
    def category(self) -> bool:
        factors = self.factors
        return factors[0].category if len(factors) == 1 else any(factor.category for factor in factors)


_CONSTANT = Term("One", (Factor("One", ONE),))


class Design(NamedTuple):
    """Terms spelled out as columns. It remembers the levels that it saw, so predictions can reuse it."""

    terms: Sequence[Term]
    names: Sequence[str]
    columns: Sequence[Series]
    owners: Sequence[int]  # for each column, its place in `terms`
    levels: Sequence[tuple[Factor, Vector]] = ()  # of each category, the base included

    @staticmethod
    def constant(name: str) -> Design:
        """The design of an ancillary parameter."""
        return Design([Term(name, (Factor(name, ONE),))], [name], [ONE], [0])

    def times(self, coefficients: Sequence[float]) -> Formula:
        """The columns times their coefficients. It is missing in a row with a level that was not seen."""
        effects = {factor.series: dict.fromkeys(found.tolist(), 0.0) for factor, found in self.levels}
        columns, weights = [], []
        for column, coefficient in zip(self.columns, coefficients, strict=True):
            series, level = indicated(column) or (ONE, math.nan)
            if level in effects.get(series, ()):  # one look-up stands for all the indicators
                effects[series][level] += coefficient
            else:
                columns.append(column)
                weights.append(coefficient)
        tables = [
            Lookup(factor.series, found, np.array([*effects[factor.series].values()])) for factor, found in self.levels
        ]
        return combined("+", [linear(columns, weights), *tables])

    def unseen(self) -> Formula:
        """0 in a row whose levels were all seen, and missing in any other."""
        return self._replace(columns=[]).times([])


def indicated(column: Series) -> tuple[Series, float] | None:
    """The variable and level that a column is the indicator of, if it is one."""
    match column:
        case Apply(name="=", arguments=[Series() as series, float(level)]):
            return series, level
    return None


def spelled_out(workspace: Workspace, nodes: Sequence[Node]) -> list[Node]:
    """A list with its namelists and wildcards replaced by their members, inside products too."""
    spelled = list(itertools.islice((each for node in nodes for each in _members(workspace, node)), MOST_TERMS + 1))
    _limit(len(spelled))
    return spelled


def resolve(scope: Scope, nodes: Sequence[Node]) -> list[Term]:
    resolved: list[Term] = []
    for node in nodes:
        value = scope.lookup(node) if isinstance(node, Name) else None
        if value is ONE:
            resolved.append(_CONSTANT)
        elif isinstance(value, Variable):
            resolved.append(Term(value.name, (Factor(value.name, value, value.kind == "text"),)))
        elif isinstance(value, Namelist):
            resolved += resolve(scope, value.terms)
        else:
            resolved += [_product(scope, each) for each in spelled_out(scope.workspace, [node])]
        _limit(len(resolved))
    return resolved


def single(scope: Scope, nodes: Sequence[Node], what: str, text: bool = False) -> Term:
    """The one term that an option such as Lhs takes. It must be numeric, unless `text`."""
    found = resolve(scope, nodes)
    if len(found) != 1:
        raise Error(f"{what} takes one variable, and this is {len(found)}", None, nodes[-1].span)
    if found[0].category and not (text and len(found[0].factors) == 1):
        hint = 'make a 0/1 variable of it, as in (g = "yes")'
        raise Error(f"{found[0].label} is text or a category, and {what} needs numbers", hint, nodes[0].span)
    return found[0]


def inputs(terms: Sequence[Term]) -> list[Series]:
    """What a row must have for these terms."""
    return [factor.series for term in terms for factor in term.factors]


def design(terms: Sequence[Term], sample: Sample, constant: bool | None = None) -> Design:
    """The columns of these terms on the rows used. With no constant, the first category keeps every level."""
    if not any([term.category for term in terms]):  # noqa: C419  (a list is quicker, and this runs in loops)
        return Design(terms, [term.label for term in terms], [term.series for term in terms], range(len(terms)))
    if constant is None:
        constant = any(term.factors[0].series is ONE for term in terms)
    names: list[str] = []
    columns: list[Series] = []
    owners: list[int] = []
    seen: dict[Series, tuple[Factor, Vector]] = {}
    for place, term in enumerate(terms):
        if not term.category:
            names.append(term.label)
            columns.append(term.series)
        else:
            for factor in term.factors:
                if factor.category and factor.series not in seen:
                    seen[factor.series] = factor, levels_of(sample.rows, sample.reader(factor.series))
                    _limit(len(seen[factor.series][1]) - 1)
            every = not constant and all(factor.category for factor in term.factors)
            constant = constant or every
            parts = [_indicators(f, seen[f.series][1], every) if f.category else [f[:2]] for f in term.factors]
            _limit(len(columns) + math.prod(map(len, parts)))
            for chosen in itertools.product(*parts):
                names.append("*".join(label for label, _ in chosen))
                columns.append(as_series(combined("*", [series for _, series in chosen])))
        owners += [place] * (len(columns) - len(owners))
    return Design(terms, names, columns, owners, list(seen.values()))


def columns_of(scope: Scope, nodes: Sequence[Node]) -> Sequence[Series]:
    """The columns of a list over the current sample, for use outside a model."""
    terms = resolve(scope, nodes)
    sample = scope.workspace.sample
    return design(terms, sample.complete(inputs(terms)) if any(term.category for term in terms) else sample).columns


def _limit(count: int) -> None:
    if count > MOST_TERMS:
        hint = "for a category with many levels, use Absorb = g in place of its indicators"
        raise Error(f"this list comes to more than {MOST_TERMS:,} terms", hint)


def _members(workspace: Workspace, node: Node) -> Iterator[Node]:
    if isinstance(node, Name):
        entry = workspace.names.get(node.key)
        yield from entry.value.terms if entry and isinstance(entry.value, Namelist) else [node]
    elif isinstance(node, Wildcard):
        prefix = node.prefix.casefold()
        if not (names := [each.name for each in workspace.variables() if each.key.startswith(prefix)]):
            raise Error(f"no variable matches {node.prefix}*", None if workspace.total else "IMPORT data", node.span)
        yield from (name_node(name, node.span) for name in names)
    elif isinstance(node, Binary) and node.operator in ("*", "/"):
        for left in _members(workspace, node.left):
            for right in _members(workspace, node.right):
                yield Binary(node.operator, _enclosed(left, node.left), _enclosed(right, node.right), node.span)
    else:
        yield node


def _enclosed(member: Node, written: Node) -> Node:
    """A namelist's member keeps its meaning inside a product."""
    loose = isinstance(member, Binary) and member.operator not in ("*", "^") and isinstance(written, Name)
    return Brackets(member, member.span) if loose else member


def _product(scope: Scope, node: Node) -> Term:
    factors = [_factor(scope, part) for part in _product_parts(node)]
    factors = [factor for factor in factors if factor.series is not ONE] or factors[:1]
    return Term("*".join(factor.label for factor in factors), tuple(factors))


def _product_parts(node: Node) -> list[Node]:
    if isinstance(node, Binary) and node.operator == "*":
        return _product_parts(node.left) + _product_parts(node.right)
    if isinstance(node, Binary) and node.operator == "/":  # in #g*x/z, the factors are #g and x/z
        *others, last = _product_parts(node.left)
        return [*others, node._replace(left=last)]
    return [node]


def _factor(scope: Scope, node: Node) -> Factor:
    if isinstance(node, Category):
        return _factor(scope, node.operand)._replace(category=True)
    if isinstance(node, Call) and node.callee.key == "expand":
        return _expanded(scope, node)
    series = scope.series(node)
    if series is ONE or (isinstance(series, Variable) and isinstance(node, Name)):
        return Factor(getattr(series, "name", "One"), series, series.kind == "text")
    return Factor(text_of(with_names(node, lambda name: _as_first_spelled(scope, name))), series, series.kind == "text")


def _as_first_spelled(scope: Scope, name: Name) -> Name:
    entry = scope.workspace.names.get(name.key)
    return name._replace(name=entry.name) if entry else name


def _expanded(scope: Scope, call: Call) -> Factor:
    match call.arguments:
        case [operand]:
            return _factor(scope, operand)._replace(category=True)
        case [operand, Binary("=", Name(key="base"), chosen)]:
            factor, level = _factor(scope, operand), scope.value(chosen)
            if factor.series.kind != "text":
                return factor._replace(category=True, base=(scope.number(chosen), chosen))
            known = isinstance(level, str) and level in factor.series.levels
            return factor._replace(base=(factor.series.levels.index(level) if known else math.nan, chosen))
    raise Error("Expand takes one variable", 'write Expand(g) or Expand(g, Base = "level")', call.span)


def _indicators(factor: Factor, levels: Vector, every: bool) -> list[tuple[str, Series]]:
    values = levels.tolist()
    if factor.base is not None and factor.base[0] not in values:
        chosen = factor.base[1]
        hint = f"its levels here are {listed(map(factor.series.shown, values))}"
        raise Error(f"{text_of(chosen)} is not a level of {factor.label}", hint, chosen.span)
    if values and not every:
        values.remove(factor.base[0] if factor.base else values[0])
    return [(f"{factor.label}={factor.series.shown(level)}", Apply("=", (factor.series, level))) for level in values]
